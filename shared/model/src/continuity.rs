//! Whether a database that has restarted, failed over or been restored still has every lease that it granted.

use std::time::Duration;

/// How long the caches from before have to look for their leases.
const WAIT_FOR_CACHES: Duration = Duration::from_secs(3);

/// What the database has on record of the caches, and of itself, from before the change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attestations {
    /// A cache from before has found its latest grants.
    pub cache_heard: bool,
    /// A cache from before has yet to be heard.
    pub cache_missing: bool,
    /// It is another server, timeline or copy of the tables than the one that was last trusted.
    pub new_lineage: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    pub attestations: Attestations,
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

pub fn judge(Evidence { attestations, labels, waited }: Evidence) -> Verdict {
    let Attestations { cache_heard, cache_missing, new_lineage } = attestations;
    match labels {
        Labels::SomeUnknown => Verdict::Recover("a pod is labelled with a lease that it lacks"),
        // Every cache that ran before the change still runs, and vouches for it.
        _ if cache_heard && !cache_missing => Verdict::Trust,
        _ if cache_missing && waited < WAIT_FOR_CACHES => Verdict::Wait,
        // Labels lag behind grants, and a replica that was promoted lacks just the latest.
        _ if new_lineage => {
            Verdict::Recover("it was restored or promoted, and not every cache from before can vouch for it")
        }
        Labels::AllKnown => Verdict::Trust,
        Labels::Unavailable => Verdict::Wait,
        Labels::Forbidden => {
            Verdict::Recover("no cache from before can vouch for it, and this one cannot list pods")
        }
    }
}
