//! Bounds the memory that the process spends on being able to repeat calls.

use std::sync::atomic::{AtomicUsize, Ordering};

const BUDGET: usize = 128 << 20;
/// A small piece costs more than its bytes.
const LEAST_PIECE: usize = 128;

static SPENT: AtomicUsize = AtomicUsize::new(0);

/// A part of the budget, which returns when this is dropped.
#[derive(Default)]
pub struct Share(usize);

impl Share {
    /// Counts a piece, and returns whether the share is still within `limit` and all shares within the budget.
    pub fn add(&mut self, bytes: usize, limit: usize) -> bool {
        let bytes = bytes.max(LEAST_PIECE);
        self.0 += bytes;
        SPENT.fetch_add(bytes, Ordering::Relaxed) + bytes <= BUDGET && self.0 <= limit
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.0 > 0 {
            SPENT.fetch_sub(self.0, Ordering::Relaxed);
        }
    }
}
