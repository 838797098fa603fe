use serde_json::{Value, json};

use super::{args, assert_says, image, prefix};
use crate::binaries::{parse_executor, parse_file};
use crate::settings::Settings;

/// The tag that runs in place of a binary, or nothing.
fn chosen(settings: &Settings, name: &str, tag: &str) -> String {
    let chosen = settings.binary_for(&image(name), name, tag);
    assert!(chosen.iter().all(|chosen| chosen.repository() == image(name).repository()));
    chosen.map(|image| image.reference().tag().unwrap().into()).unwrap_or_default()
}

fn configured(specs: &[Value]) -> Settings {
    let binaries = specs.iter().filter_map(|spec| parse_executor(spec, &prefix()).unwrap());
    Settings { configured_binaries: binaries.collect(), ..Settings::default() }
}

#[test]
fn a_tag_that_a_function_config_gives_a_binary_runs_that_binarys_version() {
    let settings = configured(&[
        json!({"image": "a", "prefixes": [""], "binaryExecutor": {"tags": ["latest", "v0.4", "v0.4.2"]}}),
        json!({"image": "b", "binaryExecutor": {"tags": ["", "v1.0.0"]}}),
        json!({"image": "c", "binaryExecutor": {"tags": ["latest", "v1"]}}),
        json!({"image": "d", "podExecutor": {"tags": ["v1.0.0"]}, "goExecutor": {"tags": ["v1.0.0"]}}),
    ]);
    let pinned = format!("a:v0.4@sha256:{}", "a".repeat(64));
    for (name, tag, version) in [
        ("a:latest", "", "v0.4.2"),
        ("example.com/fn/a:v0.4", "", "v0.4.2"),
        ("a:v9", "~0.4", "v0.4.2"),
        ("a", ">= 0.1", "v0.4.2"),
        ("a", "v0.4", "v0.4.2"),
        (&pinned, "0.4.2", "v0.4.2"),
        ("other.io:5000/b", "", "v1.0.0"),
        ("a", "", ""),
        ("a:v0.4.1", "", ""),
        (&pinned, "", ""),
        ("a:v0.4", "latest", ""),
        ("a:v0.4", "^1", ""),
        ("other.io/a:v0.4", "", ""),
        ("c:latest", "", ""),
        ("d", "^1", ""),
    ] {
        assert_eq!(chosen(&settings, name, tag), version, "{name} {tag}");
    }
}

#[test]
fn so_does_a_tag_in_the_list_of_binaries() {
    let text = format!(
        "functions:
- {{function: old, images: ['example.com/fn/a@sha256:{}', 'a:v0.1', 'a:v0.1.1', 'other.io/a:v0.1']}}
- {{function: new, images: ['a:latest', 'a:v0.1', 'a:v0.2.0']}}",
        "a".repeat(64)
    );
    let settings = Settings { listed_binaries: parse_file(&text, &prefix()).unwrap(), ..Settings::default() };
    let calls = [
        ("a:v0.1", ""),
        ("a:latest", ""),
        ("a", "*"),
        ("a", "<0.2"),
        ("a:v0.2", ""),
        ("other.io/a:v0.1", ""),
    ];
    assert_eq!(
        calls.map(|(name, tag)| chosen(&settings, name, tag)),
        ["v0.1.1", "v0.2.0", "v0.2.0", "v0.1.1", "", ""]
    );
}

#[test]
fn a_mistake_in_the_list_of_binaries_is_named() {
    for (text, why) in [
        ("function: []", "unknown field `function`"),
        ("functions: [{function: a, image: []}]", "unknown field `image`"),
        ("functions: [{function: a, images: [A B]}]", "is not an image's name"),
    ] {
        assert_says(&parse_file(text, &prefix()).unwrap_err(), why);
    }
    for empty in ["", "# nothing\n", "functions:"] {
        assert!(parse_file(empty, &prefix()).unwrap().is_empty());
    }
}

#[test]
fn without_the_exec_runtime_no_tag_stands_for_a_binary() {
    let disabled = args("--config=c.yaml --disable-runtimes=exec").unwrap();
    assert!(!disabled.has_binaries() && disabled.binaries_file().is_none() && disabled.warnings().is_empty());
    assert!(args("--disable-runtimes=").unwrap().has_binaries());
}
