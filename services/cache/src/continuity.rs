//! Notices a database that has gone back in time. Postgres lets no pod be granted or changed after a restart,
//! a failover or a restore, until a cache has found here that it lost no lease, or has set the pods aside.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warmpod_model::continuity::{Evidence, Labels, Verdict, judge};
use warmpod_model::{Lease, Time};
use warmpod_runtime::metrics::{self, Counter};
use warmpod_store::{Recovery, Result, Store, Trust, Witness};

use crate::lookup::Lookup;

const WHILE_TRUSTED: Duration = Duration::from_secs(1);
const WHILE_IN_DOUBT: Duration = Duration::from_millis(200);
/// A restore that follows the emptying of the database has this long to begin.
const BEFORE_MIGRATING: Duration = Duration::from_secs(10);

static RECOVERIES: LazyLock<Counter> = LazyLock::new(|| {
    metrics::register(
        "recoveries",
        "Times that the database was found to have gone back in time",
        Counter::default(),
    )
});

/// This replica's latest grants, by pool UID.
#[derive(Default)]
pub struct Witnesses(Mutex<HashMap<(String, Source), Witness>>);

#[derive(PartialEq, Eq, Hash)]
enum Source {
    /// With the run of Postgres that committed it. A pool's grants commit one after another in each lane, so a
    /// database that has the last has them all.
    Grant { lane: Lane, run: String },
    /// Its hook has made it active, or its key found it after its own reply was lost.
    Activation,
}

/// The two ways by which a pool's grants reach Postgres.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    AtOnce,
    InTurn,
}

impl Witnesses {
    pub fn note(&self, pool_uid: &str, lane: Lane, run: String, witness: Witness) {
        self.0.lock().insert((pool_uid.into(), Source::Grant { lane, run }), witness);
    }

    /// A lease that is handed to its caller by another statement than its grant.
    pub fn note_active(&self, lease: &Lease) {
        let witness = Witness { lease: lease.id.clone(), granted_at: lease.created_at, active: true };
        let mut witnesses = self.0.lock();
        let latest =
            witnesses.entry((lease.pool_uid.clone(), Source::Activation)).or_insert_with(|| witness.clone());
        if latest.granted_at <= witness.granted_at {
            *latest = witness;
        }
    }

    fn forget_before(&self, time: Time) {
        self.0.lock().retain(|_, witness| witness.granted_at >= time);
    }
}

/// A run of Postgres that is not trusted yet.
struct Doubt {
    run: String,
    since: Instant,
    labels: Labels,
}

pub struct Continuity<'a> {
    store: &'a Store,
    witnesses: &'a Witnesses,
    lookup: &'a Lookup,
    id: String,
    doubt: Option<Doubt>,
    schema_missing_since: Option<Instant>,
}

impl<'a> Continuity<'a> {
    pub fn new(store: &'a Store, witnesses: &'a Witnesses, lookup: &'a Lookup) -> Continuity<'a> {
        LazyLock::force(&RECOVERIES);
        let id = uuid::Uuid::new_v4().to_string();
        Continuity { store, witnesses, lookup, id, doubt: None, schema_missing_since: None }
    }

    pub async fn guard(mut self) -> ! {
        loop {
            let trusted = self.step().await;
            tokio::time::sleep(if trusted { WHILE_TRUSTED } else { WHILE_IN_DOUBT }).await;
        }
    }

    /// Returns whether the database was trusted already.
    pub async fn step(&mut self) -> bool {
        self.check().await.unwrap_or_else(|error| {
            // The heartbeat warns of an outage.
            tracing::debug!(%error, "cannot check the database");
            false
        })
    }

    async fn check(&mut self) -> Result<bool> {
        let witnesses = Vec::from_iter(self.witnesses.0.lock().values().cloned());
        let Some(found) = self.store.attest(&self.id, &witnesses).await? else {
            if self.schema_missing_since.get_or_insert_with(Instant::now).elapsed() >= BEFORE_MIGRATING {
                tracing::warn!("the database has lost its schema; migrating it");
                self.schema_missing_since = None;
                self.store.migrate().await?;
            }
            return Ok(false);
        };
        self.schema_missing_since = None;
        let verdict = if found.must_recover {
            Verdict::Recover("it lacks a lease that a cache has granted")
        } else if found.trusted {
            self.doubt = None;
            self.witnesses.forget_before(found.forgiven_before);
            return Ok(true);
        } else {
            judge(self.gather(&found.run).await?)
        };
        match verdict {
            Verdict::Wait => {}
            Verdict::Trust => match self.store.trust(&found.run).await? {
                Trust::Given => tracing::info!("the database has lost no lease"),
                lost => tracing::debug!(?lost, "the database cannot be trusted yet"),
            },
            Verdict::Recover(why) => {
                let Recovery::Done { kept: pods } = self.store.recover_once(found.forgiven_before).await?
                else {
                    return Ok(false);
                };
                RECOVERIES.inc();
                tracing::warn!(
                    why,
                    pods,
                    "the database may have gone back in time, so its pods were set aside"
                );
                // Whatever the new server's clock says of them.
                let latest = witnesses.iter().map(|witness| witness.granted_at).max().unwrap_or_default();
                self.witnesses.forget_before(latest + Duration::from_millis(1));
            }
        }
        Ok(false)
    }

    async fn gather(&mut self, run: &str) -> Result<Evidence> {
        let known = self.doubt.take().filter(|doubt| doubt.run == run);
        let mut doubt = known.unwrap_or_else(|| Doubt {
            run: run.into(),
            since: Instant::now(),
            labels: Labels::Unavailable,
        });
        if doubt.labels == Labels::Unavailable {
            doubt.labels = self.read_labels().await?;
        }
        let Doubt { since, labels, .. } = *self.doubt.insert(doubt);
        // Taken first, so that a slow reply does not count against a cache that has attested meanwhile.
        let waited = since.elapsed();
        Ok(Evidence { attestations: self.store.attestations().await?, labels, waited })
    }

    async fn read_labels(&self) -> Result<Labels> {
        for namespace in self.store.namespaces().await? {
            match self.lookup.labelled_pods(&namespace).await {
                Ok(pods) if self.store.lacks_lease(&pods).await? => return Ok(Labels::SomeUnknown),
                Ok(_) => {}
                Err(failure) => return Ok(failure),
            }
        }
        Ok(Labels::AllKnown)
    }
}
