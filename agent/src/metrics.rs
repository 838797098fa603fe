//! What the container uses.

use crate::error::{Code, Result};
use crate::http::Response;

#[derive(Default)]
pub struct Metrics {}

impl Metrics {
    pub async fn reply(&'static self) -> Result<Response> {
        Err(Code::Unimplemented.because("the agent has no metrics"))
    }
}
