use std::collections::HashMap;
use std::time::Duration;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::v1;

const DOMAIN: &str = "warmpod.dev";

macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $code:ident, $http:literal;)*) => {
        /// Why a call failed. The names are stable, and the set may grow.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Reason { $($(#[$doc])* $variant),* }

        impl Reason {
            pub const ALL: &[Reason] = &[$(Reason::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Reason::$variant => $name),* }
            }

            pub fn code(self) -> Code {
                match self { $(Reason::$variant => Code::$code),* }
            }

            pub fn http_status(self) -> u16 {
                match self { $(Reason::$variant => $http),* }
            }
        }
    };
}

reasons! {
    InvalidArgument = "INVALID_ARGUMENT", InvalidArgument, 400;
    RequestTooLarge = "REQUEST_TOO_LARGE", InvalidArgument, 413;
    Unauthenticated = "UNAUTHENTICATED", Unauthenticated, 401;
    Forbidden = "FORBIDDEN", PermissionDenied, 403;
    PoolNotFound = "POOL_NOT_FOUND", NotFound, 404;
    PodNotFound = "POD_NOT_FOUND", NotFound, 404;
    LeaseNotFound = "LEASE_NOT_FOUND", NotFound, 404;
    RouteNotFound = "ROUTE_NOT_FOUND", Unimplemented, 404;
    MethodNotAllowed = "METHOD_NOT_ALLOWED", Unimplemented, 405;
    PoolInvalid = "POOL_INVALID", FailedPrecondition, 409;
    PoolDeleting = "POOL_DELETING", FailedPrecondition, 409;
    LeaseEnded = "LEASE_ENDED", FailedPrecondition, 409;
    HookFailed = "HOOK_FAILED", FailedPrecondition, 409;
    PoolAtMax = "POOL_AT_MAX", ResourceExhausted, 429;
    CallerAtMax = "CALLER_AT_MAX", ResourceExhausted, 429;
    QueueFull = "QUEUE_FULL", ResourceExhausted, 429;
    PoolStarting = "POOL_STARTING", Unavailable, 503;
    PoolUnhealthy = "POOL_UNHEALTHY", Unavailable, 503;
    MetadataPending = "METADATA_PENDING", Unavailable, 503;
    ViewStale = "VIEW_STALE", Unavailable, 503;
    StoreUnavailable = "STORE_UNAVAILABLE", Unavailable, 503;
    AuthUnavailable = "AUTH_UNAVAILABLE", Unavailable, 503;
    ShuttingDown = "SHUTTING_DOWN", Unavailable, 503;
    /// The gateway's: a call named a pool that is not shared.
    PoolNotShared = "POOL_NOT_SHARED", FailedPrecondition, 409;
    /// An adapter's: no pod could be reached, or one broke off a call that was not repeated.
    PodFailed = "POD_FAILED", Unavailable, 502;
    /// An adapter's: the pod's response is over the limit.
    ResponseTooLarge = "RESPONSE_TOO_LARGE", ResourceExhausted, 502;
    /// An adapter's: the call timed out.
    DeadlineExceeded = "DEADLINE_EXCEEDED", DeadlineExceeded, 504;
    /// The client's own: no answer came from warmpod.
    Unreachable = "UNREACHABLE", Unavailable, 503;
    Internal = "INTERNAL", Internal, 500;
    /// The client's own: the server gave a reason that this release does not know.
    Unknown = "UNKNOWN", Unknown, 500;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub reason: Reason,
    /// A sentence that names the cause.
    pub message: String,
}

impl Reason {
    /// Reads a name, as in the gateway's header `warmpod-error`.
    pub fn named(name: &str) -> Reason {
        Reason::ALL.iter().copied().find(|reason| reason.as_str() == name).unwrap_or(Reason::Unknown)
    }

    pub fn because(self, message: impl Into<String>) -> Error {
        Error { reason: self, message: message.into() }
    }

    /// The gRPC code as its specification spells it, such as NOT_FOUND.
    pub fn code_name(self) -> String {
        let mut name = String::new();
        for letter in format!("{:?}", self.code()).chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
        }
        name
    }

    /// The replica or its way to Postgres failed, and the very next try may find another.
    pub fn is_passing(self) -> bool {
        matches!(
            self,
            Reason::Unreachable | Reason::ShuttingDown | Reason::StoreUnavailable | Reason::AuthUnavailable
        )
    }

    /// When trying again may help. Not after POD_FAILED, since the pod may have acted on the call.
    pub fn retry_after(self) -> Option<Duration> {
        matches!(self.http_status(), 429 | 503).then_some(Duration::from_secs(1))
    }
}

impl Error {
    /// The body of an HTTP refusal.
    pub fn json(&self) -> serde_json::Value {
        let (code, reason) = (self.reason.code_name(), self.reason.as_str());
        serde_json::json!({"error": {"code": code, "reason": reason, "message": self.message}})
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message, self.reason.as_str())
    }
}

impl std::error::Error for Error {}

impl From<Error> for v1::LeaseError {
    fn from(Error { reason, message }: Error) -> v1::LeaseError {
        v1::LeaseError { code: reason.code_name(), reason: reason.as_str().into(), message }
    }
}

impl From<v1::LeaseError> for Error {
    fn from(error: v1::LeaseError) -> Error {
        Reason::named(&error.reason).because(error.message)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let mut details = ErrorDetails::with_error_info(error.reason.as_str(), DOMAIN, HashMap::new());
        if let Some(delay) = error.reason.retry_after() {
            details.set_retry_info(Some(delay));
        }
        Status::with_error_details(error.reason.code(), error.message, details)
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Error {
        if let Some(info) = status.get_details_error_info() {
            return Reason::named(&info.reason).because(status.message());
        }
        let mut root: &dyn std::error::Error = &status;
        while let Some(source) = root.source() {
            root = source;
        }
        let message = if std::error::Error::source(&status).is_some() {
            root.to_string()
        } else {
            status.message().into()
        };
        match status.code() {
            Code::OutOfRange => Reason::RequestTooLarge,
            Code::Unimplemented => Reason::RouteNotFound,
            Code::Unauthenticated => Reason::Unauthenticated,
            Code::PermissionDenied => Reason::Forbidden,
            _ => Reason::Unreachable,
        }
        .because(message)
    }
}
