//! Resource requests, added up as the scheduler does.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Thousandths of a unit, by resource name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources(pub BTreeMap<String, u64>);

pub struct InitContainer {
    pub requests: Resources,
    /// It keeps running beside the containers that start after it.
    pub sidecar: bool,
}

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

impl Resources {
    /// Reads Kubernetes quantities, which the API server has already validated.
    pub fn parse<'a>(quantities: impl IntoIterator<Item = (&'a str, &'a str)>) -> Resources {
        Resources(
            quantities
                .into_iter()
                .filter_map(|(name, text)| Some((name.into(), thousandths(text)?)))
                .collect(),
        )
    }

    pub fn quantities(&self) -> BTreeMap<String, String> {
        self.0.iter().map(|(name, amount)| (name.clone(), quantity(name, *amount))).collect()
    }

    pub fn add(&mut self, other: &Resources) {
        self.merge(other, u64::saturating_add);
    }

    /// A resource of which nothing is left is left out.
    pub fn subtract(&mut self, other: &Resources) {
        self.merge(other, u64::saturating_sub);
        self.0.retain(|_, amount| *amount > 0);
    }

    fn merge(&mut self, other: &Resources, combine: fn(u64, u64) -> u64) {
        for (name, amount) in &other.0 {
            let mine = self.0.entry(name.clone()).or_default();
            *mine = combine(*mine, *amount);
        }
    }
}

/// The larger of the pod's running state and the peak of its start-up; pod-level requests take the
/// place of that, and the runtime's overhead comes on top.
pub fn pod_requests(
    containers: &[Resources],
    init: &[InitContainer],
    pod_level: &Resources,
    overhead: &Resources,
) -> Resources {
    let mut total = Resources::default();
    let mut start_up = Resources::default();
    for container in init {
        let mut now_running = total.clone();
        now_running.add(&container.requests);
        start_up.merge(&now_running, u64::max);
        if container.sidecar {
            total = now_running;
        }
    }
    containers.iter().for_each(|requests| total.add(requests));
    total.merge(&start_up, u64::max);
    total.merge(pod_level, |_, pod_level| pod_level);
    total.add(overhead);
    total
}

pub(crate) fn thousandths(text: &str) -> Option<u64> {
    let text = text.trim_start_matches('+');
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut value: u128 = format!("{whole}{fraction}").parse().ok()?;
    let mut exponent = 3 - i32::try_from(fraction.len()).ok()?;
    if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        value = value.saturating_mul(1 << (10 * (index + 1)));
    } else if let Some(index) =
        ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|known| *known == suffix)
    {
        exponent += 3 * index as i32 - 9;
    } else {
        exponent = exponent.saturating_add(suffix.strip_prefix(['e', 'E'])?.parse().ok()?);
    }
    let scale = 10u128.saturating_pow(exponent.unsigned_abs());
    let scaled = if exponent < 0 { value.div_ceil(scale) } else { value.saturating_mul(scale) };
    Some(scaled.try_into().unwrap_or(u64::MAX))
}

fn quantity(name: &str, thousandths: u64) -> String {
    if !thousandths.is_multiple_of(1000) {
        return format!("{thousandths}m");
    }
    let units = thousandths / 1000;
    let in_bytes = name == "memory" || name == "ephemeral-storage" || name.starts_with("hugepages-");
    match (units.trailing_zeros() / 10) as usize {
        power @ 1..=6 if in_bytes && units > 0 => {
            format!("{}{}", units >> (10 * power), BINARY_SUFFIXES[power - 1])
        }
        _ => units.to_string(),
    }
}
