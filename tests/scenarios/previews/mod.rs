//! Sandboxes through the gateway: their agents, their ports, and previews.

mod browser;
mod calls;
mod urls;

use reqwest::RequestBuilder;
use warmpod_agent_client::{Agent, Command, Event};

use crate::prelude::*;

const PORT: u16 = 3000;
const SERVER: &str = include_str!("../../browser/server.py");

struct Gateway {
    process: Process,
    url: String,
    preview_port: u16,
}

impl Gateway {
    /// `base` is `--preview-url` without its port.
    async fn start(stack: &Stack, base: Option<&str>, flags: &[&str]) -> Gateway {
        let (address, preview_port) = (format!("127.0.0.1:{}", free_port()), free_port());
        let previews = format!("--preview-listen=127.0.0.1:{preview_port}");
        let base = base.map(|base| format!("--preview-url={base}:{preview_port}"));
        let mut args = vec!["--listen", &address, &previews, "--namespace", stack.namespace()];
        args.extend(base.as_deref().iter().chain(flags));
        let process = stack.adapter("gateway", &args).await;
        Gateway { process, url: format!("http://{address}"), preview_port }
    }

    fn call(&self, method: Method, token: &str, lease: &Lease, path: &str) -> RequestBuilder {
        let request = http().request(method, format!("{}{path}", self.url));
        request.bearer_auth(token).header("warmpod-lease", &lease.id)
    }

    fn order(&self, token: &str, lease: &Lease, order: Value) -> RequestBuilder {
        self.call(Method::POST, token, lease, "/.warmpod/previews").json(&order)
    }

    async fn preview(&self, stack: &Stack, lease: &Lease, order: Value) -> String {
        let response = self.order(&stack.token, lease, order).send().await.unwrap();
        let made: Value = response.json().await.unwrap();
        made["url"].as_str().unwrap_or_else(|| panic!("no preview: {made}")).to_owned()
    }
}

/// Leases a pod of the pool `p`, and starts `tests/browser/server.py` in it.
async fn serving(stack: &Stack, name: &str) -> Lease {
    let lease = stack.client.acquire("p", patiently().ttl(seconds(600))).await.unwrap();
    let command = Command::new(["python3", "-c", SERVER, &PORT.to_string(), name]);
    let mut server = Agent::direct(&lease).unwrap().start(command).await.unwrap();
    let said = server.next().await;
    assert!(matches!(said, Some(Ok(Event::Stdout(_)))), "{said:?}");
    lease
}

async fn assert_refused(request: RequestBuilder, status: u16, part: &str) {
    let response = request.send().await.unwrap();
    let (found, is_the_gateways) =
        (response.status().as_u16(), response.headers().contains_key("warmpod-error"));
    let text = response.text().await.unwrap();
    assert_eq!((found, is_the_gateways), (status, true), "{text}");
    assert_says(&text, part);
}

/// The headers that the server got from a call to `/request`, which must have no token among them.
async fn arrived(request: RequestBuilder) -> Value {
    let text = request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap();
    assert!(!text.contains("wpa_") && !text.contains("eyJ"), "a token reached the pod");
    serde_json::from_str(&text).unwrap()
}
