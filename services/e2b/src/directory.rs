//! Finding the sandbox of a signed URL that names none, by trying each sandbox's token.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use warmpod_client::{Client, LeaseFilter};

use crate::error::Error;
use crate::keys::Keys;
use crate::sandbox::{OWNER, Sandbox};
use crate::signature::{self, SignedUrl};

/// Anybody can send a wrong signature, and must not be able to keep the lease API busy with lists.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
struct Entry {
    namespace: String,
    sandbox: String,
    token: String,
}

#[derive(Default)]
pub struct Directory {
    /// It may have sandboxes that have ended since.
    entries: RwLock<Arc<Vec<Entry>>>,
    readings: Mutex<Readings>,
}

#[derive(Default)]
struct Readings {
    /// When it began, and how it went.
    last: Option<(Instant, Result<(), Error>)>,
    next_turn: Option<Instant>,
}

impl Directory {
    /// The sandbox's ID.
    pub async fn signer(&self, url: &SignedUrl, client: &Client, keys: &Keys) -> Result<String, Error> {
        let arrived = Instant::now();
        if let Some(sandbox) = self.search(url) {
            return Ok(sandbox);
        }
        let outcome = self.read_since(arrived, client, keys).await;
        self.search(url).ok_or_else(|| outcome.err().unwrap_or_else(signature::invalid))
    }

    fn search(&self, url: &SignedUrl) -> Option<String> {
        let entries = self.entries.read().clone();
        entries.iter().find(|entry| url.is_signed_with(&entry.token)).map(|entry| entry.sandbox.clone())
    }

    /// Those who wait here share the next reading.
    async fn read_since(&self, time: Instant, client: &Client, keys: &Keys) -> Result<(), Error> {
        let mut readings = self.readings.lock().await;
        if let Some((_, outcome)) = readings.last.as_ref().filter(|(began, _)| *began >= time) {
            return outcome.clone();
        }
        if let Some(turn) = readings.next_turn {
            sleep_until(turn).await;
        }
        let began = Instant::now();
        // First, so that a caller who hangs up has still used up the turn.
        readings.next_turn = Some(began + PAUSE);
        let outcome = self.read(client, keys).await;
        *readings =
            Readings { last: Some((began, outcome.clone())), next_turn: Some(Instant::now() + PAUSE) };
        outcome
    }

    /// A namespace that cannot be read keeps its entries, or anybody's wrong signature would take them during an outage.
    async fn read(&self, client: &Client, keys: &Keys) -> Result<(), Error> {
        let (mut entries, mut outcome) = (Vec::new(), Ok(()));
        for namespace in keys.namespaces() {
            let filter = LeaseFilter::default().label_selector(OWNER);
            match client.in_namespace(&namespace).find_leases(filter).await {
                Ok(leases) => entries.extend(leases.iter().filter_map(Sandbox::of).map(|sandbox| Entry {
                    namespace: namespace.clone(),
                    sandbox: sandbox.id(),
                    token: sandbox.lease().agent_token.clone(),
                })),
                Err(error) => {
                    entries
                        .extend(self.entries.read().iter().filter(|it| it.namespace == namespace).cloned());
                    outcome = Err(Error::for_strangers(error));
                }
            }
        }
        *self.entries.write() = Arc::new(entries);
        outcome
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::digest::{SHA256, digest};
    use data_encoding::BASE64_NOPAD;
    use http::Method;
    use tokio::net::TcpSocket;
    use warmpod_client::Config;

    use super::*;

    fn signed_with(token: &str) -> SignedUrl {
        let hash = digest(&SHA256, format!("a:read::{token}").as_bytes());
        let query = format!("path=a&signature=v1_{}", BASE64_NOPAD.encode(hash.as_ref()));
        SignedUrl::parse(&Method::GET, &query, 0).unwrap().unwrap()
    }

    #[tokio::test]
    async fn a_wrong_signature_during_an_outage_spoils_no_right_one() {
        let closed_api = TcpSocket::new_v4().unwrap();
        closed_api.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let mut config = Config::new(closed_api.local_addr().unwrap().to_string(), "team");
        config.retry_for = Duration::ZERO;
        let (client, directory) = (Client::new(config).unwrap(), Directory::default());
        let keys =
            Keys::parse("keys: [{key: e2b_0011223344556677, namespace: team, owner: ann}]", &[]).unwrap();
        let entry = Entry { namespace: "team".into(), sandbox: "one".into(), token: "right".into() };
        *directory.entries.write() = Arc::new(vec![entry]);

        let wrong = directory.signer(&signed_with("wrong"), &client, &keys).await;
        assert!(wrong.unwrap_err().should_retry);
        assert_eq!(directory.signer(&signed_with("right"), &client, &keys).await.as_deref(), Ok("one"));
    }
}
