//! The Service in front of a pod.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrontKind {
    ClusterIp,
    Headless,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Front {
    pub name: String,
    pub kind: FrontKind,
    /// The Service exists, and selects this pod.
    pub made: bool,
    pub ip: Option<IpAddr>,
}

/// A shared pool's Service whose pod has retired.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct SpareFront {
    pub name: String,
    pub headless: bool,
    pub since: Time,
    /// It is being deleted, and must not pass to a pod.
    pub doomed: bool,
}

impl Front {
    /// A new Service is named after its first pod. Unlike a pod's, its name must start with a letter.
    pub fn new(pod: &str, kind: FrontKind) -> Front {
        let prefix = if pod.starts_with(|first: char| first.is_ascii_lowercase()) { "" } else { "s-" };
        Front { name: format!("{prefix}{pod}"), kind, made: false, ip: None }
    }
}
