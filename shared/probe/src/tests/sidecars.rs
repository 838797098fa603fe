use super::*;

/// The verdict on a server that says this, and closes.
async fn closing(greeting: &'static str, resets: bool) -> Result<(), String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    // It shares the probe's thread, so it has closed before the probe's timer is looked at.
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(greeting.as_bytes()).await.unwrap();
        if resets {
            stream.set_zero_linger().unwrap();
        }
    });
    patiently(Check::Tcp, address).await
}

#[tokio::test]
async fn a_connection_that_is_closed_at_once_fails() {
    assert!(closing("", false).await.unwrap_err().contains("closed at once"));
    assert!(closing("", true).await.is_err());
}

#[tokio::test]
async fn a_server_that_greets_and_closes_passes() {
    assert_eq!(closing("220 ready\r\n", false).await, Ok(()));
}
