//! How long a probe may take to be sure.

/// Who needs the verdict. A `tcpSocket` probe takes longer, and is surer, when no caller waits for it.
#[derive(Clone, Copy, Debug)]
pub enum Urgency {
    CallerWaits,
    Background,
}
