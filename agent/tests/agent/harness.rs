//! An agent as process 1 of its own PID and mount namespaces, with a port and a home of its own.

use std::fs::{self, Permissions};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_compact::{KeyPair, Seed};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use crate::reply::{Output, Reply};

pub const POD_UID: &str = "7f3c0d1e-uid";
pub const LEASE: &str = "lease_1";
pub const PATIENCE: Duration = Duration::from_secs(60);
/// Runs what follows as the restricted Pod Security Standard would, under a user that no image knows.
pub const RESTRICTED: &str =
    "setpriv --reuid 65531 --regid 65531 --clear-groups --no-new-privs --pdeathsig keep";

/// How to start an agent.
#[derive(Default)]
pub struct Pod<'a> {
    /// More options for `unshare`.
    pub namespaces: &'a str,
    /// Shell commands that run first, as root in the pod's namespaces and in its home.
    pub setup: &'a str,
    /// A command that runs the agent, such as `RESTRICTED`.
    pub under: &'a str,
    /// The template's command.
    pub command: &'a [&'a str],
}

impl Pod<'_> {
    pub fn start(self) -> Agent {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("home");
        fs::create_dir(&home).unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        fs::set_permissions(&home, Permissions::from_mode(0o777)).unwrap();
        assert!(Command::new(program()).arg("install").arg(folder.path()).status().unwrap().success());
        let script =
            format!("set -e; cd\n{}\ncd /; exec {} \"$0\" run --port 0 -- \"$@\"", self.setup, self.under);
        let unshare = Command::new("setpriv")
            .args("--pdeathsig KILL unshare --pid --kill-child --mount-proc".split(' '))
            .args(self.namespaces.split_whitespace())
            .args(["sh", "-c"])
            .arg(script)
            .arg(folder.path().join("warmpod-agent"))
            .args(self.command)
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", &home)
            .env("WARMPOD_POD_UID", POD_UID)
            .env("WARMPOD_HOOK_PUBLIC_KEY", BASE64_STANDARD.encode(*keys().pk))
            .stdin(Stdio::null())
            .stderr(fs::File::create(folder.path().join("log")).unwrap())
            .spawn();
        let (host, lease) = ("127.0.0.1", LEASE.into());
        let mut agent = Agent { unshare: unshare.unwrap(), folder, home, host, port: 0, lease };
        until("the agent writes a line", || agent.log().contains('\n'));
        let port = agent
            .log()
            .split("listening on port ")
            .nth(1)
            .and_then(|rest| rest.split(' ').next()?.parse().ok());
        agent.port = port.unwrap_or_else(|| panic!("the agent did not start: {}", agent.log()));
        agent
    }

    pub fn leased(self) -> Agent {
        let agent = self.start();
        assert_eq!(agent.hook(LEASE, "").status, 204);
        agent
    }
}

pub struct Agent {
    unshare: Child,
    folder: TempDir,
    home: PathBuf,
    pub host: &'static str,
    pub port: u16,
    /// The one whose token is sent.
    pub lease: String,
}

impl Agent {
    /// It runs as root.
    pub fn leased() -> Agent {
        Pod::default().leased()
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// As the tests see it.
    pub fn pid(&self) -> u32 {
        let children = format!("/proc/{0}/task/{0}/children", self.unshare.id());
        fs::read_to_string(children).unwrap().trim().parse().unwrap()
    }

    /// As the runtime would, from outside the pod.
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        until("the agent exits", || self.unshare.try_wait().unwrap().is_some());
        self.unshare.wait().unwrap().code()
    }

    /// The most memory that it has ever had resident.
    pub fn peak_kib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect((self.host, self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    /// A request without the token.
    pub fn ask(&self, method: &str, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "{method} {target} HTTP/1.1\r\nhost: pod\r\ncontent-length: {}\r\n{headers}\r\n",
            body.len()
        );
        let mut stream = self.connect();
        // The agent may refuse a request before it has read it all.
        let _ = stream.write_all(&[head.as_bytes(), body].concat());
        Reply::read(stream)
    }

    pub fn request(&self, method: &str, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        self.ask(method, target, &[headers, &[("x-access-token", &token(&self.lease))]].concat(), body)
    }

    pub fn hook(&self, lease: &str, payload: &str) -> Reply {
        let signature = sign(lease, payload);
        let headers = [("warmpod-lease-id", lease), ("warmpod-signature", &signature)];
        self.ask("POST", "/lease", &headers, payload.as_bytes())
    }

    pub fn call(&self, method: &str, message: Value) -> (u16, Value) {
        let headers = [("content-type", "application/json")];
        let mut reply = self.request("POST", &format!("/{method}"), &headers, message.to_string().as_bytes());
        (reply.status, reply.json())
    }

    pub fn stream(&self, method: &str, headers: &[(&str, &str)], message: Value) -> Reply {
        let headers = [headers, &[("content-type", "application/connect+json")]].concat();
        self.request("POST", &format!("/{method}"), &headers, &frame(&message))
    }

    /// The process's ID, and the rest of its stream.
    pub fn start(&self, message: Value) -> (u64, Reply) {
        let mut reply = self.stream("process.Process/Start", &[], message);
        (reply.pid(), reply)
    }

    pub fn sh(&self, script: &str) -> Output {
        self.start(shell(script)).1.output()
    }

    /// Calls a method of the Process service on that process.
    pub fn act(&self, method: &str, pid: u64, mut message: Value) -> (u16, Value) {
        message["process"] = json!({"pid": pid});
        self.call(&format!("process.Process/{method}"), message)
    }

    pub fn input(&self, pid: u64, text: &str) {
        let message = json!({"input": {"stdin": BASE64_STANDARD.encode(text)}});
        assert_eq!(self.act("SendInput", pid, message), (200, json!({})));
    }

    pub fn until_exists(&self, file: &str) {
        until(&format!("{file} exists"), || self.home.join(file).exists());
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // The end of process 1 ends every other. It is killed by its ID, since a change of user undoes `--kill-child`.
        let children = format!("/proc/{0}/task/{0}/children", self.unshare.id());
        if let Ok(None) = self.unshare.try_wait()
            && let Some(pid) =
                fs::read_to_string(children).ok().and_then(|pid| Pid::from_raw(pid.trim().parse().ok()?))
        {
            let _ = rustix::process::kill_process(pid, Signal::KILL);
        }
        let _ = self.unshare.wait();
    }
}

pub fn program() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples/warmpod-agent")
}

fn keys() -> KeyPair {
    KeyPair::from_seed(Seed::new([7; 32]))
}

pub fn sign(first_line: &str, rest: &str) -> String {
    BASE64_STANDARD.encode(*keys().sk.sign(format!("{first_line}\n{rest}"), None))
}

pub fn token(lease: &str) -> String {
    let signature = keys().sk.sign(format!("agent token\n{lease}"), None);
    format!("wpa_{lease}_{}", BASE64_URL_SAFE_NO_PAD.encode(*signature))
}

pub fn frame(message: &Value) -> Vec<u8> {
    let text = message.to_string();
    [&[0][..], &(text.len() as u32).to_be_bytes(), text.as_bytes()].concat()
}

pub fn shell(script: &str) -> Value {
    json!({"process": {"cmd": "/bin/sh", "args": ["-c", script]}})
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
