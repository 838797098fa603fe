//! The watched objects, as last seen.
//!
//! This is not kube-runtime's reflector, because the loops are woken by what has changed. A reflector neither gives the
//! version that an event replaced, nor says which objects a new list lacks, and its store can only be searched whole.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event, watcher};
use parking_lot::RwLock;
use serde_json::json;

use crate::metrics;
use crate::object::{Kind, Object};
use crate::rules::{MANAGED_BY, MANAGER, isolation};

/// A watch that has died in silence is noticed shortly after this.
const WATCH_SECONDS: u32 = 20;
const AFTER_FAILURE: Duration = Duration::from_secs(2);

type Place = (Kind, String, String);

fn place(kind: Kind, object: &Object) -> Place {
    (kind, object.namespace().into(), object.name().into())
}

/// An object has come, changed or gone.
pub struct Change {
    pub kind: Kind,
    pub object: Object,
    /// More than its status has changed.
    pub is_new_spec: bool,
}

#[derive(Default)]
pub struct Mirror(RwLock<Objects>);

#[derive(Default)]
struct Objects {
    by_place: BTreeMap<Place, Object>,
    /// By their namespace and the template label that they select.
    policies: HashMap<(String, String), Vec<Object>>,
}

impl Objects {
    /// Returns the object that it replaces.
    fn insert(&mut self, kind: Kind, object: Object) -> Option<Object> {
        let old = self.remove(kind, &object);
        if let Some(selector) = selector(kind, &object) {
            self.policies.entry(selector).or_default().push(object.clone());
        }
        self.by_place.insert(place(kind, &object), object);
        old
    }

    fn remove(&mut self, kind: Kind, object: &Object) -> Option<Object> {
        let old = self.by_place.remove(&place(kind, object))?;
        if let Some(Entry::Occupied(mut policies)) = selector(kind, &old).map(|key| self.policies.entry(key))
        {
            policies.get_mut().retain(|policy| policy.name() != old.name());
            if policies.get().is_empty() {
                policies.remove();
            }
        }
        Some(old)
    }
}

fn selector(kind: Kind, object: &Object) -> Option<(String, String)> {
    let label = isolation::selected_by(object).filter(|_| kind == Kind::Policy)?;
    Some((object.namespace().into(), label.into()))
}

impl Mirror {
    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<Object> {
        self.0.read().by_place.get(&(kind, namespace.into(), name.into())).cloned()
    }

    pub fn all(&self, kind: Kind) -> Vec<Object> {
        self.within(kind, "")
    }

    /// The empty scope is every namespace.
    pub fn within(&self, kind: Kind, scope: &str) -> Vec<Object> {
        let objects = self.0.read();
        let from_first = objects.by_place.range((kind, scope.to_owned(), String::new())..);
        let within =
            from_first.take_while(|(place, _)| place.0 == kind && (scope.is_empty() || place.1 == scope));
        within.map(|(_, object)| object.clone()).collect()
    }

    pub fn policies_selecting(&self, namespace: &str, template_label: &str) -> Vec<Object> {
        self.0.read().policies.get(&(namespace.into(), template_label.into())).cloned().unwrap_or_default()
    }

    fn put(&self, kind: Kind, object: Object) -> Vec<Change> {
        match self.0.write().insert(kind, object.clone()) {
            Some(old) if old.version() == object.version() => Vec::new(),
            // After a gap in the watch, a namesake may stand where the old one was.
            Some(old) if old.uid() != object.uid() => {
                Vec::from([old, object].map(|object| Change { kind, object, is_new_spec: true }))
            }
            old => {
                let is_new_spec = old.is_none_or(|old| old.generation() != object.generation());
                vec![Change { kind, object, is_new_spec }]
            }
        }
    }

    fn remove(&self, kind: Kind, object: Object) -> Change {
        self.0.write().remove(kind, &object);
        Change { kind, object, is_new_spec: true }
    }
}

struct Watch {
    kind: Kind,
    scope: String,
    /// The UIDs in the list that is being read.
    listing: HashSet<String>,
    is_listed: bool,
}

pub struct Watches {
    watches: Vec<Watch>,
    events: SelectAll<BoxStream<'static, (usize, Event<DynamicObject>)>>,
}

