use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{args, assert_says, image, prefix};
use crate::manifest::{Recipe, origin};
use crate::pod_cache::parse_file;
use crate::registry::Function;
use crate::settings::{FunctionConfig, Settings};
use crate::sources::read_file;

fn function() -> Function {
    Function { digest: format!("sha256:{}", "a".repeat(64)), command: vec!["run".into(), "$(HOME)".into()] }
}

fn spec(settings: &Settings, name: &str) -> Value {
    Recipe { args: &args("").unwrap().pods, settings, pull_secret: Some("pull") }
        .spec(&image(name), &function())
}

/// Its idleTimeout, slots and max.
fn sizes(settings: &Settings, name: &str) -> String {
    let spec = spec(settings, name);
    format!("{} {} {}", spec["idleTimeout"].as_str().unwrap(), spec["sharing"]["slots"], spec["max"])
}

fn from_file(text: &str) -> Settings {
    Settings { listed: parse_file(text, &prefix()).unwrap(), ..Settings::default() }
}

fn from_configs(specs: &[Value]) -> Settings {
    let configs = specs.iter().filter_map(|spec| FunctionConfig::parse(spec, &prefix()).unwrap());
    Settings { configs: configs.collect(), ..Settings::default() }
}

#[test]
fn the_file_may_be_a_map_or_a_list() {
    let map = from_file("example.com/fn/a:v1: 1h30m\r\nb:v1: 0s\r\nc:v1:\r\n");
    assert_eq!(
        ["a:v1", "a:v2", "b:v1"].map(|name| sizes(&map, name)),
        ["5400s 2 1", "1800s 2 1", "1800s 2 1"]
    );
    assert_eq!(map.images_to_warm().count(), 3);
    let list = from_file(
        "- {name: 'a:v1', timeToLive: 10m, maxWaitlistLength: 4, maxParallelPodsPerFunction: '3',
            resources: {limits: {memory: 1Gi}}}",
    );
    assert_eq!(sizes(&list, "a:v1"), "600s 4 3");
    let container = &spec(&list, "a:v1")["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"], json!({"limits": {"memory": "1Gi"}}));
    for empty in ["", "# nothing\n", "{}", "[]"] {
        assert!(from_file(empty).listed.is_empty());
    }
}

#[test]
fn a_mistake_in_the_file_is_named() {
    for (text, why) in [
        ("a:v1: soon", "example.com/fn/a:v1: \"soon\" is not a duration"),
        ("- timeToLive: 1m", "entry 1 has no name"),
        ("- {name: a, maxWaitlistLength: -1}", "maxWaitlistLength must be a number from 0 to 1000"),
        ("text", "a map from images to durations"),
        ("A B: 1m", "is not an image's name"),
        (
            "- {name: a}\n- {name: b, timeToLife: 1m}",
            "entry 2: \"timeToLife\" is not one of name, timeToLive,",
        ),
        ("- {nmae: a}", "entry 1: \"nmae\" is not one of name,"),
        ("- {name: a, resources: {limit: {}}}", "\"limit\" is not one of limits, requests, claims"),
        (
            "- {name: a, resources: {limits: {memroy: 1Gi}}}",
            "resources.limits: \"memroy\" is not cpu, memory",
        ),
        ("- {name: a, resources: {requests: 1Gi}}", "resources.requests must be a map"),
        ("- {name: a, resources: 1Gi}", "resources must be a map"),
        ("- {name: a, timeToLive: 1m, timetolive: 2m}", "timeToLive is given twice"),
        ("- a:v1", "entry 1 must be a map"),
    ] {
        assert_says(&parse_file(text, &prefix()).unwrap_err(), why);
    }
}

#[test]
fn as_in_porch_a_keys_case_means_nothing_and_an_images_last_entry_counts() {
    let list = from_file(
        "- {name: 'a:v1', timeToLive: 1m}
- {Name: 'a:v1', timetolive: 2m, maxWaitListLength: 4, Resources: {Limits: {a.io/gpu: 1}, claims: []}}",
    );
    assert_eq!(sizes(&list, "a:v1"), "120s 4 1");
    let container = &spec(&list, "a:v1")["template"]["spec"]["containers"][0];
    assert_eq!(container["resources"], json!({"limits": {"a.io/gpu": 1}}));
}

