//! The watcher's picture of the cluster, and which reports each change to it calls for. No I/O.

use std::collections::{BTreeMap, HashMap, HashSet};

use warmpod_bus::Report;
use warmpod_model::{Fact, NodeHealth, Observation, PodKey, PoolReport, Time};

use crate::mirror::{Change, Update};

/// A message may have 1 MiB, and an observation quotes up to three messages of 1,024 characters, and a short one.
const FACTS_PER_REPORT: usize = 64;

pub enum Input {
    Nodes(Update<(String, NodeHealth)>),
    /// With the index of the scope.
    Pools(usize, Update<PoolReport>),
    Pods(usize, Update<Sighting>),
}

#[derive(Debug)]
pub struct Sighting {
    pub key: PodKey,
    pub seen: Observation,
    pub start_trace: String,
}

#[derive(Debug)]
pub struct Outgoing {
    pub report: Report,
    /// The traceparent to continue, empty for a new trace. Routine reports are not traced.
    pub parent: Option<String>,
}

/// How far a watch has come. `None` until its first list.
type Progress = Option<(u64, Time)>;

#[derive(Default)]
pub struct View {
    nodes: HashMap<String, NodeHealth>,
    removed_nodes: HashSet<String>,
    nodes_progress: Progress,
    scopes: Vec<Scope>,
}

#[derive(Default)]
struct Scope {
    name: String,
    pools: BTreeMap<String, PoolReport>,
    pods: BTreeMap<PodKey, Observation>,
    pools_progress: Progress,
    pods_progress: Progress,
    /// The view's time as last reported. `None`: the cache may lack something, and is owed a full report.
    reported: Option<Time>,
    /// It was listed since the last full report that went out.
    relisted: bool,
}

impl View {
    pub fn new(scopes: &[String]) -> View {
        let scopes = scopes.iter().map(|name| Scope { name: name.clone(), ..Scope::default() }).collect();
        View { scopes, ..View::default() }
    }

    pub fn owe_full_report(&mut self) {
        // A node that was removed is forgotten once no pod is on it.
        let used: HashSet<_> = self.pods().filter_map(|(_, seen)| seen.node.clone()).collect();
        self.nodes.retain(|name, _| !self.removed_nodes.contains(name) || used.contains(name));
        self.removed_nodes.retain(|name| used.contains(name));
        self.scopes.iter_mut().for_each(|scope| scope.reported = None);
    }

    pub fn is_reported(&self) -> bool {
        self.scopes.iter().all(|scope| scope.reported.is_some())
    }

    /// The reports that cannot wait for the next [`View::catch_up`].
    pub fn absorb(&mut self, input: Input, now: Time) -> Vec<Outgoing> {
        let listed = matches!(
            input,
            Input::Nodes(Update { change: Change::Listed(_), .. })
                | Input::Pools(_, Update { change: Change::Listed(_), .. })
                | Input::Pods(_, Update { change: Change::Listed(_), .. })
        );
        let outgoing = match input {
            Input::Nodes(update) => {
                self.nodes_progress = Some((update.version, now));
                self.absorb_nodes(update)
            }
            Input::Pools(index, update) => {
                let scope = &mut self.scopes[index];
                scope.pools_progress = Some((update.version, now));
                Vec::from_iter(scope.absorb_pools(update.change).filter(|_| scope.reported.is_some()))
            }
            Input::Pods(index, update) => {
                let scope = &mut self.scopes[index];
                scope.pods_progress = Some((update.version, now));
                Vec::from_iter(
                    scope.absorb_pods(update.change, &self.nodes).filter(|_| scope.reported.is_some()),
                )
            }
        };
        if listed { self.catch_up() } else { outgoing }
    }

    /// Any full report that is owed, and then how recent the view is: as recent as its slowest watch.
    pub fn catch_up(&mut self) -> Vec<Outgoing> {
        let mut reports = Vec::new();
        for scope in &mut self.scopes {
            let (Some(nodes), Some(pools), Some(pods)) =
                (self.nodes_progress, scope.pools_progress, scope.pods_progress)
            else {
                continue;
            };
            if scope.reported.is_none() {
                reports.extend(scope.full_report(pools.0, pods.0, &self.nodes));
            } else {
                // A failure to publish it would have made another one owed.
                scope.relisted = false;
            }
            let at = nodes.1.min(pools.1).min(pods.1);
            if scope.reported.replace(at) != Some(at) {
                reports.push(Report::View { scope: scope.name.clone(), at });
            }
        }
        reports.into_iter().map(|report| Outgoing { report, parent: None }).collect()
    }

