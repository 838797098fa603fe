//! Previews, in a real browser.
