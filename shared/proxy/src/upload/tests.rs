use std::convert::Infallible;
use std::time::Duration;

use http_body_util::{BodyExt, Full, StreamBody};

use super::*;

fn fixed() -> Deadline {
    Deadline::new(Instant::now(), None)
}

fn upload(limit: usize) -> Upload<impl Body<Data = Bytes, Error = Infallible> + Unpin> {
    let trailers = HeaderMap::from_iter([(http::header::ETAG, "end".try_into().unwrap())]);
    let pieces = [b'a', b'b', b'c'].map(|letter| Frame::data(Bytes::from(vec![letter; 1000])));
    let frames = pieces.into_iter().chain([Frame::trailers(trailers)]).map(Ok);
    Upload::streamed(StreamBody::new(futures::stream::iter(frames)), limit, fixed()).unwrap()
}

#[tokio::test]
async fn a_body_that_was_partly_sent_is_sent_again_from_its_start() {
    let upload = upload(3000);
    let mut first = upload.play(3000).unwrap();
    first.frame().await.unwrap().unwrap();
    for _ in 0..2 {
        let again = upload.play(3000).unwrap().collect().await.unwrap();
        assert_eq!(again.trailers().unwrap()["etag"], "end");
        assert_eq!(again.to_bytes(), ["a", "b", "c"].map(|letter| letter.repeat(1000)).concat());
    }
    assert!(first.frame().await.unwrap().is_err());
}

#[tokio::test]
async fn a_body_too_large_to_keep_goes_through_once() {
    let upload = upload(3000);
    let sent = upload.play(1500).unwrap().collect().await.unwrap();
    assert!(sent.trailers().is_some());
    assert_eq!(sent.to_bytes().len(), 3000);
    assert!(upload.play(1500).is_none());
}

#[tokio::test]
async fn an_answer_during_a_repeat_loses_nothing() {
    let upload = upload(2000);
    let mut first = upload.play(3000).unwrap();
    first.frame().await.unwrap().unwrap();
    let second = upload.play(3000).unwrap();
    upload.let_go();
    assert_eq!(second.collect().await.unwrap().to_bytes().len(), 3000);
}

#[tokio::test]
async fn a_body_over_the_limit_is_the_callers_fault() {
    let upload = upload(2999);
    assert!(upload.play(0).unwrap().collect().await.is_err());
    assert_eq!(upload.fault(), Some(too_large(2999)));
    assert!(Upload::streamed(Full::new(Bytes::from("abc")), 2, fixed()).is_err());
}

#[tokio::test]
async fn only_a_body_that_takes_time_puts_the_deadline_off() {
    for (length, is_put_off) in [(SMALL_BODY, false), (SMALL_BODY + 1, true)] {
        let now = Instant::now();
        let deadline = Deadline::new(now, Some(Duration::from_secs(60)));
        let upload =
            Upload::streamed(Full::new(Bytes::from(vec![0; length])), length, deadline.clone()).unwrap();
        upload.play(0).unwrap().collect().await.unwrap();
        assert_eq!(deadline.at() > now, is_put_off);
    }
}
