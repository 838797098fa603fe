use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};
use warmpod_api::Error;
use warmpod_api::v1::leases_server::Leases;
use warmpod_api::v1::*;

use super::service::{Api, Call};

pub struct Grpc(pub Arc<Api>);

type Reply<T> = Result<Response<T>, Status>;

async fn answer<Q, A, F: Future<Output = Result<A, Error>>>(
    request: Request<Q>,
    method: impl FnOnce(Call, Q) -> F,
) -> Reply<A> {
    let (metadata, _, message) = request.into_parts();
    Ok(Response::new(method(Call(metadata.into_headers()), message).await?))
}

#[tonic::async_trait]
impl Leases for Grpc {
    type WatchStream = BoxStream<'static, Result<Lease, Status>>;

    async fn acquire(&self, request: Request<AcquireRequest>) -> Reply<Lease> {
        answer(request, |call, message| self.0.acquire(call, message)).await
    }

    async fn acquire_many(&self, request: Request<AcquireManyRequest>) -> Reply<AcquireManyResponse> {
        answer(request, |call, message| self.0.acquire_many(call, message)).await
    }

    async fn renew_many(&self, request: Request<RenewManyRequest>) -> Reply<RenewManyResponse> {
        answer(request, |call, message| self.0.renew_many(call, message)).await
    }

    async fn release_many(&self, request: Request<ReleaseManyRequest>) -> Reply<ReleaseManyResponse> {
        answer(request, |call, message| self.0.release_many(call, message)).await
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Reply<Lease> {
        answer(request, |call, message| self.0.renew(call, message)).await
    }

    async fn release(&self, request: Request<ReleaseRequest>) -> Reply<Lease> {
        answer(request, |call, message| self.0.release(call, message)).await
    }

    async fn report(&self, request: Request<ReportRequest>) -> Reply<Lease> {
        answer(request, |call, message| self.0.report(call, message)).await
    }

    async fn get(&self, request: Request<GetRequest>) -> Reply<Lease> {
        answer(request, |call, message| self.0.get(call, message)).await
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Reply<Self::WatchStream> {
        let reply = answer(request, |call, message| self.0.watch(call, message)).await?;
        Ok(reply.map(|leases| leases.map_err(Status::from).boxed()))
    }

    async fn list_pools(&self, request: Request<ListPoolsRequest>) -> Reply<ListPoolsResponse> {
        answer(request, |call, message| self.0.list_pools(call, message)).await
    }

    async fn list_pods(&self, request: Request<ListPodsRequest>) -> Reply<ListPodsResponse> {
        answer(request, |call, message| self.0.list_pods(call, message)).await
    }

    async fn list_leases(&self, request: Request<ListLeasesRequest>) -> Reply<ListLeasesResponse> {
        answer(request, |call, message| self.0.list_leases(call, message)).await
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<ListEventsResponse> {
        answer(request, |call, message| self.0.list_events(call, message)).await
    }

    async fn get_pool(&self, request: Request<GetPoolRequest>) -> Reply<PoolDetail> {
        answer(request, |call, message| self.0.get_pool(call, message)).await
    }

    async fn get_usage(&self, request: Request<GetUsageRequest>) -> Reply<PoolUsage> {
        answer(request, |call, message| self.0.get_usage(call, message)).await
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Reply<ServerStatus> {
        answer(request, |call, _| self.0.get_status(call)).await
    }
}
