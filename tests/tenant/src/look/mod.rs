//! What a tenant can see of the pod, as lines. A pod that is clean gives the lines that it gave when it was new.

mod files;
mod processes;
mod shared;
mod tcp_metrics;

use std::io::Result;
use std::ops::Range;

/// A time before this was chosen by a tenant.
const YEAR_2000: i64 = 946_684_800;

/// `earlier` is when the last tenant was at work. Only a thorough look reads the tables of sockets, which are slow.
pub fn look(own_mark: &str, earlier: Range<i128>, is_thorough: bool) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    processes::look(&mut lines, own_mark)?;
    shared::look(&mut lines)?;
    files::look(&mut lines, &earlier)?;
    if is_thorough {
        shared::read_tables(&mut lines)?;
    }
    Ok(lines)
}

/// An error is as much a sight as a value.
fn shown<T: std::fmt::Debug>(outcome: Result<T>) -> String {
    outcome.map_or_else(|error| error.kind().to_string(), |value| format!("{value:?}"))
}
