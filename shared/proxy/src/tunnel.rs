//! Passing bytes both ways after a 101.

use std::time::Duration;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::io::InspectReader;

use crate::deadline::Deadline;
use crate::tenancy::Tenancy;

/// An end that has closed may be gone or still be listening, and only a write would tell.
const HALF_CLOSED_LIMIT: Duration = Duration::from_secs(30);

/// Ends when both ends have closed, or one has and the other is silent.
pub async fn pass(caller: OnUpgrade, pod: OnUpgrade, tenancy: &Tenancy, silence: Option<Duration>) {
    let Ok((caller, pod)) = tokio::try_join!(caller, pod) else { return };
    let silence = silence.map_or(HALF_CLOSED_LIMIT, |silence| silence.min(HALF_CLOSED_LIMIT));
    let (deadline, closed, heard) =
        (Deadline::new(Instant::now(), Some(silence)), Notify::new(), Notify::new());
    let note = |bytes: &[u8]| {
        deadline.note_progress();
        if bytes.is_empty() {
            closed.notify_one();
        }
    };
    let mut caller = InspectReader::new(TokioIo::new(caller), note);
    let mut pod = InspectReader::new(TokioIo::new(pod), |bytes| {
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
        _ = tokio::io::copy_bidirectional(&mut caller, &mut pod) => {}
        () = given_up => {}
        () = left_half_closed => {}
    }
}
