//! The connection that a client's calls share. A Service picks a replica for each connection, so only a new one
//! gets away from a replica that is frozen or has lost its database.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::transport::{Channel, Endpoint};
use warmpod_api::v1::leases_client::LeasesClient;

/// In an outage every call fails at once, and each must not cost a handshake.
const LEAST_AGE: Duration = Duration::from_millis(200);
/// A batch or a full page of a list can be over tonic's default of 4 MiB.
const REPLY_LIMIT: usize = 64 << 20;

pub type Rpc = LeasesClient<Channel>;

pub struct Connection {
    endpoint: Endpoint,
    current: Mutex<(Rpc, Instant)>,
}

impl Connection {
    pub fn new(endpoint: Endpoint) -> Connection {
        Connection { current: Mutex::new(open(&endpoint)), endpoint }
    }

    pub fn rpc(&self) -> Rpc {
        self.current.lock().0.clone()
    }

    /// After a try that was sent at `sent` has failed or stalled. A connection that is younger than that try is not
    /// to blame, so many calls that stall together replace it once. Calls under way stay on the old one.
    pub fn replace(&self, sent: Instant) {
        let mut current = self.current.lock();
        if current.1 <= sent && current.1.elapsed() >= LEAST_AGE {
            *current = open(&self.endpoint);
        }
    }
}

fn open(endpoint: &Endpoint) -> (Rpc, Instant) {
    (LeasesClient::new(endpoint.connect_lazy()).max_decoding_message_size(REPLY_LIMIT), Instant::now())
}
