//! The gateway, the function runner and sandbox-claims, and those who use them during a round.

pub mod calls;
pub mod claims;
mod wire;

use std::time::Duration;

use serde_json::{Value, json};
use warmpod_tests::faults::Link;
use warmpod_tests::pools::{self, merge, patient_probe};
use warmpod_tests::registry::Registry;
use warmpod_tests::{Process, Stack, binary, cluster, free_port};

use crate::bed::{Bed, name_of, text};
use crate::pools::KEPT_LABEL;
use crate::schedule::{ADAPTERS, Adapter};

const WRAPPER_IMAGE: &str = "local.test/warmpod:1";
/// It returns its input.
const FUNCTION: &str = "cat:v1";
const SANDBOX_POOL: &str = "claimed";

pub struct Replica {
    pub adapter: Adapter,
    pub process: Process,
    /// Where it takes calls, if it does.
    address: String,
    /// Its own ways to a cache and to the API server, so that it alone can be cut off.
    pub to_cache: Link,
    pub to_api_server: Link,
}

/// Two replicas of each adapter.
pub struct Fleet {
    replicas: Vec<Replica>,
    _registry: Registry,
}

impl Fleet {
    pub async fn start(stack: &Stack) -> Fleet {
        let registry = Registry::public(stack).await;
        registry.push(&format!("fn/{FUNCTION}"), &registry.busybox_layer(), json!({"Cmd": ["cat"]})).await;
        cluster::run(cluster::SCRIPT, &["program-image", WRAPPER_IMAGE, &binary("warmpod")]);
        let function = json!({"containers": [{"name": "function", "image": "replaced"}]});
        let template = json!({"metadata": kept_for(Adapter::FunctionRunner), "spec": function});
        let base = json!({"metadata": {"name": "base-pod-template"}, "template": template});
        stack.kubernetes.create("podtemplates", base).await;

        let mut replicas = Vec::new();
        for adapter in ADAPTERS {
            for number in 0..2 {
                replicas.push(Replica::start(stack, adapter, number, &registry).await);
            }
        }
        // A readiness probe would have to be frequent, and the pods that recoveries set aside add up.
        let probe = merge(patient_probe(), json!({"periodSeconds": 10, "failureThreshold": 100}));
        let mut blueprint =
            json!({"podTemplate": pools::template(json!({"livenessProbe": probe}), json!({}))});
        blueprint["podTemplate"]["metadata"] = kept_for(Adapter::SandboxClaims);
        stack.sandbox_template(SANDBOX_POOL, blueprint).await;
        stack.sandbox_pool(SANDBOX_POOL, 1).await;
        Fleet { replicas, _registry: registry }
    }

    pub fn replicas(&self, adapter: Adapter) -> Vec<&Replica> {
        self.replicas.iter().filter(|replica| replica.adapter == adapter).collect()
    }

    pub fn assert_no_crash(&self) {
        self.replicas.iter().for_each(|replica| replica.process.assert_no_crash());
    }
}

fn kept_for(adapter: Adapter) -> Value {
    json!({"labels": {KEPT_LABEL: adapter.name()}})
}

impl Replica {
    async fn start(stack: &Stack, adapter: Adapter, number: usize, registry: &Registry) -> Replica {
        let (address, namespace) = (format!("127.0.0.1:{}", free_port()), stack.namespace());
        let prefix = format!("{}/fn", registry.host);
        let mut args = vec!["--listen", &address, "--lease-idle=1s"];
        let process = match adapter {
            Adapter::Gateway => {
                args.extend(["--namespace", namespace]);
                stack.adapter(adapter.name(), &args).await
            }
            Adapter::FunctionRunner => {
                args.extend(["--pod-namespace", namespace, "--wrapper-image", WRAPPER_IMAGE]);
                args.extend(["--default-image-prefix", &prefix, "--plain-http-registry", &registry.host]);
                args.extend(["--scan-interval=2s", "--pod-ttl=5s"]);
                // There is room beside a killed replica's slots, and the pods that a recovery sets aside.
                args.extend(["--max-waitlist-length=16", "--max-parallel-pods-per-function=4"]);
                stack.adapter(adapter.name(), &args).await
            }
            Adapter::SandboxClaims => stack.claims_adapter().await,
        };
        let to_cache = Link::to(stack.urls[number].trim_start_matches("http://")).await;
        let (to_api_server, kubeconfig) = relay_api_server(stack, adapter, number).await;
        process.kill();
        process.set_variable("WARMPOD_URL", &format!("http://{}", to_cache.address));
        process.set_variable("KUBECONFIG", &kubeconfig);
        process.start().await;
        Replica { adapter, process, address, to_cache, to_api_server }
    }
}

/// Returns the link, and the path of a kubeconfig that leads through it.
async fn relay_api_server(stack: &Stack, adapter: Adapter, number: usize) -> (Link, String) {
    let direct = std::fs::read(stack.folder.join(format!("{}.kubeconfig", adapter.name())));
    let mut config: Value =
        serde_json::from_slice(&direct.expect("it has a kubeconfig")).expect("it is JSON");
    let cluster = &mut config["clusters"][0]["cluster"];
    let link = Link::to(text(&cluster["server"]).trim_start_matches("https://")).await;
    cluster["server"] = format!("https://{}", link.address).into();
    cluster["tls-server-name"] = "kubernetes.default.svc".into();
    let path = stack.folder.join(format!("{}-{number}.kubeconfig", adapter.name()));
    std::fs::write(&path, config.to_string()).expect("a file can be written");
    (link, path.display().to_string())
}

/// Runs `converge` once nobody uses the adapters. All that they made must then go.
pub async fn winding_down(bed: &Bed<'_>, converge: impl Future<Output = ()>) {
    bed.stack.kubernetes.delete(&bed.stack.agents(&format!("sandboxwarmpools/{SANDBOX_POOL}"))).await;
    let tidy = async {
        loop {
            remove_set_aside(bed, &[Adapter::Gateway, Adapter::FunctionRunner]).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        () = converge => {}
        () = tidy => {}
    }
}

/// A recovery keeps these adapters' pods for a day or more, for holders that the database may have lost. There are
/// none by now, so an operator may delete them.
async fn remove_set_aside(bed: &Bed<'_>, adapters: &[Adapter]) {
    let query = "SELECT name FROM pods WHERE gone_at IS NULL AND doc->>'maybe_held_until' IS NOT NULL";
    let set_aside = sqlx::query_scalar::<_, String>(query).fetch_all(&mut bed.stack.database().await).await;
    let set_aside = set_aside.expect("the query is valid");
    for pod in bed.stack.kubernetes.list("pods").await {
        let is_theirs = adapters.iter().any(|it| pod["metadata"]["labels"][KEPT_LABEL] == it.name());
        if is_theirs && set_aside.iter().any(|name| name == name_of(&pod)) {
            drop(bed.stack.kubernetes.call("DELETE", &format!("pods/{}", name_of(&pod)), Value::Null).await);
        }
    }
}