    fn absorb_nodes(&mut self, Update { version, change }: Update<(String, NodeHealth)>) -> Vec<Outgoing> {
        let removed = NodeHealth { version, ready: false, cordoned: false };
        let (name, health) = match change {
            Change::Nothing => return Vec::new(),
            Change::Put(node) => {
                self.removed_nodes.remove(&node.0);
                node
            }
            Change::Removed((name, _)) => {
                self.removed_nodes.insert(name.clone());
                (name, removed)
            }
            Change::Listed(nodes) => {
                let mut listed: HashMap<_, _> = nodes.into_iter().collect();
                self.removed_nodes =
                    self.nodes.keys().filter(|name| !listed.contains_key(*name)).cloned().collect();
                listed.extend(self.removed_nodes.iter().map(|name| (name.clone(), removed)));
                self.nodes = listed;
                self.owe_full_report();
                return Vec::new();
            }
        };
        // A node is rewritten every few minutes. Keeping the old version spares its pods' rows a write.
        if self
            .nodes
            .get(&name)
            .is_some_and(|old| (old.ready, old.cordoned) == (health.ready, health.cordoned))
        {
            return Vec::new();
        }
        self.nodes.insert(name.clone(), health);
        let on_node = self.pods().filter(|(_, seen)| seen.node.as_ref() == Some(&name));
        let report = |(key, seen)| Report::Pods(vec![observed(key, seen, &self.nodes)]);
        on_node.map(|pod| Outgoing { report: report(pod), parent: Some(String::new()) }).collect()
    }

    fn pods(&self) -> impl Iterator<Item = (&PodKey, &Observation)> {
        self.scopes.iter().flat_map(|scope| &scope.pods)
    }
}

impl Scope {
    fn absorb_pools(&mut self, change: Change<PoolReport>) -> Option<Outgoing> {
        let pool = match change {
            Change::Nothing => return None,
            Change::Listed(pools) => {
                self.pools = pools.into_iter().map(|pool| (pool.uid.clone(), pool)).collect();
                (self.reported, self.relisted) = (None, true);
                return None;
            }
            Change::Removed(pool) => {
                self.pools.remove(&pool.uid);
                PoolReport { deleting: true, gone: true, ..pool }
            }
            Change::Put(pool) => match self.pools.insert(pool.uid.clone(), pool.clone()) {
                // Only its status has changed.
                Some(old)
                    if (old.generation, old.deleting, &old.metadata)
                        == (pool.generation, pool.deleting, &pool.metadata)
                        && (old.unprotected || !pool.unprotected) =>
                {
                    return None;
                }
                _ => pool,
            },
        };
        Some(Outgoing { report: Report::Pool(Box::new(pool)), parent: Some(String::new()) })
    }

    fn absorb_pods(
        &mut self,
        change: Change<Sighting>,
        nodes: &HashMap<String, NodeHealth>,
    ) -> Option<Outgoing> {
        let (pod, old) = match change {
            Change::Nothing => return None,
            Change::Listed(pods) => {
                self.pods = pods.into_iter().map(|pod| (pod.key, pod.seen)).collect();
                (self.reported, self.relisted) = (None, true);
                return None;
            }
            Change::Put(pod) => {
                let old = self.pods.insert(pod.key.clone(), pod.seen.clone());
                (pod, old)
            }
            Change::Removed(mut pod) => {
                // A pod that merely lost its label leaves the watch in the same way, without being deleted.
                pod.seen.deleted = pod.seen.deleting.is_some();
                pod.seen.unlabelled = true;
                let old = self.pods.remove(&pod.key);
                (pod, old)
            }
        };
        let starting = old.is_none_or(|old| !old.ready && old.last_exit.is_none() && old.end().is_none());
        let parent = if starting { pod.start_trace } else { String::new() };
        Some(Outgoing {
            report: Report::Pods(vec![observed(&pod.key, &pod.seen, nodes)]),
            parent: Some(parent),
        })
    }

    fn full_report(
        &self,
        pools_version: u64,
        pods_version: u64,
        nodes: &HashMap<String, NodeHealth>,
    ) -> Vec<Report> {
        let mut reports: Vec<_> =
            self.pools.values().map(|pool| Report::Pool(Box::new(pool.clone()))).collect();
        reports.push(Report::PoolCensus {
            scope: self.name.clone(),
            version: pools_version,
            uids: self.pools.keys().cloned().collect(),
            relisted: self.relisted,
        });
        let facts: Vec<_> = self.pods.iter().map(|(key, seen)| observed(key, seen, nodes)).collect();
        reports.extend(facts.chunks(FACTS_PER_REPORT).map(|chunk| Report::Pods(chunk.to_vec())));
        let mut census: BTreeMap<&String, Vec<String>> =
            self.pools.keys().map(|uid| (uid, Vec::new())).collect();
        for (key, seen) in self.pods.iter().filter(|(_, seen)| seen.end().is_none()) {
            if let Some(names) = seen.owner.as_ref().and_then(|owner| census.get_mut(owner)) {
                names.push(key.name.clone());
            }
        }
        reports.extend(census.into_iter().map(|(uid, names)| Report::PodCensus {
            pool_uid: uid.clone(),
            version: pods_version,
            names,
        }));
        reports
    }
}

fn observed(key: &PodKey, seen: &Observation, nodes: &HashMap<String, NodeHealth>) -> (PodKey, Fact) {
    let node = seen.node.as_ref().and_then(|name| nodes.get(name)).copied();
    (key.clone(), Fact::Observed { seen: Box::new(seen.clone()), node })
}
