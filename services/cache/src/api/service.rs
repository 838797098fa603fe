//! What every call has, and begins with.

use std::sync::Arc;

use http::HeaderMap;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span};
use warmpod_api::Error;
use warmpod_auth::{Auth, Caller};
use warmpod_runtime::telemetry;

use super::check;
use crate::grant::Granter;
use crate::state::State;

pub struct Api {
    pub state: Arc<State>,
    pub granter: Granter,
    pub auth: Auth,
    pub closing: CancellationToken,
}

/// What a call's headers say.
pub struct Call(pub HeaderMap);

impl Call {
    pub fn traceparent(&self) -> &str {
        telemetry::incoming(&self.0)
    }
}

impl Api {
    /// Every call in a namespace starts here.
    pub(super) async fn enter(&self, call: &Call, namespace: &str) -> Result<Caller, Error> {
        let caller = self.identify(call).await?;
        check::namespace(namespace)?;
        Ok(caller)
    }

    pub(super) async fn identify(&self, call: &Call) -> Result<Caller, Error> {
        self.auth.identify(call.0.get(http::header::AUTHORIZATION).map(|value| value.as_bytes())).await
    }
}

/// Runs a call in its span, and marks the span if the call fails.
pub async fn traced<T>(span: Span, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    async { call.await.inspect_err(|error| telemetry::fail(error.reason.as_str())) }.instrument(span).await
}
