//! A large file into a pod and out of it, beside a plain HTTP copy by nginx in the same container.

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use warmpod_agent_client::Agent;
use warmpod_tests::cluster::{SCRIPT, run};
use warmpod_tests::pools::agent_pool;
use warmpod_tests::{Stack, eventually, http, seconds};

use super::{agent_memory, hold, mib, through_gateway};
use crate::machine::{Memory, settle};
use crate::samples::Samples;
use crate::{figure, size, target};

const IMAGE: &str = "local.test/nginx:1";
const PATH: &str = "/tmp/copy";
const NGINX: &str = "daemon off; master_process off; user root; pid /tmp/pid; events {} http {
    access_log off; sendfile on; client_max_body_size 0; client_body_buffer_size 256k; client_body_temp_path /tmp/body;
    server { listen 8080; root /tmp; dav_methods PUT; } }";
/// What a copy may add to a process's peak, whatever the file's size.
const GROWTH_MIB: f64 = 16.0;

enum Way {
    Plain { url: String },
    Agent(Box<Agent>),
}

impl Way {
    async fn copy_in(&self, mebibytes: usize) {
        let block = Bytes::from_iter((0..=255).cycle().take(1 << 20));
        let content = stream::repeat(block).take(mebibytes).map(std::io::Result::Ok);
        match self {
            Way::Agent(agent) => agent.upload(PATH, None, content).await.expect("the file goes in"),
            Way::Plain { url } => {
                let request = http().put(url).header("content-length", mebibytes << 20);
                let response = request.body(reqwest::Body::wrap_stream(content)).send().await;
                response.and_then(reqwest::Response::error_for_status).expect("the file goes in");
            }
        }
    }

    async fn copy_out(&self) -> usize {
        match self {
            Way::Agent(agent) => length(agent.download(PATH).await.expect("the file is there")).await,
            Way::Plain { url } => {
                length(http().get(url).send().await.expect("nginx answers").bytes_stream()).await
            }
        }
    }
}

async fn length(parts: impl Stream<Item = Result<Bytes, impl std::fmt::Debug>>) -> usize {
    parts.fold(0, async |sum, part| sum + part.expect("the file comes whole").len()).await
}

fn pool() -> Value {
    run(SCRIPT, &["program-image", IMAGE, "/usr/sbin/nginx"]);
    let start = r#"echo root:x:0:0::/tmp:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group; mkdir -p /var/lib/nginx
        echo "$0" >/tmp/nginx.conf; exec nginx -e stderr -c /tmp/nginx.conf"#;
    agent_pool(IMAGE, json!({"command": ["sh", "-c", start, NGINX], "ports": [{"containerPort": 8080}]}))
}

pub async fn measure(stack: &Stack) -> bool {
    let (rounds, mebibytes) = size((7, 256), (1, 8));
    println!(
        "{rounds} rounds of {mebibytes} MiB in and out, each way in turn, with no file there beforehand"
    );
    let lease = hold(stack, pool()).await;
    let url = format!("http://{}/copy", lease.address);
    eventually("nginx listens", async || http().get(&url).send().await.is_ok()).await;
    let direct = Agent::direct(&lease).expect("the lease has an agent");
    let (gateway, through) = through_gateway(stack, &lease).await;
    let peaks = || [agent_memory(&lease).peak, Memory::of(gateway.id()).peak];
    let before = peaks();
    settle(seconds(20)).await;

    let ways = [Way::Plain { url }, Way::Agent(direct.clone().into()), Way::Agent(through.into())];
    let [mut inward, mut outward] = <[[Samples; 3]; 2]>::default();
    for _ in 0..rounds {
        for (at, way) in ways.iter().enumerate() {
            inward[at].time(way.copy_in(mebibytes)).await;
            assert_eq!(outward[at].time(way.copy_out()).await, mebibytes << 20);
            assert_eq!(direct.run(["rm", PATH]).await.expect("the command runs").exit_code, 0);
        }
    }

    let mut met = true;
    for (direction, samples) in [("in", inward), ("out", outward)] {
        for (way, samples) in ["nginx", "the agent", "the gateway and the agent"].iter().zip(&samples) {
            let speed = mebibytes as f64 / samples.percentile(50).as_secs_f64();
            figure(&format!("{direction}, by {way}"), format!("{speed:.0} MiB/s"));
        }
        let share = samples[0].median_over(&samples[1]);
        let what = format!("{direction}, the agent's speed over nginx's");
        met &= target(&what, format!("{share:.2}"), "at least 0.5", share >= 0.5);
    }
    for ((who, before), after) in ["agent", "gateway"].iter().zip(before).zip(peaks()) {
        let (what, growth) = (format!("growth of the {who}'s peak, from {}", mib(before)), after - before);
        met &= target(&what, mib(growth), &format!("under {GROWTH_MIB} MiB"), growth < GROWTH_MIB);
    }
    gateway.stop().await;
    met
}
