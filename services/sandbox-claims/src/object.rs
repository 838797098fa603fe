//! Kubernetes objects as plain JSON, so that one which makes no sense breaks nothing else.

use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Template,
    Pool,
    Claim,
    Sandbox,
    WarmPool,
    Policy,
    /// A Sandbox's pod.
    Pod,
    /// A WarmPool's pod that is no Sandbox's yet.
    PoolPod,
    Service,
    Volume,
    /// A PodDisruptionBudget of a user's.
    Budget,
    Event,
}

impl Kind {
    pub const WATCHED: [Kind; 11] = {
        use Kind::*;
        [Template, Pool, Claim, Sandbox, WarmPool, Policy, Pod, PoolPod, Service, Volume, Budget]
    };

    fn names(self) -> (&'static str, &'static str, &'static str) {
        const EXTENSIONS: &str = "extensions.agents.x-k8s.io/v1beta1";
        match self {
            Kind::Template => (EXTENSIONS, "SandboxTemplate", "sandboxtemplates"),
            Kind::Pool => (EXTENSIONS, "SandboxWarmPool", "sandboxwarmpools"),
            Kind::Claim => (EXTENSIONS, "SandboxClaim", "sandboxclaims"),
            Kind::Sandbox => ("agents.x-k8s.io/v1beta1", "Sandbox", "sandboxes"),
            Kind::WarmPool => (warmpod_crd::API_VERSION, warmpod_crd::KIND, "warmpools"),
            Kind::Policy => ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
            Kind::Pod | Kind::PoolPod => ("v1", "Pod", "pods"),
            Kind::Service => ("v1", "Service", "services"),
            Kind::Volume => ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
            Kind::Budget => ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
            Kind::Event => ("v1", "Event", "events"),
        }
    }

    pub fn api_version(self) -> &'static str {
        self.names().0
    }

    pub fn name(self) -> &'static str {
        self.names().1
    }

    pub fn plural(self) -> &'static str {
        self.names().2
    }
}

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Object(Arc<Value>);

impl From<Value> for Object {
    fn from(value: Value) -> Object {
        Object(Arc::new(value))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn namespace(&self) -> &str {
        text(&self["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub fn version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    pub fn generation(&self) -> &Value {
        &self["metadata"]["generation"]
    }

    pub fn label(&self, key: &str) -> &str {
        text(&self["metadata"]["labels"][key])
    }

    pub fn annotation(&self, key: &str) -> &str {
        text(&self["metadata"]["annotations"][key])
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// Null if there is none of this type.
    pub fn condition(&self, kind: &str) -> &Value {
        let mut conditions = items(&self["status"]["conditions"]).iter();
        conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    /// The name and UID of its owner of this kind. A user may add a claim or a pool to the owners of a Sandbox of their
    /// own, so those count only as its controller.
    pub fn owner(&self, kind: Kind) -> Option<(&str, &str)> {
        let is_it = |owner: &&Value| {
            owner["kind"] == kind.name()
                && group(text(&owner["apiVersion"])) == group(kind.api_version())
                && (owner["controller"] == true || !matches!(kind, Kind::Claim | Kind::Pool))
        };
        let owner = self.owners().iter().find(is_it)?;
        Some((text(&owner["name"]), text(&owner["uid"])))
    }

    pub fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    /// The one of its `ownerReferences` that is in charge of it.
    pub fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    pub fn is_controlled_by(&self, owner: &Object) -> bool {
        self.controller().is_some_and(|controller| controller["uid"] == owner.uid())
    }

    /// The `ownerReferences` of something that goes when this object does.
    pub fn as_owner(&self, kind: Kind) -> Value {
        json!([{
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "name": self.name(),
            "uid": self.uid(),
            "controller": true,
            // A foreground deletion then waits for the pod.
            "blockOwnerDeletion": matches!(kind, Kind::Claim | Kind::Sandbox).then_some(true),
        }])
    }
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').unwrap_or_default().0
}

/// Empty unless it is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless it is a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// Empty unless it is a map.
pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether each of the wanted fields is so already. Other fields may be anything.
pub fn has_fields(actual: &Value, wanted: &Value) -> bool {
    fields(wanted).all(|(key, value)| same(&actual[key], value))
}

/// Equal, but for the nulls and empty lists that the API server leaves out.
pub fn same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(_), Value::Object(wanted)) => {
            let is_wanted =
                |(key, value): (&String, &Value)| wanted.contains_key(key) || same(value, &Value::Null);
            has_fields(one, other) && fields(one).all(is_wanted)
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            let (one, other) = (items(one), items(other));
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| same(one, other))
        }
        _ => one == other,
    }
}
