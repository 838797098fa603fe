//! No earlier holder reaches a recycled pod, even through an adapter that has not heard of its lease's end.

use futures::SinkExt;
use reqwest::RequestBuilder;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use warmpod_agent_client::{Agent, Error};

use super::*;
use crate::command::outcome;

const WORKS: &str = "it works";

/// A pool of one pod, and adapters whose news comes over one link.
struct Bed<'a> {
    stack: &'a Stack,
    pod: String,
    news: Link,
    gateway: String,
    previews: String,
    e2b: E2b,
    _gateway: Process,
}

impl Bed<'_> {
    async fn new(stack: &Stack) -> Bed<'_> {
        let news = Link::to(stack.urls[0].trim_start_matches("http://")).await;
        let url = format!("http://{}", news.address);
        let [gateway, previews] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let base = "--preview-url=http://localhost";
        let flags =
            [base, "--listen", &gateway, "--preview-listen", &previews, "--namespace", stack.namespace()];
        let (_gateway, e2b) =
            (stack.adapter_of(&url, "gateway", &flags).await, stack.e2b_of(&url, "localhost", &[]).await);
        let pod = stack.free_pods("p", 1).await.remove(0).name;
        Bed { stack, pod, news, gateway, previews, e2b, _gateway }
    }

    async fn lease(&self) -> Lease {
        let lease = self.stack.client.acquire("p", patiently()).await.unwrap();
        assert_eq!((pod_of(&lease), lease.recycled), (self.pod.as_str(), true));
        lease
    }

    fn call(&self, method: Method, lease: &Lease, path: &str) -> RequestBuilder {
        let request = http().request(method, format!("http://{}{path}", self.gateway));
        request.bearer_auth(&self.stack.token).header("warmpod-lease", &lease.id)
    }

    async fn race_gateway(&self, lease: &Lease, call: impl AsyncFn() -> String) -> String {
        let check = self.call(Method::GET, lease, "/").header("warmpod-port", "none");
        self.race(&lease.id, (check, "no port named"), call).await
    }

    /// What a call that has worked gets once the pod has its next lease. The adapter refuses `check` itself, and with
    /// those words only while it has not heard of the lease's end.
    async fn race(
        &self,
        lease: &str,
        (check, words): (RequestBuilder, &str),
        call: impl AsyncFn() -> String,
    ) -> String {
        eventually("the call works", async || call().await == WORKS).await;
        self.news.cut().await;
        self.stack.client.release(lease).await.unwrap();
        let next = self.lease().await;
        assert_says(&send(check).await, words);
        let late = call().await;
        let arrivals = ask(&next, Method::GET, "/echoes", "").await.unwrap().1;
        assert_eq!(
            arrivals, "0",
            "the last holder's call has reached the next one's server, and got: {late}"
        );
        self.stack.client.release(&next.id).await.unwrap();
        self.news.set_up(true);
        late
    }
}

/// A success, or the refusal.
async fn send(request: RequestBuilder) -> String {
    let response = request.timeout(PATIENCE).send().await.unwrap();
    match response.status() {
        status if status.is_success() => WORKS.into(),
        status => format!("{} {}", status.as_u16(), response.text().await.unwrap()),
    }
}

async fn made(request: RequestBuilder) -> Option<Value> {
    request.timeout(PATIENCE).send().await.ok()?.error_for_status().ok()?.json().await.ok()
}

async fn calls_are_refused(bed: &Bed<'_>) {
    for (port, path) in
        [(None, "/echo"), (Some("http"), "/echo"), (Some("8080"), "/echo"), (Some("warmpod-agent"), "/envs")]
    {
        let lease = bed.lease().await;
        let call = async || {
            let request = bed.call(Method::GET, &lease, path).header("x-access-token", &lease.agent_token);
            send(port.into_iter().fold(request, |request, port| request.header("warmpod-port", port))).await
        };
        assert_says(&bed.race_gateway(&lease, call).await, "LEASE_ENDED");
    }

    let lease = bed.lease().await;
    let channel = Channel::from_shared(format!("http://{}", bed.gateway)).unwrap().connect_lazy();
    let check = async || {
        let mut request = tonic::Request::new(HealthCheckRequest::default());
        request
            .metadata_mut()
            .insert("authorization", format!("Bearer {}", bed.stack.token).parse().unwrap());
        request.metadata_mut().insert("warmpod-lease", lease.id.parse().unwrap());
        let outcome = HealthClient::new(channel.clone()).check(request).await;
        outcome.map_or_else(|status| status.message().into(), |_| WORKS.into())
    };
    assert_says(&bed.race_gateway(&lease, check).await, "has ended");
}

