//! The store against Postgres alone. Each test has a database of its own.

mod bed;
mod continuity;
mod history;
mod lists;
mod migrations;
mod past;
mod queries;
