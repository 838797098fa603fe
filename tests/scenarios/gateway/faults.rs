use std::cell::{Cell, RefCell};
use std::net::SocketAddr;

use warmpod_tests::cluster::run;

use super::*;

/// Drops every packet from the services to one pod.
struct BlackHole(String);

impl BlackHole {
    fn at(pod: &Pod) -> BlackHole {
        let table = format!("hole{}", pod.ip.replace('.', "x"));
        let chain = format!("chain out {{ type filter hook output priority 0; ip daddr {} drop; }}", pod.ip);
        run("nft", &[&format!("table ip {table} {{ {chain}; }}")]);
        BlackHole(table)
    }
}

impl Drop for BlackHole {
    fn drop(&mut self) {
        run("nft", &["delete", "table", "ip", &self.0]);
    }
}

/// Whether the gateway's connection that this call came by is established.
fn is_open(echo: &Echo) -> bool {
    let port = format!(":{:04X}", echo.peer.parse::<SocketAddr>().unwrap().port());
    std::fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        fields[1].ends_with(&port) && fields[2].ends_with(":1F90") && fields[3] == "01"
    })
}

/// Two pods that only the gateway finds fault with, the one on which it holds an idle lease first.
async fn pair(stack: &Stack, caller: &Caller, name: &str, repeatable: bool) -> Vec<Pod> {
    let (sharing, probe) = (json!({"slots": 1, "repeatable": repeatable}), rare_probe());
    let spec = json!({"warm": 2, "max": 2, "sharing": sharing, "probe": probe, "suspectGrace": "1h"});
    let mut pods = stack.fill(name, spec).await;
    caller.check(pool(name)).await.unwrap();
    let held = caller.check(pool(name)).await.unwrap();
    pods.sort_by_key(|pod| pod.uid != held);
    pods
}

/// Waits until a call has arrived at one of the pods, and puts that one first.
async fn chosen(mut pods: Vec<Pod>) -> Vec<Pod> {
    arrived(&pods, 1).await;
    if arrivals(&pods[..1]).await == 0 {
        pods.reverse();
    }
    pods
}

#[test]
fn a_call_fails_over_if_that_is_safe_and_else_fails_clearly() {
    Scenario::PLAIN.run(async |stack| {
        let (_gateway, caller) = start(stack, PATIENT).await;
        let unreached = async {
            let pods = pair(stack, &caller, "unreached", false).await;
            let _hole = BlackHole::at(&pods[0]);
            // No connection to it speaks HTTP/1.1 yet, so the call cannot have arrived.
            assert_eq!(caller.echo(pool("unreached"), "").await.pod_uid, pods[1].uid);
            assert_says(&stack.event(&pods[0].name, "Suspected").await.message, "no connection within");
        };
        let cut_off = async {
            let pods = pair(stack, &caller, "cut", true).await;
            let call = caller.echo(pool("cut"), "until=go");
            let pods = chosen(pods).await;
            let _hole = BlackHole::at(&pods[0]);
            open(&pods[1], "go").await;
            assert_eq!(call.await.pod_uid, pods[1].uid);
        };
        let frozen = async {
            let pods = pair(stack, &caller, "frozen", true).await;
            signal_server(&pods[0].uid, Signal::SIGSTOP);
            assert_eq!(caller.check(pool("frozen")).await.unwrap(), pods[1].uid);
        };
        let unsafe_to_repeat = async {
            let pods = pair(stack, &caller, "once", false).await;
            let call = assert_refused(
                caller.get(pool("once"), "/echo?until=go"),
                502,
                "POD_FAILED",
                "safe to repeat",
            );
            let crash = async {
                let pods = chosen(pods).await;
                signal_server(&pods[0].uid, Signal::SIGKILL);
                pods
            };
            let ((), pods) = tokio::join!(call, crash);
            assert_eq!(arrivals(&pods[1..]).await, 0);
            let late = || caller.get(pool("once"), "/echo?until=go").header("warmpod-timeout", "1s");
            let (status, reason, _) = until("a call times out on its pod", async || {
                Some(refusal(late()).await).filter(|refusal| refusal.2.contains("did not answer within"))
            })
            .await;
            assert_eq!((status, reason.as_str()), (504, "DEADLINE_EXCEEDED"));
        };
        tokio::join!(unreached, cut_off, frozen, unsafe_to_repeat);
    });
}

#[test]
fn a_large_call_is_repeated_up_to_the_replay_limit() {
    Scenario::PLAIN.run(async |stack| {
        let (_gateway, caller) = start(stack, PATIENT).await;
        let crash_under = async |name, size| {
            let pods = pair(stack, &caller, name, true).await;
            let body = Vec::from_iter((0..size).map(|index: usize| (index % 251) as u8));
            let call = caller.request(Method::POST, pool(name), "/echo?until=go").body(body.clone()).send();
            let crash = async {
                let pods = chosen(pods).await;
                open(&pods[1], "go").await;
                signal_server(&pods[0].uid, Signal::SIGKILL);
            };
            (body, tokio::join!(call, crash).0.unwrap())
        };
        let ((sent, within), (_, over)) =
            tokio::join!(crash_under("within", 5 << 20), crash_under("over", 9 << 20));
        assert!(within.bytes().await.unwrap() == sent);
        assert_eq!(over.status(), 502);
        assert_says(&over.text().await.unwrap(), "over the 8388608 bytes kept for a repeat");
    });
}

