//! A Postgres server of one stack's own, and streaming replicas that can take its place.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::cluster::run;
use crate::eventually;
use crate::faults::run_aside;
use crate::link::Link;
use crate::process::free_port;

/// For `setpriv`. Postgres refuses to run as root, and is not to outlive a test that was killed.
const AS_POSTGRES: [&str; 4] = ["--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=QUIT"];
const SETTINGS: [&str; 4] = [
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    "--dynamic_shared_memory_type=mmap",
    "--max_connections=300",
];

pub struct Postgres {
    /// The services reach whichever server is the primary through this.
    pub link: Link,
    folder: PathBuf,
    primary: Mutex<Arc<Server>>,
}

/// It replicates asynchronously, as Postgres does by default.
pub struct Replica {
    server: Server,
    /// To the primary.
    stream: Link,
}

impl Postgres {
    /// With `tls`, it serves the folder's `server.crt`.
    pub(crate) async fn start(folder: &Path, tls: bool) -> Postgres {
        let server = Server::new(folder);
        let flags = ["--username=warmpod", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"];
        server.fill("initdb", &flags).await;
        if tls {
            let script = r#"install -o postgres -m 600 "$0"/server.{crt,key} "$1"; echo ssl=on >>"$1/postgresql.conf""#;
            run("bash", &["-ec", script, &folder.to_string_lossy(), &server.data.to_string_lossy()]);
        }
        server.start().await;
        let link = Link::to(&server.address()).await;
        Postgres { link, folder: folder.into(), primary: Mutex::new(Arc::new(server)) }
    }

    fn primary(&self) -> Arc<Server> {
        self.primary.lock().clone()
    }

    /// Of the primary itself, without a database's name.
    pub(crate) fn url(&self) -> String {
        self.primary().url()
    }

    /// Kills the primary with SIGKILL.
    pub async fn crash(&self) {
        self.link.cut().await;
        self.primary().crash();
    }

    pub async fn revive(&self) {
        self.primary().start().await;
        self.link.set_up(true);
    }

    pub(crate) fn stop(&self) {
        self.primary().stop();
    }

    /// Returns once it has all that the primary had committed when this was called.
    pub async fn replicate(&self) -> Replica {
        let (primary, server) = (self.primary(), Server::new(&self.folder));
        let stream = Link::to(&primary.address()).await;
        let source = format!("--dbname=postgres://warmpod@{}", stream.address);
        server
            .fill("pg_basebackup", &[&source, "--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
            .await;
        server.start().await;
        eventually("the replica streams", async || {
            server.says("SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')").await
        })
        .await;
        Replica { server, stream }
    }

    /// The primary dies, and with it whatever the replica has not received.
    pub async fn fail_over(&self, replica: Replica) {
        self.link.cut().await;
        let (old, new) = (self.primary(), replica.server);
        old.stop();
        std::fs::remove_dir_all(&old.data).expect("the old primary's data can be removed");
        assert!(new.says("SELECT pg_promote(wait_seconds => 120)").await, "the replica was not promoted");
        let address = new.address();
        *self.primary.lock() = Arc::new(new);
        self.link.turn_to(&address);
    }

    /// Fails over with no commit lost.
    pub async fn switch_over(&self, replica: Replica) {
        self.link.cut().await;
        // A fast shutdown ends only when the replica has all of the log.
        let primary = self.primary();
        tokio::task::spawn_blocking(move || primary.end(Signal::SIGINT)).await.expect("the primary ends");
        self.fail_over(replica).await;
    }
}

impl Replica {
    /// It gets no later commit.
    pub async fn fall_behind(&self) {
        self.stream.cut().await;
    }
}

struct Server {
    data: PathBuf,
    port: u16,
    child: Mutex<Option<Child>>,
}

impl Server {
    fn new(folder: &Path) -> Server {
        let port = free_port();
        let data = folder.join(format!("postgres-{port}"));
        run("install", &["-d", "-o", "postgres", "-g", "postgres", "-m", "700", &data.to_string_lossy()]);
        Server { data, port, child: Mutex::default() }
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    fn url(&self) -> String {
        format!("postgres://warmpod@{}", self.address())
    }

    /// Runs a program that writes the data folder.
    async fn fill(&self, program: &str, flags: &[&str]) {
        let data = format!("--pgdata={}", self.data.display());
        run_aside("setpriv", &[&AS_POSTGRES[..], &["env", "--chdir=/", program, &data], flags].concat())
            .await;
    }

    async fn start(&self) {
        eventually("Postgres answers", async || {
            self.keep_running();
            self.says("SELECT true").await
        })
        .await;
    }

    /// After a crash, a new server exits for as long as any process of the old one is left.
    fn keep_running(&self) {
        let mut child = self.child.lock();
        if child.as_mut().is_none_or(|child| child.try_wait().expect("a child has a status").is_some()) {
            let log = File::options().create(true).append(true).open(self.data.with_extension("log"));
            let mut command = Command::new("setpriv");
            command
                .args(AS_POSTGRES)
                .args(["postgres", "-D", ".", "-p", &self.port.to_string()])
                .args(SETTINGS);
            command.current_dir(&self.data).stdin(Stdio::null()).stderr(log.expect("the log can be written"));
            *child = Some(command.spawn().expect("setpriv starts"));
        }
    }

    /// Whether it answers a query with true.
    async fn says(&self, query: &str) -> bool {
        let Ok(mut db) = PgConnection::connect(&format!("{}/postgres", self.url())).await else {
            return false;
        };
        sqlx::query_scalar(AssertSqlSafe(query.to_owned())).fetch_one(&mut db).await.unwrap_or(false)
    }

    fn crash(&self) {
        let id = self.child.lock().as_ref().expect("it runs").id();
        // It is stopped first, so that it starts no child that would outlive it.
        kill(Pid::from_raw(id as i32), Signal::SIGSTOP).expect("it can be signalled");
        for child in run("pgrep", &["-P", &id.to_string()]).lines() {
            // It may have ended by itself.
            let _ = kill(Pid::from_raw(child.parse().expect("pgrep prints numbers")), Signal::SIGKILL);
        }
        self.end(Signal::SIGKILL);
    }

    /// An immediate shutdown writes nothing more, and unlike SIGKILL it frees the shared memory.
    fn stop(&self) {
        self.end(Signal::SIGQUIT);
    }

    fn end(&self, signal: Signal) {
        if let Some(mut child) = self.child.lock().take() {
            kill(Pid::from_raw(child.id() as i32), signal).expect("it can be signalled");
            child.wait().expect("a child has a status");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
