//! Pools with `recycle`.

mod lives;
mod reach;

use crate::agent::shell;
use crate::prelude::*;
