//! `warmpod version`.

use serde::Serialize;

use crate::connect::{Connection, connect};
use crate::output;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    client_version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    server_version: Option<String>,
}

/// Like kubectl, it prints its own version even if the server's cannot be had, and then fails.
pub async fn version(connection: &Connection, client_only: bool) -> anyhow::Result<()> {
    let server = match client_only {
        true => Ok(None),
        false => async { anyhow::Ok(Some(connect(connection).await?.client.status().await?.version)) }.await,
    };
    let versions =
        Versions { client_version: VERSION, server_version: server.as_ref().ok().cloned().flatten() };
    let server_line = versions.server_version.as_ref().map(|version| format!("\nServer Version: {version}"));
    let lines = format!("Client Version: {VERSION}{}", server_line.unwrap_or_default());
    output::print(&output::document(&versions, connection.output)?.unwrap_or(lines))?;
    server.map(drop)
}
