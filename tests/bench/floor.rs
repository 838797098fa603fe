//! The least that warmpod does for a grant: one probe, and one durable commit.

use std::net::SocketAddr;

use sqlx::PgConnection;
use warmpod_model::{Check, Probe};
use warmpod_tests::{Stack, seconds};

pub struct Floor {
    db: PgConnection,
}

impl Floor {
    pub async fn connect(stack: &Stack) -> Floor {
        let mut db = stack.database().await;
        let table = "CREATE TABLE IF NOT EXISTS floor_commits (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, pod text)";
        sqlx::query(table).execute(&mut db).await.expect("a table can be made");
        Floor { db }
    }

    /// With the very probe that a grant makes.
    pub async fn probe_and_commit(&mut self, address: SocketAddr, uid: &str) {
        let check = Check::Http { path: "/healthz".into(), headers: Vec::new(), tls: false };
        let probe = Probe { check, port: Some(address.port()), timeout: seconds(10), period: seconds(10) };
        warmpod_probe::probe(&probe, address, uid).await.expect("the pod answers");
        let insert = sqlx::query("INSERT INTO floor_commits (pod) VALUES ($1)").bind(uid);
        insert.execute(&mut self.db).await.expect("the row is committed");
    }
}
