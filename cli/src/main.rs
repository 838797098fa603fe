mod args;
mod child;
mod cluster;
mod connect;
mod console;
mod doctor;
mod holding;
mod hooks;
mod in_pod;
mod key_value;
mod leases;
mod lists;
mod name;
mod operate;
mod output;
mod rows;
mod run;
mod say;
mod signals;
mod simulate;
mod version;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tracing::Instrument;
use warmpod_runtime::{span, telemetry};

use crate::args::{Cli, ClientCommand, Command};
use crate::connect::{Connection, connect};
use crate::in_pod::PodCommand;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let cli = Cli::parse_from(warmpod_function_runner::respell(std::env::args_os()));
    if let Some(option) = cli.connection.client_option().filter(|_| !cli.command.calls_warmpod()) {
        let why = format!(
            "{option} is for the commands that call warmpod. A service reads WARMPOD_URL and KUBECONFIG instead"
        );
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, why).exit();
    }
    warmpod_runtime::install_crypto();
    let is_service = matches!(cli.command, Command::Serve { .. });
    let failure = match cli.command {
        Command::Client(
            ClientCommand::Run { .. }
            | ClientCommand::Connect { .. }
            | ClientCommand::InPod(PodCommand::Exec(_)),
        ) => run::OWN_FAILURE,
        _ => 1,
    };
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // A name lookup in flight must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        // As when piped into `head`.
        let is_broken_pipe = |error: &std::io::Error| error.kind() == ErrorKind::BrokenPipe;
        if !is_service && error.downcast_ref().is_some_and(is_broken_pipe) {
            return ExitCode::SUCCESS;
        }
        let lines = Vec::from_iter(warmpod_runtime::describe(error.as_ref()).lines().map(output::printable));
        eprintln!("error: {}", lines.join("\n"));
        failure.into()
    })
}

async fn dispatch(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Command::Client(command) => return call(command, cli.connection).await,
        Command::Doctor { pool } => return doctor::doctor(&cli.connection, pool.as_deref()).await,
        Command::Version { client } => version::version(&cli.connection, client).await?,
        Command::Serve { service, common } => {
            operate::serve(*service, &common, cli.connection.namespace).await?
        }
        Command::Simulate(args) => simulate::simulate(args, &cli.connection).await?,
        Command::Crd => output::print(warmpod_crd::DEFINITION.trim_end())?,
        Command::Migrate(store) => operate::migrate(&store).await?,
        Command::Recover(store) => operate::recover(&store).await?,
        Command::Health { admin_listen } => operate::health(admin_listen).await?,
        Command::InstallWrapper { folder } => warmpod_function_runner::install_wrapper(&folder)?,
        Command::Hook(hook) => hooks::run(&hook, &cli.connection.namespace).await?,
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warmpod", &mut script);
            output::print(String::from_utf8(script)?.trim_end())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn call(command: ClientCommand, connection: Connection) -> anyhow::Result<ExitCode> {
    let telemetry = telemetry::start("cli", None)?;
    let link = connect(&connection).await?;
    let client = link.client.clone();
    let parent = std::env::var("TRACEPARENT").unwrap_or_default();
    let span = match command {
        ClientCommand::Acquire { .. } => span!(&parent, "warmpod acquire"),
        ClientCommand::Run { .. } => span!(&parent, "warmpod run"),
        _ => tracing::Span::none(),
    };
    let format = connection.output;
    let work = async {
        match command {
            ClientCommand::Run { args, command } => {
                return run::run(&link, args, &command).await;
            }
            ClientCommand::Connect { command } => return child::run_connected(&link, &command).await,
            ClientCommand::Console { port } => console::console(&link, port.unwrap_or(0)).await?,
            ClientCommand::InPod(command) => {
                return in_pod::act(&link, command, format).await.map(ExitCode::from);
            }
            ClientCommand::Acquire { args, count: None, .. } => {
                output::one(&leases::acquire(&client, args).await?, format)?
            }
            ClientCommand::Acquire { args, count: Some(count), min } => {
                output::all(&leases::acquire_many(&client, args, count, min).await?, format)?
            }
            ClientCommand::Lease(command) => leases::act(&client, command, format).await?,
            ClientCommand::List(command) => lists::list(&client, command, format).await?,
        }
        Ok(ExitCode::SUCCESS)
    };
    let outcome = work.instrument(span).await;
    telemetry.flush().await;
    outcome
}
