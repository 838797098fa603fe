//! Drives the built agent over loopback. Run `cargo build --release --examples` first, and run these as root.

mod commands;
mod files;
mod harness;
mod hostile;
mod init;
mod lease;
mod leftovers;
mod recycled;
mod recycling;
mod reply;
mod terminals;
mod transfers;
mod tunnels;
mod users;
mod watchers;
