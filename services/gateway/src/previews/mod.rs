//! Previews: signed, expiring URLs that open a port of a sandbox to a browser.

mod base;
mod label;
mod make;
mod order;
mod serve;

pub use base::Base;
pub use make::PATH;
