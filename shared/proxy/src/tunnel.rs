//! Passing bytes both ways after a 101.

use std::io;
use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::deadline::Deadline;
use crate::tenancy::Tenancy;

/// An end that has closed may be gone or still be listening, and a proxy in between may hide which.
const HALF_CLOSED_LIMIT: Duration = Duration::from_secs(30);
/// How often a quiet tunnel looks whether an end has been reset.
const LOOK_EVERY: Duration = Duration::from_secs(10);
const BUFFER: usize = 8 << 10;

/// How long a tunnel may be silent once one end has closed. The agent's carry any TCP, in which a client may close its
/// side and then wait long for the answer.
pub fn half_closed_limit(silence: Option<Duration>, is_agents: bool) -> Duration {
    let silence = silence.unwrap_or(HALF_CLOSED_LIMIT);
    if is_agents { silence } else { silence.min(HALF_CLOSED_LIMIT) }
}

/// One direction. `note` hears of each piece, and of the end as an empty one.
async fn pump(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    note: impl Fn(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        if let Ok(length) = timeout(LOOK_EVERY, from.read(&mut buffer)).await {
            let piece = &buffer[..length?];
            note(piece);
            if piece.is_empty() {
                return to.shutdown().await;
            }
            to.write_all(piece).await?;
        }
        // Nothing reads from an end that has closed, so only this shows that TCP's keepalive has found it gone.
        to.flush().await?;
    }
}

/// Ends when both ends have closed, or one has and the other is silent for `half_closed_limit`.
pub async fn pass(caller: OnUpgrade, pod: OnUpgrade, tenancy: &Tenancy, half_closed_limit: Duration) {
    let Ok((caller, pod)) = tokio::try_join!(caller, pod) else { return };
    let (deadline, closed, heard) =
        (Deadline::new(Instant::now(), Some(half_closed_limit)), Notify::new(), Notify::new());
    let note = |bytes: &[u8]| {
        deadline.note_progress();
        if bytes.is_empty() {
            closed.notify_one();
        }
    };
    let ((from_caller, to_caller), (from_pod, to_pod)) =
        (split(TokioIo::new(caller)), split(TokioIo::new(pod)));
    let outward = pump(from_pod, to_caller, |bytes| {
        note(bytes);
        heard.notify_one();
    });
    let given_up = async {
        loop {
            tokio::select! {
                biased;
                _ = tenancy.given_up() => break,
                () = heard.notified() => {}
            }
        }
    };
    let left_half_closed = async {
        closed.notified().await;
        deadline.passed().await;
    };
    // An error is the two ends' affair: each sees its connection close.
    tokio::select! {
        _ = futures::future::try_join(pump(from_caller, to_pod, note), outward) => {}
        () = given_up => {}
        () = left_half_closed => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_tunnel_may_stay_half_closed_for_long() {
        let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
        assert_eq!(half_closed_limit(Some(hour), true), hour);
        assert_eq!(half_closed_limit(Some(hour), false), HALF_CLOSED_LIMIT);
        assert_eq!(half_closed_limit(Some(second), false), second);
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_answer_passes_whole_and_then_its_end() {
        let ((mut pod, from), (to, mut caller)) = (tokio::io::duplex(4), tokio::io::duplex(4));
        let answer = async move {
            tokio::time::sleep(LOOK_EVERY * 10).await;
            pod.write_all(b"a late answer").await
        };
        let mut got = String::new();
        tokio::try_join!(answer, pump(from, to, |_| ()), caller.read_to_string(&mut got)).unwrap();
        assert_eq!(got, "a late answer");
    }
}
