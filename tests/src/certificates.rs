//! Certificates for the tests' servers and clients.

use std::path::Path;

use crate::cluster;

/// Writes the roots `ca.crt` and `stranger.crt`. The first signs `client.crt`, `server.crt` for 127.0.0.1 alone,
/// `localhost.crt` for that name and both of its addresses, and `wildcard.crt` for the names under `sandboxes.test`.
/// Each has its `.key` beside it.
pub fn make_certificates(folder: &Path) {
    let script = r#"
        cd "$0"
        new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj "/CN=$1" \
            -keyout "$1.key" -out "$1.crt" "${@:2}"; }
        signed=(-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE)
        new ca; new stranger; new client "${signed[@]}"
        new server "${signed[@]}" -addext subjectAltName=IP:127.0.0.1
        new localhost "${signed[@]}" -addext subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1
        new wildcard "${signed[@]}" -addext 'subjectAltName=DNS:*.sandboxes.test'
        chmod a+r ./*.crt ./*.key"#;
    cluster::run("bash", &["-ec", script, &folder.to_string_lossy()]);
}
