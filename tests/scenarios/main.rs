//! End-to-end scenarios, in one binary on one cluster. They run in the order of their names, and the last
//! module's each need the cluster to themselves.

mod access;
mod api;
mod bad_input;
mod capacity;
mod claims;
mod command;
mod environments;
mod failover;
mod functions;
mod gateway;
mod granting;
mod holders;
mod lease_data;
mod outages;
mod python;
mod recovery;
mod rollouts;
mod services;
mod sharing;
mod sickness;
mod upgrade;
mod validation;
mod whole_nodes;

mod prelude {
    pub use std::collections::BTreeSet;

    pub use futures::StreamExt;
    pub use futures::future::join_all;
    pub use nix::sys::signal::Signal;
    pub use reqwest::Method;
    pub use serde_json::{Value, json};
    pub use warmpod_client::v1::lease::{Notice, State};
    pub use warmpod_client::v1::pod::State as PodState;
    pub use warmpod_client::{Acquire, Lease, Reason};
    pub use warmpod_tests::faults::*;
    pub use warmpod_tests::pools::*;
    pub use warmpod_tests::*;

    #[track_caller]
    pub fn assert_says(text: &str, part: &str) {
        assert!(text.contains(part), "{text:?} does not say {part:?}");
    }

    pub fn patiently() -> Acquire {
        Acquire::default().wait(PATIENCE)
    }

    pub fn at_once() -> Acquire {
        Acquire::default().wait(seconds(0))
    }

    pub fn uid_of(lease: &Lease) -> &str {
        &lease.pod.as_ref().unwrap().uid
    }

    /// Waits for a Kubernetes Event on a pool, and returns its message.
    pub async fn pool_event(stack: &Stack, reason: &str) -> String {
        let path = format!("events?fieldSelector=involvedObject.kind%3DWarmPool,reason%3D{reason}");
        let event =
            until(&format!("there is an Event {reason}"), async || stack.kubernetes.list(&path).await.pop())
                .await;
        event["message"].as_str().unwrap().into()
    }
}
