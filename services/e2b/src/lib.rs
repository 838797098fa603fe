//! Serves E2B's API: a template is a pool, and a sandbox is a lease.

use warmpod_runtime::Service;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: Vec<String>, _: Service) -> anyhow::Result<()> {
    anyhow::bail!("this build has no E2B adapter")
}
