//! The description of a pool.

use std::cmp::Reverse;
use std::time::SystemTime;

use warmpod_client::v1::{Event, NodePods, Pod, Pool, PoolDetail, Usage, Waiter};

use super::conditions;
use super::page::{and_more, columns, fields, join, moment, table};
use crate::rows::units::{GIB, HOUR, age, amount, latency, pairs, percent, seconds_of, total_time};
use crate::rows::{explain, state_of};

const MOST_ROWS: usize = 10;
/// Of each status, so that a thousand starting pods do not hide one that cannot terminate.
const MOST_PODS: usize = 5;

/// `unready` has a list for each status. `events` come oldest first.
pub fn page(detail: &PoolDetail, unready: &[Vec<Pod>], events: &[Event], now: SystemTime) -> String {
    let pool = detail.pool.clone().unwrap_or_default();
    let head = fields([
        ("Name", pool.name.clone()),
        ("Namespace", pool.namespace.clone()),
        ("Labels", pairs(&pool.labels)),
        ("Created", moment(pool.created_at, now)),
        ("Status", conditions::summary(&pool.conditions)),
    ]);
    let settings = detail.settings.iter().map(|setting| (setting.name.as_str(), setting.value.clone()));
    let used = pool.usage.unwrap_or_default();
    let usage_title = format!("Usage in the last {}", total_time(seconds_of(used.span)));
    let sections = vec![
        ("Conditions", conditions::lines(&pool.conditions, now)),
        ("Pods", counts(&pool)),
        ("Pods that are not ready", pods(unready, now)),
        ("Settings", fields(settings)),
        (usage_title.as_str(), usage(&used)),
        ("Nodes", nodes(&detail.nodes)),
        ("Queue", queue(&detail.queue, now)),
        ("Recent events", table(events, now)),
    ];
    join(head, sections)
}

fn counts(pool: &Pool) -> Vec<String> {
    let if_any = |count: u32| if count > 0 { count.to_string() } else { String::new() };
    fields([
        ("Ready", format!("{} (the target is {})", pool.ready, pool.warm_target)),
        ("Starting", pool.starting.to_string()),
        ("Leased", pool.leased.to_string()),
        ("Resetting", if_any(pool.resetting)),
        ("Suspect", pool.suspect.to_string()),
        ("Terminating", pool.terminating.to_string()),
        ("Outdated", if_any(pool.outdated)),
        ("Max", pool.max.to_string()),
        ("Waiting", if_any(pool.waiting)),
        ("Requests", pairs(&pool.resources)),
    ])
}

/// The oldest of each status, since they have been stuck longest.
fn pods(unready: &[Vec<Pod>], now: SystemTime) -> Vec<String> {
    let mut rows = Vec::new();
    for group in unready {
        let mut oldest = Vec::from_iter(group);
        oldest.sort_by_key(|pod| warmpod_client::since_epoch(pod.created_at));
        rows.extend(oldest.into_iter().take(MOST_PODS).map(|pod| {
            let why = explain(&pod.reason, &pod.message);
            vec![pod.name.clone(), state_of(pod), pod.node.clone(), age(pod.created_at, now), why]
        }));
    }
    titled(&["NAME", "STATE", "NODE", "AGE", "EVIDENCE"], rows, unready.iter().map(Vec::len).sum())
}

fn usage(usage: &Usage) -> Vec<String> {
    let hit_rate = match usage.hit_rate {
        None => "no acquires".into(),
        rate => format!(
            "{} ({:.0} of {:.0} found a free pod)",
            percent(rate),
            usage.hits,
            usage.hits + usage.misses
        ),
    };
    let (mean, p95) = (usage.wait_mean_seconds, usage.wait_p95_seconds);
    let wait = mean.map(|_| format!("{} on average, {} at the 95th percentile", latency(mean), latency(p95)));
    let start = usage.start_mean_seconds;
    let start = start.map(|_| format!("{} on average ({:.0} started)", latency(start), usage.starts));
    let [free, leased, starting] =
        [usage.free_pod_seconds, usage.leased_pod_seconds, usage.starting_pod_seconds].map(total_time);
    let (cores, memory) = (usage.free_cpu_seconds / HOUR, usage.free_memory_byte_seconds / GIB / HOUR);
    fields([
        ("Hit rate", hit_rate),
        ("Wait", wait.unwrap_or_default()),
        ("Start time", start.unwrap_or_default()),
        ("Pod time", format!("{free} free, {leased} leased, {starting} starting")),
        (
            "Idle cost",
            format!("{} core-hours and {} GiB-hours, by the pods' requests", amount(cores), amount(memory)),
        ),
    ])
}

/// The nodes with the most pods that do not serve come first.
fn nodes(nodes: &[NodePods]) -> Vec<String> {
    let mut worst = Vec::from_iter(nodes);
    worst.sort_by_key(|node| Reverse(node.starting + node.suspect + node.terminating));
    let row = |node: &NodePods| {
        let name = if node.node.is_empty() { "<none>" } else { &node.node };
        let counts = [node.ready, node.starting, node.leased, node.resetting, node.suspect, node.terminating];
        Vec::from_iter([name.to_owned()].into_iter().chain(counts.map(|count| count.to_string())))
    };
    let header = ["NODE", "READY", "STARTING", "LEASED", "RESETTING", "SUSPECT", "TERMINATING"];
    titled(&header, worst.into_iter().take(MOST_ROWS).map(row).collect(), nodes.len())
}

