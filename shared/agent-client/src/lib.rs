//! Calls the agent in a leased pod.
