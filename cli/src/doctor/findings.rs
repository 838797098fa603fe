//! What `warmpod doctor` makes of what it has seen, and what it advises.

use std::fmt;
use std::time::Duration;

use serde::Serialize;
use warmpod_client::v1::{Pool, ServerStatus};
use warmpod_client::{Error, Lease, Reason};

use crate::cluster::Release;
use crate::output::printable;
use crate::version::VERSION;

/// A watcher reports every few seconds, and an event waits for milliseconds.
const MOST_LAG_SECONDS: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// It was not looked at.
    Skip,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    check: &'static str,
    message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    remedy: String,
}

/// A Deployment or a StatefulSet of the release.
pub struct Workload {
    pub name: String,
    pub wanted: i32,
    pub ready: i32,
}

impl Verdict {
    fn of(self, check: &'static str, message: impl Into<String>) -> Finding {
        Finding { verdict: self, check, message: message.into(), remedy: String::new() }
    }
}

impl Finding {
    fn remedy(self, remedy: impl Into<String>) -> Finding {
        Finding { remedy: remedy.into(), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Ok => "ok",
            Verdict::Skip => "skip",
            Verdict::Warn => "WARN",
            Verdict::Fail => "FAIL",
        };
        write!(f, "{verdict:<5} {:<10} {}", self.check, printable(&self.message))?;
        if !self.remedy.is_empty() {
            write!(f, "\n{:17}{}", "", printable(&self.remedy))?;
        }
        Ok(())
    }
}

pub fn unreachable(why: &str) -> Finding {
    let (message, remedy) = why
        .split_once('\n')
        .unwrap_or((why, "Mend that, or name another way to warmpod with --context or --url."));
    Verdict::Fail.of("connection", message).remedy(remedy)
}

pub fn release(context: &str, release: &Release, namespace: &str) -> Vec<Finding> {
    let Release { name, namespace: own, .. } = release;
    let mut findings =
        vec![Verdict::Ok.of("release", format!("{name}, in namespace {own} of context {context}"))];
    if !release.serves(namespace) {
        let value = if release.namespaces.is_empty() { "serveReleaseNamespace" } else { "namespaces" };
        findings.push(
            Verdict::Fail
                .of("namespace", format!("pools in namespace {namespace} are not served"))
                .remedy(format!("Give another with -n, or change the chart's value {value}.")),
        );
    }
    findings
}

pub fn workloads(workloads: &[Workload], release: &Release) -> Vec<Finding> {
    let kubectl = format!("kubectl -n {}", release.namespace);
    let missing = ["watcher", "prober", "cache", "evictor", "provisioner"]
        .map(|service| format!("deployment/{}-{service}", release.prefix))
        .into_iter()
        .filter(|name| workloads.iter().all(|workload| workload.name != *name))
        .map(|name| {
            Verdict::Fail
                .of("services", format!("{name} is missing"))
                .remedy("`helm upgrade` makes it again.")
        });
    let trouble = |Workload { name, wanted, ready }: &Workload| {
        let verdict = if *ready == 0 { Verdict::Fail } else { Verdict::Warn };
        let finding = verdict.of("services", format!("{name} has {ready} of {wanted} replicas ready"));
        match wanted {
            0 => Some(finding.remedy(format!("Start it with: {kubectl} scale {name} --replicas=1"))),
            _ if ready >= wanted => None,
            _ => Some(
                finding.remedy(format!("See why with `{kubectl} get pods` and `{kubectl} logs {name}`.")),
            ),
        }
    };
    let mut findings = Vec::from_iter(missing.chain(workloads.iter().filter_map(trouble)));
    if findings.is_empty() {
        findings
            .push(Verdict::Ok.of("services", format!("all {} have their replicas ready", workloads.len())));
    }
    findings
}

pub fn workloads_hidden(why: &str) -> Finding {
    Verdict::Skip.of("services", why)
}

/// `release` is the one that the kubeconfig led to, here and below. Without one, a URL did.
pub fn api_error(error: &Error, release: Option<&Release>) -> Finding {
    Verdict::Fail.of("API", error.to_string()).remedy(match error.reason {
        Reason::Unauthenticated if release.is_some() => {
            "warmpod refused a new login. Check that its nodes have the right time, and read the cache's log."
        }
        Reason::Unreachable if release.is_some() => "Check that the cache's pods are ready, and try again.",
        Reason::Unauthenticated => {
            "Check WARMPOD_TOKEN, or unset it and WARMPOD_URL to sign in with the kubeconfig."
        }
        Reason::Unreachable => {
            "Check WARMPOD_URL, or unset it and WARMPOD_TOKEN to find warmpod with the kubeconfig."
        }
        Reason::StoreUnavailable => "Check that PostgreSQL runs. The cache's log says why it cannot use it.",
        Reason::AuthUnavailable => "The cache cannot ask the API server who you are. Its log says why.",
        Reason::PoolNotFound => "`warmpod pools -A` lists the pools, and -n names a namespace.",
        _ => "",
    })
}

