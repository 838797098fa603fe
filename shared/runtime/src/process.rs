//! A service's process, from its start to its exit.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

use crate::Service;
use crate::telemetry::{self, LogFormat};

#[derive(clap::Args, Debug)]
pub struct ServiceArgs {
    /// Where /livez, /readyz and /metrics are served
    #[arg(
        long,
        global = true,
        env = "WARMPOD_ADMIN_LISTEN",
        default_value = "[::]:9090",
        value_name = "ADDR"
    )]
    pub admin_listen: SocketAddr,
    /// The format of the log, which goes to standard error; RUST_LOG sets its level
    #[arg(long, global = true, env = "WARMPOD_LOG_FORMAT", default_value = "json", ignore_case = true)]
    pub log_format: LogFormat,
}

/// Must precede any use of TLS.
pub fn install_crypto() {
    // It fails only when a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// Runs `main` until SIGTERM or SIGINT. If it ends or any task panics, the process ends.
pub async fn run<F>(
    name: &'static str,
    args: &ServiceArgs,
    main: impl FnOnce(Service) -> F,
) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<()>>,
{
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let telemetry = telemetry::start(name, Some(args.log_format))?;
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(%panic, "exiting, since a half-working service is worse than a restarted one");
        std::process::exit(101);
    }));
    raise_file_limit();

    let service = Service::default();
    let admin = crate::admin::bind(name, args.admin_listen, service.clone())
        .with_context(|| format!("cannot listen on {} (--admin-listen)", args.admin_listen))?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        service.stop().await;
    };
    let result = tokio::select! {
        result = main(service.clone()) => result,
        result = admin => result.context("the admin server failed"),
        () = stop => Ok(()),
    };
    telemetry.flush().await;
    result
}

/// Each caller and each probe takes a descriptor, and the usual soft limit is 1,024.
fn raise_file_limit() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let raised = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    if let Err(error) = raised {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
