use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub check: Check,
    pub port: u16,
    pub timeout: Duration,
    pub period: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Check {
    Http { path: String, headers: Vec<(String, String)>, tls: bool },
    Grpc { service: String },
    Tcp,
}

/// Where a lease's payload is posted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub port: u16,
    pub path: String,
    pub timeout: Duration,
}

/// The ports that a lease names.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    pub main: u16,
    pub named: BTreeMap<String, u16>,
}
