use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub check: Check,
    /// Every check has one but [`Check::Kubelet`].
    pub port: Option<u16>,
    pub timeout: Duration,
    pub period: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Http {
        path: String,
        headers: Vec<(String, String)>,
        tls: bool,
    },
    Grpc {
        service: String,
    },
    Tcp,
    /// Nothing is dialled. That Kubernetes calls the pod Ready is all the evidence.
    Kubelet,
}

impl Probe {
    /// Whether warmpod asks the pod itself.
    pub fn dials(&self) -> bool {
        self.check != Check::Kubelet
    }
}

/// Where a lease's payload is posted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub port: u16,
    pub path: String,
    pub timeout: Duration,
}

/// The Ed25519 key that signs one pod's hook, in base64. The pod is given the public half.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookKey {
    pub seed: String,
    pub public: String,
}

impl std::fmt::Debug for HookKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HookKey").field("public", &self.public).finish_non_exhaustive()
    }
}

/// The ports that a lease names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    /// None if the template declares no TCP port, and the probe dials none.
    pub main: Option<u16>,
    pub named: BTreeMap<String, u16>,
    /// All that the template declares. Earlier releases stored them only for a pod with a Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declared: Vec<DeclaredPort>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredPort {
    pub name: Option<String>,
    pub number: u16,
    pub protocol: String,
}
