//! Pools with `recycle`.

mod leftovers;
mod lives;
mod reach;

use crate::agent::shell;
use crate::prelude::*;
