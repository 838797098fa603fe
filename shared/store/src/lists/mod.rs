//! The paged lists. A page reads one range of an index, so it costs the same whatever else is stored.
//!
//! What is live and what has ended are in separate indexes, and a query merges the two. Each range is written so that
//! only the index that is meant for it gives its order, and [`begin`] has the planner avoid a sort at any price. A plan
//! is so the same for every argument, and whatever the statistics say.

mod events;
mod leases;
mod pods;
mod pools;
mod search;

pub use events::EventsFrom;
pub use leases::LeaseFilter;
pub use pods::PodFilter;
pub use pools::PoolEntry;
use sqlx::{Connection, PgConnection, Postgres, Transaction};

/// It sorts after every name.
const LAST_NAME: &str = "~";

/// Which rows to list.
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    /// `None`: all of them.
    pub namespace: Option<&'a str>,
    pub pool: Option<&'a str>,
    /// Also those that have ended.
    pub all: bool,
    /// The most that a page holds; at least 1.
    pub size: usize,
}

/// A place in a list that goes by namespace, and then pool by pool. The default is before everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub namespace: String,
    pub pool: String,
    /// A lease's ID or a pod's name.
    pub name: String,
}

#[derive(Debug)]
pub struct Page<T, P = Position> {
    pub items: Vec<T>,
    /// What the next page starts after. `None` on the last.
    pub next: Option<P>,
}

impl<T, P> Page<T, P> {
    /// From rows of which one more than `size` were asked for.
    pub fn cut(mut items: Vec<T>, size: usize, position: impl Fn(&T) -> P) -> Page<T, P> {
        let more = items.len() > size;
        items.truncate(size);
        Page { next: items.last().filter(|_| more).map(position), items }
    }
}

impl Listing<'_> {
    fn start(&self, after: &Position) -> Position {
        let (namespace, pool) =
            (self.namespace.unwrap_or_default(), self.namespace.and(self.pool).unwrap_or_default());
        after.clone().max(Position { namespace: namespace.into(), pool: pool.into(), name: String::new() })
    }

    fn has_pool(&self, name: &str) -> bool {
        self.pool.is_none_or(|pool| pool == name)
    }

    fn last_namespace(&self) -> &str {
        self.namespace.unwrap_or(LAST_NAME)
    }

    fn last_pool(&self) -> &str {
        self.pool.unwrap_or(LAST_NAME)
    }

    /// One row past the page shows whether there is another.
    fn limit(&self) -> i64 {
        self.size as i64 + 1
    }
}

/// All statements of a page see one snapshot.
pub(crate) async fn begin(db: &mut PgConnection) -> sqlx::Result<Transaction<'_, Postgres>> {
    db.begin_with(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
         SET LOCAL enable_sort = off; SET LOCAL enable_incremental_sort = off; SET LOCAL max_parallel_workers_per_gather = 0",
    )
    .await
}