#[test]
fn calls_on_a_suspect_finish_and_its_connections_are_not_used_again() {
    Scenario::PLAIN.run(async |stack| {
        let spec = json!({"max": 1, "sharing": {"slots": 1}, "probe": gated_probe(), "suspectGrace": "1h"});
        stack.apply("p", spec).await;
        let (_gateway, caller) = start(stack, &[PATIENT, &["--silent-timeout", "1s"]].concat()).await;
        let pods = started(stack, "p", 1).await;
        open(&pods[0], "ready").await;
        eventually("a connection is kept", async || is_open(&caller.echo(pool("p"), "").await)).await;

        let before = arrivals(&pods).await;
        let in_flight = caller.echo(pool("p"), "until=go");
        arrived(&pods, before + 1).await;
        tell(&pods[0], Method::DELETE, "/files/ready").await.unwrap();
        stack.notice(&live_leases(stack, "p").await[0], "SILENT").await;
        throughout(seconds(3), async || assert_eq!(live_leases(stack, "p").await.len(), 1)).await;
        open(&pods[0], "go").await;
        let finished = in_flight.await;
        eventually("its connection is closed", async || !is_open(&finished)).await;
        eventually("its lease is back", async || live_leases(stack, "p").await.is_empty()).await;

        open(&pods[0], "ready").await;
        let later = caller.echo(pool("p"), "").await;
        assert_eq!(later.pod_uid, finished.pod_uid);
        assert_ne!(later.peer, finished.peer);

        // A response that has begun has no deadline, and yet must not wait for ever.
        let mut talk = caller.stream(pool("p"), &[]).await;
        talk.assert_echoes("alive").await;
        tell(&pods[0], Method::DELETE, "/files/ready").await.unwrap();
        signal_server(&talk.pod_uid, Signal::SIGSTOP);
        assert_status(talk.next().await.unwrap_err(), Code::Unavailable, "POD_FAILED");
    });
}

/// Calls on several connections, as HTTP and as gRPC, none of which may fail.
#[derive(Default)]
struct Load {
    /// The UID of the pod that answered each.
    answers: RefCell<Vec<String>>,
    over: Cell<bool>,
}

impl Load {
    async fn during(&self, caller: &Caller, faults: impl Future<Output = ()>) {
        let callers = join_all((0..6).map(async |number| {
            while !self.over.get() {
                let pod_uid = match number % 3 {
                    0 => caller.check(pool("p")).await.unwrap(),
                    _ => caller.echo(pool("p"), "delay=100").await.pod_uid,
                };
                self.answers.borrow_mut().push(pod_uid);
                tokio::time::sleep(seconds(1) / 50).await;
            }
        }));
        tokio::join!(callers, async {
            faults.await;
            self.over.set(true);
        });
    }

    /// Waits for a score of answers, and returns the last one's pod.
    async fn goes_on(&self) -> String {
        let enough = self.answers.borrow().len() + 20;
        eventually("calls are answered", async || self.answers.borrow().len() >= enough).await;
        self.answers.borrow().last().unwrap().clone()
    }
}

#[test]
fn no_repeatable_call_fails_while_pods_are_killed_and_frozen() {
    Scenario::PLAIN.run(async |stack| {
        let sharing = json!({"slots": 2, "repeatable": true});
        let spec =
            json!({"warm": 3, "max": 4, "sharing": sharing, "probe": quick_probe(), "suspectGrace": "8s"});
        stack.fill("p", spec).await;
        let (gateway, caller) = start(stack, &["--timeout", "10m"]).await;
        let load = Load::default();
        let named =
            async |uid: &str| stack.pods("p").await.into_iter().find(|pod| pod.uid == uid).unwrap().name;
        let faults = async {
            for signal in [Signal::SIGKILL, Signal::SIGSTOP, Signal::SIGKILL] {
                let uid = load.goes_on().await;
                let victim = named(&uid).await;
                signal_server(&uid, signal);
                if signal == Signal::SIGSTOP {
                    stack.event(&victim, "Retired").await;
                }
            }
            let victim = named(&load.goes_on().await).await;
            stack.kubernetes.delete(&format!("pods/{victim}")).await;
            stack.event(&victim, "Gone").await;
            load.goes_on().await;
        };
        load.during(&caller, faults).await;
        assert!(gateway.metric("warmpod_proxy_retries_total").await > 0.0);
    });
}

#[test]
fn a_service_passes_to_the_next_pod_under_load() {
    Scenario::PLAIN.run(async |stack| {
        let spec = json!({"warm": 1, "max": 2, "sharing": {"slots": 1, "repeatable": true}, "service": {}});
        let first = stack.fill("p", spec).await.remove(0);
        let service = format!("services/{}", first.service);
        let service_uid = async || stack.kubernetes.get(&service).await.unwrap()["metadata"]["uid"].take();
        let (before, (_gateway, caller)) = (service_uid().await, start(stack, PATIENT).await);
        let load = Load::default();
        let eviction = async {
            eventually("a second pod is asked for", async || stack.pods("p").await.len() == 2).await;
            stack.kubernetes.delete(&format!("pods/{}", first.name)).await;
            eventually("its heir answers", async || {
                let mut heirs = stack.pods("p").await;
                heirs.retain(|pod| pod.service == first.service && pod.uid != first.uid);
                heirs.iter().any(|heir| load.answers.borrow().contains(&heir.uid))
            })
            .await;
        };
        load.during(&caller, eviction).await;
        assert_eq!(service_uid().await, before);
    });
}
