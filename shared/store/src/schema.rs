//! The migrations.

use sqlx::Connection;
use sqlx::migrate::{MigrateError, Migrator};

use crate::error::has_code;
use crate::{Error, Result, Store};

const UNDEFINED_TABLE: &str = "42P01";
const LOCK_NOT_AVAILABLE: &str = "55P03";

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("../../migrations");
    // During a rolling upgrade, an older replica may restart on the newer schema.
    migrator.set_ignore_missing(true);
    migrator
}

impl Store {
    /// Safe to run from several processes at once: they take turns under an advisory lock. It gives up with
    /// [`Error::TableInUse`] where waiting would hold up grants.
    pub async fn migrate(&self) -> Result<()> {
        let mut db = self.connect_to_session().await?;
        migrator().run_direct(None, &mut db, false).await.map_err(|error| match error {
            MigrateError::ExecuteMigration(error, version) if has_code(&error, &[LOCK_NOT_AVAILABLE]) => {
                Error::TableInUse { migration: version }
            }
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
            other => Error::Setup(format!("cannot migrate the database: {other}")),
        })?;
        Ok(db.close().await?)
    }

    /// Fails until the schema is at least as new as this release needs.
    pub async fn check_schema(&self) -> Result<()> {
        let needed = migrator().iter().map(|migration| migration.version).max();
        let mut db = self.connect_to_session().await?;
        // Unchecked, because the table is sqlx's own and no migration makes it.
        let query = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations WHERE success");
        let found: Option<i64> = match query.fetch_one(&mut db).await {
            Err(error) if has_code(&error, &[UNDEFINED_TABLE]) => None,
            other => other?,
        };
        db.close().await?;
        if found < needed {
            return Err(Error::Setup(
                "the schema is missing or old: start a cache, or run `warmpod migrate`".into(),
            ));
        }
        Ok(())
    }
}
