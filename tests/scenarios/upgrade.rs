//! What the released build stored opens in this one.
