//! Messages to and from protobuf.

mod checks;
mod facts;
mod pb;

use prost::Message as _;
use warmpod_model::{Cause, Change, PodKey, PoolMetadata, PoolReport, Time};

use self::checks::{UNKNOWN, name};
use crate::streams::{CHANGES, FACTS, Stream};
use crate::{News, Report};

pub trait Message: Sized + Send + Sync {
    #[doc(hidden)]
    const STREAM: Stream;

    /// The last token of its subject. It never holds a user's text.
    fn topic(&self) -> String;
    /// JetStream drops a repeat of this for a while.
    fn id(&self) -> Option<String> {
        None
    }
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8], trace: &str) -> Result<Self, String>;
}

impl Message for Report {
    const STREAM: Stream = FACTS;

    fn topic(&self) -> String {
        match self {
            Report::Pods(facts) => facts.last().map_or("observed", |(_, fact)| fact.name()),
            Report::Pool(_) => "pool",
            Report::PodCensus { .. } | Report::PoolCensus { .. } => "census",
            Report::View { .. } => "view",
        }
        .into()
    }

    fn encode(&self) -> Vec<u8> {
        use pb::report::Body;
        let body = match self.clone() {
            Report::Pods(all) => {
                Body::Pods(pb::PodFacts { facts: all.into_iter().map(facts::encode).collect() })
            }
            Report::Pool(pool) => Body::Pool(encode_pool(*pool)),
            Report::PodCensus { pool_uid, version, names } => {
                Body::PodCensus(pb::PodCensus { pool_uid, version, names })
            }
            Report::PoolCensus { scope, version, uids, relisted } => {
                Body::PoolCensus(pb::PoolCensus { scope, version, uids, relisted })
            }
            Report::View { scope, at } => Body::View(pb::View { scope, at: at.0 }),
        };
        pb::Report { body: Some(body) }.encode_to_vec()
    }

    fn decode(bytes: &[u8], _: &str) -> Result<Report, String> {
        use pb::report::Body;
        Ok(match pb::Report::decode(bytes).map_err(|error| error.to_string())?.body.ok_or(UNKNOWN)? {
            Body::Pods(all) => {
                Report::Pods(all.facts.into_iter().map(facts::decode).collect::<Result<_, _>>()?)
            }
            Body::Pool(pool) => Report::Pool(Box::new(decode_pool(pool)?)),
            Body::PodCensus(pb::PodCensus { pool_uid, version, names }) => {
                Report::PodCensus { pool_uid, version, names }
            }
            Body::PoolCensus(pb::PoolCensus { scope, version, uids, relisted }) => {
                Report::PoolCensus { scope, version, uids, relisted }
            }
            Body::View(pb::View { scope, at }) => Report::View { scope, at: Time(at) },
        })
    }
}

impl Message for News {
    const STREAM: Stream = CHANGES;

    fn topic(&self) -> String {
        match self {
            News::Change(change) => change.kind.to_lowercase(),
            News::Demand { .. } => "demand".into(),
        }
    }

    /// With the time, because IDs start again in a database that was emptied.
    fn id(&self) -> Option<String> {
        let News::Change(change) = self else { return None };
        Some(format!("{}-{}", change.id, change.at.0))
    }

    fn encode(&self) -> Vec<u8> {
        let body = match self.clone() {
            News::Demand { pool_uid } => pb::news::Body::Demand(pool_uid),
            News::Change(change) => pb::news::Body::Change(pb::Change {
                id: change.id,
                at: change.at.0,
                namespace: change.pod.namespace,
                pod: change.pod.name,
                pool: change.pool,
                pool_uid: change.pool_uid,
                kind: change.kind,
                cause: Some(change.cause.into()),
                lease: change.lease,
            }),
        };
        pb::News { body: Some(body) }.encode_to_vec()
    }

    fn decode(bytes: &[u8], trace: &str) -> Result<News, String> {
        Ok(match pb::News::decode(bytes).map_err(|error| error.to_string())?.body.ok_or(UNKNOWN)? {
            pb::news::Body::Demand(pool_uid) => News::Demand { pool_uid: name(pool_uid)? },
            pb::news::Body::Change(change) => News::Change(Box::new(Change {
                id: change.id,
                at: Time(change.at),
                pod: PodKey { namespace: name(change.namespace)?, name: name(change.pod)? },
                pool: name(change.pool)?,
                pool_uid: name(change.pool_uid)?,
                kind: change.kind,
                cause: change.cause.unwrap_or_default().into(),
                lease: change.lease,
                trace: trace.into(),
            })),
        })
    }
}

fn encode_pool(pool: PoolReport) -> pb::Pool {
    let PoolReport { uid, namespace, name, version, generation, deleting, gone, unprotected, spec, metadata } =
        pool;
    let (spec, template, invalid) = match spec {
        Ok((spec, template)) => (serde_json::json!(spec).to_string(), template, None),
        Err(problem) => (String::new(), String::new(), Some(problem)),
    };
    pb::Pool {
        uid,
        namespace,
        name,
        version,
        generation,
        deleting,
        gone,
        spec,
        template,
        invalid,
        unprotected,
        created_at: metadata.as_ref().map(|metadata| metadata.created_at.0),
        labels: metadata.into_iter().flat_map(|metadata| metadata.labels).collect(),
    }
}

fn decode_pool(pool: pb::Pool) -> Result<PoolReport, String> {
    let spec = match pool.invalid {
        Some(problem) => Err(problem),
        None => Ok((
            serde_json::from_str(&pool.spec).map_err(|error| format!("its spec is unreadable: {error}"))?,
            pool.template,
        )),
    };
    Ok(PoolReport {
        uid: name(pool.uid)?,
        namespace: name(pool.namespace)?,
        name: name(pool.name)?,
        version: pool.version,
        generation: pool.generation,
        spec,
        deleting: pool.deleting,
        gone: pool.gone,
        unprotected: pool.unprotected,
        metadata: (pool.created_at)
            .map(|at| PoolMetadata { labels: pool.labels.into_iter().collect(), created_at: Time(at) }),
    })
}

impl From<Cause> for pb::Cause {
    fn from(cause: Cause) -> pb::Cause {
        pb::Cause { reason: cause.reason, message: cause.message }
    }
}

impl From<pb::Cause> for Cause {
    fn from(cause: pb::Cause) -> Cause {
        Cause::new(&cause.reason, cause.message)
    }
}
