//! The pod's files. A relative path starts where commands do.

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStream, TryStreamExt};
use reqwest::{Body, Method, RequestBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Agent, Error, reply};

/// As the pod tells it, so a name may be any text, such as `../x`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub path: String,
    /// A link has its target's.
    #[serde(rename = "type")]
    pub kind: Kind,
    #[serde(deserialize_with = "number_or_text")]
    pub size: u64,
    pub mode: u32,
    pub owner: String,
    pub is_symlink: bool,
    /// Absolute, with every link on the way resolved.
    pub symlink_target: Option<String>,
    /// What the link itself holds.
    pub symlink_text: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Kind {
    #[serde(rename = "FILE_TYPE_FILE")]
    File,
    #[serde(rename = "FILE_TYPE_DIRECTORY")]
    Folder,
    /// Such as a link to nothing.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct One {
    entry: Entry,
}

#[derive(Deserialize)]
struct Many {
    #[serde(default)]
    entries: Vec<Entry>,
}

impl Agent {
    /// Writes a file, and the folders above it. With no `mode`, the agent chooses.
    pub async fn upload<S>(&self, path: &str, mode: Option<u32>, content: S) -> Result<(), Error>
    where
        S: TryStream + Send + 'static,
        S::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
        Bytes: From<S::Ok>,
    {
        let request = self
            .file_request(Method::POST, path)?
            .query(&[("mode", mode.map(|mode| format!("{mode:o}")))])
            .header("content-type", "application/octet-stream")
            .body(Body::wrap_stream(content));
        reply::json::<IgnoredAny>(self.send(request).await?).await.map(drop)
    }

    /// A download that is cut short ends with an error.
    pub async fn download(&self, path: &str) -> Result<BoxStream<'static, Result<Bytes, Error>>, Error> {
        let response = self.send(self.file_request(Method::GET, path)?).await?;
        // Such a body ends when its connection does, so a part would look like the whole.
        if response.content_length().is_none() && !response.headers().contains_key("transfer-encoding") {
            return Err(Error::malformed("it does not mark the file's end"));
        }
        Ok(response.bytes_stream().map_err(Error::broken).boxed())
    }

    pub async fn stat(&self, path: &str) -> Result<Entry, Error> {
        Ok(self.call::<One>("/filesystem.Filesystem/Stat", &json!({"path": path})).await?.entry)
    }

    /// What is in the folder itself, by name.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>, Error> {
        let request = json!({"path": path, "depth": 1});
        Ok(self.call::<Many>("/filesystem.Filesystem/ListDir", &request).await?.entries)
    }

    /// Makes a symbolic link, and the folders above it. It replaces a file or a link.
    pub async fn make_link(&self, path: &str, target: &str) -> Result<(), Error> {
        let request = self.file_request(Method::POST, path)?.query(&[("symlink", target)]);
        let request = request.header("content-type", "application/octet-stream").body("");
        reply::json::<IgnoredAny>(self.send(request).await?).await.map(drop)
    }

    /// Makes a folder and those above it. One that is there keeps its own mode.
    pub async fn make_dir(&self, path: &str, mode: u32) -> Result<(), Error> {
        let request = json!({"path": path, "mode": mode});
        match self.call::<IgnoredAny>("/filesystem.Filesystem/MakeDir", &request).await {
            Err(error) if !error.is("already_exists") => Err(error),
            _ => Ok(()),
        }
    }

    fn file_request(&self, method: Method, path: &str) -> Result<RequestBuilder, Error> {
        Ok(self.request(method, "/files")?.query(&[("path", Some(path)), ("username", self.user())]))
    }
}

/// Protobuf's JSON writes a 64-bit number as text, and allows both.
fn number_or_text<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = serde_json::Value::deserialize(deserializer)?;
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok());
    number.ok_or_else(|| serde::de::Error::custom("a size is not a number"))
}
