//! Why an exchange with a pod failed.

use std::time::Duration;

use warmpod_model::show_duration;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("no answer within {}", show_duration(*.0))]
    Timeout(Duration),
    #[error("connection refused")]
    Refused,
    #[error("{0}")]
    Other(String),
}

impl Failure {
    pub fn of(error: impl std::error::Error) -> Failure {
        Failure::Other(warmpod_runtime::describe(&error))
    }
}
