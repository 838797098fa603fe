//! Finds overdue leases, and ends those that the model says have run out.

use std::time::Duration;

use sqlx::PgConnection;
use warmpod_model::lease::expiry::{Heartbeat, Term};
use warmpod_model::{Fact, LeaseState, PodKey, Time};

use crate::fold::apply_locked;
use crate::{Applied, PodFact, Result, Store, begin_trusted, pods};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunOut {
    pub lease: String,
    pub pod: PodKey,
}

struct OverdueRow {
    id: String,
    namespace: String,
    pod: String,
    ttl_ms: i64,
    expires_at: i64,
    max_expires_at: i64,
    excused_at: Option<i64>,
    beat_at: i64,
    resumed_at: i64,
    now: i64,
}

macro_rules! select_overdue {
    ($tail:literal $($arguments:tt)*) => {
        sqlx::query_as!(
            OverdueRow,
            r#"SELECT id, namespace, pod, ttl_ms, unix_ms(expires_at) AS "expires_at!", unix_ms(max_expires_at) AS "max_expires_at!",
                      (SELECT unix_ms(at) FROM excuses WHERE lease = l.id) AS excused_at, unix_ms(beat_at) AS "beat_at!",
                      unix_ms(resumed_at) AS "resumed_at!", unix_ms(now()) AS "now!"
               FROM leases l, heartbeat WHERE singleton AND "# + $tail $($arguments)*
        )
    };
}

impl OverdueRow {
    fn run_out(self) -> Option<RunOut> {
        let term = Term {
            ttl: Duration::from_millis(self.ttl_ms as u64),
            expires_at: Time(self.expires_at),
            max_expires_at: Time(self.max_expires_at),
            excused_at: self.excused_at.map(Time),
        };
        let heartbeat = Heartbeat { beat_at: Time(self.beat_at), resumed_at: Time(self.resumed_at) };
        let pod = PodKey { namespace: self.namespace, name: self.pod };
        term.has_run_out(heartbeat, Time(self.now)).then_some(RunOut { lease: self.id, pod })
    }
}

/// A renewal either committed before this lock, and shows here, or finds its lease ended.
async fn lock_run_out(db: &mut PgConnection, leases: &[RunOut]) -> sqlx::Result<Vec<RunOut>> {
    let ids = Vec::from_iter(leases.iter().map(|it| it.lease.as_str()));
    let query = select_overdue!(
        "id = ANY($1) AND state IN ('ACTIVE', 'RESERVED') ORDER BY id FOR NO KEY UPDATE OF l",
        ids as _
    );
    Ok(query.fetch_all(db).await?.into_iter().filter_map(OverdueRow::run_out).collect())
}

impl Store {
    pub async fn run_out_leases(&self) -> Result<Vec<RunOut>> {
        let query = select_overdue!("ended_at IS NULL AND expires_at <= now()");
        Ok(call!(self, |db| query.fetch_all(db).await)?.into_iter().filter_map(OverdueRow::run_out).collect())
    }

    /// Ends those that have not been renewed since they were found. `trace` is asked for a traceparent for each.
    pub async fn expire(&self, leases: &[RunOut], trace: impl Fn(&PodKey) -> String) -> Result<Vec<Applied>> {
        let expiry = |RunOut { lease, pod }| {
            let fact = Fact::LeaseEnded { lease, state: LeaseState::Expired, discard: false };
            PodFact { trace: trace(&pod), pod, fact }
        };
        call!(self, |db| {
            let mut tx = begin_trusted(db).await?;
            pods::lock(&mut tx, &Vec::from_iter(leases.iter().map(|it| &it.pod))).await?;
            let facts = Vec::from_iter(lock_run_out(&mut tx, leases).await?.into_iter().map(expiry));
            let applied = apply_locked(&mut tx, &Vec::from_iter(&facts)).await?;
            tx.commit().await.map(|()| applied)
        })
    }
}
