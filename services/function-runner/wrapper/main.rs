//! usage: warmpod-wrapper PORT OUTPUT_LIMIT COMMAND...
//!
//! The server in a function's pod. It uses only the standard library, so that it links statically and runs
//! in an image that holds nothing else.
//!
//! `POST /evaluate` runs COMMAND on the request's body. The reply's body is `warmpod-stderr-length` bytes of
//! standard error, and then standard output. `warmpod-failure` says what went wrong, if anything did.

mod http;
mod run;

use std::io::{self, BufReader};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::thread::{self, Builder};
use std::time::Duration;

use run::{Ending, Run};

const UID_VARIABLE: &str = "WARMPOD_POD_UID";
const MOST_CONNECTIONS: usize = 2048;
/// No call lasts this long, so a connection that is silent for longer has lost its peer.
const SILENCE_LIMIT: Duration = Duration::from_secs(3660);
const WRITE_LIMIT: Duration = Duration::from_secs(60);

struct Function {
    command: Vec<String>,
    /// On its input, and on its output.
    limit: usize,
    pod_uid: String,
}

fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    let port = args.next().and_then(|port| port.parse().ok());
    let limit = args.next().and_then(|limit| limit.parse().ok());
    let command = Vec::from_iter(args);
    let (Some(port), Some(limit), false) = (port, limit, command.is_empty()) else {
        eprintln!("usage: warmpod-wrapper PORT OUTPUT_LIMIT COMMAND...");
        return ExitCode::from(2);
    };
    let pod_uid = std::env::var(UID_VARIABLE).unwrap_or_default();
    // The first takes both kinds of address, where the kernel has IPv6 at all.
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    match TcpListener::bind(addresses.as_slice()) {
        Ok(listener) => serve(&listener, &Arc::new(Function { command, limit, pod_uid })),
        Err(error) => {
            eprintln!("cannot listen on port {port}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve(listener: &TcpListener, function: &Arc<Function>) -> ! {
    loop {
        let accepted = listener.accept().and_then(|(stream, _)| {
            if Arc::strong_count(function) > MOST_CONNECTIONS {
                return Err(io::Error::other("too many are open"));
            }
            let function = function.clone();
            Builder::new().spawn(move || converse(&stream, &function))
        });
        if let Err(error) = accepted {
            eprintln!("cannot take a connection: {error}");
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Goes on reading while a call runs: the end of the connection is how a caller cancels.
fn converse(stream: &TcpStream, function: &Function) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE_LIMIT))?;
    stream.set_write_timeout(Some(WRITE_LIMIT))?;
    let mut reader = BufReader::new(stream);
    let mut next = http::read(&mut reader, function.limit);
    loop {
        let request = match next {
            Ok(request) => request,
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                return http::write(stream, "400 Bad Request", &[], &[error.to_string().as_bytes()]);
            }
            Err(error) => return Err(error),
        };
        next = thread::scope(|scope| {
            let (run, canceller) = Run::new();
            Builder::new().spawn_scoped(scope, move || {
                if answer(stream, function, request, run).is_err() {
                    let _ = stream.shutdown(Shutdown::Both);
                }
            })?;
            http::read(&mut reader, function.limit).inspect_err(|_| canceller.cancel())
        });
    }
}

fn answer(stream: &TcpStream, function: &Function, request: http::Request, run: Run) -> io::Result<()> {
    let mut headers = vec![("warmpod-pod-uid", function.pod_uid.clone())];
    headers.retain(|(_, uid)| !uid.is_empty());
    match (request.method.as_str(), request.path.as_str()) {
        ("GET", "/healthz") => http::write(stream, "200 OK", &headers, &[b"ok\n"]),
        ("POST", "/evaluate") => {
            let output = run.finish(&function.command, request.body, function.limit);
            headers.push(("warmpod-stderr-length", output.stderr.len().to_string()));
            let status = match output.ending {
                Ending::Cancelled => return Ok(()),
                Ending::Success => "200 OK",
                Ending::TooLarge => "413 Content Too Large",
                Ending::Failure(why) => {
                    headers.push(("warmpod-failure", why));
                    "200 OK"
                }
            };
            http::write(stream, status, &headers, &[&output.stderr, &output.stdout])
        }
        _ => http::write(stream, "404 Not Found", &headers, &[]),
    }
}
