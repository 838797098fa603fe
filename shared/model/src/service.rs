//! The Service in front of a pod.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServiceKind {
    ClusterIp,
    Headless,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodService {
    pub name: String,
    pub kind: ServiceKind,
    /// The Service exists, and selects this pod.
    pub made: bool,
    pub ip: Option<IpAddr>,
}

/// A shared pool's Service whose pod has retired.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct SpareService {
    pub name: String,
    pub headless: bool,
    pub since: Time,
    /// It is being deleted, and must not pass to a pod.
    pub doomed: bool,
}

impl PodService {
    /// A new Service is named after its first pod. Unlike a pod's, its name must start with a letter.
    pub fn new(pod: &str, kind: ServiceKind) -> PodService {
        let prefix = if pod.starts_with(|first: char| first.is_ascii_lowercase()) { "" } else { "s-" };
        PodService { name: format!("{prefix}{pod}"), kind, made: false, ip: None }
    }
}
