//! The watched objects, as last seen.
//!
//! This is not kube-runtime's reflector, because the loops are woken by what has changed. A reflector neither gives the
//! version that an event replaced, nor says which objects a new list lacks, and its store can only be searched whole.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::RwLock;

use crate::object::{Kind, Object};
use crate::rules::{isolation, keys, spare};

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
    /// The kind, namespace and tag, and then the name.
    by_tag: BTreeSet<(Place, String)>,
}

impl Objects {
    /// Returns the object that it replaces.
    fn insert(&mut self, kind: Kind, object: Object) -> Option<Object> {
        let old = self.remove(kind, &object);
        self.by_tag.extend(tags(kind, &object));
        self.by_place.insert(place(kind, &object), object);
        old
    }

    fn remove(&mut self, kind: Kind, object: &Object) -> Option<Object> {
        let old = self.by_place.remove(&place(kind, object))?;
        for tag in tags(kind, &old) {
            self.by_tag.remove(&tag);
        }
        Some(old)
    }
}

/// What [`Mirror::tagged`] finds an object by.
fn tags(kind: Kind, object: &Object) -> Vec<(Place, String)> {
    let tags = match (kind, object.owner(Kind::Claim)) {
        (Kind::Policy, _) => Vec::from_iter(isolation::selected_by(object)),
        (Kind::Sandbox, Some((_, claim))) => vec![claim, object.annotation(keys::WARM_POOL)],
        (Kind::Sandbox, None) => Vec::from_iter(spare::inherited_by(object)),
        _ => Vec::new(),
    };
    tags.into_iter()
        .map(|tag| ((kind, object.namespace().into(), tag.into()), object.name().into()))
        .collect()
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

    pub fn has_any(&self, kind: Kind, namespace: &str) -> bool {
        let objects = self.0.read();
        let first = objects.by_place.range((kind, namespace.to_owned(), String::new())..).next();
        first.is_some_and(|(place, _)| place.0 == kind && place.1 == namespace)
    }

    /// Policies by the template label that they select; a claim's Sandboxes by its UID, or by their WarmPool's name;
    /// and inherited spares by their pool's UID.
    pub fn tagged(&self, kind: Kind, namespace: &str, tag: &str) -> Vec<Object> {
        let (objects, wanted) = (self.0.read(), (kind, namespace.to_owned(), tag.to_owned()));
        let names =
            objects.by_tag.range((wanted.clone(), String::new())..).take_while(|(tag, _)| *tag == wanted);
        names.map(|(_, name)| objects.by_place[&(kind, namespace.into(), name.clone())].clone()).collect()
    }

    pub fn put(&self, kind: Kind, object: Object) -> Vec<Change> {
        match self.0.write().insert(kind, object.clone()) {
            Some(old) if old.version() == object.version() => Vec::new(),
            // After a gap in the watch, a namesake may stand where the old one was. A former owner is told too.
            Some(old) if old.uid() != object.uid() || old.owners() != object.owners() => {
                Vec::from([old, object].map(|object| Change { kind, object, is_new_spec: true }))
            }
            old => {
                let is_new_spec = old.is_none_or(|old| old.generation() != object.generation());
                vec![Change { kind, object, is_new_spec }]
            }
        }
    }

    pub fn remove(&self, kind: Kind, object: Object) -> Change {
        self.0.write().remove(kind, &object);
        Change { kind, object, is_new_spec: true }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(name: &str, label: &str) -> Object {
        let spec = json!({"podSelector": {"matchLabels": {keys::TEMPLATE_HASH: label}}});
        json!({"metadata": {"namespace": "ns", "name": name}, "spec": spec}).into()
    }

    #[test]
    fn a_policy_is_found_by_the_label_that_it_selects_now() {
        let mirror = Mirror::default();
        let selecting = |namespace, label| {
            Vec::from_iter(
                mirror.tagged(Kind::Policy, namespace, label).iter().map(|it| it.name().to_owned()),
            )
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
