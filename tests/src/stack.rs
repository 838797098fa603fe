use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use futures::future::join_all;
use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use warmpod_client::{Client, Config, Reason, Token};

use crate::postgres::Postgres;
use crate::process::free_port;
use crate::{Kubernetes, Process, Scenario, binary, cluster, eventually, make_certificates, seconds};

pub const SERVICES: [&str; 5] = ["cache", "watcher", "prober", "evictor", "provisioner"];
const NATS_PASSWORD: &str = "nats@secret";

/// One installation of warmpod.
pub struct Stack {
    pub kubernetes: Kubernetes,
    /// Holds the logs. It is kept if the scenario fails.
    pub folder: PathBuf,
    pub nats: Process,
    pub nats_url: String,
    own_postgres: Option<Postgres>,
    pub services: Vec<Process>,
    /// Of each cache replica.
    pub urls: Vec<String>,
    /// Of a caller with every right.
    pub token: String,
    pub client: Client,
    pub(crate) log_level: &'static str,
}

/// Opens a connection for each request, as a pod's address may pass to another.
pub fn http() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().tls_certs_only([]).pool_max_idle_per_host(0);
        builder.timeout(crate::PATIENCE).build().expect("the client's settings are valid")
    });
    &CLIENT
}

fn database(namespace: &str) -> String {
    namespace.replace('-', "_")
}

async fn administer(server_url: &str, statement: String) {
    let mut db = PgConnection::connect(&format!("{server_url}/postgres")).await.expect("Postgres is up");
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut db).await.expect("the statement is valid");
}

fn client_config(url: &str, namespace: &str, token: &str, folder: &Path) -> Config {
    let mut config = Config::new(url, namespace);
    config.ca_file = url.starts_with("https:").then(|| folder.join("ca.crt"));
    config.token = Some(Token::Value(token.into()));
    config
}

fn connect(url: &str, namespace: &str, token: &str, folder: &Path) -> Client {
    let mut config = client_config(url, namespace, token, folder);
    config.retry_for = seconds(0);
    Client::new(config).expect("the URL is valid")
}

impl Stack {
    /// Prepares everything, and starts nothing.
    pub(crate) async fn new(scenario: &Scenario) -> Stack {
        cluster::prepare();
        let namespace = format!("scenario-{:08x}", rand::random::<u32>());
        let folder = std::env::temp_dir().join(format!("warmpod-{namespace}"));
        std::fs::create_dir(&folder).expect("a folder can be made");
        let kubernetes = Kubernetes::connect(namespace.clone()).await;
        kubernetes.create("namespaces", json!({"metadata": {"name": namespace}})).await;
        let tls = scenario.tls;
        if tls {
            make_certificates(&folder);
        }
        let [ca, certificate, key] = ["ca.crt", "server.crt", "server.key"].map(|name| folder.join(name));
        let own_postgres =
            if scenario.own_postgres || tls { Some(Postgres::start(&folder, tls).await) } else { None };
        let server_url = own_postgres.as_ref().map_or_else(cluster::postgres_url, Postgres::url);
        administer(&server_url, format!("CREATE DATABASE {}", database(&namespace))).await;
        let link = own_postgres.as_ref().filter(|_| scenario.own_postgres).map(|it| &it.link);
        let postgres = link.map_or(server_url, |link| format!("postgres://warmpod@{}", link.address));

        let (port, monitor) = (free_port().to_string(), free_port());
        let mut nats = Command::new("nats-server");
        nats.args([
            "--addr",
            "127.0.0.1",
            "--port",
            &port,
            "--http_port",
            &monitor.to_string(),
            "--jetstream",
        ]);
        nats.args(["--user", "warmpod", "--pass", NATS_PASSWORD, "--store_dir"]).arg(folder.join("nats"));
        if tls {
            nats.args(["--tls", "--tlscert"]).arg(&certificate).arg("--tlskey").arg(&key);
        }
        let nats_url = format!("nats://warmpod:nats%40secret@127.0.0.1:{port}");

        let (mut services, mut urls) = (Vec::new(), Vec::new());
        for service in SERVICES {
            let kubeconfig = folder.join(format!("{service}.kubeconfig"));
            std::fs::write(&kubeconfig, kubernetes.enrol(service).await).expect("a file can be written");
            for replica in 0..scenario.replicas {
                let (mut command, admin_port) = (Command::new(binary("warmpod")), free_port());
                command.args(["serve", service, "--admin-listen", &format!("127.0.0.1:{admin_port}")]);
                command
                    .env("KUBECONFIG", &kubeconfig)
                    .env("NATS_URL", &nats_url)
                    .env("RUST_LOG", scenario.log_level);
                if tls {
                    command
                        .env("NATS_CA_FILE", &ca)
                        .env("PGSSLROOTCERT", &ca)
                        .env("PGSSLMODE", "verify-full");
                    command.env("WARMPOD_TLS_CERT_FILE", &certificate).env("WARMPOD_TLS_KEY_FILE", &key);
                }
                if service == "watcher" {
                    command.args(["--namespace", &namespace]);
                } else {
                    command.env("DATABASE_URL", format!("{postgres}/{}", database(&namespace)));
                }
                if service == "provisioner" {
                    command.args(["--agent-image", scenario.agent_image]);
                }
                if service == "cache" {
                    let address = format!("127.0.0.1:{}", free_port());
                    command.args(["--listen", &address]).args(scenario.cache_flags);
                    urls.push(format!("{}://{address}", if tls { "https" } else { "http" }));
                }
                services.push(Process::new(format!("{service}-{replica}"), command, &folder, admin_port));
            }
        }
        let token = kubernetes.caller("admin", &["create", "list", "manage"], &[]).await;
        let (client, nats) = (
            connect(&urls[0], &namespace, &token, &folder),
            Process::new("nats".into(), nats, &folder, monitor),
        );
        let log_level = scenario.log_level;
        Stack { kubernetes, folder, nats, nats_url, own_postgres, services, urls, token, client, log_level }
    }

