use warmpod_api::v1::{Lease, Pod, Pool};
use warmpod_api::{Error, Reason};
use warmpod_model::selector::Selector;

/// Which leases [`crate::Client::find_leases`] lists. The default is every live lease of the namespace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LeaseFilter {
    pub pool: Option<String>,
    pub key: Option<String>,
    pub holder: Option<String>,
    pub label_selector: Option<String>,
    pub id_prefix: Option<String>,
    pub all: bool,
}

impl LeaseFilter {
    pub fn pool(self, pool: impl Into<String>) -> LeaseFilter {
        LeaseFilter { pool: Some(pool.into()), ..self }
    }

    /// Only those that were acquired with this key, alone or as a batch.
    pub fn key(self, key: impl Into<String>) -> LeaseFilter {
        LeaseFilter { key: Some(key.into()), ..self }
    }

    /// Only those of this Kubernetes username.
    pub fn holder(self, holder: impl Into<String>) -> LeaseFilter {
        LeaseFilter { holder: Some(holder.into()), ..self }
    }

    /// Only those whose own labels match, in Kubernetes' syntax, such as `a=b,c in (d,e),!f`.
    pub fn label_selector(self, selector: impl Into<String>) -> LeaseFilter {
        LeaseFilter { label_selector: Some(selector.into()), ..self }
    }

    /// Only those whose ID starts with this.
    pub fn id_prefix(self, prefix: impl Into<String>) -> LeaseFilter {
        LeaseFilter { id_prefix: Some(prefix.into()), ..self }
    }

    /// Also those that have ended.
    pub fn all(self) -> LeaseFilter {
        LeaseFilter { all: true, ..self }
    }

    /// Whoever releases what a filter finds must never get every lease. Yet a server takes an empty filter for none,
    /// and so does gRPC one that the server does not know.
    pub(crate) fn test(&self) -> Result<impl Fn(&Lease) -> bool + use<>, Error> {
        let is_blank = |text: &Option<String>| text.as_ref().is_some_and(|text| text.trim().is_empty());
        let texts = [&self.holder, &self.label_selector, &self.id_prefix];
        if self.key.as_deref() == Some("") || texts.into_iter().any(is_blank) {
            return Err(Reason::InvalidArgument
                .because("a key, a holder, an ID or a label selector to look for cannot be empty"));
        }
        let labels = selector(self.label_selector.as_deref().unwrap_or_default())?;
        let id_prefix = self.id_prefix.as_deref().unwrap_or_default().trim().to_ascii_lowercase();
        let LeaseFilter { key, holder, .. } = self.clone();
        Ok(move |lease: &Lease| {
            key.as_ref().is_none_or(|key| *key == lease.key)
                && holder.as_ref().is_none_or(|holder| holder.trim() == lease.holder)
                && labels.matches(&lease.labels)
                && lease.id.starts_with(&id_prefix)
        })
    }
}

/// Which pods [`crate::Client::find_pods`] lists. The default is every pod of the namespace that is not gone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PodFilter {
    pub pool: Option<String>,
    pub label_selector: Option<String>,
    pub state: Option<String>,
    pub node: Option<String>,
    pub name: Option<String>,
    pub all: bool,
}

impl PodFilter {
    pub fn pool(self, pool: impl Into<String>) -> PodFilter {
        PodFilter { pool: Some(pool.into()), ..self }
    }

    /// Only those whose labels match: the template's, warmpod's own and the lease's.
    pub fn label_selector(self, selector: impl Into<String>) -> PodFilter {
        PodFilter { label_selector: Some(selector.into()), ..self }
    }

    /// Only those with this `status`, such as `ready` or `leased`.
    pub fn state(self, state: impl Into<String>) -> PodFilter {
        PodFilter { state: Some(state.into()), ..self }
    }

    pub fn node(self, node: impl Into<String>) -> PodFilter {
        PodFilter { node: Some(node.into()), ..self }
    }

    pub fn name(self, name: impl Into<String>) -> PodFilter {
        PodFilter { name: Some(name.into()), ..self }
    }

    /// Also those that are gone.
    pub fn all(self) -> PodFilter {
        PodFilter { all: true, ..self }
    }

    /// A server takes an empty name for no filter, and so would give another pod than the one that was meant. One that
    /// gives no `status` has ignored the other filters too.
    pub(crate) fn sift(&self, mut pods: Vec<Pod>) -> Result<Vec<Pod>, Error> {
        let is_filtered = [&self.label_selector, &self.state, &self.node]
            .into_iter()
            .flatten()
            .any(|text| !text.is_empty());
        if is_filtered && pods.iter().any(|pod| pod.status.is_empty()) {
            return Err(too_old("pods by state, node or label"));
        }
        pods.retain(|pod| self.name.as_ref().is_none_or(|name| name.trim() == pod.name));
        Ok(pods)
    }
}

/// A server that gives no `usage` gives no labels either, so a selector such as `!team` would match every pool.
pub(crate) fn sift_pools(labels: &Selector, mut pools: Vec<Pool>) -> Result<Vec<Pool>, Error> {
    if !labels.is_empty() && pools.iter().any(|pool| pool.usage.is_none()) {
        return Err(too_old("pools by label"));
    }
    pools.retain(|pool| labels.matches(&pool.labels));
    Ok(pools)
}

fn too_old(filter: &str) -> Error {
    Reason::InvalidArgument
        .because(format!("the server is too old to filter {filter}; upgrade it, or list without the filter"))
}

pub(crate) fn selector(text: &str) -> Result<Selector, Error> {
    Selector::parse(text)
        .map_err(|problem| Reason::InvalidArgument.because(format!("labelSelector is not valid: {problem}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_is_never_blank_and_lets_only_its_own_leases_through() {
        let any = LeaseFilter::default;
        assert!(
            [any().key(""), any().holder(" "), any().label_selector(""), any().id_prefix(" ")]
                .iter()
                .all(|it| it.test().is_err())
        );
        let labels = [("job".into(), "7".into())].into();
        let lease = Lease { key: "k".into(), holder: "ann".into(), labels, ..Lease::default() };
        let filters = [
            any().key("k").holder(" ann").label_selector("job=7"),
            any().key("other"),
            any().holder("bob"),
            any().label_selector("!job"),
            any().id_prefix("a"),
        ];
        assert_eq!(filters.map(|filter| filter.test().unwrap()(&lease)), [true, false, false, false, false]);
    }

    #[test]
    fn a_list_from_a_server_that_ignored_the_filter_is_refused() {
        let any = PodFilter::default;
        let pod = |status: &str| vec![Pod { name: "a".into(), status: status.into(), ..Pod::default() }];
        for filter in [any().state("suspect"), any().node("n"), any().label_selector("a=b")] {
            assert!(filter.sift(pod("")).unwrap_err().message.contains("too old"));
            assert_eq!(filter.sift(pod("suspect")).unwrap().len(), 1);
        }
        let filters = [any(), any().name("a"), any().name("b")];
        assert_eq!(filters.map(|filter| filter.sift(pod("")).unwrap().len()), [1, 1, 0]);

        let pools =
            |text, usage| sift_pools(&selector(text).unwrap(), vec![Pool { usage, ..Pool::default() }]);
        assert!(pools("!team", None).is_err() && pools("team=a", None).is_err());
        assert_eq!(pools("", None).unwrap().len(), 1);
        assert_eq!(pools("!team", Some(Default::default())).unwrap().len(), 1);
    }
}
