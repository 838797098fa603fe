mod repeats;
mod subject;

use std::marker::PhantomData;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use futures::stream::ReadyChunks;
use futures::{Stream, StreamExt};
use warmpod_runtime::metrics::{self, Counter, Gauge, Histogram};
use warmpod_runtime::telemetry::TRACEPARENT;

use self::repeats::Repeats;
use self::subject::OnSubject;
use crate::streams::{CHANGES, FACTS};
use crate::{Bus, Error, News};

const BATCH: usize = 64;
/// What a dead or paused replica had taken goes to another after this.
const ACK_WAIT: Duration = Duration::from_secs(5);
/// A consumer that has been given nothing for this long is checked.
const QUIET: Duration = Duration::from_secs(5);

static MALFORMED: LazyLock<Counter> = LazyLock::new(|| {
    metrics::register("bus_malformed", "Messages that were set aside as unusable", Counter::default())
});
static LAG: LazyLock<Histogram> = LazyLock::new(|| {
    metrics::register("bus_lag_seconds", "From a message's storing to its handling", metrics::histogram())
});
static PENDING: LazyLock<Gauge> = LazyLock::new(|| {
    metrics::register("bus_pending", "Messages that wait for this service", Gauge::default())
});

pub struct Delivery<M> {
    pub message: M,
    /// The sender's traceparent.
    pub trace: String,
}

/// Messages that are delivered again unless acknowledged.
pub struct Batch<M> {
    pub deliveries: Vec<Delivery<M>>,
    raw: Vec<async_nats::jetstream::Message>,
}

/// One replica's share of a durable consumer.
pub struct Consumer<M> {
    bus: Bus,
    name: &'static str,
    messages: Option<ReadyChunks<pull::Stream>>,
    repeats: Repeats,
    kind: PhantomData<fn() -> M>,
}

/// Counts and logs a message that cannot be used, so that the consumer can go on.
pub fn set_aside(why: &dyn std::fmt::Display) {
    MALFORMED.inc();
    tracing::warn!(%why, "set a message aside");
}

fn decode<M: OnSubject>(raw: &async_nats::Message) -> Option<Delivery<M>> {
    let trace =
        raw.headers.as_ref().and_then(|headers| headers.get(TRACEPARENT)).map_or("", |value| value.as_str());
    let message =
        subject::decode(&raw.subject, &raw.payload, trace).inspect_err(|why| set_aside(why)).ok()?;
    Some(Delivery { message, trace: trace.into() })
}

impl Bus {
    /// The replicas that use one name share its messages.
    pub fn consumer<M: OnSubject>(&self, name: &'static str) -> Consumer<M> {
        LazyLock::force(&MALFORMED);
        LazyLock::force(&LAG);
        LazyLock::force(&PENDING);
        Consumer { bus: self.clone(), name, messages: None, repeats: Repeats::default(), kind: PhantomData }
    }

    /// All news from now on, for this replica alone, less what it misses while disconnected.
    pub async fn news(&self) -> Result<impl Stream<Item = News> + use<>, Error> {
        let subscriber = self.client.subscribe(CHANGES.subjects()).await.map_err(Error::of)?;
        Ok(subscriber.filter_map(|raw| std::future::ready(decode(&raw).map(|delivery| delivery.message))))
    }
}

impl<M: OnSubject> Consumer<M> {
    /// Waits for messages, through any outage. It makes the stream and the consumer again if they are lost.
    pub async fn next(&mut self) -> Batch<M> {
        loop {
            match self.pull().await {
                Ok(raw) => {
                    let new = raw.iter().filter(|raw| {
                        raw.info().map_or(true, |info| {
                            self.repeats.is_new(info.stream_sequence, info.published.into())
                        })
                    });
                    return Batch { deliveries: new.filter_map(|raw| decode(raw)).collect(), raw };
                }
                Err(error) => tracing::warn!(%error, consumer = self.name, "cannot consume; will try again"),
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn pull(&mut self) -> Result<Vec<async_nats::jetstream::Message>, Error> {
        let mut messages = match self.messages.take() {
            Some(messages) => messages,
            None => self.subscribe().await?,
        };
        let chunk = loop {
            match tokio::time::timeout(QUIET, messages.next()).await {
                Ok(chunk) => break chunk.ok_or(Error("the subscription ended".into()))?,
                Err(_) => self.discard_if_ahead().await?,
            }
        };
        let raw: Vec<_> = chunk.into_iter().collect::<Result<_, _>>().map_err(Error::of)?;
        self.messages = Some(messages);
        for info in raw.iter().filter_map(|message| message.info().ok()) {
            LAG.observe(SystemTime::from(info.published).elapsed().unwrap_or_default().as_secs_f64());
            PENDING.set(info.pending as f64);
        }
        Ok(raw)
    }

    /// A server that crashed can start a stream's sequence again and keep its consumer's. The consumer would then get
    /// nothing until as many messages had been sent as ever before.
    async fn discard_if_ahead(&self) -> Result<(), Error> {
        let stream = self.bus.jetstream.get_stream_no_info(M::STREAM.name).await.map_err(Error::of)?;
        // In this order, so that a message that comes between the two does not look like that.
        let delivered = stream.consumer_info(self.name).await.map_err(Error::of)?.delivered.stream_sequence;
        let last = stream.get_info().await.map_err(Error::of)?.state.last_sequence;
        if delivered <= last {
            return Ok(());
        }
        stream.delete_consumer(self.name).await.map_err(Error::of)?;
        Err(Error(format!("its stream has gone back from message {delivered} to {last}, so it starts anew")))
    }

    async fn subscribe(&self) -> Result<ReadyChunks<pull::Stream>, Error> {
        self.bus.ensure_streams().await?;
        let config = pull::Config {
            durable_name: Some(self.name.into()),
            // Old news is of no use: a service starts by reading Postgres.
            deliver_policy: if M::STREAM.name == FACTS.name {
                DeliverPolicy::All
            } else {
                DeliverPolicy::New
            },
            ack_policy: AckPolicy::Explicit,
            ack_wait: ACK_WAIT,
            ..pull::Config::default()
        };
        let stream = self.bus.jetstream.get_stream_no_info(M::STREAM.name).await.map_err(Error::of)?;
        let consumer = stream.get_or_create_consumer(self.name, config).await.map_err(Error::of)?;
        let pulls = consumer
            .stream()
            .max_messages_per_batch(2 * BATCH)
            .expires(ACK_WAIT)
            .heartbeat(Duration::from_secs(2));
        Ok(pulls.messages().await.map_err(Error::of)?.ready_chunks(BATCH))
    }
}

impl<M> Batch<M> {
    pub async fn ack(self) {
        for message in self.raw {
            // A lost acknowledgement only repeats the message.
            let _ = tokio::time::timeout(ACK_WAIT, message.ack()).await;
        }
    }
}
