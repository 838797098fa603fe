//! The store against Postgres alone. Each test has a database of its own.

mod bed;
mod queries;
