//! The Filesystem service, and /files. All work on files is done as the caller's user, off the server's thread.

mod changes;
mod download;
mod entry;
mod fault;
mod form;
mod metadata;
mod place;
mod query;
mod staged;
mod tree;
mod upload;
mod watch;

use std::path::Path;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::download::download;
use self::entry::Describer;
use self::fault::Doing;
use self::query::{resolve, resolve_given};
pub use self::upload::upload;
use self::watch::Watchers;
use crate::connect::{self, unary};
use crate::error::{Code, Result};
use crate::http::{self, Request, Response};
use crate::user::User;

#[derive(Default)]
pub struct Files {
    watchers: Watchers,
}

/// The fields of the calls' requests, each of which has only a few of them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Asked {
    path: String,
    source: String,
    destination: String,
    depth: u32,
    mode: Option<u32>,
    #[serde(alias = "watcher_id")]
    watcher_id: String,
}

#[derive(Serialize)]
struct Events {
    events: Vec<Box<RawValue>>,
}

impl Files {
    pub async fn call(&self, method: &str, request: Request) -> Result<Response> {
        let user = User::of(&request)?;
        let work = match method {
            "Stat" => stat,
            "MakeDir" => make_dir,
            "Move" => rename,
            "Remove" => remove,
            "ListDir" => list_dir,
            "WatchDir" => {
                return connect::stream(request, |order, replies| watch::stream(user, order, replies)).await;
            }
            "CreateWatcher" => {
                let create =
                    async move |order| Ok(json!({"watcherId": self.watchers.create(user, order).await?}));
                return unary(request, create).await;
            }
            "GetWatcherEvents" => {
                let fetch =
                    async |asked: Asked| Ok(Events { events: self.watchers.fetch(&asked.watcher_id).await? });
                return unary(request, fetch).await;
            }
            "RemoveWatcher" => {
                let remove = async |asked: Asked| self.watchers.remove(&asked.watcher_id).map(|()| json!({}));
                return unary(request, remove).await;
            }
            _ => {
                return Err(
                    Code::Unimplemented.because(format!("the Filesystem service has no method {method}"))
                );
            }
        };
        let asked = connect::message(request).await?;
        user.clone().act(move || work(&user, asked)).await
    }
}

fn stat(user: &User, asked: Asked) -> Result<Response> {
    describe(&resolve(user, &asked.path)?)
}

fn make_dir(user: &User, asked: Asked) -> Result<Response> {
    if asked.mode.is_some_and(|mode| mode > 0o7777) {
        return Err(Code::InvalidArgument.because("`mode` is at most 4095, which is octal 7777"));
    }
    let path = resolve_given(user, &asked.path)?;
    tree::make_folder(&path, asked.mode).doing("make the directory", &path)?;
    describe(&path)
}

fn rename(user: &User, asked: Asked) -> Result<Response> {
    let (source, destination) =
        (resolve_given(user, &asked.source)?, resolve_given(user, &asked.destination)?);
    tree::rename(&source, &destination).doing(&format!("move '{}' to", source.display()), &destination)?;
    describe(&destination)
}

fn remove(user: &User, asked: Asked) -> Result<Response> {
    let path = resolve_given(user, &asked.path)?;
    tree::remove(&path).doing("remove", &path)?;
    Ok(reply(json!({})))
}

fn list_dir(user: &User, asked: Asked) -> Result<Response> {
    let path = resolve(user, &asked.path)?;
    let listing = entry::list(&path, asked.depth.max(1) as usize).doing("list", &path)?;
    Ok(http::reply(StatusCode::OK, "application/json", http::full(listing)))
}

fn describe(path: &Path) -> Result<Response> {
    Ok(reply(json!({"entry": Describer::new().describe(path).doing("look at", path)?})))
}

fn reply(message: Value) -> Response {
    http::json(StatusCode::OK, &message)
}