#[test]
fn the_file_loads_as_editors_and_shells_save_it() {
    let text = "\u{feff}# café\r\n---\r\n- name: a:v1\r\n  timeToLive: 1m\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    for bytes in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(
            read_file(Some(file.path()), &prefix()),
            parse_file("- {name: 'a:v1', timeToLive: 1m}", &prefix())
        );
    }
}

#[test]
fn a_function_config_applies_under_its_prefixes() {
    let settings = from_configs(&[
        json!({"image": "a", "prefixes": ["", "b.io/x/"], "podExecutor": {"tags": ["v1", "v2"], "timeToLive": "1m"}}),
        json!({"image": "a", "prefixes": [""], "podExecutor": {"tags": ["v3"], "maxParallelExecutions": 5}}),
        json!({"image": "b", "podExecutor": {"preferredMaxQueueLength": 7}}),
        json!({"image": "c", "goExecutor": {"tags": ["v1"]}}),
    ]);
    let found =
        ["a:v9", "b.io/x/a:v1", "a:v3", "c.io/a:v1", "c.io/b", "c:v1"].map(|name| sizes(&settings, name));
    assert_eq!(found, ["60s 2 1", "60s 2 1", "1800s 2 5", "1800s 2 1", "1800s 7 1", "1800s 2 1"]);
    assert_eq!(Vec::from_iter(settings.images_to_warm().cloned()), [image("a:v1"), image("a:v3")]);
}

#[test]
fn a_template_written_for_porch_keeps_all_but_its_wrapper() {
    let overrides = json!({
        "serviceAccountName": "reader",
        "initContainer": {"resources": {"limits": {"cpu": "1"}}},
        "container": {"env": [{"name": "A", "value": "b"}], "resources": {"limits": {"cpu": "2"}}},
    });
    let mut settings =
        from_configs(&[json!({"image": "a", "podExecutor": {"templateOverrides": overrides}})]);
    let mounts = json!([{"name": "wrapper-server-tools", "mountPath": "/wrapper-server-tools"}]);
    settings.base_template = json!({"metadata": {"labels": {"team": "a"}, "creationTimestamp": null}, "spec": {
        "nodeSelector": {"pool": "functions"},
        "initContainers": [{"name": "copy", "image": "theirs", "command": ["cp"], "volumeMounts": mounts}],
        "containers": [{"name": "sidecar"}, {
            "name": "function", "readinessProbe": {}, "livenessProbe": {}, "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "1"}},
        }],
    }});
    let template = &spec(&settings, "a:v1")["template"];
    let (pod, installers) = (&template["spec"], template["spec"]["initContainers"].as_array().unwrap());
    assert_eq!(template["metadata"], json!({"labels": {"team": "a"}}));
    assert_eq!(
        (&pod["nodeSelector"]["pool"], &pod["automountServiceAccountToken"]),
        (&json!("functions"), &json!(true))
    );
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!((installers.len(), &installers[0]["command"]), (1, &Value::Null));
    assert_eq!(installers[0]["image"], "example.com/warmpod:1");
    assert_eq!(installers[0]["resources"]["limits"]["cpu"], "1");
    let container = &pod["containers"][0];
    assert_eq!(container["image"], format!("example.com/fn/a:v1@{}", function().digest));
    assert_eq!(container["args"], json!(["9446", "6291456", "run", "$$(HOME)"]));
    assert_eq!(container["resources"], json!({"requests": {"cpu": "1"}, "limits": {"cpu": "2"}}));
    assert_eq!(
        (&container["env"][0]["name"], &container["env"][1]["name"]),
        (&json!("A"), &json!("WARMPOD_POD_UID"))
    );
    assert!(container["readinessProbe"].is_null() && container["livenessProbe"].is_null());
}

#[test]
fn a_pool_changes_only_when_its_settings_do() {
    let (args, image) = (args("").unwrap().pods, image("a:v1"));
    let mut pool: DynamicObject =
        serde_json::from_value(json!({"metadata": {"name": image.pool()}})).unwrap();
    let mut apply = |file: &str| {
        Recipe { args: &args, settings: &from_file(file), pull_secret: None }.apply(
            &mut pool,
            &image,
            &function(),
        )
    };
    assert_eq!(["", "", "b:v1: 1m", "a:v1: 1m"].map(&mut apply), [true, false, false, true]);
    assert_eq!(origin(&pool), Some((image, function())));
}
