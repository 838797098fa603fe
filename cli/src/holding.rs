//! What a command that holds a lease does meanwhile: it keeps its token fresh, and tells its user the lease's news.

mod claims;
mod token;

use std::collections::BTreeMap;

use warmpod_client::v1::lease::{Notice, State};
use warmpod_client::{Hold, Lease, Reason};

pub use self::token::keep_fresh;
use crate::rows::explain;
use crate::say::say;

/// Tells of notices and of failed renewals, and returns why the lease ended.
pub async fn until_ended(hold: &mut Hold, lease: &Lease) -> String {
    let mut notices = BTreeMap::new();
    tell_notices(&mut notices, lease);
    loop {
        match hold.changed().await {
            Ok(lease) if lease.state() == State::Active => tell_notices(&mut notices, &lease),
            Ok(lease) => return ending(&lease),
            Err(error) if error.reason == Reason::LeaseNotFound => return error.to_string(),
            Err(error) if Hold::is_refusal(&error) => say(&format!(
                "the renewal was refused. Unless a later one succeeds, the command will be stopped when the lease expires: {error}"
            )),
            Err(error) => say(&format!("cannot renew the lease, and will keep trying: {error}")),
        }
    }
}

fn tell_notices(told: &mut BTreeMap<String, String>, lease: &Lease) {
    let pod = lease.pod.clone().unwrap_or_default().name;
    for (notice, why) in lease.notice_messages.iter().filter(|(notice, why)| told.get(*notice) != Some(why)) {
        let verb = if describes_a_pod(notice) { "is" } else { "has the notice" };
        say(&format!("pod {pod} {verb} {notice}: {why}"));
    }
    for notice in told.keys().filter(|notice| !lease.notice_messages.contains_key(*notice)) {
        let verb = if describes_a_pod(notice) { "is no longer" } else { "no longer has the notice" };
        say(&format!("pod {pod} {verb} {notice}"));
    }
    told.clone_from(&lease.notice_messages);
}

/// METADATA_REFUSED does not, and a newer server's notice may not.
fn describes_a_pod(notice: &str) -> bool {
    use Notice::{Draining, Restarted, Silent, Wanted};
    matches!(Notice::from_str_name(notice), Some(Silent | Restarted | Draining | Wanted))
}

pub fn ending(lease: &Lease) -> String {
    format!(
        "lease {} is {}: {}",
        lease.id,
        lease.state().as_str_name(),
        explain(&lease.reason, &lease.message)
    )
}