impl Watches {
    pub fn new(client: &kube::Client, scopes: &[String]) -> Watches {
        let (mut watches, mut events) = (Vec::new(), SelectAll::new());
        for (scope, kind) in scopes.iter().flat_map(|scope| Kind::WATCHED.map(|kind| (scope, kind))) {
            let index = watches.len();
            events.push(watch(client.clone(), kind, scope).map(move |event| (index, event)).boxed());
            watches.push(Watch { kind, scope: scope.clone(), listing: HashSet::new(), is_listed: false });
        }
        Watches { watches, events }
    }

    pub fn are_listed(&self) -> bool {
        self.watches.iter().all(|watch| watch.is_listed)
    }

    /// Waits for one event, and applies it. Cancelling it loses none.
    pub async fn advance(&mut self, mirror: &Mirror) -> Vec<Change> {
        let (index, event) = self.events.select_next_some().await;
        let Watch { kind, scope, listing, is_listed } = &mut self.watches[index];
        match event {
            Event::Apply(object) => mirror.put(*kind, digest(*kind, object)),
            Event::Delete(object) => vec![mirror.remove(*kind, digest(*kind, object))],
            Event::Init => {
                listing.clear();
                Vec::new()
            }
            Event::InitApply(object) => {
                let object = digest(*kind, object);
                listing.insert(object.uid().into());
                mirror.put(*kind, object)
            }
            Event::InitDone => {
                *is_listed = true;
                let present = std::mem::take(listing);
                let known = mirror.within(*kind, scope).into_iter();
                let gone = known.filter(|object| !present.contains(object.uid()));
                gone.map(|object| mirror.remove(*kind, object)).collect()
            }
        }
    }
}

/// Never ends.
fn watch(client: kube::Client, kind: Kind, scope: &str) -> BoxStream<'static, Event<DynamicObject>> {
    let (group, version) = kind.api_version().split_once('/').unwrap_or_default();
    let resource = ApiResource {
        group: group.into(),
        version: version.into(),
        api_version: kind.api_version().into(),
        kind: kind.name().into(),
        plural: kind.plural().into(),
    };
    let api: kube::Api<DynamicObject> = match scope {
        "" => kube::Api::all_with(client, &resource),
        namespace => kube::Api::namespaced_with(client, namespace, &resource),
    };
    let mut config = Config::default().timeout(WATCH_SECONDS).page_size(100);
    if matches!(kind, Kind::WarmPool | Kind::Policy) {
        config = config.labels(&format!("{MANAGED_BY}={MANAGER}"));
    }
    let events = watcher(api, config).filter_map(move |outcome| async move {
        if let Err(error) = &outcome {
            metrics::FAILURES.inc("watch");
            tracing::warn!(%error, "cannot watch {}; is their definition installed?", kind.plural());
            tokio::time::sleep(AFTER_FAILURE).await;
        }
        outcome.ok()
    });
    events.boxed()
}

/// Drops the bulky parts that nothing reads.
fn digest(kind: Kind, mut object: DynamicObject) -> Object {
    object.metadata.managed_fields = None;
    if kind == Kind::Sandbox
        && let Some(pod) = object.data.pointer_mut("/spec/podTemplate/spec")
    {
        pod.take();
    }
    json!(object).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(name: &str, label: &str) -> Object {
        let spec = json!({"podSelector": {"matchLabels": {isolation::TEMPLATE_LABEL: label}}});
        json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec}).into()
    }

    #[test]
    fn a_policy_is_found_by_the_label_that_it_selects_now() {
        let mirror = Mirror::default();
        let selecting = |namespace, label| {
            Vec::from_iter(mirror.policies_selecting(namespace, label).iter().map(|it| it.name().to_owned()))
        };
        for (name, label) in [("a", "1"), ("b", "1"), ("b", "1"), ("a", "2")] {
            mirror.put(Kind::Policy, policy(name, label));
        }
        assert_eq!([selecting("ns", "1"), selecting("ns", "2")], [["b"], ["a"]]);
        assert!(selecting("other", "1").is_empty());
        mirror.remove(Kind::Policy, policy("a", "1"));
        assert!(selecting("ns", "2").is_empty());
    }
}
