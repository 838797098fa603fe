//! The requests that write, by the API server's own count.

use std::collections::BTreeMap;

use warmpod_tests::cluster;

const VERBS: [&str; 6] = ["POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION"];
/// Nodes and the control plane send these whatever runs on them. The leases are Kubernetes' own.
const HEARTBEATS: [&str; 2] = ["leases", "nodes/status"];
/// A timer bounds each: a pool's status, its budget and NetworkPolicy, and the cached reviews of a caller.
const PACED: [&str; 6] = [
    "warmpools/status",
    "poddisruptionbudgets",
    "poddisruptionbudgets/status",
    "networkpolicies",
    "tokenreviews",
    "subjectaccessreviews",
];

/// By resource and verb. Those that were refused count too.
pub struct Writes(BTreeMap<(String, String), usize>);

impl Writes {
    /// Since the API server started.
    pub fn so_far() -> Writes {
        let mut counts = BTreeMap::new();
        let metrics = cluster::run("kubectl", &["get", "--raw", "/metrics"]);
        for sample in metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total{")) {
            let (labels, count) = sample.rsplit_once("} ").expect("a sample has a value");
            let label = |name: &str| {
                let mut pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
                pairs.find(|(key, _)| *key == name).map_or("", |(_, value)| value.trim_matches('"'))
            };
            let resource = format!("{}/{}", label("resource"), label("subresource"));
            let (resource, verb) = (resource.trim_matches('/'), label("verb"));
            if VERBS.contains(&verb) && !HEARTBEATS.contains(&resource) {
                *counts.entry((resource.to_owned(), verb.to_owned())).or_default() +=
                    count.parse::<f64>().expect("a count is a number") as usize;
            }
        }
        assert!(!counts.is_empty(), "the API server's metrics count no write");
        Writes(counts)
    }

    pub fn since(&self, earlier: &Writes) -> Writes {
        let growth =
            self.0.iter().map(|(key, count)| (key.clone(), count - earlier.0.get(key).unwrap_or(&0)));
        Writes(growth.filter(|(_, count)| *count > 0).collect())
    }

    /// How many no timer bounds, so that they may follow from the leases.
    pub fn unpaced(&self) -> usize {
        self.0.iter().filter(|((resource, _), _)| !is_paced(resource)).map(|(_, count)| count).sum()
    }

    /// Each count, and what that is for each of so many units.
    pub fn print(&self, phase: &str, units: &[(f64, &str)]) {
        println!("  API-server writes, {phase}:{}", if self.0.is_empty() { " none" } else { "" });
        for ((resource, verb), count) in &self.0 {
            let share = |(units, unit): &(f64, &str)| format!("{:>10.4} a {unit}", *count as f64 / units);
            let shares = String::from_iter(units.iter().map(share));
            let paced = if is_paced(resource) { "   paced by a timer" } else { "" };
            println!("    {verb:<7}{resource:<30}{count:>6}{shares}{paced}");
        }
    }
}

fn is_paced(resource: &str) -> bool {
    PACED.contains(&resource)
}
