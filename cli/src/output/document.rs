//! JSON and YAML. They keep every character of a value, and write as escapes those that a terminal would obey.

use std::io;

use serde::Serialize;

use super::text::steers;

pub fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(escape(&serde_json::to_string_pretty(value)?))
}

pub fn json_line(value: &impl Serialize) -> io::Result<String> {
    Ok(escape(&serde_json::to_string(value)?))
}

pub fn yaml(value: &impl Serialize) -> io::Result<String> {
    // A block of text cannot have escapes, and would fold a message that somebody greps for.
    let options = serde_saphyr::ser_options! {prefer_block_scalars: false};
    let text = serde_saphyr::to_string_with_options(value, options).map_err(io::Error::other)?;
    Ok(text.trim_end_matches('\n').into())
}

/// serde_json escapes only the characters below a space. The others can stand only in a string.
fn escape(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            c if c != '\n' && steers(c) => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
            c => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn every_value_is_read_back_as_it_was_and_no_control_character_is_printed() {
        let long = "word ".repeat(40);
        let texts =
            ["\x1b[2J", "a\u{9b}b", "\x7f", "a\nb\r\n", "no", "012", "1e3", "null", "", " a: #", &long];
        for text in texts {
            let value = json!({"labels": {text: text}, "list": [text], "empty": [], "none": {}});
            let printed = [json(&value), json_line(&value), yaml(&value)].map(Result::unwrap);
            assert!(!printed.concat().contains(|c: char| c != '\n' && c.is_control()), "{printed:?}");
            assert_eq!(serde_json::from_str::<Value>(&printed[0]).unwrap(), value);
            assert_eq!(serde_json::from_str::<Value>(&printed[1]).unwrap(), value);
            assert_eq!(serde_saphyr::from_str::<Value>(&printed[2]).unwrap(), value, "{}", printed[2]);
        }
    }
}
