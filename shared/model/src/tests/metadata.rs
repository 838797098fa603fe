//! A lease's labels and annotations.

use super::*;

fn label(key: &str, value: &str) -> Metadata {
    Metadata { labels: [(key.into(), value.into())].into(), ..Metadata::default() }
}

fn allows(prefix: &str, key: &str) -> bool {
    MetadataPolicy::new(&[prefix.into()], ["example.com/app".to_owned()].into_iter())
        .permit(&label(key, ""))
        .is_ok()
}

#[test]
fn a_prefix_allows_its_own_keys_however_it_is_spelt() {
    for prefix in ["example.com/", "example.com", "example.com/*", " example.com/ ", "*"] {
        assert!(allows(prefix, "example.com/user"), "{prefix}");
        assert_eq!(allows(prefix, "example.com.other.org/user"), prefix == "*", "{prefix}");
    }
    assert!(!allows(" ", "user") && !allows("**", "user"));
}

#[test]
fn no_prefix_allows_the_templates_keys_or_warmpods() {
    for key in ["example.com/app", "warmpod.dev/pool", "cluster-autoscaler.kubernetes.io/safe-to-evict"] {
        assert!(!allows("*", key) && !allows(key, key), "{key}");
    }
}

#[test]
fn what_kubernetes_would_refuse_is_refused_at_once() {
    for (key, value) in [("a", ""), ("A_b.c", "X-1"), ("a.b/c", &"v".repeat(63))] {
        assert_eq!(label(key, value).check(), Ok(()));
    }
    for key in ["", "/a", "a/", "a/b/c", "A.com/b", "a..b/c", "a-/b", "-a", "a b", "é"] {
        assert!(label(key, "").check().unwrap_err().contains("is not a key"), "{key}");
    }
    for value in ["a b", "a@b", "-", &"v".repeat(64)] {
        assert!(label("a", value).check().unwrap_err().contains("the value of a"), "{value}");
    }
    let note =
        |value: String| Metadata { annotations: [("a".into(), value)].into(), ..Metadata::default() }.check();
    assert_eq!(note("x".repeat(32 * 1024 - 1)), Ok(()));
    assert!(note("x".repeat(32 * 1024)).is_err() && note("\0".into()).is_err());
}
