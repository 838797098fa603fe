//! The signals that warmpod gets, and the exit codes that stand for them.

use std::io;

use futures::stream::{BoxStream, select_all};
use futures::{Stream, StreamExt};
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};

/// From now on these signals come on the stream, and no longer end the process.
pub fn catch(signals: &[Signal]) -> io::Result<impl Stream<Item = Signal> + Unpin + use<>> {
    let listen = |&which: &Signal| -> io::Result<BoxStream<'static, Signal>> {
        let mut listener = signal(SignalKind::from_raw(which as i32))?;
        Ok(futures::stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| which).boxed())
    };
    Ok(select_all(signals.iter().map(listen).collect::<io::Result<Vec<_>>>()?))
}

pub fn killed_by(signal: i32) -> u8 {
    128 + signal as u8
}
