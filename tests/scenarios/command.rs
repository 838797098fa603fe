//! The `warmpod` command.

mod lists;
mod naming;

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader, Lines};
use tokio::process::{Child, Command};

use crate::prelude::*;

/// The exit code, the output and the errors.
pub async fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

async fn succeed(stack: &Stack, args: &[&str]) -> String {
    let (code, output, errors) = outcome(&mut stack.command(args)).await;
    assert_eq!(code, 0, "{errors}");
    output
}

fn spawn(stack: &Stack, args: &[&str]) -> Child {
    stack.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

pub fn lines<R: AsyncRead + Unpin>(pipe: Option<R>) -> Lines<BufReader<R>> {
    BufReader::new(pipe.unwrap()).lines()
}

pub async fn read_until(lines: &mut Lines<impl tokio::io::AsyncBufRead + Unpin>, part: &str) -> String {
    loop {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap();
        match line.unwrap_or_else(|| panic!("no line says {part:?}")) {
            line if line.contains(part) => return line,
            _ => {}
        }
    }
}

#[test]
fn run_holds_a_lease_for_as_long_as_its_command_runs() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({})).await;
        let script = r#"sleep 18; curl -s "$WARMPOD_ADDRESS" "$WARMPOD_ENDPOINT_HTTP/healthz"; echo "$WARMPOD_LEASE_ID $1"; exit 7"#;
        let (code, output, errors) = outcome(&mut stack.command(&["run", "p", "--ttl", "15s", "--", "sh", "-c", script, "sh", "-n $x; y"])).await;
        let lease = stack.client.leases(None, true).await.unwrap().remove(0);
        assert_eq!((code, output, errors), (7, format!("hello from {}\nok\n{} -n $x; y\n", pod_of(&lease), lease.id), String::new()));
        assert_eq!(lease.state(), State::Released);

        assert_eq!(outcome(&mut stack.command(&["run", "p", "--wait=2m", "--", "no-such-program"])).await.0, 127);
        assert_eq!(outcome(&mut stack.command(&["run", "q", "--", "true"])).await.0, 125);
        let mut child = spawn(stack, &["run", "p", "--wait=2m", "--", "sh", "-c", "echo begun; exec sleep 600"]);
        read_until(&mut lines(child.stdout.take()), "begun").await;
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(child.id().unwrap() as i32), Signal::SIGTERM).unwrap();
        assert_eq!(child.wait().await.unwrap().code(), Some(143));
        assert_eq!(stack.client.leases(None, false).await.unwrap(), []);

        let session = stack.client.acquire("p", patiently().key("session")).await.unwrap();
        assert_eq!(succeed(stack, &["run", "p", "--key", "session", "--", "printenv", "WARMPOD_POD"]).await.trim(), pod_of(&session));
        assert_eq!(stack.lease(&session).await.state(), State::Active);
    });
}

#[test]
fn run_reports_what_befalls_its_pod_and_stops_its_command_when_the_pod_is_lost() {
    Scenario::PLAIN.run(async |stack| {
        let pod = stack.fill("p", json!({"max": 1, "probe": quick_probe()})).await.remove(0);
        let mut child = spawn(stack, &["run", "p", "--", "sh", "-c", "echo begun >&2; exec sleep 600"]);
        let mut errors = lines(child.stderr.take());
        read_until(&mut errors, "begun").await;

        signal_server(&pod.uid, Signal::SIGSTOP);
        assert_says(&read_until(&mut errors, "is SILENT").await, "no answer within 2s");
        signal_server(&pod.uid, Signal::SIGCONT);
        read_until(&mut errors, "is no longer SILENT").await;
        stack.kubernetes.delete(&format!("pods/{}", pod.name)).await;
        assert_says(&read_until(&mut errors, "is LOST").await, "deleted through the Kubernetes API");
        assert_eq!(child.wait().await.unwrap().code(), Some(125));

        stack.event(&pod.name, "Gone").await;
        let why = succeed(stack, &["why", &format!("pod/{}", pod.name)]).await;
        let mut steps = why.lines().map(|line| line.split_whitespace().nth(1).unwrap());
        for step in
            ["EVENT", "Requested", "Ready", "Leased", "Suspected", "Cleared", "Lost", "Retired", "Gone"]
        {
            assert!(steps.any(|other| other == step), "no {step} in {why}");
        }
        assert_says(&why, &format!("GET /healthz on {}:8080: no answer within 2s", pod.ip));
    });
}

