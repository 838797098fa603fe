use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{NOW, lease, seeded};
use crate::error::Error;
use crate::options::{self, NewSandbox};
use crate::{timeouts, usage};

fn create(mut body: Value) -> Result<NewSandbox, Error> {
    body["templateID"] = json!(" Base ");
    NewSandbox::parse(format!("\u{feff}{body}\r\n").as_bytes())
}

#[test]
fn an_option_that_asks_for_nothing_is_taken() {
    let body = json!({
        "secure": false, "autoPause": false, "autoResume": {"enabled": false}, "allow_internet_access": true,
        "metadata": {}, "envVars": null, "mcp": null, "network": {"denyOut": [], "allowPublicTraffic": false},
    });
    let new = create(body).unwrap();
    assert_eq!((&*new.template, new.metadata, new.payload, new.is_private), ("base", None, vec![], true));
}

#[test]
fn an_option_that_would_have_no_effect_is_refused() {
    for body in [
        json!({"autoPause": true}),
        json!({"cpuCount": 2}),
        json!({"mcp": {"a": {}}}),
        json!({"allow_internet_access": false}),
        json!({"network": {"allowOut": ["a"]}}),
        json!({"network": {"exposeLocalhostPorts": false}}),
    ] {
        assert_eq!(create(body.clone()).err().map(|error| error.status.as_u16()), Some(501), "{body}");
    }
    assert!(options::timeout(br#"{"memoryMB": 1024}"#).is_err());
}

#[test]
fn a_connect_never_shortens_a_life_and_no_timeout_is_cut_silently() {
    let seconds = Duration::from_secs;
    let extension =
        |began, timeout: Option<u64>| timeouts::extension(&lease(1, began), timeout.map(seconds), NOW);
    assert_eq!([extension(0, Some(99)), extension(0, Some(0))], [Ok(None), Ok(None)]);
    assert_eq!(
        [extension(0, Some(101)), extension(0, None)],
        [Ok(Some(seconds(101))), Ok(Some(seconds(300)))]
    );
    assert!(extension(0, Some(2700)).unwrap_err().message.contains("leaves this one 2600 s"));
    assert_eq!(timeouts::extension(&lease(1, 0), Some(seconds(300)), seconds(3500)), Ok(Some(seconds(300))));
}

#[test]
fn metrics_are_given_for_a_range_that_has_the_present() {
    let wanted = ["", "start=1&end=999", "start=2000", "end=900", "end=soon"]
        .map(|it| usage::is_now_wanted(it, NOW).ok());
    assert_eq!(wanted, [Some(true), Some(true), Some(false), None, None]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_unknown_option_is_never_ignored(name in "x[a-zA-Z]{0,8}", value in "true|false|0|\"\"|\\[1\\]") {
        let value: Value = serde_json::from_str(&value).unwrap();
        for body in [json!({&name: value}), json!({"network": {&name: value}})] {
            prop_assert!(create(body).is_err_and(|error| error.message.contains(&name)));
        }
    }

    #[test]
    fn variables_reach_the_payload_as_they_are(variables in prop::collection::btree_map("[^=\0]{1,6}", "[^\0]{0,9}", 1..4)) {
        let payload = create(json!({"envVars": variables})).unwrap().payload;
        prop_assert_eq!(serde_json::from_slice::<Value>(&payload).unwrap(), json!({"env": variables}));
    }

    #[test]
    fn a_damaged_body_is_read_or_refused(at in 0..60usize, junk in prop::collection::vec(any::<u8>(), 0..4)) {
        let mut body = br#"{"templateID":"base","timeout":300,"envVars":{"A":"b"},"network":{}}"#.to_vec();
        body.splice(at..=at, junk);
        if let Err(error) = NewSandbox::parse(&body) {
            prop_assert!(matches!(error.status.as_u16(), 400 | 501) && !error.should_retry);
        }
    }
}
