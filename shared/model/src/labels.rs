//! The labels that a pod has in Kubernetes, as far as warmpod gave them. They are not stored, but follow from what is.

use std::collections::BTreeMap;

use serde_json::Value;

pub const POOL_LABEL: &str = "warmpod.dev/pool";
pub const LEASE_LABEL: &str = "warmpod.dev/lease";
/// On a pod that has a Service, for that Service to select.
pub const POD_LABEL: &str = "warmpod.dev/pod";
/// On a pod that runs the agent, for its pool's NetworkPolicy to select.
pub const AGENT_LABEL: &str = "warmpod.dev/agent";
pub const REVISION_LABEL: &str = "warmpod.dev/revision";

pub type Labels = BTreeMap<String, String>;

/// What a pod's labels follow from, beside its template.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct PodLabels {
    pub name: String,
    pub pool: String,
    pub revision: String,
    pub has_service: bool,
    pub has_agent: bool,
    /// As the watcher last saw it.
    pub lease_label: Option<String>,
    /// The lease of a pod that serves only one. It is on the pod a moment after the grant.
    pub only_lease: Option<String>,
    /// Those that its holder asked for, unless Kubernetes refused them.
    pub of_lease: Option<Labels>,
}

impl PodLabels {
    pub fn with(self, template: &Labels) -> Labels {
        let own = [
            (POOL_LABEL, Some(self.pool)),
            (REVISION_LABEL, Some(self.revision)),
            (POD_LABEL, self.has_service.then_some(self.name)),
            (AGENT_LABEL, self.has_agent.then(|| "true".into())),
            (LEASE_LABEL, self.only_lease.or(self.lease_label)),
        ];
        let mut labels = self.of_lease.unwrap_or_default();
        labels.extend(template.clone());
        labels.extend(own.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
        labels
    }
}

/// From a template's JSON.
pub fn of_template(template: &str) -> Labels {
    let mut template: Value = serde_json::from_str(template).unwrap_or_default();
    let labels = template.pointer_mut("/metadata/labels").map(Value::take);
    labels.and_then(|labels| serde_json::from_value(labels).ok()).unwrap_or_default()
}
