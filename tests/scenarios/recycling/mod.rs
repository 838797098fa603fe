//! Pools with `recycle`.

mod lives;

use crate::agent::shell;
use crate::prelude::*;
