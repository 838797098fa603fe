//! What callers and faults share: the stack, the clock and the record.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::Value;
use sqlx::AssertSqlSafe;
use warmpod_agent_client::Agent;
use warmpod_client::Client;
use warmpod_tests::{Process, Stack, seconds};

use crate::record::{At, Fault, Record};
use crate::schedule::Kind;

/// More than the scenarios have: on a busy machine, Kubernetes itself can take minutes to get over a fault.
const PATIENCE: Duration = seconds(300);

pub const ADMIN: &str = "admin";

/// A service account that calls.
pub struct Identity {
    pub name: &'static str,
    /// One for each replica of the cache.
    pub clients: [Client; 2],
}

impl Identity {
    pub fn new(stack: &Stack, name: &'static str, token: &str) -> Identity {
        Identity { name, clients: [0, 1].map(|replica| stack.client_of(replica, token)) }
    }

    /// It retries on the same replica, and never calls the other.
    pub fn bound_to(&self, replica: usize) -> Identity {
        Identity { name: self.name, clients: [replica; 2].map(|replica| self.clients[replica].clone()) }
    }
}

pub struct Bed<'a> {
    pub stack: &'a Stack,
    /// It has every right.
    pub admin: Identity,
    /// The others, which may only acquire.
    pub identities: Vec<Identity>,
    /// How long to wait before noting that something did not happen.
    pub patience: Duration,
    /// By recycled pod: its latest lease, and that holder's way to the agent, with its token and its connections.
    pub last_holders: RefCell<HashMap<String, (String, Agent)>>,
    began: Instant,
    record: RefCell<Record>,
}

impl<'a> Bed<'a> {
    pub fn new(stack: &'a Stack) -> Bed<'a> {
        let admin = Identity::new(stack, ADMIN, &stack.token);
        Bed {
            stack,
            admin,
            identities: Vec::new(),
            patience: PATIENCE,
            last_holders: RefCell::default(),
            began: Instant::now(),
            record: RefCell::default(),
        }
    }

    pub fn with_patience(self, patience: Duration) -> Bed<'a> {
        Bed { patience, ..self }
    }

    pub async fn with_identities(self, names: &[&'static str]) -> Bed<'a> {
        let make =
            async |name: &&'static str| Identity::new(self.stack, name, &self.stack.new_caller(name).await);
        let identities = join_all(names.iter().map(make)).await;
        Bed { identities, ..self }
    }

    pub fn identity(&self, name: &str) -> &Identity {
        let mut all = self.identities.iter().chain([&self.admin]);
        all.find(|identity| identity.name == name).expect("the round has made that identity")
    }

    pub fn now(&self) -> At {
        self.began.elapsed()
    }

    pub fn record(&self) -> RefMut<'_, Record> {
        self.record.borrow_mut()
    }

    pub fn finish(self) -> Record {
        Record { length: self.now(), ..self.record.into_inner() }
    }

    /// Whether `check` came true in time.
    pub async fn comes_true(&self, mut check: impl AsyncFnMut() -> bool) -> bool {
        let began = Instant::now();
        while !check().await {
            if began.elapsed() > self.patience {
                return false;
            }
            tokio::time::sleep(Duration::from_millis(150)).await;
        }
        true
    }

    /// Fails the round unless `check` comes true in time.
    pub async fn expect(&self, what: &str, check: impl AsyncFnMut() -> bool) {
        assert!(self.comes_true(check).await, "gave up waiting until {what}");
    }

    /// Brings a fault about, keeps it up during `meanwhile`, ends it, and notes when each happened.
    pub async fn inflict<F, T>(
        &self,
        (kind, victim): (Kind, Option<&str>),
        strike: impl Future<Output = F>,
        meanwhile: impl Future<Output = T>,
        lift: impl AsyncFnOnce(F),
    ) -> (Fault, T) {
        self.stack.services.iter().for_each(Process::assert_no_crash);
        let began = self.now();
        let harm = strike.await;
        let struck = self.now();
        let outcome = meanwhile.await;
        let lifted = self.now();
        lift(harm).await;
        let fault =
            Fault { kind, victim: victim.map(String::from), began, struck, lifted, ended: self.now() };
        self.record().faults.push(fault.clone());
        (fault, outcome)
    }

    pub fn kill(&self, service: &str) {
        self.stack.replicas(service).into_iter().for_each(Process::kill);
    }

    pub async fn start(&self, service: &str) {
        join_all(self.stack.replicas(service).into_iter().map(Process::start)).await;
    }

    /// As Kubernetes has them.
    pub async fn pods(&self, pool: &str) -> Vec<Value> {
        self.stack.kubernetes.list(&format!("pods?labelSelector=warmpod.dev/pool%3D{pool}")).await
    }

    pub async fn sql(&self, statements: &str) {
        let query = sqlx::raw_sql(AssertSqlSafe(statements.to_owned()));
        query.execute(&mut self.stack.database().await).await.expect("the statements are valid");
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn is_labelled(pod: &Value) -> bool {
    pod["metadata"]["labels"]["warmpod.dev/lease"].is_string()
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}
