use std::time::Duration;

use super::{args, assert_says};
use crate::grpc::time_allowed;
use crate::pod_namespace;

#[test]
fn the_defaults_are_porchs() {
    let args = args("").unwrap();
    assert_eq!((args.listen.port(), args.max_grpc_retries, args.warm_up_pod_cache), (9445, 2, true));
    assert_eq!((args.pods.pod_ttl.as_secs(), args.scan_interval.as_secs()), (1800, 60));
    assert_eq!((args.pods.max_waitlist_length, args.pods.max_parallel_pods_per_function), (2, 1));
    assert_eq!(args.pods.max_request_body_size, 6_291_456);
    assert_eq!(pod_namespace(&args, vec![]).unwrap(), "porch-fn-system");
    assert!(!args.registries.enable_private_registries && args.warnings().is_empty());
}

#[test]
fn flags_may_be_spelt_as_in_go() {
    for (line, value) in
        [("", true), ("=true", true), (" true", true), ("=false", false), ("=F", false), ("=0", false)]
    {
        for dashes in ["-", "--"] {
            let args = args(&format!("{dashes}enable-private-registries{line} -port 1")).unwrap();
            assert_eq!((args.registries.enable_private_registries, args.port), (value, Some(1)), "{line}");
        }
    }
    let last = args(
        "-pod-ttl=1h30m --pod-ttl 1.5h0m10s --allowed-image-prefix a.io,b.io --allowed-image-prefix c.io",
    )
    .unwrap();
    assert_eq!((last.pods.pod_ttl.as_secs(), last.allowed_image_prefix.len()), (5410, 3));
    assert!(args("--warm-up-pod-cache=perhaps").is_err() && args("--max-waitlist-length=1001").is_err());
}

#[test]
fn a_flag_without_a_meaning_gets_a_warning() {
    let line = "--functions=/f -config c.yaml --disable-runtimes=pod --log-level 4 --function-pod-template=t";
    let warnings = args(line).unwrap().warnings();
    assert_eq!(warnings.len(), 5);
    assert_says(&warnings[3], "--log-level has no effect: RUST_LOG");
}

#[test]
fn the_pods_have_one_namespace() {
    let named = args("--pod-namespace=a").unwrap();
    assert_eq!(pod_namespace(&named, vec!["a".into()]).unwrap(), "a");
    assert!(pod_namespace(&named, vec!["b".into()]).is_err());
    assert!(pod_namespace(&args("--pod-namespace=a/b").unwrap(), vec![]).is_err());
}

#[test]
fn a_call_ends_just_before_its_callers_deadline() {
    let allowed = |header| time_allowed(header, Duration::from_secs(300)).as_millis();
    assert_eq!(["1S", "2M", "500m", "100000u", "0n"].map(allowed), [900, 119_750, 450, 90, 0]);
    assert_eq!(["", "S", "5", "-1S", "99999999H", "1é"].map(allowed), [300_000; 6]);
}
