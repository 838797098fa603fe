//! Calls to the API server. Each write names the version or the UID that it is meant for.

use std::collections::HashMap;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use warmpod_model::{Cause, is_name};
use warmpod_runtime::kubernetes::{Error, call_within};

use crate::object::{Kind, Object, has_fields, items, text};
use crate::rules::{BLOCKED, INVALID, MANAGER};

const DEADLINE: Duration = Duration::from_secs(20);
/// Each call in flight takes a connection, and after an outage every claim has one to make.
const MOST_CALLS_AT_ONCE: usize = 32;
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub enum Fault {
    /// Somebody else wrote first, or is about to, and the watch will bring what they wrote.
    Overtaken,
    /// It is for the user to mend.
    Refused(Cause),
    /// Another try may work.
    Failed(String),
}

/// For the log, so without a refusal's message.
impl std::fmt::Debug for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Fault::Overtaken => "somebody else wrote first",
            Fault::Refused(cause) => &cause.reason,
            Fault::Failed(error) => error,
        })
    }
}

impl From<warmpod_client::Error> for Fault {
    fn from(error: warmpod_client::Error) -> Fault {
        Fault::Failed(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        match error.code() {
            Some(409) => Fault::Overtaken,
            Some(400 | 413 | 422) => Fault::Refused(Cause::new(INVALID, error.to_string())),
            _ => Fault::Failed(error.to_string()),
        }
    }
}

pub struct Api {
    client: kube::Client,
    turns: Semaphore,
}

fn collection(kind: Kind, namespace: &str) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    format!("/{root}/{}/namespaces/{namespace}/{}", kind.api_version(), kind.plural())
}

fn path(kind: Kind, object: &Object) -> String {
    format!("{}/{}", collection(kind, object.namespace()), object.name())
}

/// A misspelt field that is dropped from a policy's rule would admit everybody, and one from a pod may unconfine it.
fn write_options(kind: Kind) -> String {
    let validation = if matches!(kind, Kind::Policy | Kind::Pod) { "Strict" } else { "Ignore" };
    format!("fieldManager={MANAGER}&fieldValidation={validation}")
}

/// `None` in place of the error with this code.
fn unless<T>(code: u16, outcome: Result<T, Error>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(error) if error.code() == Some(code) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl Api {
    pub fn new(client: kube::Client) -> Api {
        Api { client, turns: Semaphore::new(MOST_CALLS_AT_ONCE) }
    }

    async fn send(&self, method: Method, path: String, accept: &str, body: &Value) -> Result<Object, Error> {
        let form = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("accept", accept);
        let request = request.header("content-type", form).body(body).map_err(kube::Error::HttpError)?;
        let _turn = self.turns.acquire().await;
        call_within(DEADLINE, self.client.request::<Value>(request)).await.map(Object::from)
    }

    /// `name` may be a user's text.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Object>, Fault> {
        if !is_name(name) {
            return Ok(None);
        }
        let path = format!("{}/{name}", collection(kind, namespace));
        unless(404, self.send(Method::GET, path, JSON, &Value::Null).await)
    }

    /// By their UIDs.
    pub async fn names(&self, kind: Kind, namespace: &str) -> Result<HashMap<String, String>, Fault> {
        let list = self.send(Method::GET, collection(kind, namespace), METADATA_LIST, &Value::Null).await?;
        let all = items(&list["items"]).iter().map(|item| &item["metadata"]);
        Ok(all.map(|meta| (text(&meta["uid"]).into(), text(&meta["name"]).into())).collect())
    }

    /// `selector` is a label's key, or a key and a value, and no user's text.
    pub async fn list(&self, kind: Kind, namespace: &str, selector: &str) -> Result<Vec<Object>, Fault> {
        let path = format!("{}?labelSelector={selector}", collection(kind, namespace));
        let list = self.send(Method::GET, path, JSON, &Value::Null).await?;
        Ok(items(&list["items"]).iter().cloned().map(Object::from).collect())
    }

    /// Returns the new object, or the one that has its name already.
    pub async fn create(&self, kind: Kind, object: &Object) -> Result<Object, Fault> {
        let path = format!("{}?{}", collection(kind, object.namespace()), write_options(kind));
        let outcome = match self.send(Method::POST, path, JSON, object).await {
            // A quota's or a webhook's words may quote a pod's variables, so they are for the user and not the log.
            Err(error)
                if matches!(kind, Kind::Sandbox | Kind::Pod) && matches!(error.code(), Some(403 | 500)) =>
            {
                return Err(Fault::Refused(Cause::new(BLOCKED, error.to_string())));
            }
            outcome => outcome,
        };
        match unless(409, outcome)? {
            Some(created) => Ok(created),
            None => self.get(kind, object.namespace(), object.name()).await?.ok_or(Fault::Overtaken),
        }
    }

    pub async fn replace(&self, kind: Kind, object: &Object) -> Result<(), Fault> {
        let path = format!("{}?{}", path(kind, object), write_options(kind));
        unless(404, self.send(Method::PUT, path, JSON, object).await)?.map(drop).ok_or(Fault::Overtaken)
    }

    /// `patch` is a merge patch. Returns the object as it then is.
    pub async fn patch(&self, kind: Kind, object: &Object, patch: Value) -> Result<Object, Fault> {
        self.patch_at(kind, object, "", patch).await
    }

    async fn patch_at(
        &self,
        kind: Kind,
        object: &Object,
        subresource: &str,
        mut patch: Value,
    ) -> Result<Object, Fault> {
        patch["metadata"]["resourceVersion"] = object.version().into();
        let path = format!("{}{subresource}?{}", path(kind, object), write_options(kind));
        unless(404, self.send(Method::PATCH, path, JSON, &patch).await)?.ok_or(Fault::Overtaken)
    }

    /// Returns the object as it then is. A status that is so already is not written.
    pub async fn set_status(&self, kind: Kind, object: &Object, status: Value) -> Result<Object, Fault> {
        if has_fields(&object["status"], &status) {
            return Ok(object.clone());
        }
        self.patch_at(kind, object, "/status", json!({"status": status})).await
    }

    pub async fn delete(&self, kind: Kind, object: &Object) -> Result<(), Fault> {
        self.delete_in(kind, object, "Background").await
    }

    /// `propagation` is Background or Foreground.
    pub async fn delete_in(&self, kind: Kind, object: &Object, propagation: &str) -> Result<(), Fault> {
        if object.is_deleting() {
            return Ok(());
        }
        let mut options = json!({"preconditions": {"uid": object.uid()}, "propagationPolicy": propagation});
        // Its volumes go with it, so it stays if it has just been claimed, orphaned or given more time.
        if matches!(kind, Kind::Sandbox | Kind::Claim) {
            options["preconditions"]["resourceVersion"] = object.version().into();
        }
        unless(404, self.send(Method::DELETE, path(kind, object), JSON, &options).await).map(drop)
    }
}
