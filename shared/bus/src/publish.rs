use async_nats::HeaderMap;
use async_nats::connection::State;
use warmpod_runtime::telemetry::TRACEPARENT;

use crate::connection::DEADLINE;
use crate::metrics::FAILURES;
use crate::{Bus, Error, Message};

impl Bus {
    /// Publishes under the current span's trace, and waits until JetStream has the message.
    pub async fn publish<M: Message>(&self, message: M) -> Result<(), Error> {
        self.publish_all(&[(message, warmpod_runtime::telemetry::current())]).await
    }

    /// Publishes in order, each message with its traceparent. After an error, any of them may be stored.
    pub async fn publish_all<M: Message>(&self, messages: &[(M, String)]) -> Result<(), Error> {
        if self.client.connection_state() != State::Connected {
            FAILURES.inc();
            return Err(Error("not connected".into()));
        }
        let sent = tokio::time::timeout(DEADLINE, self.send(messages)).await;
        let sent = sent.unwrap_or_else(|_| Err(Error(format!("no confirmation within {DEADLINE:?}"))));
        if sent.is_err() {
            FAILURES.inc();
            // The server may have lost its storage.
            self.ensure_streams().await?;
        }
        sent
    }

    async fn send<M: Message>(&self, messages: &[(M, String)]) -> Result<(), Error> {
        let mut confirmations = Vec::new();
        for (message, trace) in messages {
            let mut headers = HeaderMap::new();
            if !trace.is_empty() && trace.bytes().all(|byte| byte.is_ascii_graphic()) {
                headers.insert(TRACEPARENT, trace.as_str());
            }
            if let Some(id) = message.id() {
                headers.insert(async_nats::header::NATS_MESSAGE_ID, id);
            }
            let subject = format!("{}.{}", M::STREAM.prefix, message.topic());
            let publish = self.jetstream.publish_with_headers(subject, headers, message.encode().into());
            confirmations.push(publish.await.map_err(Error::of)?);
        }
        for confirmation in confirmations {
            confirmation.await.map_err(Error::of)?;
        }
        Ok(())
    }
}
