//! The function runner, called as Porch calls it, with images that the nodes pull from a registry.

mod calls;
mod images;
mod pools;
mod settings;

use std::sync::Once;
use std::time::Duration;

use tonic::transport::Channel;
use tonic::{Code, Status};
use warmpod_tests::registry::Registry;

use crate::prelude::*;

const WRAPPER_IMAGE: &str = "local.test/warmpod:1";
/// For the function `sh`, which runs its input.
const NAME_THE_POD: &str = "echo kind: ResourceList; echo pod: $HOSTNAME";

/// Porch's messages, apart from the runner's own definition of them.
#[derive(Clone, PartialEq, prost::Message)]
struct Request {
    #[prost(string, tag = 1)]
    resource_list: String,
    #[prost(string, tag = 2)]
    image: String,
    #[prost(string, tag = 3)]
    tag: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Response {
    #[prost(string, tag = 1)]
    resource_list: String,
    #[prost(string, tag = 2)]
    log: String,
}

impl Response {
    fn field(&self, name: &str) -> String {
        let value = self.resource_list.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("{self:?} has no {name}")).into()
    }
}

struct Runner {
    process: Process,
    address: String,
    channel: Channel,
}

impl Runner {
    /// Its default prefix, and so all that it allows, is the path `fn` in this registry.
    async fn start(stack: &Stack, registry: &Registry, flags: &[&str]) -> Runner {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            drop(cluster::run(cluster::SCRIPT, &["program-image", WRAPPER_IMAGE, &binary("warmpod")]))
        });
        let address = format!("127.0.0.1:{}", free_port());
        let (prefix, namespace) = (format!("{}/fn", registry.host), stack.namespace());
        let mut all =
            vec!["--listen", &address, "--wrapper-image", WRAPPER_IMAGE, "--pod-namespace", namespace];
        all.extend(["--default-image-prefix", &prefix, "--scan-interval=1s"]);
        if !registry.folder.join("ca.crt").exists() {
            all.extend(["--plain-http-registry", &registry.host]);
        }
        let process = stack.adapter("function-runner", &[&all, flags].concat()).await;
        let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
        Runner { process, address, channel }
    }

    async fn send(&self, [image, tag, input]: [&str; 3], deadline: Duration) -> Result<Response, Status> {
        let mut request = tonic::Request::new(Request {
            resource_list: input.into(),
            image: image.into(),
            tag: tag.into(),
        });
        request.set_timeout(deadline);
        let mut client = tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(6 << 20);
        client.ready().await.unwrap();
        let method = "/evaluator.FunctionEvaluator/EvaluateFunction".parse().unwrap();
        Ok(client.unary(request, method, tonic_prost::ProstCodec::default()).await?.into_inner())
    }

    async fn call(&self, image: &str, input: &str) -> Result<Response, Status> {
        self.send([image, "", input], PATIENCE).await
    }

    async fn call_tag(&self, image: &str, tag: &str) -> Result<Response, Status> {
        self.send([image, tag, ""], PATIENCE).await
    }

    /// Of the function `sh` of some tag or path.
    async fn pod(&self, image: &str) -> String {
        self.call(image, NAME_THE_POD).await.unwrap().field("pod")
    }
}

/// Pushes the function `sh` under each of these names.
async fn push_shells(registry: &Registry, names: &[&str]) {
    let layer = registry.busybox_layer();
    for name in names {
        registry.push(&format!("fn/{name}"), &layer, json!({"Cmd": ["sh"]})).await;
    }
}

/// The pool whose image ends so.
async fn pool_of(stack: &Stack, image: &str) -> Option<Value> {
    let is_its = |pool: &Value| {
        pool["metadata"]["annotations"]["warmpod.dev/image"].as_str().unwrap().ends_with(image)
    };
    stack.kubernetes.list("warmpools").await.into_iter().find(is_its)
}

/// Waits until the image's pool has a ready pod, and returns the pod's name.
async fn warm_pod(stack: &Stack, image: &str) -> String {
    let pool = until(&format!("{image} has a pool"), async || pool_of(stack, image).await).await;
    until(&format!("{image} has a ready pod"), async || {
        let pods = stack.client.pods(pool["metadata"]["name"].as_str(), false).await.ok()?;
        pods.into_iter().find(|pod| pod.state() == PodState::Ready).map(|pod| pod.name)
    })
    .await
}

#[track_caller]
fn assert_fails(outcome: Result<Response, Status>, code: Code, part: &str) {
    let status = outcome.map(|response| response.resource_list.len()).expect_err("the call fails");
    assert_eq!(status.code(), code, "{status}");
    assert_says(status.message(), part);
}
