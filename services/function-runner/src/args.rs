//! The flags: Porch's, in Go's spellings too, and the runner's own.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{ArgAction, value_parser};
use warmpod_model::between;
use warmpod_model::parse_duration;

use crate::image::Prefix;

pub const MOST_SLOTS: u32 = 1000;
pub const MOST_PODS: u32 = 10_000;
pub const LONGEST_CALL: Duration = Duration::from_secs(3600);
const SECOND: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// Where Porch's calls are served
    #[arg(long, env = "WARMPOD_LISTEN", default_value = "[::]:9445", value_name = "ADDR")]
    pub(crate) listen: SocketAddr,
    /// Replaces the port of --listen
    #[arg(long)]
    pub(crate) port: Option<u16>,
    /// Where the pools and their pods are [default: porch-fn-system]
    #[arg(long, value_name = "NAME")]
    pub(crate) pod_namespace: Option<String>,
    /// For an image whose name has no slash
    #[arg(long, default_value = "ghcr.io/kptdev/krm-functions-catalog", value_name = "PREFIX")]
    pub(crate) default_image_prefix: Prefix,
    /// Run only images under these registries or paths; * allows all [default: --default-image-prefix]
    #[arg(long, env = "WARMPOD_ALLOWED_IMAGE_PREFIXES", value_delimiter = ',', value_name = "PREFIX")]
    pub(crate) allowed_image_prefix: Vec<String>,
    /// The most images that may have a pool at once
    #[arg(long, env = "WARMPOD_MAX_POOLS", default_value_t = 100, value_name = "N")]
    pub(crate) max_pools: usize,
    /// The longest that a call may take, the wait for a pod included; at most 1h
    #[arg(long, env = "WARMPOD_CALL_TIMEOUT", default_value = "5m", value_parser = between(SECOND, LONGEST_CALL), value_name = "DURATION")]
    pub(crate) timeout: Duration,
    /// How often a call is repeated after its pod failed
    #[arg(long, default_value_t = 2, value_name = "N")]
    pub(crate) max_grpc_retries: u32,
    /// How often settings and tags are read again, and unused pools are looked for
    #[arg(long, default_value = "1m", value_parser = between(SECOND / 10, SECOND * 86_400), value_name = "DURATION")]
    pub(crate) scan_interval: Duration,
    /// Start a pod for each image in the per-image settings
    #[arg(long, default_value = "true", default_missing_value = "true", num_args = 0..=1, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub(crate) warm_up_pod_cache: bool,
    /// Per-image settings, as a YAML map or list [default: /pod-cache-config/pod-cache-config.yaml, if it exists]
    #[arg(long, value_name = "FILE")]
    pub(crate) pod_cache_config: Option<PathBuf>,
    /// Porch's list of binaries; for the tags that it gives one, the image of that binary's version runs
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// With exec, no tag stands for a binary's version
    #[arg(long, value_name = "RUNTIMES")]
    disable_runtimes: Option<String>,
    /// Keep serving for this long after SIGTERM, while load balancers take the replica out
    #[arg(long, env = "WARMPOD_SHUTDOWN_DELAY", default_value = "0s", value_parser = between(Duration::ZERO, LONGEST_CALL), value_name = "DURATION")]
    pub(crate) shutdown_delay: Duration,
    /// How long calls in flight may take to finish, after that
    #[arg(long, env = "WARMPOD_DRAIN_TIMEOUT", default_value = "20s", value_parser = between(Duration::ZERO, LONGEST_CALL), value_name = "DURATION")]
    pub(crate) drain_timeout: Duration,
    #[command(flatten)]
    pub(crate) pods: PodArgs,
    #[command(flatten)]
    pub(crate) registries: RegistryArgs,
    #[command(flatten)]
    pub(crate) proxy: warmpod_proxy::Settings,
    #[command(flatten)]
    ignored: IgnoredArgs,
}