pub fn server(status: &ServerStatus) -> Vec<Finding> {
    let message = format!("version {}, which knows you as {}", status.version, status.user);
    let version = match status.version == VERSION {
        true => Verdict::Ok.of("API", message),
        false => Verdict::Warn
            .of("API", message)
            .remedy(format!("This command is {VERSION}. Install the server's.")),
    };
    let seconds = |span: pbjson_types::Duration| span.seconds;
    let stale =
        "Check the watcher, and NATS, which carries its reports. Grants stop while the view is stale.";
    let view = match status.view_age.map(seconds) {
        Some(age) if age < MOST_LAG_SECONDS => {
            Verdict::Ok.of("view", format!("Kubernetes was seen {age}s ago"))
        }
        Some(age) => Verdict::Fail.of("view", format!("Kubernetes was last seen {age}s ago")).remedy(stale),
        None => Verdict::Fail.of("view", "no watcher has reported yet").remedy(stale),
    };
    let events = match status.outbox_lag.map(seconds).unwrap_or_default() {
        lag if lag < MOST_LAG_SECONDS => Verdict::Ok.of("events", "they reach NATS"),
        lag => Verdict::Fail
            .of("events", format!("the oldest has waited {lag}s to be published"))
            .remedy("Check NATS. The cache's log says why it cannot publish."),
    };
    vec![version, view, events]
}

pub fn no_gateway(release: Option<&Release>) -> Finding {
    Verdict::Warn.of("gateway", "there is none, so pods can be reached only from inside the cluster").remedy(
        match release {
            Some(_) => "Set the chart's gateway.enabled=true and gateway.auth=kubernetes.",
            None => "From outside, give --gateway or WARMPOD_GATEWAY_URL.",
        },
    )
}

pub fn gateway(answer: Result<(), String>, release: Option<&Release>) -> Finding {
    match answer {
        Ok(()) => Verdict::Ok.of("gateway", "it answers"),
        Err(why) => Verdict::Fail.of("gateway", why).remedy(match release {
            Some(_) => "Check its pods, and that no firewall keeps the API server from their port 7080.",
            None => "Check its pods, and --gateway or WARMPOD_GATEWAY_URL.",
        }),
    }
}

pub fn pools(pools: &[Pool], namespace: &str) -> Vec<Finding> {
    if pools.is_empty() {
        let none = Verdict::Warn.of("pools", format!("namespace {namespace} has none"));
        return vec![none.remedy("Make a WarmPool with `kubectl apply`, or give another namespace with -n.")];
    }
    pools.iter().map(pool).collect()
}

