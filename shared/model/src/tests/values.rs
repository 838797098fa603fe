use super::*;

#[test]
fn durations_are_read_as_people_write_them() {
    for text in [
        "90s",
        "90",
        " 90 s ",
        "1m30s",
        "1m 30s",
        "1.5m",
        "90000ms",
        "90S",
        "90.0",
        "1 minute 30 seconds",
        "1.5min",
    ] {
        assert_eq!(parse_duration(text), Ok(seconds(90)), "{text}");
    }
    assert_eq!(parse_duration("0"), Ok(Duration::ZERO));
    assert_eq!(parse_duration(&show_duration(seconds(90_061))), Ok(seconds(90_061)));
    for text in [
        "",
        "soon",
        "-1s",
        "5M",
        "1,5h",
        "NaN",
        "inf",
        "1e30",
        "99999999999999999999h",
        "10x",
        "18446744073709551615s1000ms",
        "1844674407 3709551615s 1000ms",
    ] {
        assert!(parse_duration(text).unwrap_err().contains("is not a duration"), "{text}");
    }
}

#[test]
fn quantities_are_added_exactly() {
    for (name, parts, sum) in [
        ("cpu", &["100m", "0.4", "1"][..], "1500m"),
        ("cpu", &["500m", "500000u", "1e3"], "1001"),
        ("cpu", &["1n"], "1m"),
        ("cpu", &["1024"], "1024"),
        ("memory", &["1Gi", "0.5Gi"], "1536Mi"),
        ("memory", &["1G", "129e6", "1k"], "1129001000"),
        ("memory", &["0"], "0"),
        ("nvidia.com/gpu", &["1", "+2"], "3"),
    ] {
        let mut total = Resources::default();
        parts.iter().for_each(|part| total.add(&Resources::parse([(name, *part)])));
        assert_eq!(total.quantities()[name], sum);
    }
}

#[test]
fn a_pod_requests_its_peak_or_its_pod_level_request_plus_overhead() {
    use resources::{InitContainer, pod_requests};
    let cpu = |amount| Resources::parse([("cpu", amount)]);
    let init = |amount, sidecar| InitContainer { requests: cpu(amount), sidecar };
    let (none, containers) = (Resources::default(), [cpu("1"), cpu("2")]);
    assert_eq!(pod_requests(&containers, &[init("2", false), init("1", true)], &none, &none), cpu("4"));
    assert_eq!(pod_requests(&containers, &[init("5", false), init("1", true)], &none, &none), cpu("5"));
    assert_eq!(pod_requests(&containers, &[init("1", true), init("5", false)], &none, &cpu("1")), cpu("7"));
    let with_memory = [Resources::parse([("cpu", "1"), ("memory", "1Gi")])];
    assert_eq!(
        pod_requests(&with_memory, &[], &cpu("8"), &cpu("1")),
        Resources::parse([("cpu", "9"), ("memory", "1Gi")])
    );
}

#[test]
fn quoted_text_is_one_bounded_line() {
    assert_eq!(clip(" a\0b\nc\u{1b}[0m ", 20), "a b c [0m");
    assert_eq!((clip("ääää", 4), clip("äääää", 4)), ("ääää".into(), "äää…".into()));
}

#[test]
fn a_pods_name_is_a_host_name_whatever_its_pools() {
    assert_eq!(pod_name("a.b", 0), "a-b-bbbbbbbb");
    let name = pod_name(&format!("{}.{}", "a".repeat(39), "b".repeat(23)), u64::MAX);
    assert!(is_name(&name) && name.len() == 48 && !name.contains("--"), "{name}");
}
