//! Reading what a Sandbox has.

use std::time::Duration;

use warmpod_client::Reason;

use super::Sandboxes;
use crate::api::Fault;
use crate::object::{Kind, Object};
use crate::rules::keys::LEASE;
use crate::rules::life;
use crate::rules::notices::LeaseState;
use crate::rules::sandbox::State;
use crate::world::{Source, now};

/// A Sandbox is served without warmpod's word, so it does not wait long for that.
const LEASE_DEADLINE: Duration = Duration::from_secs(2);

impl Sandboxes {
    /// All but its lease. Of a Service or a volume that the mirror has as the Sandbox's own, no live copy is needed.
    pub(super) async fn observe(&self, source: Source, sandbox: Object) -> Result<State, Fault> {
        let (world, namespace) = (&self.0, sandbox.namespace());
        let mut state = State::new(sandbox.clone(), now());
        let volumes = state.volume_templates().map(|(name, _)| (Kind::Volume, name, true));
        let service = (Kind::Service, sandbox.name().to_owned(), state.wants_service() == Some(true));
        for (kind, name, is_wanted) in Vec::from_iter(volumes.chain([service])) {
            let mut found = world.mirror.get(kind, namespace, &name);
            if source == Source::Live && found.as_ref().map_or(is_wanted, |it| !it.is_controlled_by(&sandbox))
            {
                found = world.api.get(kind, namespace, &name).await?;
            }
            found.into_iter().for_each(|object| state.put(kind, object));
        }
        state.pod = match source {
            Source::Mirror => world.pod(namespace, state.pod_name()),
            Source::Live => world.api.get(Kind::Pod, namespace, state.pod_name()).await?,
        };
        Ok(state)
    }

    pub(super) async fn lease_state(&self, sandbox: &Object) -> LeaseState {
        let (id, client) = (sandbox.annotation(LEASE), self.0.leases.in_namespace(sandbox.namespace()));
        if id.is_empty() {
            return LeaseState::None;
        }
        match tokio::time::timeout(LEASE_DEADLINE, client.get(id)).await {
            Ok(Ok(lease)) if life::pod_of(&lease) == sandbox.name() => LeaseState::of(&lease),
            Ok(Err(error)) if ![Reason::LeaseNotFound, Reason::InvalidArgument].contains(&error.reason) => {
                LeaseState::Unknown
            }
            Ok(_) => LeaseState::None,
            Err(_) => LeaseState::Unknown,
        }
    }
}