fn pool(pool: &Pool) -> Finding {
    let name = &pool.name;
    if pool.conditions.is_empty() {
        let message = format!("{name} has no status yet");
        return Verdict::Warn
            .of("pool", message)
            .remedy("If it stays so, check the provisioner, which writes it.");
    }
    let troubles = [
        ("Valid", "False", Verdict::Fail),
        ("Degraded", "True", Verdict::Fail),
        ("EvictionLimited", "True", Verdict::Fail),
        ("Ready", "False", Verdict::Warn),
    ];
    let trouble = troubles.into_iter().find_map(|(kind, status, verdict)| {
        let condition = pool.conditions.iter().find(|it| it.r#type == kind && it.status == status)?;
        Some(verdict.of("pool", format!("{name}: {}: {}", condition.reason, condition.message)))
    });
    match trouble {
        Some(finding) => {
            finding.remedy(format!("For more: warmpod -n {} describe pool {name}", pool.namespace))
        }
        None => Verdict::Ok.of("pool", format!("{name} has {} free and {} leased", pool.ready, pool.leased)),
    }
}

pub fn pools_hidden(error: &Error, namespace: &str, release: Option<&Release>) -> Finding {
    Verdict::Skip.of("pools", error.to_string()).remedy(binding("viewer", namespace, release))
}

fn binding(role: &str, namespace: &str, release: Option<&Release>) -> String {
    let prefix = release.map_or("warmpod", |release| &release.prefix);
    format!(
        "An administrator can run: kubectl -n {namespace} create rolebinding NAME --clusterrole={prefix}-{role} --user=YOU"
    )
}

pub fn no_pool_named() -> Finding {
    Verdict::Skip.of("lease", "`warmpod doctor POOL` also leases one of that pool's pods, and reaches it")
}

pub fn not_leased(error: &Error, namespace: &str, pool: &str, release: Option<&Release>) -> Finding {
    Verdict::Fail.of("lease", error.to_string()).remedy(match error.reason {
        Reason::Forbidden => binding("caller", namespace, release),
        _ => format!("For more: warmpod -n {namespace} describe pool {pool}"),
    })
}

pub fn leased(lease: &Lease, took: Duration) -> Finding {
    let pod = lease.pod.as_ref().map_or("", |pod| &pod.name);
    Verdict::Ok
        .of("lease", format!("pod {pod} answered its probe, and was leased in {} ms", took.as_millis()))
}

pub fn reached(outcome: Result<(), String>) -> Finding {
    match outcome {
        Ok(()) => Verdict::Ok.of("sandbox", "its agent answers from here"),
        Err(why) => {
            Verdict::Fail.of("sandbox", why).remedy("Check that no NetworkPolicy keeps the gateway from it.")
        }
    }
}

#[cfg(test)]
mod tests {
    use warmpod_client::v1::Condition;

    use super::*;

    fn verdicts(findings: &[Finding]) -> Vec<Verdict> {
        findings.iter().map(|finding| finding.verdict).collect()
    }

    #[test]
    fn a_service_fails_with_no_replica_and_warns_with_too_few() {
        let release = Release { prefix: "warmpod".into(), namespace: "own".into(), ..Release::default() };
        let services = [("watcher", 2, 2), ("prober", 2, 1), ("cache", 2, 0), ("evictor", 0, 0)].map(
            |(name, wanted, ready)| Workload { name: format!("deployment/warmpod-{name}"), wanted, ready },
        );
        let findings = workloads(&services, &release);
        assert_eq!(verdicts(&findings), [Verdict::Fail, Verdict::Warn, Verdict::Fail, Verdict::Fail]);
        assert_eq!(findings[0].message, "deployment/warmpod-provisioner is missing");
        assert!(findings[3].remedy.ends_with("kubectl -n own scale deployment/warmpod-evictor --replicas=1"));
    }

    #[test]
    fn advice_fits_the_release_that_the_kubeconfig_led_to() {
        let release = Release { prefix: "prod-warmpod".into(), ..Release::default() };
        let refused = not_leased(&Reason::Forbidden.because("no"), "team", "web", Some(&release));
        assert!(refused.remedy.contains("--clusterrole=prod-warmpod-caller "));
        for (release, names_variables) in [(Some(&release), false), (None, true)] {
            let errors = [Reason::Unauthenticated, Reason::Unreachable].map(|reason| reason.because("no"));
            let findings = errors.iter().map(|error| api_error(error, release));
            for finding in findings.chain([gateway(Err("no".into()), release)]) {
                assert_eq!(finding.remedy.contains("WARMPOD_"), names_variables, "{finding}");
            }
        }
    }

    #[test]
    fn a_stale_view_and_stuck_events_fail_and_another_version_warns() {
        let seconds = |seconds| Some(pbjson_types::Duration { seconds, nanos: 0 });
        let mut status =
            ServerStatus { version: VERSION.into(), view_age: seconds(3), ..ServerStatus::default() };
        assert_eq!(verdicts(&server(&status)), [Verdict::Ok; 3]);
        (status.version, status.view_age, status.outbox_lag) = ("0.0.1".into(), None, seconds(90));
        assert_eq!(verdicts(&server(&status)), [Verdict::Warn, Verdict::Fail, Verdict::Fail]);
    }

    #[test]
    fn a_pools_worst_condition_is_shown_without_a_pods_escapes() {
        let condition = |kind: &str, status: &str, message: &str| Condition {
            r#type: kind.into(),
            status: status.into(),
            message: message.into(),
            ..Condition::default()
        };
        let conditions =
            vec![condition("Ready", "False", "filling"), condition("Degraded", "True", "\x1b[2Jrefused")];
        let shown = pool(&Pool { name: "web".into(), conditions, ..Pool::default() }).to_string();
        assert!(
            shown.starts_with("FAIL")
                && !shown.contains('\x1b')
                && shown.contains("refused")
                && shown.ends_with("describe pool web")
        );
    }
}
