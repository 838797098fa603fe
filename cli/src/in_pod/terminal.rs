//! The user's own terminal.

use std::io::{self, stderr, stdin, stdout};
use std::os::fd::AsFd;

use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use warmpod_agent_client::Size;

/// While it lives, every key goes to the pod as it is typed, Ctrl-C too.
pub struct RawMode {
    before: Termios,
}

impl RawMode {
    pub fn enter() -> io::Result<RawMode> {
        let before = tcgetattr(stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(RawMode { before })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only for a terminal that is gone.
        let _ = tcsetattr(stdin(), OptionalActions::Now, &self.before);
    }
}

/// Of whichever standard stream is a terminal that knows its size.
pub fn size() -> Size {
    [stdout().as_fd(), stdin().as_fd(), stderr().as_fd()]
        .into_iter()
        .filter_map(|stream| tcgetwinsize(stream).ok())
        .map(|size| Size { cols: size.ws_col, rows: size.ws_row })
        .find(|size| size.cols > 0 && size.rows > 0)
        .unwrap_or(Size { cols: 80, rows: 24 })
}
