//! A pool, its details and its usage as the API's messages.

use warmpod_api::v1;
use warmpod_model::request::Priority;
use warmpod_model::settings::settings;
use warmpod_model::usage::Point;
use warmpod_model::{Condition, PodStatus, PoolSpec};
use warmpod_store::{PoolDetails, PoolEntry, PoolUsage};

use super::render::timestamp;

const MOST_WAITERS: usize = 100;

pub fn pool(PoolEntry { pool, metadata }: PoolEntry, total: Option<Point>) -> v1::Pool {
    let condition = |condition: Condition| v1::Condition {
        status: condition.status().into(),
        r#type: condition.kind,
        reason: condition.cause.reason,
        message: condition.cause.message,
        last_transition_time: timestamp(condition.since),
    };
    let slots = pool.spec.as_ref().and_then(|spec| spec.sharing).map_or(0, |sharing| sharing.slots);
    let (reserve, max_per_caller) =
        pool.spec.as_ref().map_or((0, 0), |spec| (spec.reserve, spec.max_per_caller.unwrap_or_default()));
    let warm_target = pool.warm_target();
    let (status, (warm, max)) = (pool.status, pool.spec.map_or((0, 0), |spec| (spec.warm, spec.max)));
    v1::Pool {
        namespace: pool.namespace,
        name: pool.name,
        warm,
        max,
        ready: status.ready,
        starting: status.starting,
        suspect: status.suspect,
        leased: status.leased,
        terminating: status.terminating,
        outdated: status.outdated,
        waiting: status.waiting,
        resources: status.resources.quantities(),
        conditions: status.conditions.into_iter().map(condition).collect(),
        slots,
        reserve,
        max_per_caller,
        warm_target,
        resetting: status.resetting,
        created_at: metadata.as_ref().and_then(|metadata| timestamp(metadata.created_at)),
        labels: metadata.map(|metadata| metadata.labels).unwrap_or_default(),
        usage: total.map(usage),
    }
}

/// All but the pool itself.
pub fn detail(spec: Option<&PoolSpec>, details: PoolDetails) -> v1::PoolDetail {
    let PoolDetails { template, nodes, queue, waiting_since } = details;
    let settings = spec.into_iter().flat_map(|spec| settings(spec, &template));
    let nodes = nodes.into_iter().map(|(node, pods)| {
        let count = |status| pods.get(&status).copied().unwrap_or_default();
        v1::NodePods {
            node,
            starting: count(PodStatus::Starting),
            ready: count(PodStatus::Ready),
            leased: count(PodStatus::Leased),
            resetting: count(PodStatus::Resetting),
            suspect: count(PodStatus::Suspect),
            terminating: count(PodStatus::Terminating),
        }
    });
    let waiters = spec.into_iter().flat_map(|spec| queue.in_order(spec)).take(MOST_WAITERS);
    let waiters = waiters.map(|(holder, waiter)| v1::Waiter {
        holder: holder.into(),
        priority: match waiter.priority {
            Priority::Normal => v1::Priority::Normal.into(),
            Priority::Low => v1::Priority::Low.into(),
        },
        count: waiter.size.count as u32,
        since: waiting_since.get(&waiter.ticket).copied().and_then(timestamp),
    });
    v1::PoolDetail {
        pool: None,
        settings: settings.map(|(name, value)| v1::Setting { name: name.into(), value }).collect(),
        nodes: nodes.collect(),
        queue: waiters.collect(),
    }
}

pub fn pool_usage(PoolUsage { step, total, points }: PoolUsage) -> v1::PoolUsage {
    v1::PoolUsage {
        total: Some(usage(total)),
        step: Some(step.length().into()),
        points: points.into_iter().map(usage).collect(),
    }
}

fn usage(Point { span, usage }: Point) -> v1::Usage {
    v1::Usage {
        start: timestamp(span.start),
        span: Some(span.end.since(span.start).into()),
        hits: usage.hits as f64,
        misses: usage.misses as f64,
        hit_rate: usage.hit_rate(),
        wait_mean_seconds: usage.mean_wait(),
        wait_p95_seconds: usage.wait_percentile(95),
        start_mean_seconds: usage.mean_start(),
        starts: usage.starts as f64,
        free_pod_seconds: usage.free_pod_seconds,
        leased_pod_seconds: usage.leased_pod_seconds,
        starting_pod_seconds: usage.starting_pod_seconds,
        free_cpu_seconds: usage.free_cpu_seconds,
        free_memory_byte_seconds: usage.free_memory_byte_seconds,
    }
}
