//! The Filesystem service, and /files.

use crate::error::{Code, Result};
use crate::http::{Request, Response};

#[derive(Default)]
pub struct Files {}

impl Files {
    pub async fn call(&'static self, method: &str, _request: Request) -> Result<Response> {
        Err(Code::Unimplemented.because(format!("the Filesystem service has no method {method}")))
    }

    pub async fn download(&'static self, request: Request) -> Result<Response> {
        self.call("download", request).await
    }

    pub async fn upload(&'static self, request: Request) -> Result<Response> {
        self.call("upload", request).await
    }
}
