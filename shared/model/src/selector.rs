//! Label selectors, in Kubernetes' syntax: `a=b`, `a==b`, `a!=b`, `a in (b,c)`, `a notin (b)`, `a` and `!a`, with
//! commas between those that must all hold.

use std::collections::{BTreeMap, BTreeSet};

use crate::clip;
use crate::metadata::{is_key, is_word};

const LENGTH_LIMIT: usize = 4096;

/// The empty one matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// `None`: any value will do.
    values: Option<BTreeSet<String>>,
    /// It holds where the label is missing, or has another value.
    negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Selector, String> {
        if text.len() > LENGTH_LIMIT {
            return Err(format!("it has {} bytes, and the limit is {LENGTH_LIMIT}", text.len()));
        }
        if text.trim().is_empty() {
            return Ok(Selector::default());
        }
        let mut in_list = false;
        let parts = text.split(|letter| {
            in_list = (in_list || letter == '(') && letter != ')';
            letter == ',' && !in_list
        });
        parts.map(|part| Requirement::parse(part.trim())).collect::<Result<_, _>>().map(Selector)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let has =
                labels.get(key).is_some_and(|value| values.as_ref().is_none_or(|it| it.contains(value)));
            has != *negated
        })
    }
}

impl Requirement {
    fn parse(text: &str) -> Result<Requirement, String> {
        if let Some(key) = text.strip_prefix('!') {
            return Requirement::new(key.trim(), None, true);
        }
        let key_ends = text.find(|letter: char| letter.is_whitespace() || "=!(<>".contains(letter));
        let (key, rest) = text.split_at(key_ends.unwrap_or(text.len()));
        let rest = rest.trim();
        if rest.is_empty() {
            return Requirement::new(key, None, false);
        }
        for (operator, negated) in [("!=", true), ("==", false), ("=", false)] {
            if let Some(value) = rest.strip_prefix(operator) {
                return Requirement::new(key, Some(vec![value]), negated);
            }
        }
        let list = rest.strip_suffix(')').and_then(|rest| rest.split_once('('));
        match list.map(|(operator, values)| (operator.trim().to_lowercase(), values)) {
            Some((operator, values)) if operator == "in" || operator == "notin" => {
                Requirement::new(key, Some(values.split(',').collect()), operator == "notin")
            }
            _ => {
                Err(format!("{:?} is none of a=b, a!=b, a in (b,c), a notin (b,c), a and !a", clip(text, 80)))
            }
        }
    }

    fn new(key: &str, values: Option<Vec<&str>>, negated: bool) -> Result<Requirement, String> {
        if key.is_empty() {
            return Err("a label's key is missing, as beside a stray comma".into());
        }
        if !is_key(key) {
            return Err(format!("{:?} is not a label's key, such as example.com/user", clip(key, 80)));
        }
        let values = values.map(|values| BTreeSet::from_iter(values.iter().map(|it| it.trim().to_owned())));
        match values.iter().flatten().find(|value| !value.is_empty() && !is_word(value)) {
            None => Ok(Requirement { key: key.into(), values, negated }),
            Some(value) => Err(format!(
                "{:?} is not a label's value, which has at most 63 letters, digits, '-', '_' or '.', \
                 and starts and ends with a letter or digit",
                clip(value, 80)
            )),
        }
    }
}
