use std::fs::OpenOptions;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::{eventually, until};

/// A program of this workspace, from the build that made the running one.
pub fn binary(name: &str) -> String {
    let me = std::env::current_exe().expect("the running program has a path");
    let path = me
        .ancestors()
        .skip(1)
        .take(2)
        .flat_map(|folder| [folder.join("examples").join(name), folder.join(name)])
        .find(|path| path.exists());
    path.unwrap_or_else(|| panic!("{name} is not built")).display().to_string()
}

/// Below the range that the kernel hands out, and never the same twice, so a restart finds its port free.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(20_000);
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("the ports never end")
}

fn log_to(command: &mut Command, log: &Path) {
    let file = || OpenOptions::new().create(true).append(true).open(log).expect("the log can be written");
    command.stdin(Stdio::null()).stdout(file()).stderr(file());
}

/// A child that can be paused, killed and started again. It ends when dropped.
pub struct Process {
    pub name: String,
    pub log: PathBuf,
    /// Where it serves its health, and a service its metrics.
    pub admin_port: u16,
    command: Mutex<Command>,
    child: Mutex<Option<Child>>,
}

impl Process {
    pub fn new(name: String, mut command: Command, folder: &Path, admin_port: u16) -> Process {
        let log = folder.join(format!("{name}.log"));
        log_to(&mut command, &log);
        Process { name, admin_port, command: Mutex::new(command), child: Mutex::default(), log }
    }

    /// From its next start, it is this program with the same settings.
    pub fn set_program(&self, program: &str) {
        let (mut old, mut new) = (self.command.lock(), Command::new(program));
        new.args(old.get_args()).envs(old.get_envs().filter_map(|(name, value)| Some((name, value?))));
        log_to(&mut new, &self.log);
        *old = new;
    }

    /// From its next start.
    pub fn set_variable(&self, name: &str, value: &str) {
        self.command.lock().env(name, value);
    }

    pub fn spawn(&self) {
        let mut child = self.child.lock();
        assert!(child.is_none(), "{} runs already", self.name);
        *child = Some(self.command.lock().spawn().unwrap_or_else(|error| panic!("{}: {error}", self.name)));
    }

    pub async fn start(&self) {
        self.spawn();
        self.wait_until_ready().await;
    }

    pub async fn wait_until_ready(&self) {
        eventually(&format!("{} is ready", self.name), async || {
            assert_eq!(self.exit_status(), None, "{} exited: {}", self.name, self.read_log());
            self.admin(if self.name == "nats" { "healthz" } else { "readyz" }).await.is_some()
        })
        .await;
    }

    /// The body of an admin route, if it answers 200.
    pub async fn admin(&self, route: &str) -> Option<String> {
        let response = crate::stack::http()
            .get(format!("http://127.0.0.1:{}/{route}", self.admin_port))
            .send()
            .await
            .ok()?;
        response.error_for_status().ok()?.text().await.ok()
    }

    /// The sum of the samples whose name and labels start so.
    pub async fn metric(&self, prefix: &str) -> f64 {
        let text = self.admin("metrics").await.unwrap_or_default();
        text.lines()
            .filter(|line| line.starts_with(prefix))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn id(&self) -> u32 {
        self.child.lock().as_ref().expect("it runs").id()
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().is_some()
    }

    /// A later `kill` and `start` would hide that it has crashed.
    pub fn assert_no_crash(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} has ended by itself, with {status}", self.name);
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).expect("it can be signalled");
    }

    /// Sends SIGTERM, on which it must exit with 0.
    pub async fn stop(&self) {
        self.signal(Signal::SIGCONT);
        self.signal(Signal::SIGTERM);
        let status = until(&format!("{} exits", self.name), async || self.exit_status()).await;
        *self.child.lock() = None;
        assert!(status.success(), "{} ended with {status}", self.name);
    }

    pub fn kill(&self) {
        if let Some(mut child) = self.child.lock().take() {
            child.kill().and_then(|()| child.wait()).expect("a child can be killed");
        }
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().as_mut()?.try_wait().expect("a child has a status")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
