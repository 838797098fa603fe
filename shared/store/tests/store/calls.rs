//! Acquires, as a cache brings them to the store.

use std::sync::Arc;

use warmpod_model::grant::{Draft, Loss, Progress, Proposal};
use warmpod_model::queue::Ticket;
use warmpod_model::request::{Priority, Request, Size};
use warmpod_model::stock::Stock;
use warmpod_model::{Lease, Metadata, Pool, PoolSpec};
use warmpod_store::Joining;

use crate::bed::{Bed, NAMESPACE, seconds};

/// For one pod of the pool `p`.
pub fn request(holder: &str) -> Request {
    Request {
        namespace: NAMESPACE.into(),
        pool: "p".into(),
        holder: holder.into(),
        key: None,
        batch: false,
        size: Size::ONE,
        priority: Priority::Normal,
        wait: seconds(0),
        ttl: None,
        metadata: Metadata::default(),
        payload: Default::default(),
    }
}

pub fn batch(holder: &str, count: usize, min: usize) -> Request {
    Request { batch: true, size: Size { count, min }, ..request(holder) }
}

pub fn keyed(key: &str, request: Request) -> Request {
    Request { key: Some(key.into()), ..request }
}

/// A database whose pool `p` is full.
pub async fn filled(spec: PoolSpec) -> (Bed, Pool) {
    let bed = Bed::new().await;
    let pool = bed.apply("p", spec).await;
    bed.fill(&pool, &["a"]).await;
    (bed, pool)
}

/// Proposes the first free slot of each of these candidates.
pub fn propose(stock: &Stock, request: Request, candidates: impl IntoIterator<Item = usize>) -> Proposal {
    let pool = stock.pool.as_ref().unwrap();
    let spec = pool.spec.as_ref().unwrap();
    let draft = |at: usize| {
        let candidate = &stock.candidates[at];
        let slot = (0..).find(|slot| !candidate.taken.contains(slot)).unwrap();
        let (id, reservation) =
            (uuid::Uuid::now_v7().to_string(), spec.hook.as_ref().map(|hook| hook.timeout));
        let lease = request.draft(id, (&candidate.pod, slot), spec, reservation, stock.now).unwrap();
        Draft { lease, version: candidate.version }
    };
    Proposal {
        drafts: candidates.into_iter().map(draft).collect(),
        request: Arc::new(request),
        pool_uid: pool.uid.clone(),
        generation: pool.generation,
        progress: Progress::default(),
        ticket: None,
        max_staleness: seconds(60),
        trace: String::new(),
    }
}

impl Bed {
    pub async fn stock(&self) -> Stock {
        self.store().stock(NAMESPACE, "p", &[], 1000).await.unwrap()
    }

    /// The leases, as the model says that they are.
    pub async fn commit(&self, proposal: &Proposal) -> Result<Vec<Lease>, Loss> {
        let granted = self.store().grant_in_turn(&[proposal]).await.unwrap().remove(0)?;
        let drafts = granted.drafts.iter().map(|at| &proposal.drafts[*at].lease);
        Ok(drafts.map(|lease| lease.clone().begun(granted.at, lease.life())).collect())
    }

    pub async fn commits_at_once(&self, proposal: &Proposal) -> bool {
        self.store().grant_at_once(&[proposal]).await.unwrap()[0].is_some()
    }

    /// Proposes as many of the first free pods as the call wants.
    pub async fn acquire(&self, request: Request, ticket: Option<Ticket>) -> Result<Vec<Lease>, Loss> {
        let stock = self.stock().await;
        let count = request.size.count.min(stock.candidates.len());
        self.commit(&Proposal { ticket, ..propose(&stock, request, 0..count) }).await
    }

    pub async fn try_to_join(
        &self,
        request: &Request,
        ticket: Option<Ticket>,
        most_waiters: usize,
    ) -> Option<Ticket> {
        let joining = Joining {
            request,
            pool_uid: "uid-p",
            progress: Progress::default(),
            ticket,
            most_waiters,
            trace: "",
        };
        let ticket = self.store().join_queue(&joining).await.unwrap().ok();
        // No place lapses, however slow the machine is.
        self.sql("UPDATE waiters SET alive_until = now() + interval '1 hour' WHERE alive_until > 'epoch'")
            .await;
        ticket
    }

    pub async fn join(&self, request: &Request) -> Option<Ticket> {
        Some(self.try_to_join(request, None, 1000).await.expect("the queue has room"))
    }

    pub async fn lease(&self, id: &str) -> Lease {
        self.store().leases(&[id]).await.unwrap().remove(id).unwrap()
    }

    pub async fn live_leases(&self) -> i64 {
        self.number("SELECT count(*) FROM leases WHERE ended_at IS NULL").await
    }
}
