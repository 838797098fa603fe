//! Ports as they are typed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    /// 0 is any free one.
    pub local: u16,
    pub remote: u16,
}

pub fn pod_port(text: &str) -> Result<u16, &'static str> {
    text.trim().parse().ok().filter(|port| *port != 0).ok_or("a port is a number from 1 to 65535")
}

/// From `[LEASE] [LOCAL:]REMOTE...`. A lease's ID has no colon, and is no number that could be meant as a port.
pub fn forwards(words: &[String]) -> Result<(Option<String>, Vec<Forward>), String> {
    let (lease, ports) = match words.split_first() {
        Some((first, rest)) if !first.contains(':') && first.trim().parse::<u32>().is_err() => {
            (Some(first), rest)
        }
        _ => (None, words),
    };
    if ports.is_empty() {
        return Err("name a port, as REMOTE, LOCAL:REMOTE or :REMOTE".into());
    }
    let parse = |word: &String| forward(word).map_err(|why| format!("{word:?} is not [LOCAL:]REMOTE: {why}"));
    Ok((lease.cloned(), ports.iter().map(parse).collect::<Result<_, _>>()?))
}

fn forward(text: &str) -> Result<Forward, &'static str> {
    let (local, remote) = text.split_once(':').unwrap_or((text, text));
    if remote.contains(':') {
        return Err("an address goes in --address");
    }
    let local = if matches!(local.trim(), "" | "0") { 0 } else { pod_port(local)? };
    Ok(Forward { local, remote: pod_port(remote)? })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn what_is_no_port_is_named_in_the_error() {
        for bad in ["0", "80:", ":", ":0", "65536", "-1", "http", "80-90", "127.0.0.1:80:80", ""] {
            let error = forwards(&["abc".into(), bad.into()]).unwrap_err();
            assert!(error.starts_with(&format!("{bad:?} is not")), "{error}");
        }
        assert!(forwards(&["abc".into()]).unwrap_err().starts_with("name a port"));
        assert!(forwards(&["70000".into(), "80".into()]).unwrap_err().contains("70000"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_form_means_what_it_does_to_kubectl(
            lease in proptest::option::of("[0-9a-f]{8}-[0-9a-f]{4}"),
            local: u16,
            remote in 1..=u16::MAX,
        ) {
            let ports = [format!("{remote}"), format!(" {local}:{remote}\r\n"), format!(":{remote}")];
            let words = Vec::from_iter(lease.clone().into_iter().chain(ports));
            let wanted = [remote, local, 0].map(|local| Forward { local, remote });
            prop_assert_eq!(forwards(&words), Ok((lease, wanted.to_vec())));
        }

        #[test]
        fn no_word_is_dropped_and_none_is_port_zero(words in proptest::collection::vec("[0-9: é+-]{0,7}", 0..3)) {
            if let Ok((lease, forwards)) = forwards(&words) {
                prop_assert_eq!(lease.iter().count() + forwards.len(), words.len());
                prop_assert!(!forwards.is_empty() && forwards.iter().all(|forward| forward.remote != 0));
            }
        }
    }
}
