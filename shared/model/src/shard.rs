//! How probers share the pods out, by rendezvous hashing: a prober that leaves moves only its own.

pub fn owner<'a>(probers: &'a [String], pod: &str) -> Option<&'a str> {
    probers.iter().max_by_key(|prober| score(prober.as_bytes(), pod)).map(String::as_str)
}

/// FNV-1a with a final mix. It is spelt out because replicas of different releases must agree on it.
pub(crate) fn score(seed: &[u8], name: &str) -> u64 {
    let fold = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0000_0100_0000_01b3);
    let hash = seed.iter().chain(name.as_bytes()).fold(0xcbf2_9ce4_8422_2325, fold);
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 29)
}
