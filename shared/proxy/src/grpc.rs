//! The little that a proxy must know of gRPC.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};

pub const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// gRPC-Web is not: it is plain HTTP.
pub fn is_grpc(headers: &HeaderMap) -> bool {
    const TYPE: &[u8] = b"application/grpc";
    let parts = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().split_at_checked(TYPE.len()));
    parts.is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(TYPE) && matches!(rest, [] | [b'+' | b';', ..])
    })
}

pub fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = value.as_bytes().split_last()?;
    let count: u32 = std::str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count)
}

/// Rounded up, so that the pod never gives up before its caller. The format allows eight digits.
pub(crate) fn show_timeout(span: Duration) -> HeaderValue {
    const MOST: u128 = 99_999_999;
    let text = match span.as_nanos().div_ceil(1_000_000).max(1) {
        millis @ ..=MOST => format!("{millis}m"),
        millis => format!("{}S", millis.div_ceil(1000).min(MOST)),
    };
    text.try_into().expect("digits and a letter are a valid value")
}

pub(crate) fn says_unavailable(headers: &HeaderMap) -> bool {
    headers.get("grpc-status").is_some_and(|status| status == "14")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_in_every_unit_and_written_in_eight_digits() {
        let read = |text| parse_timeout(&HeaderValue::from_static(text));
        for text in ["60S", "1M", "60000m", "60000000u"] {
            assert_eq!(read(text), Some(Duration::from_secs(60)));
        }
        assert_eq!(["", "S", "5", "5s", "-5S", "99999999999999H"].map(read), [None; 6]);
        assert_eq!(show_timeout(Duration::from_micros(1500)), "2m");
        assert_eq!(show_timeout(Duration::from_secs(200_000)), "200000S");
    }

    #[test]
    fn grpc_is_recognised_by_its_content_type() {
        let is = |kind| is_grpc(&HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]));
        assert!(is("application/grpc") && is("application/grpc+proto") && is("Application/GRPC; v=1"));
        assert!(!is("application/grpc-web") && !is("text/plain") && !is_grpc(&HeaderMap::new()));
    }
}
