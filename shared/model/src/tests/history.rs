//! The limits of the history, and the selectors that search it.

use std::collections::BTreeMap;

use super::*;
use crate::history::{Kind, Limits, parse_size};
use crate::selector::Selector;

#[test]
fn a_size_is_read_as_people_write_it() {
    for text in ["2Gi", "2GiB", " 2 gib ", "2048Mi", "2147483648", "2147483648B"] {
        assert_eq!(parse_size(text), Ok(2 << 30), "{text}");
    }
    for text in ["500M", "500m", "500 MB", "0.5G", "500000k"] {
        assert_eq!(parse_size(text), Ok(500_000_000), "{text}");
    }
    for text in ["", "Gi", "-1Gi", "2Gigs", "1,5G", "1.2.3G", "2 0G", "1e9", "é"] {
        assert!(parse_size(text).unwrap_err().contains("is not a size"), "{text}");
    }
    for text in ["0", "2", "999k"] {
        assert!(parse_size(text).unwrap_err().contains("at least 1M"), "{text}");
    }
}

#[test]
fn the_kinds_of_history_share_the_whole_size_and_no_age_reaches_before_the_epoch() {
    let limits = Limits { age: seconds(86_400), bytes: 4000 };
    assert_eq!(Kind::ALL.map(|kind| kind.share(limits)), [2000, 1000, 1000]);
    assert_eq!([START, START + seconds(86_400)].map(|now| limits.oldest(now)), [Time(0), START]);
}

#[test]
fn a_selector_means_what_it_does_in_kubernetes() {
    let labels = BTreeMap::from(
        [("example.com/job", "j-1"), ("in", "x"), ("blank", "")]
            .map(|(key, value)| (key.into(), value.into())),
    );
    let matches = |text: &str| Selector::parse(text).unwrap().matches(&labels);
    for text in [
        "",
        " ",
        "example.com/job=j-1",
        " example.com/job == j-1 , in ",
        "in in (y, x),in notin(y),!other",
        "in IN (x)",
        "other!=x,other notin (x),! other",
        "blank=,blank in (),in!=",
    ] {
        assert!(matches(text), "{text}");
    }
    for text in ["in=X", "in!=x", "in=x,other", "!blank", "other=", "other in (x,)", "in notin (y,x)"] {
        assert!(!matches(text), "{text}");
    }
}

#[test]
fn a_malformed_selector_is_refused_with_the_part_at_fault() {
    for (text, problem) in [
        ("a=b,", "key is missing"),
        ("=b", "key is missing"),
        ("a b", r#""a b" is none of"#),
        ("x,a in (b", r#""a in (b" is none of"#),
        ("a in b", "is none of"),
        ("a>1", "is none of"),
        ("!a=b", r#""a=b" is not a label's key"#),
        ("a:b", "is not a label's key"),
        ("a='b' OR true", "is not a label's value"),
        ("a in (b) (c)", "is not a label's value"),
        ("a=\0", "is not a label's value"),
        (&"a,".repeat(3000), "the limit is 4096"),
    ] {
        let error = Selector::parse(text).unwrap_err();
        assert!(error.contains(problem), "{text}: {error}");
    }
}
