//! The HTTP client's settings.

use std::time::Duration;

use reqwest::ClientBuilder;
use reqwest::redirect::Policy;

use crate::Error;
use crate::error::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Shorter than a server or a load balancer keeps an idle connection, so that no call meets one that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub fn build(builder: ClientBuilder) -> Result<reqwest::Client, Error> {
    let builder = builder.http1_only().redirect(Policy::none());
    // The default would cut a connection whose other end is alive, but reads nothing for 30 s.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    let client = builder.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE_TIMEOUT).build();
    client.map_err(|error| Error::Invalid(format!("cannot set up TLS: {}", root_cause(&error))))
}
