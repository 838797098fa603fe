//! Whether a database that has restarted, failed over or been restored still has every lease that it granted.

use std::time::Duration;

/// How long the caches from before have to look for their leases.
const WAIT_FOR_CACHES: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// Every cache that ran before the change still runs, and has found its latest grants.
    pub vouched: bool,
    /// A cache from before has yet to be heard.
    pub cache_missing: bool,
    /// It is another server, timeline or copy of the tables than the one that was last trusted.
    pub new_lineage: bool,
    pub labels: Labels,
    /// Since the change was noticed.
    pub waited: Duration,
}

/// What the pods' lease labels say of the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Labels {
    AllKnown,
    SomeUnknown,
    /// The API server does not answer now.
    Unavailable,
    /// This cache has no way, or no right, to list pods.
    Forbidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Trust,
    Wait,
    /// Set every pod aside, for this reason.
    Recover(&'static str),
}

pub fn judge(evidence: Evidence) -> Verdict {
    match evidence {
        Evidence { labels: Labels::SomeUnknown, .. } => {
            Verdict::Recover("a pod is labelled with a lease that it lacks")
        }
        Evidence { vouched: true, .. } => Verdict::Trust,
        Evidence { cache_missing: true, waited, .. } if waited < WAIT_FOR_CACHES => Verdict::Wait,
        // Labels lag behind grants, and a replica that was promoted lacks just the latest.
        Evidence { new_lineage: true, .. } => {
            Verdict::Recover("it was restored or promoted, and not every cache from before can vouch for it")
        }
        Evidence { labels: Labels::AllKnown, .. } => Verdict::Trust,
        Evidence { labels: Labels::Unavailable, .. } => Verdict::Wait,
        Evidence { labels: Labels::Forbidden, .. } => {
            Verdict::Recover("no cache from before can vouch for it, and this one cannot list pods")
        }
    }
}
