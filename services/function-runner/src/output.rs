//! Turns a function's run into Porch's response, or into an error that says all that the function said.

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser};
use tonic::Status;

use crate::image::Image;
use crate::proto::EvaluateFunctionResponse;
use crate::wrapper::{Ending, Run};

/// An error's message travels percent-encoded in a header, and some gRPC clients take 8 KiB of those.
pub const MESSAGE_BUDGET: usize = 7000;
/// Two tags and two lengths.
const FRAMING: usize = 12;
const GAP: &str = "\n[...]\n";

pub fn respond(image: &Image, run: Run, limit: usize) -> Result<EvaluateFunctionResponse, Status> {
    let Run { ending, stdout, stderr } = run;
    let (room, text) = (limit.checked_sub(stdout.len() + FRAMING), String::from_utf8_lossy(&stdout));
    let fail = |what: &str, results: &str| describe(&format!("function {image} {what}"), results, &stderr);
    match (ending, room) {
        (Ending::Failure(why), _) => Err(Status::internal(fail(&format!("failed ({why})"), &results(&text)))),
        (Ending::TooLarge, _) | (_, None) => {
            let what = format!("wrote more than the limit of {limit} bytes (--max-request-body-size)");
            Err(Status::resource_exhausted(fail(&what, "")))
        }
        _ if !is_resource_list(&text) => {
            let what = format!("wrote {} bytes that are not a ResourceList", stdout.len());
            Err(Status::internal(fail(&what, "")))
        }
        (Ending::Success, Some(room)) => {
            let log = stderr.slice(stderr.len().saturating_sub(room)..);
            Ok(EvaluateFunctionResponse { resource_list: stdout.clone(), log })
        }
    }
}

/// It reads only as far as `kind`. The rest is for Porch to judge, whose YAML parser is not ours.
fn is_resource_list(text: &str) -> bool {
    let (mut depth, mut is_key, mut is_kind) = (0, true, false);
    for (event, _) in Parser::new_from_str(text.trim_start_matches('\u{feff}')).map_while(Result::ok) {
        let scalar = match &event {
            Event::SequenceStart(..) | Event::Scalar(..) if depth == 0 => return false,
            Event::MappingStart(..) | Event::SequenceStart(..) => {
                depth += 1;
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                depth -= 1;
                ""
            }
            Event::Scalar(value, ..) => value,
            Event::Alias(_) => "",
            _ => continue,
        };
        match depth {
            0 => return false,
            1 if is_kind => return scalar == "ResourceList",
            1 => (is_kind, is_key) = (is_key && scalar == "kind", !is_key),
            _ => {}
        }
    }
    false
}

/// One line for each of a ResourceList's results, the errors first.
fn results(text: &str) -> String {
    #[derive(Deserialize)]
    struct ResourceList {
        results: Value,
    }
    let budget = serde_saphyr::budget! {max_events: usize::MAX, max_nodes: usize::MAX};
    let options = serde_saphyr::options! {budget: budget, with_snippet: false};
    let Ok(ResourceList { results }) = serde_saphyr::from_str_with_options(text, options) else {
        return String::new();
    };
    // Early functions put them under `items`.
    let mut results =
        Vec::from_iter(results.as_array().or(results["items"].as_array()).into_iter().flatten());
    results.sort_by_key(|result| result["severity"] != "error");
    let line = |result: &Value| {
        let join =
            |values: &[&Value], by| Vec::from_iter(values.iter().filter_map(|it| it.as_str())).join(by);
        let of = &result["resourceRef"];
        let resource = join(&[&of["apiVersion"], &of["kind"], &of["namespace"], &of["name"]], "/");
        let places = [&result["file"]["path"], &resource.into(), &result["field"]["path"]];
        let places = places.iter().filter_map(|place| place.as_str()).filter(|place| !place.is_empty());
        let place: String = places.map(|place| format!(" {place}")).collect();
        let severity = result["severity"].as_str().unwrap_or("info");
        format!("[{severity}]{place}: {}", result["message"].as_str().unwrap_or_default())
    };
    Vec::from_iter(results.into_iter().map(line)).join("\n")
}

fn describe(headline: &str, results: &str, stderr: &[u8]) -> String {
    let stderr = String::from_utf8_lossy(stderr);
    let (stderr, budget) = (stderr.trim(), MESSAGE_BUDGET.saturating_sub(wire_length(headline) + 40));
    let results = abridge(results, budget - wire_length(stderr).min(budget / 2));
    let stderr = abridge(stderr, budget.saturating_sub(wire_length(&results)));
    let parts = [("results", results), ("stderr", stderr)].into_iter().filter(|(_, text)| !text.is_empty());
    parts.fold(headline.into(), |message, (title, text)| format!("{message}\n{title}: {text}"))
}

pub fn wire_length(text: &str) -> usize {
    text.chars().map(cost).sum()
}

fn cost(c: char) -> usize {
    if c.is_ascii_graphic() && !"\"#%<>`?{}".contains(c) { 1 } else { 3 * c.len_utf8() }
}

/// Keeps the start and the end: a panic has its cause first, and a log has it last.
fn abridge(text: &str, budget: usize) -> String {
    if wire_length(text) <= budget {
        return text.into();
    }
    let within_half = || {
        let mut left = budget.saturating_sub(wire_length(GAP)) / 2;
        move |c: &char| left.checked_sub(cost(*c)).map(|rest| left = rest).is_some()
    };
    let start: usize = text.chars().take_while(within_half()).map(char::len_utf8).sum();
    let end: usize = text.chars().rev().take_while(within_half()).map(char::len_utf8).sum();
    format!("{}{GAP}{}", &text[..start], &text[text.len() - end..])
}
