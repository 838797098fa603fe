use std::path::PathBuf;
use std::time::Duration;

use async_nats::{ConnectOptions, ServerAddr, jetstream};
use warmpod_runtime::Service;

use crate::Error;
use crate::streams::{CHANGES, FACTS};

pub(crate) const DEADLINE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct BusArgs {
    /// The NATS servers, as nats://HOST or tls://HOST, with commas between; USER:PASSWORD@ is allowed
    #[arg(long, env = "NATS_URL", hide_env_values = true, value_name = "URL")]
    pub nats_url: String,
    /// The NATS user, whose password is read from NATS_PASSWORD
    #[arg(long, env = "NATS_USER", value_name = "NAME")]
    pub nats_user: Option<String>,
    /// A NATS credentials file, with a JWT and a seed
    #[arg(long, env = "NATS_CREDS_FILE", value_name = "FILE")]
    pub nats_creds_file: Option<PathBuf>,
    /// The CA of the NATS servers; it makes TLS required
    #[arg(long, env = "NATS_CA_FILE", value_name = "FILE")]
    pub nats_ca_file: Option<PathBuf>,
    /// What the subjects of replies start with, for a NATS user who may read only its own
    #[arg(long, env = "NATS_INBOX_PREFIX", default_value = "_INBOX", value_name = "SUBJECT", value_parser = subject)]
    pub nats_inbox_prefix: String,
    /// How many NATS servers keep each stream, when warmpod creates it
    #[arg(long, env = "NATS_REPLICAS", default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    pub nats_replicas: u8,
}

fn subject(text: &str) -> Result<String, &'static str> {
    let is_plain = |token: &str| {
        !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic() && !b"*>".contains(&byte))
    };
    let is_valid = text.split('.').all(is_plain);
    is_valid.then(|| text.into()).ok_or("write it like _INBOX.cache, with no wildcard and no space")
}

#[derive(Clone)]
pub struct Bus {
    pub(crate) client: async_nats::Client,
    pub(crate) jetstream: jetstream::Context,
    replicas: usize,
}

impl Bus {
    /// Returns once NATS answers and has the streams. Only a wrong setting is an error.
    pub async fn connect(args: &BusArgs, service: &Service) -> Result<Bus, Error> {
        let servers: Result<Vec<ServerAddr>, _> =
            args.nats_url.split(',').map(|url| url.trim().parse()).collect();
        // The parser's own error may quote the URL, and with it the password.
        let servers =
            servers.map_err(|_| Error("NATS_URL is not valid; write it like nats://HOST:4222".into()))?;
        let options = options(args, &servers).await?;
        let client = service.wait_for("NATS", || options.clone().connect(bare(&servers))).await;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(DEADLINE);
        let bus = Bus { client, jetstream, replicas: args.nats_replicas.into() };
        service.wait_for("JetStream", || bus.ensure_streams()).await;
        crate::metrics::register();
        Ok(bus)
    }

    /// A stream that exists is left as it is, with whatever its operator has changed.
    pub(crate) async fn ensure_streams(&self) -> Result<(), Error> {
        for stream in [FACTS, CHANGES] {
            self.jetstream.get_or_create_stream(stream.config(self.replicas)).await.map_err(Error::of)?;
        }
        Ok(())
    }
}

/// The addresses without their credentials, which the client would put in its errors.
fn bare(servers: &[ServerAddr]) -> Vec<ServerAddr> {
    let strip = |server: &ServerAddr| {
        let mut url = server.clone().into_inner();
        url.set_password(None).and(url.set_username("")).ok()?;
        ServerAddr::from_url(url).ok()
    };
    servers.iter().filter_map(strip).collect()
}

async fn options(args: &BusArgs, servers: &[ServerAddr]) -> Result<ConnectOptions, Error> {
    // By default a dead server takes minutes to notice.
    let mut options = ConnectOptions::new()
        .name("warmpod")
        .custom_inbox_prefix(&args.nats_inbox_prefix)
        .ping_interval(Duration::from_secs(5))
        .reconnect_delay_callback(|attempts| Duration::from_millis(100 * attempts.min(10) as u64))
        .subscription_capacity(8192);
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let in_url =
        servers.iter().find_map(|server| Some((decode(server.username()?), server.password().map(decode))));
    let password = std::env::var("NATS_PASSWORD").ok();
    options = match (args.nats_user.clone().filter(|user| !user.is_empty()), in_url) {
        (Some(user), _) => options.user_and_password(user, password.unwrap_or_default()),
        (None, Some((user, in_url))) => match in_url.or(password) {
            Some(password) => options.user_and_password(user, password),
            None => options.token(user),
        },
        (None, None) => options,
    };
    let unreadable =
        |what: &str, path: &PathBuf, error| Error(format!("cannot read {what} {}: {error}", path.display()));
    if let Some(path) = &args.nats_creds_file {
        options = options
            .credentials_file(path)
            .await
            .map_err(|error| unreadable("NATS_CREDS_FILE", path, error))?;
    }
    if let Some(path) = &args.nats_ca_file {
        std::fs::File::open(path).map_err(|error| unreadable("NATS_CA_FILE", path, error))?;
        options = options.add_root_certificates(path.clone()).require_tls(true);
    }
    Ok(options)
}
