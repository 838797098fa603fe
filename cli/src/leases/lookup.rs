//! Finds a lease by what its user typed. That is always tried as an ID first, so an ID costs no extra call.

use tokio::sync::OnceCell;
use warmpod_client::{Client, Error, Lease, LeaseFilter, Reason};

use super::choice::{Purpose, choose, id_prefix, is_id, not_found};

/// The lease with this ID, start of an ID or key, for a command that acts on it.
pub async fn resolve(client: &Client, typed: &str) -> anyhow::Result<Lease> {
    Ok(find(client, typed, Purpose::Act).await?)
}

pub async fn find(client: &Client, typed: &str, purpose: Purpose) -> Result<Lease, Error> {
    match client.get(typed).await {
        Err(error) if error.reason == Reason::LeaseNotFound => Search::new(client, purpose).run(typed).await,
        outcome => outcome,
    }
}

/// Gives one result for each name. `act` takes IDs, and is called a second time only if some name was not one.
///
/// Once the first call has acted, an error is only the result of the names that it concerns.
pub async fn on_each(
    client: &Client,
    names: &[String],
    act: impl AsyncFn(&[String]) -> Result<Vec<Result<Lease, Error>>, Error>,
) -> Result<Vec<Result<Lease, Error>>, Error> {
    let mut results = act(names).await?;
    let search = Search::new(client, Purpose::Act);
    let (mut places, mut ids) = (Vec::new(), Vec::new());
    // Each lookup would wait out the client's retries again.
    let mut outage: Option<Error> = None;
    for (name, result) in names.iter().zip(&mut results) {
        if result.as_ref().is_err_and(|error| error.reason == Reason::LeaseNotFound) {
            let found = match &outage {
                Some(error) => Err(error.clone()),
                None => search.run(name).await,
            };
            match found {
                Ok(lease) => {
                    places.push(result);
                    ids.push(lease.id);
                }
                Err(error) => {
                    outage = error.reason.is_passing().then(|| error.clone());
                    *result = Err(error);
                }
            }
        }
    }
    if !ids.is_empty() {
        let later = act(&ids).await.unwrap_or_else(|error| vec![Err(error); ids.len()]);
        places.into_iter().zip(later).for_each(|(place, result)| *place = result);
    }
    Ok(results)
}

struct Search<'a> {
    client: &'a Client,
    purpose: Purpose,
    user: OnceCell<String>,
}

impl Search<'_> {
    fn new(client: &Client, purpose: Purpose) -> Search<'_> {
        Search { client, purpose, user: OnceCell::new() }
    }

    async fn run(&self, typed: &str) -> Result<Lease, Error> {
        let missing = not_found(typed, self.client.namespace());
        if typed.is_empty() {
            return Err(missing);
        }
        let user = self.user.get_or_try_init(async || self.client.status().await.map(|it| it.user)).await?;
        match self.candidates(typed, user).await {
            Ok(found) => choose(typed, user, self.purpose, &found)?.ok_or(missing),
            // A caller whose rights name single pools cannot list a namespace's leases.
            Err(error) if error.reason == Reason::Forbidden => Err(Reason::LeaseNotFound.because(format!(
                "there is no lease with the ID {:?}, and it cannot be looked up as a key or the start of an ID: {}",
                warmpod_model::clip(typed, 80),
                error.message
            ))),
            Err(error) => Err(error),
        }
    }

    async fn candidates(&self, typed: &str, user: &str) -> Result<Vec<Lease>, Error> {
        let keyed = LeaseFilter::default().key(typed);
        let mut found = self.by_key(keyed.clone().holder(user)).await?;
        if let Some(prefix) = id_prefix(typed) {
            found.extend(self.client.find_leases(LeaseFilter::default().id_prefix(prefix).all()).await?);
        }
        // No index serves these two, so they read through many leases.
        if found.is_empty() && !is_id(typed) {
            found = self.by_key(keyed.clone().holder(user).all()).await?;
            if found.is_empty() {
                found = self.by_key(keyed).await?;
            }
        }
        Ok(found)
    }

    /// A text that the server refuses as a key is no lease's key.
    async fn by_key(&self, filter: LeaseFilter) -> Result<Vec<Lease>, Error> {
        match self.client.find_leases(filter).await {
            Err(error) if error.reason == Reason::InvalidArgument => Ok(Vec::new()),
            outcome => outcome,
        }
    }
}
