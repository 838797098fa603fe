//! The adapter's decisions. Everything here is a pure function of its arguments, the time included.

mod blueprint;
pub mod finding;
pub mod isolation;
pub mod life;
pub mod managed;
mod metadata;
mod metadata_keys;
pub mod order;
pub mod pool;
mod probe;
pub mod sandbox;
pub mod status;

#[cfg(test)]
mod tests;

/// The label on the WarmPools and NetworkPolicies that the adapter keeps, and its value.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "warmpod-sandbox-claims";

// The reasons of a claim's Ready condition are agent-sandbox's. Its SDK gives up at any but the first three.
pub const READY: &str = "DependenciesReady";
pub const SILENT: &str = "DependenciesNotReady";
pub const PENDING: &str = "SandboxNotReady";
pub const NO_POOL: &str = "WarmPoolNotFound";
pub const NO_TEMPLATE: &str = "TemplateNotFound";
pub const INVALID: &str = "InvalidConfiguration";
pub const INVALID_METADATA: &str = "InvalidMetadata";
pub const INVALID_ENV: &str = "EnvVarsInjectionRejected";
pub const INVALID_VOLUMES: &str = "VolumeClaimTemplatesError";
pub const FAILED: &str = "PodFailed";
pub const SUCCEEDED: &str = "PodSucceeded";
pub const SANDBOX_EXPIRED: &str = "SandboxExpired";
pub const EXPIRED: &str = "ClaimExpired";

pub const READY_REASONS: [&str; 13] = [
    READY,
    SILENT,
    PENDING,
    NO_POOL,
    NO_TEMPLATE,
    INVALID,
    INVALID_METADATA,
    INVALID_ENV,
    INVALID_VOLUMES,
    FAILED,
    SUCCEEDED,
    SANDBOX_EXPIRED,
    EXPIRED,
];

/// The reason of every condition about something that warmpod does not do.
const UNSUPPORTED: &str = "Unsupported";
