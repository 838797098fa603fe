//! What `get`, `describe` and `top` are asked for, in kubectl's spellings.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pool,
    Pod,
    Lease,
    Event,
}

fn kind(word: &str) -> Option<Kind> {
    match word.trim().to_ascii_lowercase().trim_end_matches(".warmpod.dev") {
        "pool" | "pools" | "warmpool" | "warmpools" | "wp" => Some(Kind::Pool),
        "pod" | "pods" | "po" => Some(Kind::Pod),
        "lease" | "leases" => Some(Kind::Lease),
        "event" | "events" | "ev" => Some(Kind::Event),
        _ => None,
    }
}

/// From `KIND [NAME...]`, `KIND/NAME...` or `NAME...`. A lease's key may have a slash, so only a kind is taken off.
pub fn subject(words: &[String]) -> Result<(Option<Kind>, Vec<String>), &'static str> {
    let (mut wanted, words) = match words.first().and_then(|word| kind(word)) {
        Some(kind) => (Some(kind), &words[1..]),
        None => (None, words),
    };
    let is_verbatim = wanted == Some(Kind::Lease);
    let mut names = Vec::new();
    for word in words {
        let name = match word.split_once('/').and_then(|(before, name)| Some((kind(before)?, name))) {
            Some((own, name)) if !is_verbatim => match *wanted.get_or_insert(own) == own {
                true => name,
                false => return Err("name things of one kind at a time"),
            },
            _ => word,
        };
        names.push(if wanted.is_none_or(|kind| kind == Kind::Lease) { name } else { name.trim() }.to_owned());
    }
    if wanted.is_some() && names.iter().any(String::is_empty) {
        return Err("the name is empty");
    }
    Ok((wanted, names))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<(Option<Kind>, String), &'static str> {
        subject(&Vec::from_iter(line.split(' ').map(String::from)))
            .map(|(kind, names)| (kind, names.join(" ")))
    }

    #[test]
    fn a_kind_comes_before_its_names_with_a_space_or_a_slash() {
        for line in ["pool a b", "WarmPools a b", "wp/a pools/b", "pools warmpool.warmpod.dev/a b"] {
            assert_eq!(read(line), Ok((Some(Kind::Pool), "a b".into())), "{line}");
        }
        assert_eq!(read("po"), Ok((Some(Kind::Pod), String::new())));
        for wrong in ["pod/a pool/b", "pods pool/b", "pod/", "pods "] {
            assert!(read(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn any_key_can_be_named() {
        assert_eq!(read("team/job"), Ok((None, "team/job".into())));
        assert_eq!(read("lease/team/job"), Ok((Some(Kind::Lease), "team/job".into())));
        assert_eq!(read("lease pods pod/a"), Ok((Some(Kind::Lease), "pods pod/a".into())));
    }
}
