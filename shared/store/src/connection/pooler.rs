//! Refuses a pooler that does not give each connection a session of its own. The time limits, the prepared
//! statements and the migration's lock all live in the session.

use sqlx::{Connection, PgConnection, Row};

use super::DEADLINE;
use crate::{Error, Result, Store};

/// A busy pooler may happen to hand out the same servers for a few statements.
const ROUNDS: usize = 8;

impl Store {
    /// As `connect`, after checking that two connections keep their own sessions.
    pub(crate) async fn connect_to_session(&self) -> Result<PgConnection> {
        let (mut one, mut other) = (self.connect().await?, self.connect().await?);
        let kept = tokio::time::timeout(DEADLINE, keep_their_sessions(&mut one, &mut other)).await;
        let kept = kept.map_err(|_| Error::Unavailable(format!("no reply within {DEADLINE:?}")))??;
        other.close().await?;
        if !kept {
            return Err(Error::Setup(
                "DATABASE_URL leads to a pooler in transaction or statement mode, and warmpod needs sessions: \
                 set PgBouncer's pool_mode to session for this database, or connect to Postgres directly"
                    .into(),
            ));
        }
        Ok(one)
    }
}

/// A pooler that reuses its latest server gives both the same one, and one that takes turns changes them.
async fn keep_their_sessions(one: &mut PgConnection, other: &mut PgConnection) -> sqlx::Result<bool> {
    let first = (session(one).await?, session(other).await?);
    for _ in 0..ROUNDS {
        // Twice in a row, or two servers that take turns would look like two sessions.
        for (db, expected) in [(&mut *one, &first.0), (&mut *other, &first.1)] {
            if session(db).await? != *expected || session(db).await? != *expected {
                return Ok(false);
            }
        }
    }
    Ok(first.0 != first.1)
}

/// Asked without a prepared statement, which such a pooler would lose or leave behind.
async fn session(db: &mut PgConnection) -> sqlx::Result<i32> {
    sqlx::Executor::fetch_one(db, "SELECT pg_backend_pid()").await?.try_get(0)
}
