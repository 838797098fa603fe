//! Kubernetes itself goes back in time. That takes a control plane of its own, which has no nodes.

use std::process::Command;

use crate::prelude::*;

struct ControlPlane {
    etcd: Process,
    api_server: Process,
    kubeconfig: String,
}

impl ControlPlane {
    fn new(stack: &Stack) -> ControlPlane {
        let state = std::env::var("CLUSTER_STATE").unwrap();
        let [clients, peers, port] = [(); 3].map(|()| free_port());
        let [clients, peers] = [clients, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Command::new("etcd");
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64").current_dir(&stack.folder).args([
            "--data-dir=etcd",
            "--listen-peer-urls",
            &peers,
        ]);
        etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        let mut api_server = Command::new("kube-apiserver");
        api_server
            .current_dir(&state)
            .args([format!("--etcd-servers={clients}"), format!("--secure-port={port}")])
            .args([
                "--advertise-address=10.200.0.1",
                "--tls-cert-file=api.crt",
                "--tls-private-key-file=api.key",
                "--token-auth-file=tokens.csv",
                "--service-account-key-file=sa.key",
                "--service-account-signing-key-file=sa.key",
                "--service-account-issuer=https://kubernetes.default.svc",
                "--disable-admission-plugins=ServiceAccount",
            ]);
        let kubeconfig = stack.folder.join("other.kubeconfig").display().to_string();
        let admin = cluster::run("kubectl", &["config", "view", "--flatten"]);
        std::fs::write(&kubeconfig, admin.replace(":6443", &format!(":{port}"))).unwrap();
        let process = |name: &str, command| Process::new(name.into(), command, &stack.folder, 0);
        ControlPlane { etcd: process("etcd", etcd), api_server: process("apiserver", api_server), kubeconfig }
    }

    /// Repeats a shell command until it succeeds.
    async fn run(&self, script: &str) {
        eventually(script, async || {
            let mut shell = tokio::process::Command::new("sh");
            shell.args(["-c", script, &binary("warmpod")]).env("KUBECONFIG", &self.kubeconfig);
            shell.output().await.unwrap().status.success()
        })
        .await;
    }

    async fn apply(&self, name: &str, max: u32) {
        self.run(&format!("echo '{}' | kubectl apply -f -", manifest(name, json!({"warm": 0, "max": max}))))
            .await;
    }
}

#[test]
fn another_cluster_and_a_restored_etcd_are_listed_again_and_believed() {
    Scenario { cache_flags: &["--auth", "none"], ..Scenario::PLAIN }.run(async |stack| {
        stack.fill("old", json!({"max": 1})).await;
        let lease = stack.acquire("old").await;
        let other = ControlPlane::new(stack);
        other.etcd.spawn();
        other.api_server.spawn();
        other.run(r#""$0" crd | kubectl apply -f -"#).await;
        other
            .run(&format!(
                "kubectl create namespace {0} && kubectl config set-context --current --namespace {0}",
                stack.namespace()
            ))
            .await;
        other.apply("edited", 1).await;
        other.apply("deleted", 1).await;
        let knows = async |expected: &[(&str, u32)]| {
            eventually(&format!("warmpod knows {expected:?}"), async || {
                let pools = stack.client.pools().await.unwrap_or_default();
                Vec::from_iter(pools.iter().map(|pool| (pool.name.as_str(), pool.max))) == expected
            })
            .await;
        };

        // The database is kept for a new cluster.
        for name in ["watcher", "evictor", "provisioner"] {
            stack.service(name).stop().await;
            std::fs::copy(&other.kubeconfig, stack.folder.join(format!("{name}.kubeconfig"))).unwrap();
            stack.service(name).start().await;
        }
        knows(&[("deleted", 1), ("edited", 1)]).await;
        assert_eq!(stack.ended(&lease).await.state(), State::Lost);

        let folder = stack.folder.display();
        other.etcd.signal(Signal::SIGSTOP);
        other.run(&format!("cp -a {folder}/etcd {folder}/etcd.backup")).await;
        other.etcd.signal(Signal::SIGCONT);
        for max in 2..=5 {
            other.apply("edited", max).await;
        }
        other.apply("made", 1).await;
        other.run("kubectl delete warmpool deleted").await;
        knows(&[("edited", 5), ("made", 1)]).await;

        other.api_server.kill();
        other.etcd.kill();
        other.run(&format!("rm -r {folder}/etcd && mv {folder}/etcd.backup {folder}/etcd")).await;
        other.etcd.spawn();
        other.api_server.spawn();
        knows(&[("deleted", 1), ("edited", 1)]).await;
        other.apply("edited", 2).await;
        other.apply("later", 1).await;
        knows(&[("deleted", 1), ("edited", 2), ("later", 1)]).await;
    });
}
