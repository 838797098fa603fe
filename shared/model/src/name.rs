/// Whether Kubernetes could have given this as the name of a namespace, a pool or a pod, or as a UID.
pub fn is_name(text: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.len() <= 253
        && text.bytes().next().is_some_and(plain)
        && text.bytes().all(|byte| plain(byte) || b"-.".contains(&byte))
}

/// A pod's name: its pool's, cut short enough for a host name and a census, and a random suffix.
pub fn pod_name(pool: &str, mut random: u64) -> String {
    // Without vowels, so that no suffix spells a word.
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let stem: String = pool.chars().take(40).map(|c| if c == '.' { '-' } else { c }).collect();
    let mut name = format!("{}-", stem.trim_end_matches('-'));
    for _ in 0..8 {
        name.push(LETTERS[(random % LETTERS.len() as u64) as usize].into());
        random /= LETTERS.len() as u64;
    }
    name
}
