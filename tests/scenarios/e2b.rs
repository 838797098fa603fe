//! E2B's SDKs against the adapter.