    /// The services start first, so every scenario shows that they wait for NATS and for the schema.
    pub(crate) async fn start(&self) {
        self.services.iter().rev().for_each(Process::spawn);
        self.nats.start().await;
        join_all(self.services.iter().map(Process::wait_until_ready)).await;
        eventually("the first view arrives", async || {
            self.refusal("none").await.reason == Reason::PoolNotFound
        })
        .await;
        eventually("pods can be made", async || {
            self.kubernetes.get("serviceaccounts/default").await.is_some()
        })
        .await;
    }

    pub(crate) async fn clean_up(&self) {
        self.services.iter().chain([&self.nats]).for_each(Process::kill);
        self.kubernetes.clean_up().await;
        if let Some(postgres) = &self.own_postgres {
            return postgres.stop();
        }
        let drop = format!("DROP DATABASE {} WITH (FORCE)", database(self.namespace()));
        administer(&self.server_url(), drop).await;
    }

    pub fn namespace(&self) -> &str {
        &self.kubernetes.namespace
    }

    /// The replicas of a service, or of all for the empty name.
    pub fn replicas(&self, service: &str) -> Vec<&Process> {
        self.services.iter().filter(|process| process.name.starts_with(service)).collect()
    }

    /// The first replica of a service.
    pub fn service(&self, name: &str) -> &Process {
        self.replicas(name).first().expect("there is such a service")
    }

    /// It does not retry, so that a scenario sees every error.
    pub fn client_of(&self, replica: usize, token: &str) -> Client {
        connect(&self.urls[replica % self.urls.len()], self.namespace(), token, &self.folder)
    }

    /// It retries as a user's client does, and reaches the caches through `url`.
    pub fn retrying_client(&self, url: &str) -> Client {
        Client::new(client_config(url, self.namespace(), &self.token, &self.folder))
            .expect("the URL is valid")
    }

    /// Makes an identity that may acquire from every pool, and returns its token once the caches accept it.
    pub async fn new_caller(&self, name: &str) -> String {
        let token = self.kubernetes.caller(name, &["create"], &[]).await;
        for client in (0..self.urls.len()).map(|replica| self.client_of(replica, &token)) {
            eventually("the caller has its rights", async || client.leases(None, false).await.is_ok()).await;
        }
        token
    }

    pub fn postgres(&self) -> &Postgres {
        self.own_postgres.as_ref().expect("the scenario asked for its own Postgres")
    }

    pub(crate) fn server_url(&self) -> String {
        self.own_postgres.as_ref().map_or_else(cluster::postgres_url, Postgres::url)
    }

    pub fn database_url(&self) -> String {
        format!("{}/{}", self.server_url(), database(self.namespace()))
    }

    pub async fn database(&self) -> PgConnection {
        PgConnection::connect(&self.database_url()).await.expect("Postgres is up")
    }

    pub async fn jetstream(&self) -> async_nats::jetstream::Context {
        let options =
            async_nats::ConnectOptions::with_user_and_password("warmpod".into(), NATS_PASSWORD.into());
        async_nats::jetstream::new(options.connect(&self.nats_url).await.expect("NATS is up"))
    }

    /// Puts a message on the bus, as a service would.
    pub async fn publish(&self, subject: &'static str, message: Vec<u8>) {
        self.jetstream()
            .await
            .publish(subject, message.into())
            .await
            .expect("NATS takes it")
            .await
            .expect("a stream stores it");
    }

    /// A request to the HTTP API. `path` follows the namespace.
    pub fn http(&self, method: reqwest::Method, path: &str) -> reqwest::RequestBuilder {
        http()
            .request(method, format!("{}/v1/namespaces/{}{path}", self.urls[0], self.namespace()))
            .bearer_auth(&self.token)
    }

    /// The `warmpod` command, set up for this stack.
    pub fn command(&self, args: &[&str]) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(binary("warmpod"));
        command
            .env("WARMPOD_URL", &self.urls[0])
            .env("WARMPOD_TOKEN", &self.token)
            .stdin(std::process::Stdio::null());
        command.args(["-n", self.namespace()]).args(args).current_dir(&self.folder).kill_on_drop(true);
        command
    }
}
