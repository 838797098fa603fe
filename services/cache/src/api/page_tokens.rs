//! A page's token is the key of the last row that it examined, less the parts that the request itself fixes.

use warmpod_api::Error;
use warmpod_model::is_name;
use warmpod_store::{Listing, Position};

use super::check;

/// No name has it, and a URL takes it as it is.
const SEPARATOR: &str = "_";

#[derive(Clone, Copy, PartialEq)]
pub enum Of {
    Pools,
    /// Pods or leases.
    PartsOfPools,
}

/// The parts of a position that a token has.
fn parts<'a>(
    listing: &Listing,
    of: Of,
    position: &'a mut Position,
) -> impl Iterator<Item = &'a mut String> + use<'a> {
    let everywhere = listing.namespace.is_none();
    let Position { namespace, pool, name } = position;
    let parts =
        [(namespace, everywhere), (pool, everywhere || listing.pool.is_none()), (name, of != Of::Pools)];
    parts.into_iter().filter_map(|(part, varies)| varies.then_some(part))
}

pub fn read(listing: &Listing, of: Of, token: &str) -> Result<Position, Error> {
    if token.is_empty() {
        return Ok(Position::default());
    }
    let fixed = |part: Option<&str>| part.unwrap_or_default().to_owned();
    let mut position =
        Position { namespace: fixed(listing.namespace), pool: fixed(listing.pool), name: String::new() };
    let mut names = token.split(SEPARATOR);
    for part in parts(listing, of, &mut position) {
        *part = names.next().filter(|name| is_name(name)).ok_or_else(check::bad_page_token)?.into();
    }
    names.next().map_or(Ok(position), |_| Err(check::bad_page_token()))
}

pub fn write(listing: &Listing, of: Of, next: Option<Position>) -> String {
    let Some(mut next) = next else { return String::new() };
    Vec::from_iter(parts(listing, of, &mut next).map(std::mem::take)).join(SEPARATOR)
}
