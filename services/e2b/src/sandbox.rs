//! A lease, seen as a sandbox.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use warmpod_client::v1::lease::State;
use warmpod_client::{Lease, since_epoch};

use crate::keys::Account;
use crate::secrets;

/// A label, so that the lease API can select by it.
pub const OWNER: &str = "e2b.warmpod.dev/owner";
/// An annotation with a JSON object, since E2B's keys and values are any text.
pub const METADATA: &str = "e2b.warmpod.dev/metadata";
/// An annotation that is there if every port needs a token.
pub const PRIVATE: &str = "e2b.warmpod.dev/private";
/// The version of E2B's daemon that the agent stands in for. The SDKs turn features on by it.
const ENVD_VERSION: &str = "0.6.4";

#[derive(Clone, Copy)]
pub struct Sandbox<'a>(&'a Lease);

/// A sandbox's limits.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub cpus: u64,
    pub memory_mb: u64,
    pub disk_mb: u64,
}

pub fn rfc3339(since_epoch: Duration) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch).to_string()
}

impl<'a> Sandbox<'a> {
    /// Anybody may put the label on a lease, but the lease API gives the adapter only the tokens of its own.
    pub fn of(lease: &'a Lease) -> Option<Sandbox<'a>> {
        let is_ours = lease.labels.contains_key(OWNER) && !lease.agent_token.is_empty();
        (is_ours && lease.state() == State::Active).then_some(Sandbox(lease))
    }

    /// `None` unless the ID is this lease's. A host's case is not kept, so an ID's does not count.
    pub fn named(id: &str, lease: &'a Lease) -> Option<Sandbox<'a>> {
        Sandbox::of(lease).filter(|sandbox| secrets::is_same(id.to_ascii_lowercase(), &sandbox.id()))
    }

    pub fn lease(self) -> &'a Lease {
        self.0
    }

    pub fn id(self) -> String {
        secrets::sandbox_id(self.0)
    }

    pub fn belongs_to(self, account: &Account) -> bool {
        self.0.namespace == account.namespace
            && self.0.labels.get(OWNER) == Some(&account.owner)
            && account.may_use(&self.0.pool)
    }

    pub fn is_private(self) -> bool {
        self.0.annotations.contains_key(PRIVATE)
    }

    pub fn metadata(self) -> BTreeMap<String, String> {
        self.0.annotations.get(METADATA).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn started(self) -> Duration {
        since_epoch(self.0.created_at)
    }

    /// The reply to create and connect, which alone has the tokens.
    pub fn opened(self, domain: &str) -> Value {
        json!({
            "templateID": self.0.pool,
            "sandboxID": self.id(),
            "clientID": "warmpod",
            "envdVersion": ENVD_VERSION,
            "domain": domain,
            "envdAccessToken": self.0.agent_token,
            "trafficAccessToken": secrets::traffic_token(self.0),
        })
    }

    pub fn info(self, domain: &str, size: Size) -> Value {
        json!({
            "templateID": self.0.pool,
            "alias": self.0.pool,
            "sandboxID": self.id(),
            "clientID": "warmpod",
            "envdVersion": ENVD_VERSION,
            "domain": domain,
            "state": "running",
            "startedAt": rfc3339(self.started()),
            "endAt": rfc3339(since_epoch(self.0.expires_at)),
            "metadata": self.metadata(),
            "network": {"allowPublicTraffic": !self.is_private()},
            "cpuCount": size.cpus,
            "memoryMB": size.memory_mb,
            "diskSizeMB": size.disk_mb,
            "pausedRetentionSeconds": null,
            "expiresAt": null,
        })
    }
}