fn queue(queue: &[Waiter], now: SystemTime) -> Vec<String> {
    let row = |waiter: &Waiter| {
        let priority = waiter.priority().as_str_name().into();
        vec![waiter.holder.clone(), priority, waiter.count.to_string(), age(waiter.since, now)]
    };
    let mut lines =
        titled(&["CALLER", "PRIORITY", "PODS", "WAITED"], queue.iter().take(MOST_ROWS).map(row).collect(), 0);
    // The server sends only the head of the queue, so the rest cannot be counted.
    lines.extend((queue.len() > MOST_ROWS).then(|| "and more".into()));
    lines
}

/// `rows` are the first of `total`.
fn titled(header: &[&str], mut rows: Vec<Vec<String>>, total: usize) -> Vec<String> {
    let rest = and_more(total, rows.len(), "");
    if !rows.is_empty() {
        rows.insert(0, header.iter().map(|title| title.to_string()).collect());
    }
    columns(&rows).into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use pbjson_types::Timestamp;
    use warmpod_client::v1::{Condition, Setting, pod};

    use super::*;

    const EVIDENCE: &str = "10.0.0.2:81 refuses connections; change spec.probe.port";

    fn condition(kind: &str, status: &str, reason: &str, message: &str) -> Condition {
        let [r#type, status, reason, message] = [kind, status, reason, message].map(String::from);
        Condition { r#type, status, reason, message, last_transition_time: Some(Timestamp::default()) }
    }

    fn shown(detail: &PoolDetail, unready: &[Vec<Pod>]) -> String {
        page(detail, unready, &[], UNIX_EPOCH + Duration::from_secs(12))
    }

    #[test]
    fn the_trouble_comes_first_and_its_evidence_once() {
        let conditions = vec![
            condition("Ready", "False", "ProbeRefused", EVIDENCE),
            condition("Valid", "True", "Accepted", ""),
            condition("Degraded", "True", "ProbeRefused", EVIDENCE),
            condition("Newer", "False", "Unheard", "of a later release"),
        ];
        let pool = Pool { name: "p".into(), conditions, ..Pool::default() };
        let text = shown(&PoolDetail { pool: Some(pool), ..PoolDetail::default() }, &[]);
        let head = [
            "Name:     p",
            "Status:   ProbeRefused",
            "",
            "Conditions:",
            "  ! Degraded=True   ProbeRefused, for 12s",
            &format!("      {EVIDENCE}"),
            "  ! Ready=False     ProbeRefused, for 12s",
            "    Valid=True      Accepted, for 12s",
            "    Newer=False     Unheard, for 12s",
            "      of a later release",
        ];
        assert_eq!(Vec::from_iter(text.lines().take(head.len())), head);
        assert!(text.contains("no acquires") && text.contains("\nQueue: none\n"), "{text}");
    }

    #[test]
    fn a_pool_of_ten_thousand_pods_fits_a_screen_or_two_and_shows_the_odd_one() {
        let starting = Pod { state: pod::State::Starting.into(), ..Pod::default() };
        let stuck = Pod { name: "p-stuck".into(), state: pod::State::Retired.into(), ..Pod::default() };
        let node =
            |n| NodePods { node: format!("node-{n}"), suspect: u32::from(n == 777), ..NodePods::default() };
        let (nodes, queue) = ((0..1000).map(node).collect(), vec![Waiter::default(); 100]);
        let text = shown(
            &PoolDetail { nodes, queue, ..PoolDetail::default() },
            &[vec![starting; 9999], vec![stuck]],
        );
        assert!(text.lines().count() < 70, "{text}");
        for part in ["p-stuck", "and 9994 more", "node-777", "and 990 more"] {
            assert!(text.contains(part), "no {part} in {text}");
        }
    }

    #[test]
    fn no_text_can_steer_the_terminal_or_forge_a_line() {
        let evil = || String::from("x\x1b[2J\u{9b}\nStatus: Warm");
        let conditions = vec![condition(&evil(), &evil(), &evil(), &evil())];
        let detail = PoolDetail {
            pool: Some(Pool {
                name: evil(),
                labels: [(evil(), evil())].into(),
                conditions,
                ..Pool::default()
            }),
            settings: vec![Setting { name: evil(), value: evil() }],
            nodes: vec![NodePods { node: evil(), ..NodePods::default() }],
            queue: vec![Waiter { holder: evil(), ..Waiter::default() }],
        };
        let text = shown(&detail, &[vec![Pod { name: evil(), message: evil(), ..Pod::default() }]]);
        assert!(!text.contains(['\x1b', '\u{9b}']) && !text.contains("\nStatus"), "{text}");
    }
}
