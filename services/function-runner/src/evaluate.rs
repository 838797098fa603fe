//! One call, from the image's name to the function's output.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status};
use tracing::Instrument;
use warmpod_model::clip;
use warmpod_proxy::{Call, Error, Proxy, Retry, Whole};
use warmpod_runtime::telemetry;

use crate::image::{AllowList, Image, Prefix};
use crate::pools::{Pools, is_absence, is_shortage};
use crate::proto::{EvaluateFunctionRequest, EvaluateFunctionResponse};
use crate::versions::Constraint;
use crate::{output, wrapper};

const PAUSE: Duration = Duration::from_millis(100);

pub struct Runner {
    pub pools: Arc<Pools>,
    pub proxy: Proxy,
    pub default_prefix: Prefix,
    pub allowed: AllowList,
    pub limit: usize,
    pub retries: u32,
}

impl Runner {
    pub async fn evaluate(
        &self,
        request: EvaluateFunctionRequest,
        deadline: Instant,
    ) -> Result<EvaluateFunctionResponse, Status> {
        let late = |_| Status::deadline_exceeded("the deadline passed before the registry listed the tags");
        let image =
            timeout_at(deadline, self.resolve(&request.image, &request.tag)).await.map_err(late)??;
        tracing::Span::current().record("image", tracing::field::display(&image));
        let (run, limit) = (self.run(&image, request.resource_list, deadline).await?, self.limit);
        // Megabytes of YAML take long enough to hold up other calls.
        let response = tokio::task::spawn_blocking(move || output::respond(&image, run, limit)).await;
        response.map_err(|_| Status::unavailable("the runner is stopping"))?
    }

    async fn resolve(&self, name: &str, tag: &str) -> Result<Image, Status> {
        let (image, tag) =
            (Image::parse(name, &self.default_prefix).map_err(Status::invalid_argument)?, tag.trim());
        self.allowed.check(&image).map_err(Status::permission_denied)?;
        if let Some(image) = self.pools.sources.latest().binary_for(&image, name, tag) {
            return Ok(image);
        }
        if tag.is_empty() {
            return Ok(image);
        }
        let Some(constraint) = Constraint::parse(tag) else {
            return image.with_tag(tag).map_err(Status::invalid_argument);
        };
        let tags = self.pools.registries.tags(&image).await?;
        let tag = constraint.highest(&tags).ok_or_else(|| {
            let (count, repository) = (tags.len(), image.repository());
            Status::not_found(format!(
                "none of the {count} tags of {repository} matches {:?}",
                clip(tag, 200)
            ))
        })?;
        image.with_tag(tag).map_err(Status::failed_precondition)
    }

    async fn run(&self, image: &Image, input: Bytes, deadline: Instant) -> Result<wrapper::Run, Status> {
        let (pool, mut retries) = (image.pool(), self.retries);
        let about = |code, why: &str| Status::new(code, format!("function {image}: {why}"));
        loop {
            let late = |_| about(Code::DeadlineExceeded, "the deadline passed while its pool was being made");
            timeout_at(deadline, self.pools.ready(image, &pool)).await.map_err(late)??;
            match self.exchange(&pool, input.clone(), deadline, retries).await {
                Ok(Whole { head, body, pod, .. }) => match wrapper::read_reply(&head, body.clone()) {
                    Some(run) => return Ok(run),
                    // A mesh's sidecar says so when it cannot reach the pod.
                    None if matches!(head.status.as_u16(), 502..=504) && retries > 0 => retries -= 1,
                    None => {
                        // On a line of its own, which is not logged: it may be the function's output.
                        let text = clip(&String::from_utf8_lossy(&body), 200);
                        return Err(about(
                            Code::Unavailable,
                            &format!("pod {pod} answered {}\n{text}", head.status),
                        ));
                    }
                },
                Err(Error::Refused(error)) if is_absence(error.reason) => self.pools.forget(&pool),
                Err(Error::Refused(error)) if is_shortage(error.reason) => {
                    return Err(about(Code::DeadlineExceeded, &format!("the deadline passed, and {error}")));
                }
                Err(error) => return Err(about(error.code(), error.message())),
            }
            tokio::time::sleep(PAUSE).await;
            if Instant::now() >= deadline {
                return Err(about(Code::DeadlineExceeded, "the deadline passed before a pod took the call"));
            }
        }
    }

    async fn exchange(
        &self,
        pool: &str,
        input: Bytes,
        deadline: Instant,
        retries: u32,
    ) -> Result<Whole, Error> {
        let namespace = self.pools.namespace();
        let call = Call { namespace, pool, port: None, deadline, retry: Retry::Repeat(retries) };
        let span = tracing::info_span!("run function", pool, otel.kind = "client");
        let request = wrapper::request(input, &telemetry::traceparent(&span));
        self.proxy.exchange(call, request, self.limit + wrapper::STDERR_LIMIT).instrument(span).await
    }
}
