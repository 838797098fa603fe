//! A call in flight, with all that its tries have in common.

use std::sync::Arc;

use crate::deadline::Deadline;
use crate::shared::Shared;
use crate::upload::Upload;
use crate::{Call, Leased};

pub struct Journey<'a> {
    pub shared: &'a Arc<Shared>,
    pub call: Call<'a>,
    /// It starts as the call's.
    pub deadline: Deadline,
    pub to: Option<&'a Leased>,
    /// Whether the call keeps that lease alive.
    pub renews: bool,
    pub head: http::request::Parts,
    pub upload: Upload,
    pub hold: Hold,
}

/// How much of a response to read before it is passed on. Until then, a failure can still be made good.
#[derive(Clone, Copy)]
pub enum Hold {
    /// At most so many bytes, and only if the call can be repeated.
    Briefly(usize),
    /// All of it, which must be at most so many bytes.
    Whole(usize),
}
