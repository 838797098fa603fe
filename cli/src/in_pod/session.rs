//! The way to a lease's agent, and holding the lease while it is in use.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use nix::sys::signal::Signal;
use tokio::time::timeout;
use warmpod_agent_client::{Agent, Error};
use warmpod_client::Lease;
use warmpod_client::v1::lease::State;

use crate::connect::Link;
use crate::holding::{ending, keep_fresh, until_ended};
use crate::leases::resolve;
use crate::signals::killed_by;

/// How long the news of a lease's end may lag behind the end of its pod.
const NEWS_LAG: Duration = Duration::from_secs(2);

pub struct Session {
    link: Link,
    lease: Lease,
    agent: Agent,
}

impl Session {
    /// Returns once the pod has answered.
    pub async fn open(link: &Link, name: &str) -> anyhow::Result<Session> {
        let (lease, gateway) = (resolve(&link.client, name).await?, &link.gateway);
        ensure!(lease.state() == State::Active, ending(&lease));
        let agent = match gateway {
            Some(url) => Agent::through(url, link.caller(), &lease)?,
            None => Agent::direct(&lease)?,
        };
        let pod = lease.pod.clone().unwrap_or_default();
        match agent.greet(&pod.uid).await {
            Err(Error::Unreachable { address, cause }) if gateway.is_some() => {
                bail!("cannot reach pod {} through the gateway at {address}: {cause}", pod.name)
            }
            Err(Error::Unreachable { address, cause }) if link.cluster.is_some() => bail!(
                "cannot reach pod {} at {address}: {cause}. From outside the cluster it takes the release's gateway: set \
                 the chart's gateway.enabled=true and gateway.auth=kubernetes",
                pod.name
            ),
            Err(Error::Unreachable { address, cause }) => bail!(
                "cannot reach pod {} at {address}: {cause}. From outside the cluster, or from a pod that the pool's \
                 `agent.callers` does not admit, go through the gateway: give --gateway or WARMPOD_GATEWAY_URL",
                pod.name
            ),
            outcome => {
                outcome.with_context(|| format!("cannot reach pod {} through the gateway", pod.name))?
            }
        }
        Ok(Session { link: link.clone(), lease, agent })
    }

    pub fn agent(&self, user: Option<&str>) -> Agent {
        user.map_or_else(|| self.agent.clone(), |user| self.agent.as_user(user))
    }

    /// Renews the lease until the work has returned its exit code. If the lease ends first, the work is dropped.
    pub async fn hold_during(&self, work: impl Future<Output = anyhow::Result<u8>>) -> anyhow::Result<u8> {
        let mut hold = self.link.client.hold(self.lease.clone());
        // A task of its own, since a kubeconfig's credential plugin blocks its thread.
        tokio::spawn(keep_fresh(self.link.clone(), self.lease.clone()));
        let mut ended = pin!(until_ended(&mut hold, &self.lease));
        let outcome = tokio::select! {
            outcome = work => outcome,
            why = &mut ended => bail!(why),
        };
        // The lease's end closes connections and ends the pod's commands, which may show here before its cause does.
        let cause = match &outcome {
            Err(error)
                if matches!(error.downcast_ref(), Some(Error::Broken(_) | Error::Unreachable { .. })) =>
            {
                timeout(NEWS_LAG, ended).await.ok()
            }
            Ok(code) if ![Signal::SIGTERM, Signal::SIGKILL].map(|it| killed_by(it as i32)).contains(code) => {
                return outcome;
            }
            _ => None,
        };
        match cause.or(self.ending().await) {
            Some(why) => Err(anyhow!(why)),
            None => outcome,
        }
    }

    async fn ending(&self) -> Option<String> {
        let lease = timeout(NEWS_LAG, self.link.client.get(&self.lease.id)).await.ok()?.ok()?;
        (lease.state() != State::Active).then(|| ending(&lease))
    }
}
