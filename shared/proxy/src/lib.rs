//! Sends calls to a shared pool's pods, holding leases as a pool holds connections.
