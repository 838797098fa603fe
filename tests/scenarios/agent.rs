//! Pools with an agent.
