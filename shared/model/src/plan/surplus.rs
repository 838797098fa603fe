//! When a free pod goes that the pool does not need.

use std::time::Duration;

use super::line::Line;
use super::{Planner, SCHEDULING};
use crate::{Cause, Fact, Pod, PodState, PoolSpec, show_duration};

impl Planner<'_> {
    pub(super) fn shed_surplus(&mut self, current: &Line, wanted: usize, spec: &PoolSpec) {
        let target = self.state.target.as_ref();
        let kept = wanted + target.map_or(0, |target| target.keep.saturating_sub(target.warm) as usize);
        // Suspects are for the evictor to judge, and must not push out a pod that works.
        let sound = current.pods.iter().filter(|pod| pod.state != PodState::Suspect);
        // One that is starting on a node is let finish, or a caller who retries would never find it ready.
        let surplus = sound.skip(kept.saturating_sub(current.counted));
        for pod in surplus.filter(|pod| pod.ready_at.is_some() || pod.scheduled_at.is_none()) {
            let idle_since = pod.freed_at().max(pod.ready_at).unwrap_or(pod.created_at);
            if pod.holders.is_empty() && self.reached(idle_since + self.idle_timeout(pod, spec)) {
                let message = match target {
                    Some(target) => format!("beyond the {} that autoWarm keeps", target.keep),
                    None => {
                        format!(
                            "beyond warm ({}), and idle for {}",
                            spec.warm,
                            show_duration(spec.idle_timeout)
                        )
                    }
                };
                let cause = Cause::new("Surplus", message);
                self.plan.facts.push((pod.name.clone(), Fact::Dismissed { cause }));
            }
        }
    }

    /// A target has the delay against flapping in its `keep`.
    fn idle_timeout(&self, pod: &Pod, spec: &PoolSpec) -> Duration {
        match self.state.target {
            None => spec.idle_timeout,
            Some(_) if pod.ready_at.is_some() => Duration::ZERO,
            Some(_) => SCHEDULING,
        }
    }
}
