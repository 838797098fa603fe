//! What the calls share.

use moka::sync::Cache;
use warmpod_client::Client;
use warmpod_proxy::Proxy;

use crate::directory::Directory;
use crate::keys_file::KeysFile;
use crate::sandbox::Size;

/// All that it remembers can be read again, so any replica serves any call.
pub struct Adapter {
    pub client: Client,
    pub proxy: Proxy,
    pub keys: KeysFile,
    pub domain: String,
    pub is_tls: bool,
    pub directory: Directory,
    /// By lease.
    pub sizes: Cache<String, Size>,
    /// Without a collector a call gets no span, which would be a good part of its cost.
    pub traces: bool,
}
