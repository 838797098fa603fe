//! Which lease a key or the start of an ID names.

use warmpod_client::v1::lease::State;
use warmpod_client::{Error, Lease, Reason, since_epoch};
use warmpod_model::clip;

use crate::output::printable;
use crate::rows::place;

/// An ID starts with its time, so anything shorter fits nearly every lease.
const SHORTEST_PREFIX: usize = 8;
const ID_LENGTH: usize = 36;
const MOST_LISTED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Showing the likeliest lease does no harm.
    Show,
    /// The lease is changed or its pod entered, so nothing is guessed.
    Act,
}

/// The text as the start of an ID, if it can be one.
pub fn id_prefix(typed: &str) -> Option<String> {
    let prefix = typed.trim().to_ascii_lowercase();
    ((SHORTEST_PREFIX..ID_LENGTH).contains(&prefix.len()) && is_hex(&prefix)).then_some(prefix)
}

/// An ID is a UUID of version 7. Keys are often UUIDs too, but mostly of version 4.
pub fn is_id(typed: &str) -> bool {
    let text = typed.trim();
    text.len() == ID_LENGTH && is_hex(text) && text[13..].starts_with("-7")
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn is_live(lease: &Lease) -> bool {
    lease.state() == State::Active
}

/// `None` if none of `found` fits. `user` is the caller.
pub fn choose(typed: &str, user: &str, purpose: Purpose, found: &[Lease]) -> Result<Option<Lease>, Error> {
    let prefix = id_prefix(typed);
    let starts_so = |lease: &&Lease| prefix.as_ref().is_some_and(|prefix| lease.id.starts_with(prefix));
    let mut by_prefix = Vec::from_iter(found.iter().filter(starts_so));
    // The start of an ID that has just ended must not act on its neighbour.
    if purpose == Purpose::Show && by_prefix.iter().any(|lease| is_live(lease)) {
        by_prefix.retain(|lease| is_live(lease));
    }
    let mut candidates = [by_key(typed, user, found), by_prefix].concat();
    candidates.sort_by_key(|lease| (!is_live(lease), &lease.id));
    candidates.dedup_by_key(|lease| lease.id.clone());
    let count = candidates.len();
    let (problem, advice) = match candidates[..] {
        [] => return Ok(None),
        [only] if purpose == Purpose::Show || only.holder == user || starts_so(&only) => {
            return Ok(Some(only.clone()));
        }
        [_] => ("is the key of somebody else's lease".into(), "To act on it, give its ID"),
        _ if candidates.iter().any(starts_so) => (format!("fits {count} leases"), "Give more of the ID"),
        _ => (
            format!("is the key of {count} leases"),
            "Give IDs, as `warmpod leases --key KEY -o name` prints them",
        ),
    };
    let (typed, candidates) = (clip(typed, 80), list(&candidates));
    Err(Reason::InvalidArgument.because(format!("{typed:?} {problem}:{candidates}\n{advice}")))
}

/// Each identity has keys of its own, so the caller's lease comes before anybody else's even when it has ended.
fn by_key<'a>(key: &str, user: &str, found: &'a [Lease]) -> Vec<&'a Lease> {
    let keyed = found.iter().filter(|lease| !key.is_empty() && lease.key == key);
    let (own, others): (Vec<_>, Vec<_>) = keyed.partition(|lease| lease.holder == user);
    let live = |leases: Vec<&'a Lease>| leases.into_iter().filter(|lease| is_live(lease)).collect();
    match own.iter().copied().max_by_key(|lease| (is_live(lease), since_epoch(lease.created_at))) {
        Some(last) if is_live(last) => live(own),
        Some(last) => vec![last],
        None => live(others),
    }
}

fn list(leases: &[&Lease]) -> String {
    let line = |lease: &&Lease| {
        let Lease { id, namespace, pool, holder, .. } = lease;
        let text = format!("{id}  {}  pool {namespace}/{pool}  holder {holder}", lease.state().as_str_name());
        format!("\n  {}", printable(&text))
    };
    let rest = (leases.len() > MOST_LISTED).then(|| format!("\n  and {} more", leases.len() - MOST_LISTED));
    leases.iter().take(MOST_LISTED).map(line).chain(rest).collect()
}

pub fn not_found(typed: &str, namespace: &str) -> Error {
    let is_too_short = (1..SHORTEST_PREFIX).contains(&typed.trim().len()) && is_hex(typed.trim());
    let hint = format!("; the start of an ID needs at least {SHORTEST_PREFIX} characters");
    Reason::LeaseNotFound.because(format!(
        "there is no lease with the ID or key {:?} in {}{}",
        clip(typed, 80),
        place(namespace),
        if is_too_short { hint.as_str() } else { "" }
    ))
}

