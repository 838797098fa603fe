//! E2B's API, as calls of the lease API.

use http::{Request, Response, StatusCode};
use serde_json::Value;
use tracing::Span;
use warmpod_client::{Client, Lease, LeaseFilter};
use warmpod_listen::{Drained, Unread};
use warmpod_proxy::Peer;

use crate::adapter::Adapter;
use crate::error::Error;
use crate::keys::{Account, KEY_HEADER};
use crate::listing::Listing;
use crate::respond::{self, Outgoing};
use crate::route::{Action, Call};
use crate::sandbox::{OWNER, Sandbox};
use crate::timeouts::{self, now};
use crate::{options, secrets, usage};

const BODY_LIMIT: usize = 256 * 1024;

impl Adapter {
    pub async fn control(
        &self,
        call: Call,
        peer: Peer,
        request: Request<Drained>,
    ) -> Result<Response<Outgoing>, Error> {
        let (head, body) = request.into_parts();
        let key =
            head.headers.get(KEY_HEADER).ok_or_else(|| Error::unauthenticated("X-API-KEY is missing"))?;
        let account = self.keys.keys().find(key.as_bytes());
        let account =
            account.ok_or_else(|| Error::unauthenticated("the API key is not in the adapter's keys file"))?;
        let (client, query) =
            (self.client.in_namespace(&account.namespace), head.uri.query().unwrap_or_default());
        let body = body.read(BODY_LIMIT).await.map_err(unread)?;
        match call {
            Call::Create => {
                let once = head.headers.get("idempotency-key").map(|key| key.as_bytes());
                Ok(respond::json(StatusCode::CREATED, &self.create(&client, &account, &body, once).await?))
            }
            Call::List => self.list(&client, &account, query, &peer).await,
            Call::On(id, action) => {
                let lease = find(&client, &id).await?;
                let sandbox = Sandbox::named(&id, &lease).filter(|sandbox| sandbox.belongs_to(&account));
                self.act(action, sandbox.ok_or_else(|| Error::no_sandbox(&id))?, query, &body, &peer).await
            }
        }
    }

    async fn act(
        &self,
        action: Action,
        sandbox: Sandbox<'_>,
        query: &str,
        body: &[u8],
        peer: &Peer,
    ) -> Result<Response<Outgoing>, Error> {
        let (lease, id) = (sandbox.lease(), &sandbox.id());
        let client = self.client.in_namespace(&lease.namespace);
        Span::current().record("pool", &lease.pool).record("lease", &lease.id);
        let renew =
            async |ttl| client.renew(&lease.id, Some(ttl)).await.map_err(|it| Error::of_sandbox(id, it));
        let reply = match action {
            Action::Info => self.describe(vec![sandbox], peer).await.remove(0),
            Action::Connect => {
                if let Some(ttl) = timeouts::extension(lease, options::timeout(body)?, now())? {
                    renew(ttl).await?;
                }
                sandbox.opened(&self.domain)
            }
            Action::Metrics if usage::is_now_wanted(query, now())? => {
                Value::from([self.usage(sandbox, peer).await?.sample(now())])
            }
            Action::Metrics => Value::Array(Vec::new()),
            Action::Timeout => {
                let timeout = options::timeout(body)?.ok_or_else(|| Error::invalid("timeout is missing"))?;
                if timeout.is_zero() {
                    return self.kill(&client, sandbox).await;
                }
                timeouts::check(lease, timeout, now())?;
                return renew(timeout).await.map(|_| respond::empty());
            }
            Action::Kill => return self.kill(&client, sandbox).await,
        };
        Ok(respond::json(StatusCode::OK, &reply))
    }

    async fn kill(&self, client: &Client, sandbox: Sandbox<'_>) -> Result<Response<Outgoing>, Error> {
        let lease = &sandbox.lease().id;
        client.release(lease).await.map_err(|error| Error::of_sandbox(&sandbox.id(), error))?;
        self.proxy.note_end(lease);
        Ok(respond::empty())
    }

    async fn list(
        &self,
        client: &Client,
        account: &Account,
        query: &str,
        peer: &Peer,
    ) -> Result<Response<Outgoing>, Error> {
        let listing = Listing::parse(query)?;
        let filter = LeaseFilter::default().label_selector(format!("{OWNER}={}", account.owner));
        let leases = client.find_leases(filter).await?;
        let (page, next) =
            listing.page(leases.iter().filter_map(Sandbox::of).filter(|sandbox| sandbox.belongs_to(account)));
        let mut response = respond::json(StatusCode::OK, &self.describe(page, peer).await.into());
        if let Some(next) = next {
            response.headers_mut().insert("x-next-token", next.try_into().expect("it has digits and an ID"));
        }
        Ok(response)
    }
}

async fn find(client: &Client, id: &str) -> Result<Lease, Error> {
    let lease = secrets::lease_id(id).ok_or_else(|| Error::no_sandbox(id))?;
    client.get(&lease).await.map_err(|error| Error::of_sandbox(id, error))
}

fn unread(why: Unread) -> Error {
    match why {
        Unread::TooLarge => {
            Error::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body has more than {BODY_LIMIT} bytes"))
        }
        _ => Error::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole and in time"),
    }
}
