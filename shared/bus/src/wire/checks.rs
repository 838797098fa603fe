//! What makes a message that was decoded unfit for use.

pub const UNKNOWN: &str = "it is empty, or of a kind that this release does not know";

/// Names and UIDs go into the API server's URLs.
pub fn name(text: String) -> Result<String, String> {
    if warmpod_model::is_name(&text) {
        Ok(text)
    } else {
        Err("it has a name or a UID that Kubernetes cannot have given".into())
    }
}
