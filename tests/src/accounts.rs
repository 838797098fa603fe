//! Service accounts. Each service runs with its least rights, so every scenario also checks those.

use serde_json::{Value, json};

use crate::{Kubernetes, eventually};

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// A service's rules in its namespace, and in the cluster, as the chart gives them.
fn rights(service: &str) -> (Vec<Value>, Vec<Value>) {
    let path = format!("{}/deploy/helm/warmpod/files/rights/{service}.yaml", crate::cluster::ROOT);
    let text = std::fs::read_to_string(path).expect("the chart has the service's rights");
    let rights: Value = serde_saphyr::from_str(&text).expect("they are YAML");
    let rules = |scope: &str| rights[scope].as_array().cloned().unwrap_or_default();
    (rules("pools"), rules("cluster"))
}

impl Kubernetes {
    /// Returns once its roles are in force, which takes the API server a moment.
    async fn account(&self, name: &str, (local, global): (Vec<Value>, Vec<Value>)) {
        self.create("serviceaccounts", json!({"metadata": {"name": name}})).await;
        let subjects = json!([{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}]);
        for (kind, metadata, rules) in
            [("Role", json!({"name": name}), local), ("ClusterRole", self.metadata(name), global)]
        {
            if !rules.is_empty() {
                let (path, role) = (kind.to_lowercase(), json!({"kind": kind, "name": metadata["name"]}));
                self.create(&format!("{path}s"), json!({"metadata": metadata, "rules": rules})).await;
                self.create(
                    &format!("{path}bindings"),
                    json!({"metadata": metadata, "roleRef": role, "subjects": subjects}),
                )
                .await;
                eventually("the role is in force", async || self.allows(name, &rules[0]).await).await;
            }
        }
    }

    /// Asks about the first of each of a rule's lists.
    async fn allows(&self, account: &str, rule: &Value) -> bool {
        let path = rule["resources"][0].as_str().expect("a rule has resources");
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let review = json!({"spec": {
            "user": format!("system:serviceaccount:{}:{account}", self.namespace),
            "resourceAttributes": {
                "namespace": self.namespace, "group": rule["apiGroups"][0], "resource": resource,
                "subresource": subresource, "name": rule["resourceNames"][0], "verb": rule["verbs"][0],
            },
        }});
        self.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review).await["status"]["allowed"]
            == true
    }

    pub async fn token(&self, account: &str, audiences: &[&str]) -> String {
        let request = json!({"spec": {"audiences": audiences}});
        let reply = self.create(&format!("serviceaccounts/{account}/token"), request).await;
        reply["status"]["token"].as_str().expect("the reply has a token").into()
    }

    /// Makes a caller with these verbs on these pools, or on all if none is named, and returns its token.
    pub async fn caller(&self, name: &str, verbs: &[&str], pools: &[&str]) -> String {
        let mut rule = rule("warmpod.dev", "warmpools/leases", verbs);
        rule["resourceNames"] = json!(pools);
        self.account(name, (vec![rule], vec![])).await;
        self.token(name, &["warmpod"]).await
    }

    /// The same with verbs in the whole cluster, and `local` ones besides in this namespace.
    pub async fn cluster_caller(&self, name: &str, verbs: &[&str], pools: &[&str], local: &[&str]) -> String {
        let on_leases = |verbs| rule("warmpod.dev", "warmpools/leases", verbs);
        let mut global = on_leases(verbs);
        global["resourceNames"] = json!(pools);
        self.account(name, (Vec::from_iter((!local.is_empty()).then(|| on_leases(local))), vec![global]))
            .await;
        self.token(name, &["warmpod"]).await
    }

    /// Makes a service's account, and returns its kubeconfig.
    pub(crate) async fn enrol(&self, service: &str) -> String {
        self.account(service, rights(service)).await;
        let admin = kube::config::Kubeconfig::read().expect("KUBECONFIG is the cluster's");
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": admin.clusters[0].cluster}],
            "users": [{"name": "it", "user": {"token": self.token(service, &[]).await}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        });
        kubeconfig.to_string()
    }

    /// Takes one verb away from a service, so that the API server really refuses it.
    async fn revoke(&self, service: &str, verb: &str) {
        let mut rules = rights(service).0;
        for rule in &mut rules {
            rule["verbs"].as_array_mut().expect("a rule has verbs").retain(|other| other != verb);
        }
        self.patch(&format!("roles/{service}"), json!({"rules": rules})).await;
    }

    /// The same, and waits until the API server refuses that verb on a resource of the core group.
    pub async fn revoke_surely(&self, service: &str, verb: &str, resource: &str) {
        self.revoke(service, verb).await;
        let revoked = rule("", resource, &[verb]);
        eventually("the right is gone", async || !self.allows(service, &revoked).await).await;
    }

    pub async fn restore(&self, service: &str) {
        self.revoke(service, "").await;
    }
}