#[test]
fn the_command_has_kubectls_habits() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"max": 1})).await;
        let table = succeed(stack, &["pools"]).await;
        assert_eq!(
            Vec::from_iter(table.split_whitespace()).join(" "),
            "NAME WARM MAX READY STARTING SUSPECT LEASED WAITING TERMINATING HIT-RATE STATUS p 1 1 1 0 0 0 0 0 - Warm"
        );
        assert_eq!(
            outcome(&mut stack.command(&["leases"])).await,
            (0, String::new(), format!("No leases in namespace {}.\n", stack.namespace()))
        );
        assert_eq!(
            outcome(&mut stack.command(&["leases", "p"])).await.2,
            format!("No leases of pool p in namespace {}.\n", stack.namespace())
        );
        let mut watchers =
            [["leases", "--watch"], ["pods", "-w"], ["events", "-w"]].map(|args| spawn(stack, &args));
        let [mut leases, mut pods, mut events] = watchers.each_mut().map(|child| lines(child.stdout.take()));

        let lease: Value =
            serde_json::from_str(&succeed(stack, &["acquire", "p", "-o", "json"]).await).unwrap();
        let id = lease["id"].as_str().unwrap();
        let over_http: Value =
            stack.http(Method::GET, &format!("/leases/{id}")).send().await.unwrap().json().await.unwrap();
        assert_eq!(merge(over_http, json!({"created": true})), lease);
        assert_eq!(succeed(stack, &["leases", "p", "-oname"]).await, format!("{id}\n"));
        assert_says(&succeed(stack, &["renew", id, "--ttl=1h", "-o=json"]).await, r#""ttl": "3600s""#);
        read_until(&mut leases, "ACTIVE").await;
        read_until(&mut pods, "Leased").await;
        lists::kubectls_flags_choose_what_is_listed_and_how(stack, &lease).await;
        lists::describe_and_top_tell_of_a_pool_in_use(stack, &lease).await;

        let mut follower = spawn(stack, &["get", &id[..13], "-w"]);
        let mut followed = lines(follower.stdout.take());
        read_until(&mut followed, "ACTIVE").await;
        stack.service("cache").kill();
        for child in watchers.iter_mut().chain([&mut follower]) {
            read_until(&mut lines(child.stderr.as_mut()), "will keep trying").await;
        }
        stack.service("cache").start().await;

        let (code, output, errors) = outcome(&mut stack.command(&["release", "wrong", id])).await;
        assert!(
            code == 1 && output.contains("RELEASED") && errors.contains("LEASE_NOT_FOUND"),
            "{output}{errors}"
        );
        read_until(&mut leases, "RELEASED").await;
        read_until(&mut followed, "RELEASED").await;
        assert!(follower.wait().await.unwrap().success());
        read_until(&mut pods, "Gone").await;
        read_until(&mut events, "Released").await;
        assert_says(&succeed(stack, &["get", id, "--watch"]).await, "RELEASED");

        lists::describe_shows_why_a_pool_does_not_fill(stack).await;

        let missing =
            format!("error: there is no pool \"q\" in namespace {} (POOL_NOT_FOUND)\n", stack.namespace());
        assert_eq!(outcome(&mut stack.command(&["acquire", "q"])).await, (1, String::new(), missing));
        let (code, _, errors) = outcome(&mut stack.command(&["acquire", "p", "--wait", "5M"])).await;
        assert!(code == 2 && errors.contains("minutes are a lower-case m"), "{errors}");
        assert_says(
            &outcome(&mut stack.command(&["pools", "--url", "127.0.0.1:1"])).await.2,
            "cannot reach warmpod at http://127.0.0.1:1",
        );
        for shell in ["bash", "zsh", "fish"] {
            assert_says(&succeed(stack, &["completion", shell]).await, "acquire");
        }
    });
}

