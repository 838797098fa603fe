//! A mesh's sidecar accepts every connection, and closes it when it finds no server behind it. So a connection
//! passes once the server has sent something, or once it has stayed open for a moment.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;

use crate::Urgency;
use crate::connection::connect;
use crate::failure::Failure;

/// For the sidecar's own work. A healthy server that says nothing makes every grant wait this long.
const BRIEF: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_millis(100);

pub async fn check(address: SocketAddr, timeout: Duration, urgency: Urgency) -> Result<(), Failure> {
    let began = Instant::now();
    let mut stream = connect(address).await?;
    let moment = moment(began.elapsed(), timeout, urgency);
    match tokio::time::timeout(moment, stream.read(&mut [0])).await {
        Ok(Ok(0) | Err(_)) => Err(Failure::Other(
            "the connection was closed at once, as by a sidecar with no server behind it".into(),
        )),
        Ok(Ok(_)) | Err(_) => Ok(()),
    }
}

/// How long the connection must stay open. It ends well within the probe's timeout, or a healthy server would fail.
fn moment(connecting: Duration, timeout: Duration, urgency: Urgency) -> Duration {
    let wanted = match urgency {
        // The close is one more round trip away, and connecting took one.
        Urgency::CallerWaits => BRIEF + connecting,
        Urgency::Background => LONGEST,
    };
    wanted.min(LONGEST).min(timeout.saturating_sub(connecting) / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_background_probe_waits_long_and_none_outlasts_its_timeout() {
        let ms = Duration::from_millis;
        assert_eq!(moment(ms(1), ms(1000), Urgency::CallerWaits), ms(3));
        assert_eq!(moment(ms(1), ms(1000), Urgency::Background), ms(100));
        assert_eq!(moment(ms(10), ms(50), Urgency::Background), ms(20));
        assert_eq!(moment(ms(40), ms(50), Urgency::CallerWaits), ms(5));
    }
}
