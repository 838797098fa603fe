//! `warmpod doctor`: looks at each link from the kubeconfig to a pod, and prints what it finds as it goes.

mod findings;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use warmpod_client::{Acquire, Lease, Reason};
use warmpod_model::agent::PORT_NAME;
use warmpod_runtime::describe;
use warmpod_runtime::kubernetes::call;

use self::findings::{Finding, Verdict, Workload};
use crate::cluster::{self, Cluster, Context, Release};
use crate::connect::{Connection, Link, connect, namespace};
use crate::in_pod::Session;
use crate::output::{self, Format};

const WAIT_FOR_A_POD: Duration = Duration::from_secs(30);
const GATEWAY_LIMIT: Duration = Duration::from_secs(15);

struct Report {
    format: Format,
    findings: Vec<Finding>,
}

impl Report {
    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) -> std::io::Result<()> {
        for finding in findings {
            if !matches!(self.format, Format::Json | Format::Yaml) {
                output::print(&finding.to_string())?;
            }
            self.findings.push(finding);
        }
        Ok(())
    }
}

pub async fn doctor(connection: &Connection, pool: Option<&str>) -> anyhow::Result<ExitCode> {
    let mut report = Report { format: connection.output, findings: Vec::new() };
    match connect(connection).await {
        Ok(link) => examine(&link, pool, &mut report).await?,
        Err(error) => {
            report.add([findings::unreachable(&describe(error.as_ref()))])?;
            // The workloads may show why.
            if let Ok(Some(context)) = connection.selection.context()
                && let Ok(release) = cluster::find(
                    &context,
                    connection.release.as_deref(),
                    &namespace(connection, Some(&context)),
                )
                .await
                && connection.url.is_none()
            {
                report.add(workloads(&context, &release).await)?;
            }
        }
    }
    if let Some(text) = output::document(&serde_json::json!({"findings": report.findings}), report.format)? {
        output::print(&text)?;
    }
    let has_failed = report.findings.iter().any(|finding| finding.verdict == Verdict::Fail);
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn examine(link: &Link, pool: Option<&str>, report: &mut Report) -> std::io::Result<()> {
    let (client, namespace) = (&link.client, link.client.namespace());
    if let Some(Cluster { context, release, .. }) = link.cluster.as_deref() {
        report.add(findings::release(&context.name, release, namespace))?;
        report.add(workloads(context, release).await)?;
    }
    let status = match client.status().await {
        Ok(status) => status,
        Err(error) => return report.add([findings::api_error(&error, link.release())]),
    };
    report.add(findings::server(&status))?;
    report.add([gateway(link).await])?;
    let pools = match pool {
        Some(name) => client.pool(name).await.map(|detail| Vec::from_iter(detail.pool)),
        None => client.pools().await,
    };
    match pools {
        Ok(pools) => report.add(findings::pools(&pools, namespace))?,
        Err(error) if error.reason == Reason::Forbidden => {
            report.add([findings::pools_hidden(&error, namespace, link.release())])?
        }
        Err(error) => return report.add([findings::api_error(&error, link.release())]),
    }
    match pool {
        Some(pool) => try_pool(link, pool, report).await,
        None => report.add([findings::no_pool_named()]),
    }
}

async fn workloads(context: &Context, release: &Release) -> Vec<Finding> {
    let listed = async {
        let client = context.client().await?;
        let selector = format!("app.kubernetes.io/name=warmpod,app.kubernetes.io/instance={}", release.name);
        let params = ListParams::default().labels(&selector);
        let deployments = Api::<Deployment>::namespaced(client.clone(), &release.namespace);
        let servers = Api::<StatefulSet>::namespaced(client, &release.namespace);
        let (deployments, servers) =
            tokio::try_join!(call(deployments.list(&params)), call(servers.list(&params)))?;
        let deployments = deployments.into_iter().map(|it| Workload {
            name: format!("deployment/{}", it.name_any()),
            wanted: it.spec.and_then(|spec| spec.replicas).unwrap_or(1),
            ready: it.status.and_then(|status| status.ready_replicas).unwrap_or(0),
        });
        let servers = servers.into_iter().map(|it| Workload {
            name: format!("statefulset/{}", it.name_any()),
            wanted: it.spec.and_then(|spec| spec.replicas).unwrap_or(1),
            ready: it.status.and_then(|status| status.ready_replicas).unwrap_or(0),
        });
        anyhow::Ok(Vec::from_iter(deployments.chain(servers)))
    };
    match listed.await {
        Ok(workloads) => findings::workloads(&workloads, release),
        Err(error) => vec![findings::workloads_hidden(&describe(error.as_ref()))],
    }
}

/// A call that names no lease is refused, and only a gateway's refusal has the header.
async fn gateway(link: &Link) -> Finding {
    let Some(url) = &link.gateway else { return findings::no_gateway(link.release()) };
    let answer = async {
        let (base, http) = link.caller().http(url)?;
        let reply = http.get(base).header("warmpod-lease", "none").timeout(GATEWAY_LIMIT).send().await?;
        anyhow::ensure!(reply.headers().contains_key("warmpod-error"), "what answers at {url} is no gateway");
        Ok(())
    };
    findings::gateway(answer.await.map_err(|error: anyhow::Error| describe(error.as_ref())), link.release())
}

async fn try_pool(link: &Link, pool: &str, report: &mut Report) -> std::io::Result<()> {
    let began = Instant::now();
    let lease = match link.client.acquire(pool, Acquire::default().wait(WAIT_FOR_A_POD)).await {
        Ok(lease) => lease,
        Err(error) => {
            return report.add([findings::not_leased(&error, link.client.namespace(), pool, link.release())]);
        }
    };
    let leased = findings::leased(&lease, began.elapsed());
    let reached = match lease.endpoints.contains_key(PORT_NAME) {
        true => Some(findings::reached(reach(link, &lease).await.map_err(|error| describe(error.as_ref())))),
        false => None,
    };
    // Before anything is printed, since that can fail.
    let released =
        link.client.release(&lease.id).await.err().map(|error| findings::api_error(&error, link.release()));
    report.add([Some(leased), reached, released].into_iter().flatten())
}

/// It asks for a folder's entry, because an image may have no program to run.
async fn reach(link: &Link, lease: &Lease) -> anyhow::Result<()> {
    Session::open(link, &lease.id).await?.agent(None).stat("/").await?;
    Ok(())
}
