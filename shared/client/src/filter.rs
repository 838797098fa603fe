/// Which leases [`crate::Client::find_leases`] lists. The default is every live lease of the namespace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LeaseFilter {
    pub pool: Option<String>,
    pub key: Option<String>,
    pub holder: Option<String>,
    pub label_selector: Option<String>,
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

    /// Also those that have ended.
    pub fn all(self) -> LeaseFilter {
        LeaseFilter { all: true, ..self }
    }
}
