mod access;
mod calls;
mod faults;
mod leases;
mod protocol;
mod sharing;
mod stand_in;
mod timeouts;
mod uploads;

use futures::channel::mpsc;
use reqwest::{RequestBuilder, Response};
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};
use tonic_health::pb::HealthCheckRequest as Text;
use tonic_health::pb::health_client::HealthClient;
use tonic_types::StatusExt;
use warmpod_client::v1::Pod;

use crate::prelude::*;

/// A header that says where a call goes.
type To<'a> = (&'static str, &'a str);

/// So that no lease goes back unless the scenario gives it a cause, and no call ends by its deadline.
const PATIENT: &[&str] = &["--lease-idle", "1h", "--timeout", "10m"];

fn pool(name: &str) -> To<'_> {
    ("warmpod-pool", name)
}

/// A caller of one replica.
#[derive(Clone)]
struct Caller {
    address: String,
    token: String,
    channel: Channel,
}

async fn start(stack: &Stack, flags: &[&str]) -> (Process, Caller) {
    let address = format!("127.0.0.1:{}", free_port());
    let flags = [&["--listen", &address, "--namespace", stack.namespace()], flags].concat();
    let process = stack.adapter("gateway", &flags).await;
    let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
    let caller = Caller { address, token: stack.token.clone(), channel };
    eventually("the gateway's role is in force", async || {
        refusal(caller.get(pool("none"), "/")).await.1 == "POOL_NOT_FOUND"
    })
    .await;
    (process, caller)
}

impl Caller {
    fn request(&self, method: Method, (header, value): To, path: &str) -> RequestBuilder {
        let request = http().request(method, format!("http://{}{path}", self.address));
        request.bearer_auth(&self.token).header(header, value)
    }

    fn get(&self, to: To, path: &str) -> RequestBuilder {
        self.request(Method::GET, to, path)
    }

    /// Starts a call at once. It must come back with its body.
    fn echo(&self, to: To, query: &str) -> impl Future<Output = Echo> + use<> {
        let request = self.request(Method::POST, to, &format!("/echo?{query}")).body("a secret");
        let call = tokio::spawn(async move {
            let response = request.send().await.unwrap();
            let header = |name| response.headers().get(name).map_or("", |it| it.to_str().unwrap()).to_owned();
            let echo = Echo { pod_uid: header("warmpod-pod-uid"), peer: header("echo-peer") };
            assert_eq!(response.text().await.unwrap(), "a secret");
            echo
        });
        async { call.await.unwrap() }
    }

    fn grpc<T>(&self, (header, value): To, message: T) -> tonic::Request<T> {
        let mut request = tonic::Request::new(message);
        request.metadata_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        request.metadata_mut().insert(header, value.parse().unwrap());
        request
    }

    /// A unary gRPC call. It returns the UID of the pod that answered.
    async fn check(&self, to: To<'_>) -> Result<String, Status> {
        let mut client = HealthClient::new(self.channel.clone());
        let response = tokio::time::timeout(PATIENCE, client.check(self.grpc(to, Text::default()))).await;
        Ok(response
            .expect("no call hangs")?
            .metadata()
            .get("warmpod-pod-uid")
            .unwrap()
            .to_str()
            .unwrap()
            .into())
    }

    async fn stream(&self, to: To<'_>, headers: &[(&'static str, &str)]) -> Conversation {
        let (say, said) = mpsc::unbounded();
        let mut request = self.grpc(to, said);
        for (name, value) in headers {
            request.metadata_mut().insert(*name, value.parse().unwrap());
        }
        let mut client = tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        client.ready().await.unwrap();
        let path = "/warmpod.example.Echo/Stream".try_into().unwrap();
        let response = client.streaming(request, path, tonic_prost::ProstCodec::default()).await.unwrap();
        let pod_uid = response.metadata().get("warmpod-pod-uid").unwrap().to_str().unwrap().into();
        Conversation { say, replies: response.into_inner(), pod_uid }
    }

    async fn socket(&self, (header, value): To<'_>) -> WebSocketStream<TcpStream> {
        let mut request = format!("ws://{}/socket", self.address).into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {}", self.token).parse().unwrap());
        request.headers_mut().insert(header, value.parse().unwrap());
        let connection = TcpStream::connect(&self.address).await.unwrap();
        tokio_tungstenite::client_async(request, connection).await.unwrap().0
    }
}