#[cfg(test)]
mod tests {
    use pbjson_types::Timestamp;

    use super::Purpose::{Act, Show};
    use super::*;

    fn lease(number: i64, holder: &str, key: &str, state: State) -> Lease {
        Lease {
            id: format!("01a2abd1-{number:04}-71cd-aa9a-56ae28dbcd6f"),
            holder: holder.into(),
            key: key.into(),
            state: state.into(),
            created_at: Some(Timestamp { seconds: number, nanos: 0 }),
            ..Lease::default()
        }
    }

    /// The number of the lease that Ann gets.
    fn chosen(typed: &str, purpose: Purpose, found: &[Lease]) -> Result<Option<i64>, String> {
        let lease = choose(typed, "ann", purpose, found).map_err(|error| error.message)?;
        Ok(lease.map(|lease| lease.created_at.unwrap().seconds))
    }

    #[test]
    fn an_empty_or_short_text_names_no_lease_even_if_there_is_only_one() {
        let found = [lease(1, "ann", "", State::Active)];
        for typed in ["", " ", "0", "01a2abd", " 01a2abd ", "--------"] {
            assert_eq!(chosen(typed, Act, &found), Ok(None), "{typed:?}");
        }
        assert_eq!(chosen(" 01A2ABD1\r", Act, &found), Ok(Some(1)));
        assert!(not_found("01a2", "team").message.ends_with("needs at least 8 characters"));
        assert!(not_found("job", "team").message.ends_with("in namespace team"));
    }

    #[test]
    fn a_random_uuid_is_not_taken_for_an_id() {
        assert!(is_id(&lease(1, "ann", "", State::Active).id));
        assert!(!is_id("7b1e5f0c-52f4-4c0e-9d53-0a6f4c1b2e77"));
    }

    #[test]
    fn a_prefix_that_fits_several_lists_them() {
        let found = Vec::from_iter((1..=12).map(|number| lease(number, "bob", "", State::Active)));
        let error = chosen("01a2abd1", Show, &found).unwrap_err();
        assert!(error.starts_with("\"01a2abd1\" fits 12 leases") && error.contains("and 2 more"), "{error}");
        assert!(error.contains(&found[0].id) && error.contains("holder bob"), "{error}");
        assert_eq!(chosen("01a2abd1-0012", Act, &found), Ok(Some(12)));
    }

    #[test]
    fn the_prefix_of_an_ended_lease_never_acts_on_its_live_neighbour() {
        let found = [lease(1, "ann", "", State::Expired), lease(2, "bob", "", State::Active)];
        assert!(chosen("01a2abd1", Act, &found).is_err());
        assert_eq!(chosen("01a2abd1", Show, &found), Ok(Some(2)));
    }

    #[test]
    fn a_key_names_the_callers_live_lease_or_else_its_last_one() {
        let mut found = vec![lease(9, "bob", "k", State::Active), lease(2, "ann", "k", State::Expired)];
        found.push(lease(3, "ann", "k", State::Released));
        assert_eq!(chosen("k", Act, &found), Ok(Some(3)));
        found.push(lease(1, "ann", "k", State::Active));
        assert_eq!(chosen("k", Act, &found), Ok(Some(1)));
        found.push(lease(1, "ann", "k", State::Active));
        assert_eq!(chosen("k", Act, &found), Ok(Some(1)), "two lists may both have it");
        found.push(lease(4, "ann", "k", State::Active));
        assert!(chosen("k", Act, &found).unwrap_err().contains("is the key of 2 leases"));
    }

    #[test]
    fn the_key_of_somebody_else_shows_the_lease_and_never_acts_on_it() {
        let mut found = vec![lease(1, "bob", "k", State::Active)];
        assert_eq!(chosen("k", Show, &found), Ok(Some(1)));
        assert!(chosen("k", Act, &found).unwrap_err().contains(&found[0].id));
        found.push(lease(2, "cat", "k", State::Active));
        assert!(chosen("k", Show, &found).is_err());
    }

    #[test]
    fn a_key_that_is_also_the_start_of_another_leases_id_is_ambiguous() {
        let found = [lease(1, "ann", "01a2abd1-0002", State::Active), lease(2, "ann", "", State::Active)];
        assert!(chosen("01a2abd1-0002", Act, &found).is_err());
    }
}
