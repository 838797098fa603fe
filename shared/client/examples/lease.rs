//! Leases a pod of the pool `sandboxes`, holds it for five seconds, and gives it back.

use std::time::Duration;

use warmpod_client::{Acquire, Client, Config, Error};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let client = Client::new(Config::from_env())?;
    let lease = client.acquire("sandboxes", Acquire::default().wait(Duration::from_secs(10))).await?;
    println!("the pod is at {}", lease.address);

    let mut hold = client.hold(lease);
    tokio::select! {
        () = tokio::time::sleep(Duration::from_secs(5)) => {}
        news = hold.changed() => println!("something happened to it: {:?}", news?.notice_messages),
    }
    hold.release().await.map(drop)
}
