//! Serves agent-sandbox's templates, warm pools and claims.

use warmpod_runtime::Service;

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _namespaces: Vec<String>, _: Service) -> anyhow::Result<()> {
    anyhow::bail!("this service is not built yet")
}
