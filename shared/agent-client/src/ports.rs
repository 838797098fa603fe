//! Reaching a port in the pod.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{Agent, Error};

/// It has no `Debug`, since the URL is a secret.
#[derive(Clone, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub url: String,
    /// In RFC 3339.
    pub expires_at: String,
}

impl Agent {
    /// A connection to whatever listens on that port in the pod. Shutting its writing down reaches the other end.
    pub async fn connect_port(
        &self,
        port: u16,
    ) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Error> {
        let request = self.request(Method::GET, &format!("/ports/{port}"))?;
        let response = self.send(request.header("connection", "upgrade").header("upgrade", "tcp")).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(Error::malformed(format!("it is {} instead of an upgrade", response.status())));
        }
        response.upgrade().await.map_err(Error::broken)
    }

    /// A URL at which a browser reaches that port. Only a gateway makes one, for an hour unless `ttl` is given.
    pub async fn preview(&self, port: u16, ttl: Option<Duration>) -> Result<Preview, Error> {
        if self.caller.is_none() {
            return Err(Error::Invalid("only a gateway makes previews".into()));
        }
        let mut request = json!({"port": port});
        if let Some(ttl) = ttl {
            request["ttl"] = json!(format!("{}s", ttl.as_secs_f64()));
        }
        self.call("/.warmpod/previews", &request).await
    }
}
