//! What warmpod's services know of the agent that runs in a pod.

/// Where the agent listens.
pub const PORT: u16 = 49983;
/// That port's name, among a lease's endpoints.
pub const PORT_NAME: &str = "warmpod-agent";
/// The header that carries a lease's agent token.
pub const TOKEN_HEADER: &str = "x-access-token";
/// Every agent pool lets a lease have labels and annotations with this prefix, which the E2B adapter uses.
pub const E2B_PREFIX: &str = "e2b.warmpod.dev/";
