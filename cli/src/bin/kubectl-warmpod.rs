//! `kubectl warmpod`: kubectl runs a program of this name, and this runs the `warmpod` that is installed beside it.

use std::env::{args_os, current_exe};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let error = match current_exe().and_then(std::fs::canonicalize) {
        Ok(own) => Command::new(own.with_file_name("warmpod")).args(args_os().skip(1)).exec(),
        Err(error) => error,
    };
    eprintln!("error: cannot run the warmpod that should be beside kubectl-warmpod: {error}");
    ExitCode::FAILURE
}