struct Echo {
    pod_uid: String,
    /// The gateway's end of the connection.
    peer: String,
}

struct Conversation {
    say: mpsc::UnboundedSender<Text>,
    replies: Streaming<Text>,
    pod_uid: String,
}

impl Conversation {
    async fn next(&mut self) -> Result<Option<Text>, Status> {
        tokio::time::timeout(PATIENCE, self.replies.message()).await.expect("no stream hangs")
    }

    async fn assert_echoes(&mut self, text: &str) {
        self.say.unbounded_send(Text { service: text.into() }).unwrap();
        assert!(self.next().await.unwrap().unwrap().service == text);
    }
}

/// The status, reason and message of the gateway's own answer.
async fn refusal(request: RequestBuilder) -> (u16, String, String) {
    let response: Response = request.send().await.unwrap();
    let (status, marked) = (response.status().as_u16(), response.headers()["warmpod-error"].clone());
    let body: Value = response.json().await.unwrap();
    let field = |name: &str| body["error"][name].as_str().unwrap().to_owned();
    assert_eq!(marked, field("reason"));
    assert_eq!(Reason::named(&field("reason")).http_status(), status);
    (status, field("reason"), field("message"))
}

async fn assert_refused(request: RequestBuilder, status: u16, reason: &str, part: &str) {
    let refusal = refusal(request).await;
    assert_eq!((refusal.0, refusal.1.as_str()), (status, reason), "{}", refusal.2);
    assert_says(&refusal.2, part);
}

#[track_caller]
fn assert_status(status: Status, code: Code, reason: &str) {
    let info = status.get_details_error_info().map(|info| info.reason);
    assert_eq!((status.code(), info.as_deref()), (code, Some(reason)), "{status}");
    assert_eq!(warmpod_client::Error::from(status).reason.as_str(), reason);
}

/// Asks a pod directly.
async fn tell(pod: &Pod, method: Method, path: &str) -> Option<String> {
    let request = http().request(method, format!("http://{}:8080{path}", pod.ip)).timeout(seconds(20));
    request.send().await.ok()?.error_for_status().ok()?.text().await.ok()
}

/// Makes a file, for which a call or a probe waits.
async fn open(pod: &Pod, gate: &str) {
    until("the pod takes a file", async || tell(pod, Method::PUT, &format!("/files/{gate}")).await).await;
}

/// A pod is not ready without the file `ready`.
fn gated_probe() -> Value {
    merge(patient_probe(), json!({"httpGet": {"port": "http", "path": "/files/ready"}}))
}

/// Waits until the pool has this many pods with an address.
async fn started(stack: &Stack, pool: &str, count: usize) -> Vec<Pod> {
    until(&format!("pool {pool} has {count} pods"), async || {
        let pods = Vec::from_iter(stack.pods(pool).await.into_iter().filter(|pod| !pod.ip.is_empty()));
        (pods.len() == count).then_some(pods)
    })
    .await
}

/// How many calls to /echo these pods have seen.
async fn arrivals(pods: &[Pod]) -> usize {
    let count = async |pod| until("the pod counts", async || tell(pod, Method::GET, "/echoes").await).await;
    join_all(pods.iter().map(count)).await.iter().map(|text| text.parse::<usize>().unwrap()).sum()
}

async fn arrived(pods: &[Pod], count: usize) {
    eventually(&format!("{count} calls have arrived"), async || arrivals(pods).await == count).await;
}

async fn live_leases(stack: &Stack, pool: &str) -> Vec<Lease> {
    stack.client.leases(Some(pool), false).await.unwrap()
}