#[derive(clap::Args, Clone)]
pub struct PodArgs {
    /// warmpod's own image, which puts the wrapper into each function's pod
    #[arg(long, env = "WARMPOD_WRAPPER_IMAGE", value_parser = NonEmptyStringValueParser::new(), value_name = "IMAGE")]
    pub wrapper_image: String,
    /// How long an idle pod is kept
    #[arg(long, default_value = "30m", value_parser = parse_duration, value_name = "DURATION")]
    pub pod_ttl: Duration,
    /// How many calls a pod takes at once; 0 is the default
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(..=i64::from(MOST_SLOTS)), value_name = "N")]
    pub max_waitlist_length: u32,
    /// The most pods for one image; 0 is the default
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(..=i64::from(MOST_PODS)), value_name = "N")]
    pub max_parallel_pods_per_function: u32,
    /// The largest request, and the largest response
    #[arg(long, default_value_t = 6 << 20, value_parser = value_parser!(u32).range(1024..=1 << 30), value_name = "BYTES")]
    pub max_request_body_size: u32,
}

#[derive(clap::Args, Clone)]
pub struct RegistryArgs {
    /// Use the credentials at --registry-auth-secret-path, also for the pods
    #[arg(long, default_value = "false", default_missing_value = "true", num_args = 0..=1, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub enable_private_registries: bool,
    /// A dockerconfigjson, which is read again when it changes
    #[arg(long, default_value = "/var/tmp/config-secret/.dockerconfigjson", value_name = "FILE")]
    pub registry_auth_secret_path: PathBuf,
    /// The pull secret that the runner writes for the pods
    #[arg(long, default_value = "auth-secret", value_name = "NAME")]
    pub registry_auth_secret_name: String,
    /// Also trust the CA at --tls-secret-path
    #[arg(long, default_value = "false", default_missing_value = "true", num_args = 0..=1, action = ArgAction::Set, value_parser = BoolishValueParser::new(), value_name = "BOOL")]
    pub enable_private_registries_tls: bool,
    /// A folder with ca.crt or ca.pem
    #[arg(long, default_value = "/var/tmp/tls-secret/", value_name = "FOLDER")]
    pub tls_secret_path: PathBuf,
    /// Reach this registry without TLS
    #[arg(long, env = "WARMPOD_PLAIN_HTTP_REGISTRIES", value_delimiter = ',', value_name = "HOST[:PORT]")]
    pub plain_http_registry: Vec<String>,
}

#[derive(clap::Args)]
struct IgnoredArgs {
    #[arg(long, hide = true)]
    functions: Option<String>,
    #[arg(long, hide = true)]
    log_level: Option<String>,
    #[arg(long, hide = true)]
    function_pod_template: Option<String>,
}

impl Args {
    fn disabled_runtimes(&self) -> impl Iterator<Item = &str> {
        self.disable_runtimes
            .iter()
            .flat_map(|list| list.split(','))
            .map(str::trim)
            .filter(|it| !it.is_empty())
    }

    /// Whether Porch's runner would have run binaries, with these flags.
    pub(crate) fn has_binaries(&self) -> bool {
        self.disabled_runtimes().all(|runtime| runtime != "exec")
    }

    pub(crate) fn binaries_file(&self) -> Option<&Path> {
        self.config.as_deref().filter(|_| self.has_binaries())
    }

    /// One for each of Porch's flags that was given and has no meaning here.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let (ignored, pods_only) = (&self.ignored, "every function runs in a pod");
        let flags = [
            ("functions", ignored.functions.is_some(), pods_only),
            ("config", self.binaries_file().is_some_and(|file| !file.exists()), "its file does not exist"),
            ("disable-runtimes=pod", self.disabled_runtimes().any(|runtime| runtime == "pod"), pods_only),
            ("log-level", ignored.log_level.is_some(), "RUST_LOG sets the level"),
            (
                "function-pod-template",
                ignored.function_pod_template.is_some(),
                "put the template in a PodTemplate named base-pod-template, in the pods' namespace",
            ),
        ];
        let given = flags.into_iter().filter(|(_, is_given, _)| *is_given);
        given.map(|(flag, _, why)| format!("--{flag} has no effect: {why}")).collect()
    }
}

/// Gives a second dash to the flags of `serve function-runner` that have one, as Go allows.
pub fn respell(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut words = Vec::from_iter(words);
    let Some(start) = words.windows(2).position(|pair| pair == ["serve", "function-runner"]) else {
        return words;
    };
    let command = <Args as clap::Args>::augment_args(clap::Command::default());
    for word in &mut words[start..] {
        let Some(flag) = word.to_str().and_then(|word| word.strip_prefix('-')) else { continue };
        let name = flag.split('=').next();
        if name == Some("help") || command.get_arguments().any(|arg| arg.get_long() == name) {
            *word = format!("--{flag}").into();
        }
    }
    words
}
