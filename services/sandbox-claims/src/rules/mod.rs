//! The adapter's decisions. Everything here is a pure function of its arguments, the time included.

mod blueprint;
pub mod budget;
pub mod conditions;
pub mod ephemeral;
pub mod isolation;
pub mod keys;
pub mod life;
pub mod managed;
mod metadata;
pub mod notices;
pub mod order;
pub mod pool;
mod probe;
pub mod sandbox;
pub mod spare;
pub mod status;
pub mod strays;

#[cfg(test)]
mod tests;

/// The label on the WarmPools and NetworkPolicies that the adapter keeps, and its value.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const MANAGER: &str = "warmpod-sandbox-claims";

// The reasons of a Ready condition are agent-sandbox's. Its SDK gives up at any but the first five.
pub const READY: &str = "DependenciesReady";
pub const NOT_READY: &str = "DependenciesNotReady";
pub const PENDING: &str = "SandboxNotReady";
pub const SUSPENDED: &str = "SandboxSuspended";
pub const BLOCKED: &str = "ReconcilerError";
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

pub const READY_REASONS: [&str; 15] = [
    READY,
    NOT_READY,
    PENDING,
    SUSPENDED,
    BLOCKED,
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
