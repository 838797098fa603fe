//! Which things a command asks for, and the calls that fetch them.

use warmpod_client::v1::{Pod, Pool, pod};
use warmpod_client::{ANY_NAMESPACE, Client, Error, Lease, LeaseFilter, PodFilter, Reason, since_epoch};
use warmpod_model::clip;

use super::args::{LeaseArgs, PodArgs};
use super::kind::Kind;
use crate::leases::{Purpose, find};
use crate::rows::place;

/// Either `names` or the filters choose.
#[derive(Default)]
pub struct Query {
    pub names: Vec<String>,
    pub pool: Option<String>,
    pub selector: Option<String>,
    pub pods: PodArgs,
    pub leases: LeaseArgs,
    pub all: bool,
}

impl Query {
    /// A filter that was ignored would list too much, and `release` may be reading the list.
    pub fn check(&self, kind: Kind) -> Result<(), &'static str> {
        let has_members = matches!(kind, Kind::Pod | Kind::Lease);
        match () {
            _ if kind != Kind::Pod && self.pods != PodArgs::default() => {
                Err("--state and --node are for pods")
            }
            _ if kind != Kind::Lease && self.leases != LeaseArgs::default() => {
                Err("--key and --holder are for leases")
            }
            _ if self.all && !has_members => Err("--all is for pods and leases; -A lists every namespace"),
            _ if kind == Kind::Pool && self.pool.is_some() => Err("give the pool's name without --pool"),
            _ if kind == Kind::Event && self.selector.is_some() => Err("events have no labels"),
            _ if kind == Kind::Event && self.names.len() > 1 => Err("name one pool, or none"),
            _ if !self.names.is_empty() && (self.is_filtered() || self.pool.is_some()) => {
                Err("give names or filters, but not both")
            }
            _ => Ok(()),
        }
    }

    pub fn is_filtered(&self) -> bool {
        self.selector.is_some() || self.pods != PodArgs::default() || self.leases != LeaseArgs::default()
    }

    pub async fn pools(&self, client: &Client) -> Result<Vec<Pool>, Error> {
        if self.names.is_empty() {
            return client.find_pools(self.selector.as_deref().unwrap_or_default()).await;
        }
        let mut pools = Vec::new();
        for name in &self.names {
            pools.extend(pools_named(client, name).await?);
        }
        Ok(pools)
    }

    pub async fn pods(&self, client: &Client) -> Result<Vec<Pod>, Error> {
        if self.names.is_empty() {
            let mut filter = PodFilter::default();
            (filter.pool, filter.label_selector) = (self.pool.clone(), self.selector.clone());
            filter.state = self.pods.state.as_deref().map(str::to_ascii_lowercase);
            (filter.node, filter.all) = (self.pods.node.clone(), self.all);
            return client.find_pods(filter).await;
        }
        let mut pods = Vec::new();
        for name in &self.names {
            pods.extend(pods_named(client, name).await?);
        }
        Ok(pods)
    }

    /// What has become of a pod that is no longer listed. It may only have left the filter.
    pub async fn departed_pod(&self, client: &Client, last: Pod) -> Result<Option<Pod>, Error> {
        if self.is_filtered() {
            let filter = PodFilter::default().pool(&last.pool).name(&last.name).all();
            if let Some(pod) = client.in_namespace(&last.namespace).find_pods(filter).await?.pop() {
                return Ok(Some(pod));
            }
        }
        let (state, status) = (pod::State::Gone.into(), "gone".into());
        Ok(Some(Pod { state, status, lease: String::new(), leases: 0, ..last }))
    }

    pub async fn leases(&self, client: &Client) -> Result<Vec<Lease>, Error> {
        if self.names.is_empty() {
            let mut filter = LeaseFilter::default();
            (filter.pool, filter.label_selector) = (self.pool.clone(), self.selector.clone());
            (filter.key, filter.holder) = (self.leases.key.clone(), self.leases.holder.clone());
            filter.all = self.all;
            let mut leases = client.find_leases(filter).await?;
            // They come pool by pool.
            leases.sort_by_cached_key(|lease| (lease.namespace.clone(), since_epoch(lease.created_at)));
            return Ok(leases);
        }
        let mut leases = Vec::new();
        for name in &self.names {
            leases.push(find(client, name, Purpose::Show).await?);
        }
        Ok(leases)
    }
}

/// One, unless the client looks in every namespace.
pub async fn pools_named(client: &Client, name: &str) -> Result<Vec<Pool>, Error> {
    let pools = match client.namespace() {
        ANY_NAMESPACE => Vec::from_iter(client.pools().await?.into_iter().filter(|pool| pool.name == name)),
        _ => Vec::from_iter(client.pool(name).await?.pool),
    };
    let missing = || format!("there is no pool {:?} in {}", clip(name, 80), place(client.namespace()));
    if pools.is_empty() { Err(Reason::PoolNotFound.because(missing())) } else { Ok(pools) }
}

/// Likewise. The pod may be gone.
pub async fn pods_named(client: &Client, name: &str) -> Result<Vec<Pod>, Error> {
    let pods = match warmpod_model::is_name(name) {
        true => client.find_pods(PodFilter::default().name(name).all()).await?,
        false => Vec::new(),
    };
    let missing = || {
        let (name, place) = (clip(name, 80), place(client.namespace()));
        format!("warmpod has no record of a pod {name:?} in {place}; `warmpod pods POOL` lists a pool's pods")
    };
    if pods.is_empty() { Err(Reason::PodNotFound.because(missing())) } else { Ok(pods) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_that_does_not_apply_is_refused_rather_than_ignored() {
        let some = || Some(String::from("a"));
        let takers = |query: Query| {
            [Kind::Pool, Kind::Pod, Kind::Lease, Kind::Event].map(|kind| u8::from(query.check(kind).is_ok()))
        };
        let none = Query::default;
        assert_eq!(takers(Query { names: vec!["a".into()], ..none() }), [1, 1, 1, 1]);
        assert_eq!(takers(Query { selector: some(), ..none() }), [1, 1, 1, 0]);
        assert_eq!(takers(Query { pool: some(), ..none() }), [0, 1, 1, 1]);
        assert_eq!(takers(Query { all: true, ..none() }), [0, 1, 1, 0]);
        assert_eq!(takers(Query { pods: PodArgs { node: some(), state: None }, ..none() }), [0, 1, 0, 0]);
        assert_eq!(takers(Query { leases: LeaseArgs { key: some(), holder: None }, ..none() }), [0, 0, 1, 0]);
        assert_eq!(takers(Query { names: vec!["a".into()], selector: some(), ..none() }), [0; 4]);
    }
}
