//! Previews: signed, expiring URLs that open a port of a sandbox to a browser.

mod base;
mod label;
mod make;
mod order;

pub use base::Base;
pub use label::Label;
pub use make::{PATH, make};
