//! The watches that fill the mirror.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{BoxStream, SelectAll};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event, watcher};
use serde_json::{Value, json};
use warmpod_crd::POOL_LABEL;

use crate::metrics;
use crate::mirror::{Change, Mirror};
use crate::object::{Kind, Object};
use crate::rules::keys::{NAME_HASH, TEMPLATE_HASH};
use crate::rules::{MANAGED_BY, MANAGER};

/// A watch that has died in silence is noticed shortly after this.
const WATCH_SECONDS: u32 = 20;
const AFTER_FAILURE: Duration = Duration::from_secs(2);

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
    /// `except` is a namespace to leave out of the empty scope, which is all.
    pub fn new(client: &kube::Client, scopes: &[String], except: Option<&str>) -> Watches {
        let (mut watches, mut events) = (Vec::new(), SelectAll::new());
        for (scope, kind) in scopes.iter().flat_map(|scope| Kind::WATCHED.map(|kind| (scope, kind))) {
            let index = watches.len();
            events.push(watch(client.clone(), kind, scope, except).map(move |event| (index, event)).boxed());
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
fn watch(
    client: kube::Client,
    kind: Kind,
    scope: &str,
    except: Option<&str>,
) -> BoxStream<'static, Event<DynamicObject>> {
    let (group, version) = kind.api_version().split_once('/').unwrap_or(("", kind.api_version()));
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
    config.field_selector =
        except.filter(|_| scope.is_empty()).map(|name| format!("metadata.namespace!={name}"));
    config.label_selector = match kind {
        Kind::WarmPool | Kind::Policy => Some(format!("{MANAGED_BY}={MANAGER}")),
        Kind::Pod | Kind::Service | Kind::Volume => Some(NAME_HASH.into()),
        Kind::PoolPod => Some(format!("{POOL_LABEL},{TEMPLATE_HASH},!{NAME_HASH}")),
        Kind::Budget => Some(format!("!{POOL_LABEL}")),
        _ => None,
    };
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

/// Drops the bulky parts that only a live read is asked for.
fn digest(kind: Kind, mut object: DynamicObject) -> Object {
    object.metadata.managed_fields = None;
    let mut object = json!(object);
    match kind {
        Kind::Sandbox => {
            let pod = object.pointer_mut("/spec/podTemplate/spec");
            for list in keep(pod, &["containers", "initContainers", "restartPolicy"]) {
                keep_in_each(list, &["ports", "restartPolicy"]);
            }
        }
        Kind::Pod | Kind::PoolPod => {
            keep(object.get_mut("spec"), &["nodeName"]);
            let lists = ["conditions", "containerStatuses", "initContainerStatuses"];
            for list in lists.map(|list| format!("/status/{list}")) {
                let read =
                    ["type", "status", "reason", "message", "name", "state", "lastState", "restartCount"];
                object.pointer_mut(&list).into_iter().for_each(|list| keep_in_each(list, &read));
            }
        }
        Kind::Volume => drop(keep(Some(&mut object), &["metadata"])),
        _ => {}
    }
    object.into()
}

/// Returns the values that stay.
fn keep<'a>(map: Option<&'a mut Value>, keys: &[&str]) -> Vec<&'a mut Value> {
    let Some(map) = map.and_then(Value::as_object_mut) else { return Vec::new() };
    map.retain(|key, _| keys.contains(&key.as_str()));
    map.values_mut().collect()
}

fn keep_in_each(list: &mut Value, keys: &[&str]) {
    for item in list.as_array_mut().into_iter().flatten() {
        keep(Some(item), keys);
    }
}