#[test]
fn the_command_takes_finds_renews_and_releases_a_batch() {
    Scenario::PLAIN.run(async |stack| {
        let lease = json!({"metadataPrefixes": ["example.com/"]});
        stack.fill("a", json!({"warm": 1, "max": 1, "sharing": {"slots": 4}})).await;
        stack.fill("b", json!({"warm": 2, "max": 2, "reserve": 1, "lease": lease})).await;
        let run = async |line: &str| outcome(&mut stack.command(&Vec::from_iter(line.split(' ')))).await;
        let ids = async |line: &str| {
            let (code, output, errors) = run(&format!("{line} -o name")).await;
            assert_eq!(code, 0, "{errors}");
            Vec::from_iter(output.lines().map(String::from))
        };
        assert_says(&run("pools").await.1, "(reserve 1)");

        let low = ids("acquire b --priority LOW -l example.com/job=7").await;
        for (line, code, cause) in [
            ("acquire b --priority low --wait 0", 1, "POOL_AT_MAX"),
            ("run b --priority low --wait 0 -- true", 125, "POOL_AT_MAX"),
            ("acquire a --count 1001", 2, "from 1 to 1000"),
            ("acquire a --min 1", 2, "--count"),
            ("acquire a --count 2 --min 3", 1, "INVALID_ARGUMENT"),
            ("leases -l a=(", 1, "INVALID_ARGUMENT"),
        ] {
            let (exit, _, errors) = run(line).await;
            assert!(exit == code && errors.contains(cause), "{line} gave {exit}: {errors}");
        }

        let mut batch = ids("acquire a --count 9 --min 2 --key job").await;
        batch.sort();
        assert_eq!(batch.len(), 4);
        let again: Value =
            serde_json::from_str(&run("acquire a --count 9 --min 2 --key job -o json").await.1).unwrap();
        assert_eq!(again["leases"].as_array().unwrap().len(), 4);
        let mut found = ids("leases --key job").await;
        found.sort();
        assert_eq!(found, batch);
        assert_eq!(ids("leases -l example.com/job=7").await, low);
        assert_eq!(ids("leases --holder nobody").await, [""; 0]);
        let holder = again["leases"][0]["holder"].as_str().unwrap();
        let own = ids(&format!("leases --holder {holder}")).await;
        assert_eq!((own.len(), &own[0]), (5, &low[0]), "the oldest comes first, whatever its pool");

        let (code, output, errors) =
            run(&format!("renew {} wrong {} other --ttl 1h -o json", low[0], batch[0])).await;
        assert_eq!((code, output.matches(r#""ttl":"3600s""#).count()), (1, 2), "{output}{errors}");
        assert!(
            errors.lines().count() == 2 && errors.contains("wrong") && errors.contains("other"),
            "{errors}"
        );
        naming::a_key_that_names_a_batch_acts_on_none_of_it(stack, "job", &batch).await;
        assert_eq!(ids(&format!("release {}", own.join(" "))).await, own);
        assert_eq!(ids("leases").await, [""; 0]);
        naming::a_lease_is_named_by_its_key_or_the_start_of_its_id(stack, "a").await;
    });
}

#[test]
fn the_namespace_is_kubectls_and_a_token_file_may_be_saved_any_way() {
    Scenario::PLAIN.run(async |stack| {
        stack.fill("p", json!({"warm": 0})).await;
        let (kubeconfig, file) = (stack.folder.join("kubeconfig"), stack.folder.join("token"));
        let contexts =
            json!([{"name": "it", "context": {"cluster": "none", "namespace": stack.namespace()}}]);
        std::fs::write(&kubeconfig, json!({"current-context": "it", "contexts": contexts}).to_string())
            .unwrap();
        let windows = format!("\u{feff}{}\r\n", stack.token);
        for saved in [
            format!("{}\n", stack.token).into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.into_bytes(),
        ] {
            std::fs::write(&file, saved).unwrap();
            let mut command = Command::new(binary("warmpod"));
            command
                .args(["pools", "-o", "name"])
                .env("KUBECONFIG", &kubeconfig)
                .env("WARMPOD_TOKEN_FILE", &file);
            assert_eq!(
                outcome(command.env("WARMPOD_URL", format!("{}/", stack.urls[0]))).await,
                (0, "p\n".into(), String::new())
            );
        }
    });
}

#[test]
fn a_service_names_a_wrong_setting_and_keeps_its_password_to_itself() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (database, nats, cause) in [
        ("mysql://user:secret@127.0.0.1/x", "nats://127.0.0.1:1", "DATABASE_URL must start with postgres://"),
        ("postgres://user:secret@127.0.0.1:port/x", "nats://127.0.0.1:1", "DATABASE_URL is not valid"),
        ("postgres://127.0.0.1:1/x", "ftp://user:secret@127.0.0.1", "NATS_URL is not valid"),
    ] {
        let mut command = Command::new(binary("warmpod"));
        command
            .args(["serve", "prober", "--admin-listen", "127.0.0.1:0"])
            .env("DATABASE_URL", database)
            .env("NATS_URL", nats);
        let (code, _, errors) = runtime.block_on(outcome(&mut command));
        assert!(code == 1 && errors.contains(cause) && !errors.contains("secret"), "{errors}");
    }
}

#[test]
fn simulate_replays_a_file_or_the_leases_of_a_pool() {
    Scenario::PLAIN.run(async |stack| {
        let sizes = async |args: &[&str]| {
            let output = succeed(stack, &[&["simulate", "-o", "json"], args].concat()).await;
            serde_json::from_str::<serde_json::Value>(&output).unwrap()["sizes"].as_array().unwrap().clone()
        };
        let best = |sizes: &[serde_json::Value]| {
            sizes.iter().find(|size| size["bestFixed"] == true).unwrap()["warm"].clone()
        };
        let utf16 = "\u{feff}time\r\n60\r\n0\r\n0.5\r\n1\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        std::fs::write(stack.folder.join("calls.txt"), Vec::from_iter(utf16)).unwrap();
        assert_eq!(best(&sizes(&["calls.txt", "--start", "2s", "--url", "not a URL"]).await), 3);

        stack.fill("p", json!({"warm": 2})).await;
        let (code, _, errors) = outcome(&mut stack.command(&["simulate", "--pool", "p"])).await;
        assert!(code == 1 && errors.contains("p has had no lease"), "{errors}");
        stack.client.acquire_many("p", 2, None, patiently()).await.unwrap();
        let own = sizes(&["--pool", "p"]).await;
        assert_eq!((best(&own), &own.last().unwrap()["autoWarm"]), (json!(2), &json!(true)));
    });
}