async fn sockets_are_cut(bed: &Bed<'_>) {
    let lease = bed.lease().await;
    let open = async || {
        let mut request = format!("ws://{}/socket", bed.gateway).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", bed.stack.token).parse().unwrap());
        request.headers_mut().insert("warmpod-lease", lease.id.parse().unwrap());
        tokio_tungstenite::client_async(request, TcpStream::connect(&bed.gateway).await.unwrap()).await
    };
    let mut socket = until("a socket opens", async || open().await.ok()).await.0;
    socket.send("hello".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), "hello".into());
    let again = async || open().await.map_or_else(|error| error.to_string(), |_| WORKS.into());
    assert_says(&bed.race_gateway(&lease, again).await, "409");
    assert!(!matches!(timeout(PATIENCE, socket.next()).await.expect("it is cut"), Some(Ok(_))));
}

async fn a_preview_is_gone(bed: &Bed<'_>) {
    let lease = bed.lease().await;
    let order = || bed.call(Method::POST, &lease, "/.warmpod/previews").json(&json!({"port": 8080}));
    let preview = until("there is a preview", async || made(order()).await).await;
    let host = preview["url"].as_str().unwrap().trim_start_matches("http://").trim_end_matches('/');
    let visit = async || send(http().get(format!("http://{}/echo", bed.previews)).header("host", host)).await;
    assert_says(&bed.race_gateway(&lease, visit).await, "there is no such preview");
}

async fn a_sandbox_is_gone(bed: &Bed<'_>) {
    for (port, path) in [("8080", "/echo"), ("49983", "/envs")] {
        let create = || {
            let request = http().post(bed.e2b.url() + "/sandboxes").header("x-api-key", E2b::KEY);
            request.header("idempotency-key", port).json(&json!({"templateID": "p", "timeout": 900}))
        };
        let sandbox = until("there is a sandbox", async || made(create()).await).await;
        let [id, token] = ["sandboxID", "envdAccessToken"].map(|field| sandbox[field].as_str().unwrap());
        let call = async || {
            let request = http().get(bed.e2b.url() + path).header("x-access-token", token);
            send(request.header("e2b-sandbox-id", id).header("e2b-sandbox-port", port)).await
        };
        let lease = bed.stack.client.leases(None, false).await.unwrap().remove(0);
        let check = http().get(bed.e2b.url() + "/envs").header("e2b-sandbox-id", id);
        assert_says(&bed.race(&lease.id, (check, "needs the sandbox's token"), call).await, "was not found");
    }
}

async fn an_ended_lease_neither_shows_nor_changes_the_next(bed: &Bed<'_>) {
    let (client, last) = (&bed.stack.client, bed.lease().await);
    let agent = Agent::direct(&last).unwrap();
    agent.run(["true"]).await.unwrap();
    let (ended, next) = (client.release(&last.id).await.unwrap(), bed.lease().await);

    let late = agent.run(["true"]).await.map(drop);
    assert!(matches!(&late, Err(Error::Warmpod(error)) if error.reason == Reason::LeaseEnded), "{late:?}");
    assert_eq!(client.report(&last.id, "it is silent").await.unwrap_err().reason, Reason::LeaseEnded);
    assert_eq!(client.discard(&last.id).await.unwrap(), ended);
    assert_eq!((client.get(&last.id).await.unwrap(), ended.agent_token.as_str()), (ended.clone(), ""));
    assert_eq!(client.get(&next.id).await.unwrap(), Lease { created: false, ..next.clone() });

    // The refusal of another token is not the end of this lease.
    let to_agent = |token| {
        send(
            bed.call(Method::GET, &next, "/envs")
                .header("warmpod-port", "warmpod-agent")
                .header("x-access-token", token),
        )
    };
    eventually("the call works", async || to_agent(&next.agent_token).await == WORKS).await;
    assert_says(&to_agent(&last.agent_token).await, "FORBIDDEN");
    client.release(&next.id).await.unwrap();
}

async fn run_gives_its_command_a_local_port(bed: &Bed<'_>) {
    let script = "echo $WARMPOD_ADDRESS $WARMPOD_ENDPOINT_HTTP; curl -sS --noproxy '*' $WARMPOD_ADDRESS";
    let mut run = bed.stack.command(&["run", "p", "--wait=2m", "--", "sh", "-c", script]);
    let (code, output, errors) = outcome(&mut run).await;
    assert_eq!(code, 0, "{errors}");
    let address = output.split(' ').next().unwrap();
    assert_says(address, "127.0.0.1:");
    assert_eq!(output, format!("{address} {address}\nhello from {}\n", bed.pod));
}

#[test]
fn no_earlier_holder_reaches_a_recycled_pod() {
    let server = json!({"command": ["warmpod-example"], "ports": [{"name": "http", "containerPort": 8080}]});
    let pool = merge(recycling_pool(cluster::IMAGE, server), json!({"probe": patient_probe()}));
    Scenario::PLAIN.run(async |stack| {
        stack.apply("p", pool).await;
        let bed = Bed::new(stack).await;
        calls_are_refused(&bed).await;
        sockets_are_cut(&bed).await;
        a_preview_is_gone(&bed).await;
        a_sandbox_is_gone(&bed).await;
        run_gives_its_command_a_local_port(&bed).await;
        an_ended_lease_neither_shows_nor_changes_the_next(&bed).await;
    });
}
