//! Which pods a pool may grant, and until when.

use crate::{Pod, PoolSpec, Time};

impl PoolSpec {
    /// Whether this pool may grant the pod.
    pub fn offers(&self, pod: &Pod, now: Time) -> bool {
        let young = self.offered_until(pod).is_none_or(|until| now < until);
        pod.is_grantable() && young && (!self.strict || pod.revision == self.revision)
    }

    /// When a pod reaches `maxAge`, or is too near its deadline to be worth a lease.
    pub fn offered_until(&self, pod: &Pod) -> Option<Time> {
        let ready = pod.ready_at?;
        let before_deadline =
            pod.deadline().map(|end| end.since(ready)).map(|life| life - self.ttl.min(life / 2));
        self.max_age.into_iter().chain(before_deadline).min().map(|age| ready + age)
    }

    /// Replacements start ahead of that limit, or pods made together would all go together.
    pub fn aging_from(&self, pod: &Pod) -> Option<Time> {
        let (ready, end) = pod.ready_at.zip(self.offered_until(pod))?;
        Some(ready + end.since(ready).mul_f64(0.9))
    }
}
