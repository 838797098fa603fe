//! The store against Postgres alone. Each test has a database of its own.

mod bed;
mod calls;
mod continuity;
mod explanations;
mod grants;
mod history;
mod leases;
mod list_filters;
mod lists;
mod migrations;
mod past;
mod plans;
mod pools;
mod queries;
mod recycling;
mod sizing;
mod stock;
mod turns;
mod usage;
mod verdicts;
