//! `--watch`: prints what changes, and sits out an outage.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::sleep;
use warmpod_client::v1::lease::State;
use warmpod_client::{Client, Error, Lease};

use crate::output::Printer;
use crate::rows::Row;
use crate::say::say;

pub const POLL: Duration = Duration::from_millis(500);

/// Lists again and again. `departed` gives the last word on an item that has left the list.
pub async fn list<T: Row>(
    mut printer: Printer,
    period: Duration,
    mut fetch: impl AsyncFnMut() -> Result<Vec<T>, Error>,
    departed: impl AsyncFn(T) -> Result<Option<T>, Error>,
) -> anyhow::Result<()> {
    // A server that was never reached is more likely a wrong address than an outage.
    let (mut before, mut items) = (Vec::new(), fetch().await?);
    loop {
        let (mut news, left) = changes(&before, &items);
        for last in left {
            // Its record may be gone as well.
            let word = patiently(async || departed(last.clone()).await).await.ok().flatten();
            news.extend(word.filter(|word| word.is_news(last)));
        }
        printer.feed(&news)?;
        sleep(period).await;
        before = std::mem::replace(&mut items, patiently(&mut fetch).await?);
    }
}

/// The items that are new or have changed, and those that have left.
fn changes<'a, T: Row>(before: &'a [T], after: &[T]) -> (Vec<T>, Vec<&'a T>) {
    let key = |item: &T| (item.namespace().to_owned(), item.name());
    let mut known = HashMap::<_, _>::from_iter(before.iter().map(|item| (key(item), item)));
    let news = after.iter().filter(|item| known.remove(&key(item)).is_none_or(|last| item.is_news(last)));
    (news.cloned().collect(), before.iter().filter(|item| known.contains_key(&key(item))).collect())
}

/// Follows one lease by the server's stream, until it has ended.
pub async fn lease(client: &Client, mut printer: Printer, lease: &Lease) -> anyhow::Result<()> {
    let client = client.in_namespace(&lease.namespace);
    let mut last = None;
    loop {
        let mut updates = patiently(async || client.watch(&lease.id).await).await?;
        while let Some(update) = updates.next().await {
            let update = match update {
                Err(error) if error.reason.is_passing() => break,
                update => update?,
            };
            if last.as_ref() != Some(&update) {
                printer.feed(std::slice::from_ref(&update))?;
            }
            if update.state() != State::Active {
                return Ok(());
            }
            last = Some(update);
        }
        sleep(POLL).await;
    }
}

/// Repeats a call for as long as warmpod is away. A refusal is no outage.
async fn patiently<T>(mut call: impl AsyncFnMut() -> Result<T, Error>) -> Result<T, Error> {
    let mut is_away = false;
    loop {
        match call().await {
            Err(error) if error.reason.is_passing() => {
                if !std::mem::replace(&mut is_away, true) {
                    say(&format!("the watch is interrupted, and will keep trying: {error}"));
                }
                sleep(POLL).await;
            }
            Ok(reply) if is_away => {
                say("the watch goes on");
                return Ok(reply);
            }
            outcome => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use warmpod_client::Reason;
    use warmpod_client::v1::Pool;

    use super::*;

    #[test]
    fn pools_of_one_name_in_two_namespaces_are_watched_apart() {
        let pool = |namespace: &str, ready| Pool { namespace: namespace.into(), ready, ..Pool::default() };
        let before = [pool("a", 1), pool("b", 2), pool("c", 3)];
        let (news, left) = changes(&before, &[pool("a", 1), pool("b", 0), pool("d", 3)]);
        assert_eq!((news, left), (vec![pool("b", 0), pool("d", 3)], vec![&before[2]]));
    }

    #[tokio::test]
    async fn an_outage_is_sat_out_and_a_refusal_is_not() {
        let mut replies = vec![Err(Reason::Forbidden), Ok(7), Err(Reason::Unreachable)];
        let mut call = async || replies.pop().unwrap().map_err(|reason| reason.because("so"));
        assert_eq!(patiently(&mut call).await, Ok(7));
        assert_eq!(patiently(&mut call).await.unwrap_err().reason, Reason::Forbidden);
    }
}
