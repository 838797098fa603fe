//! A real image registry, inside the cluster's network, that the nodes pull from.

use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cluster::run;
use crate::{PATIENCE, Process, Stack, eventually, free_port};

/// The control host's address, which the nodes reach too.
const ADDRESS: &str = "10.200.0.1";
const USER: &str = "porch";
const PASSWORD: &str = "registry-secret";
/// The registry takes only bcrypt.
const PASSWORD_HASH: &str = "$2b$04$criKE.85ZHI2VFjqMzFgNet7sQRblgFnDIu3XmVSEbvkxM4YRLcKa";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub struct Registry {
    /// With its port, as an image's name starts.
    pub host: String,
    /// A private one's holds `ca.crt` and `login.json`, a dockerconfigjson.
    pub folder: PathBuf,
    pub process: Process,
    url: String,
    http: reqwest::Client,
}

fn write(path: PathBuf, content: impl AsRef<[u8]>) {
    std::fs::write(path, content).expect("a file can be written");
}

fn shell(folder: &Path, script: &str) {
    run("sh", &["-ec", &format!("cd \"$0\"; {script}"), &folder.display().to_string()]);
}

fn descriptor(kind: &str, content: &[u8]) -> Value {
    json!({"mediaType": kind, "size": content.len(), "digest": format!("sha256:{:x}", Sha256::digest(content))})
}

impl Registry {
    /// Plain HTTP, and open to all.
    pub async fn public(stack: &Stack) -> Registry {
        Registry::start(stack, false).await
    }

    /// With a password, and TLS from a CA of its own.
    pub async fn private(stack: &Stack) -> Registry {
        Registry::start(stack, true).await
    }

    async fn start(stack: &Stack, private: bool) -> Registry {
        let port = free_port();
        let (host, folder) = (format!("{ADDRESS}:{port}"), stack.folder.join(format!("registry-{port}")));
        std::fs::create_dir(&folder).expect("a folder can be made");
        let url = format!("{}://{host}", if private { "https" } else { "http" });
        let storage = json!({"filesystem": {"rootdirectory": folder.join("data")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": host}});
        let mut for_nodes = format!("server = \"{url}\"\n[host.\"{url}\"]\n");
        let mut authorities = Vec::new();
        if private {
            let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1";
            let leaf = format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{ADDRESS}");
            shell(&folder, &format!("{new} -keyout ca.key -out ca.crt -subj /CN=ca"));
            shell(
                &folder,
                &format!("{new} -CA ca.crt -CAkey ca.key -keyout key -out crt -subj /CN=registry {leaf}"),
            );
            write(folder.join("users"), format!("{USER}:{PASSWORD_HASH}\n"));
            let login = json!({"auths": {&host: {"username": USER, "password": PASSWORD}}});
            write(folder.join("login.json"), login.to_string());
            config["http"]["tls"] = json!({"certificate": folder.join("crt"), "key": folder.join("key")});
            config["auth"] = json!({"htpasswd": {"realm": "test", "path": folder.join("users")}});
            for_nodes += &format!("ca = {}\n", json!(folder.join("ca.crt")));
            let pem = std::fs::read(folder.join("ca.crt")).expect("the CA was made");
            authorities.push(reqwest::Certificate::from_pem(&pem).expect("it is PEM"));
        }
        write(folder.join("config.yaml"), config.to_string());
        let state = PathBuf::from(std::env::var("CLUSTER_STATE").expect("this runs under `cluster exec`"));
        let hosts = state.join("registries").join(&host);
        std::fs::create_dir_all(&hosts).expect("a folder can be made");
        write(hosts.join("hosts.toml"), for_nodes);

        let mut command = Command::new("docker-registry");
        command.arg("serve").arg(folder.join("config.yaml"));
        let process = Process::new(format!("registry-{port}"), command, &stack.folder, port);
        process.spawn();
        let http = reqwest::Client::builder().tls_certs_only(authorities).timeout(PATIENCE).build();
        let registry = Registry { host, folder, process, url, http: http.expect("its settings are valid") };
        let answers = async || registry.request(Method::GET, "/v2/").send().await.is_ok();
        eventually("the registry answers", answers).await;
        registry
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let url = if path.starts_with('/') { format!("{}{path}", self.url) } else { path.into() };
        self.http.request(method, url).basic_auth(USER, Some(PASSWORD))
    }

    async fn send(request: RequestBuilder) -> reqwest::Response {
        let response = request.send().await.expect("the registry answers");
        assert!(response.status().is_success(), "the registry refused: {:?}", response.text().await);
        response
    }

    async fn push_blob(&self, path: &str, kind: &str, content: &[u8]) -> Value {
        let blob = descriptor(kind, content);
        let begun = Registry::send(self.request(Method::POST, &format!("/v2/{path}/blobs/uploads/"))).await;
        let location = begun.headers()["location"].to_str().expect("it is a URL");
        let url = format!("{location}&digest={}", blob["digest"].as_str().unwrap_or_default());
        Registry::send(self.request(Method::PUT, &url).body(content.to_vec())).await;
        blob
    }

    async fn push_manifest(&self, name: &str, kind: &str, mut manifest: Value) -> Value {
        (manifest["schemaVersion"], manifest["mediaType"]) = (2.into(), kind.into());
        let (path, tag) = name.split_once(':').expect("the name has a tag");
        let request = self.request(Method::PUT, &format!("/v2/{path}/manifests/{tag}"));
        Registry::send(request.header("content-type", kind).body(manifest.to_string())).await;
        descriptor(kind, manifest.to_string().as_bytes())
    }

    /// Pushes an image of one layer as `PATH:TAG`, and returns its descriptor. `config` has its Entrypoint or Cmd.
    pub async fn push(&self, name: &str, layer: &[u8], mut config: Value) -> Value {
        let path = name.split(':').next().unwrap_or_default();
        let layer = self.push_blob(path, "application/vnd.oci.image.layer.v1.tar", layer).await;
        config["Env"] = json!(["PATH=/bin"]);
        let rootfs = json!({"type": "layers", "diff_ids": [layer["digest"]]});
        let config =
            json!({"os": "linux", "architecture": architecture(), "config": config, "rootfs": rootfs});
        let config = self
            .push_blob(path, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes())
            .await;
        self.push_manifest(name, MANIFEST, json!({"config": config, "layers": [layer]})).await
    }

    /// Pushes an index of images in the same path: one for a foreign architecture, and one for this machine's.
    pub async fn push_index(&self, name: &str, mut foreign: Value, mut native: Value) -> Value {
        foreign["platform"] = json!({"os": "linux", "architecture": "s390x"});
        native["platform"] = json!({"os": "linux", "architecture": architecture()});
        self.push_manifest(name, INDEX, json!({"manifests": [foreign, native]})).await
    }

    /// A layer with busybox, as in the cluster's base image.
    pub fn busybox_layer(&self) -> Vec<u8> {
        self.layer(r#"tar -C "$CLUSTER_STATE/base" --mode=a+rX -cf layer.tar ."#)
    }

    /// A layer whose one file is `/program`, linked statically from this C source.
    pub fn static_layer(&self, source: &str) -> Vec<u8> {
        write(self.folder.join("program.c"), source);
        self.layer("cc -static -o program program.c; tar --mode=755 -cf layer.tar program")
    }

    fn layer(&self, script: &str) -> Vec<u8> {
        shell(&self.folder, script);
        std::fs::read(self.folder.join("layer.tar")).expect("the layer was made")
    }
}

fn architecture() -> &'static str {
    if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
}
