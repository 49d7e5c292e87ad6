//! The producer and its transactions.
//!
//! It has no polling thread. Delivery reports are counted here, before any call that would wait
//! for them, because rdkafka's own flush rounds every wait up to 100 ms.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam::channel;
use jiff::Timestamp;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message, TopicPartitionList};
use tracing::warn;

use super::client::{self, Listener, REQUEST_TIMEOUT, persist};
use super::{Destination, access, properties};
use crate::config::{Config, Delivery};
use crate::stage::{Failure, Outcome, Record};

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const OFFSETS_TIMEOUT: Duration = Duration::from_secs(5);
const SHORTEST_WAIT: Duration = Duration::from_micros(200);
const LONGEST_WAIT: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Context {
    listener: Listener,
    reports: AtomicU64,
    /// The first message that was not delivered: its topic, and why.
    undelivered: Mutex<Option<(String, KafkaError)>>,
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.listener.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.listener.error(&error, reason);
    }
}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, report: &DeliveryResult, (): ()) {
        self.listener.count_event();
        self.reports.fetch_add(1, Ordering::Relaxed);
        if let Err((error, message)) = report {
            let mut first = self.undelivered.lock().expect("no holder of the lock can panic");
            first.get_or_insert_with(|| (message.topic().into(), error.clone()));
        }
    }
}

pub struct Writer {
    properties: ClientConfig,
    producer: Arc<BaseProducer<Context>>,
    destination: Arc<Destination>,
    is_transactional: bool,
    in_transaction: bool,
    sent: u64,
}

impl Writer {
    pub fn connect(config: &Config, destination: Arc<Destination>) -> Result<Self> {
        let properties = properties::producer(&config.kafka, &destination)?;
        let is_transactional = config.kafka.delivery == Delivery::ExactlyOnce;
        let producer = Arc::new(start_producer(&properties, is_transactional)?);
        let writer = Self {
            properties,
            producer,
            destination,
            is_transactional,
            in_transaction: false,
            sent: 0,
        };
        // Otherwise the first record could wait a second for the topic's metadata.
        writer.is_reachable();
        Ok(writer)
    }

    pub fn check_access(&self) -> Result<()> {
        let mut topics =
            [&self.destination.output].into_iter().chain(&self.destination.dead_letters);
        topics.try_for_each(|topic| {
            access::require(self.producer.client(), access::WRITE, &topic.name)
        })
    }

    pub fn send(&mut self, record: &Record, outcome: &Outcome) -> Result<(), Failure> {
        self.begin()?;
        let outgoing = self.destination.address(record, outcome, Timestamp::now().as_millisecond());
        let outgoing =
            outgoing.ok_or_else(|| Failure::Fatal(anyhow!("there is no dead-letter topic")))?;
        let headers = OwnedHeaders::new_with_capacity(outgoing.headers.len());
        let add = |headers: OwnedHeaders, (key, value): &(&str, Option<_>)| {
            headers.insert(Header::<&[u8]> {
                key,
                value: Option::<std::borrow::Cow<[u8]>>::as_deref(value),
            })
        };
        let mut message = BaseRecord {
            topic: outgoing.topic,
            partition: outgoing.partition,
            payload: outgoing.value,
            key: outgoing.key,
            timestamp: outgoing.timestamp_ms,
            headers: Some(outgoing.headers.iter().fold(headers, add)),
            delivery_opaque: (),
        };
        while let Err((error, unsent)) = self.producer.send(message) {
            if client::code(&error) != Some(Code::QueueFull) {
                return Err(self.write_failure(outgoing.topic, error));
            }
            let reports = self.reports();
            self.wait_until(|| self.reports() > reports);
            message = unsent;
        }
        self.sent += 1;
        // A backlog keeps the consumer busy, and reports hold their messages until they are served.
        if self.sent.is_multiple_of(256) {
            self.serve_reports();
        }
        Ok(())
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        self.wait_until(|| self.reports() == self.sent);
        match self.take_undelivered() {
            Some((topic, error)) => Err(self.write_failure(&topic, error)),
            None => Ok(()),
        }
    }

    pub fn commit(
        &mut self,
        offsets: TopicPartitionList,
        membership: ConsumerGroupMetadata,
    ) -> Result<(), Failure> {
        self.begin()?;
        // This call never returns if the group's coordinator has just left the cluster. It gets a
        // thread of its own, so that it can be left behind with its producer.
        let ((reply, answer), producer) = (channel::bounded(1), Arc::clone(&self.producer));
        thread::spawn(move || {
            let outcome =
                producer.send_offsets_to_transaction(&offsets, &membership, OFFSETS_TIMEOUT);
            drop(producer);
            reply.send(outcome)
        });
        let sent = answer.recv_timeout(OFFSETS_TIMEOUT);
        sent.map_err(|_| Failure::Passing(anyhow!("the group's coordinator does not answer")))?
            .and_then(|()| until_decided(|| self.producer.commit_transaction(REQUEST_TIMEOUT)))
            .map_err(client::failure)?;
        self.in_transaction = false;
        Ok(())
    }

    /// A successor with the same id makes the broker finish or abort what this producer left, and
    /// fences whatever it still has on the way. That covers abortable and fatal errors alike.
    pub fn end_failed_transaction(&mut self) -> Result<()> {
        if std::mem::take(&mut self.in_transaction) {
            let successor = Arc::new(start_producer(&self.properties, true)?);
            let failed = std::mem::replace(&mut self.producer, successor);
            self.sent = 0;
            // Closing a client can take as long as an outage.
            thread::spawn(move || drop(failed));
        }
        Ok(())
    }

    pub fn serve_reports(&self) {
        let listener = &self.producer.context().listener;
        let mut events = None;
        while events.replace(listener.events()) != Some(listener.events()) {
            self.producer.poll(Duration::ZERO);
        }
    }

    pub fn is_reachable(&self) -> bool {
        self.producer
            .client()
            .fetch_metadata(Some(&self.destination.output.name), PROBE_TIMEOUT)
            .is_ok()
    }

    fn begin(&mut self) -> Result<(), Failure> {
        if self.is_transactional && !std::mem::replace(&mut self.in_transaction, true) {
            self.producer.begin_transaction().map_err(client::failure)?;
        }
        Ok(())
    }

    fn reports(&self) -> u64 {
        self.producer.context().reports.load(Ordering::Relaxed)
    }

    fn take_undelivered(&self) -> Option<(String, KafkaError)> {
        self.producer.context().undelivered.lock().expect("no holder of the lock can panic").take()
    }

    fn wait_until(&self, is_done: impl Fn() -> bool) {
        let mut wait = SHORTEST_WAIT;
        self.serve_reports();
        while !is_done() {
            thread::sleep(wait);
            wait = wait.mul_f32(1.25).min(LONGEST_WAIT);
            self.serve_reports();
        }
    }

    fn write_failure(&self, topic: &str, error: KafkaError) -> Failure {
        let is_missing =
            matches!(client::code(&error), Some(Code::UnknownPartition | Code::UnknownTopic));
        let kind = if is_missing || client::is_refusal(&error) {
            Failure::Fatal
        } else {
            Failure::Passing
        };
        let fatal = self.producer.client().fatal_error().map(|(_, reason)| reason);
        kind(anyhow!(
            "cannot write to topic {topic}: {}",
            fatal.unwrap_or_else(|| error.to_string())
        ))
    }
}

impl Drop for Writer {
    /// An open transaction would hold up the output's readers until it timed out.
    fn drop(&mut self) {
        if self.in_transaction && self.reports() == self.sent {
            _ = self.producer.abort_transaction(PROBE_TIMEOUT);
        }
    }
}

fn start_producer(
    properties: &ClientConfig,
    is_transactional: bool,
) -> Result<BaseProducer<Context>> {
    let create = || properties.create_with_context::<_, BaseProducer<Context>>(Context::default());
    let mut first = Some(create()?);
    persist("start transactions", || {
        let producer = first.take().map_or_else(create, Ok)?;
        if is_transactional {
            until_decided(|| producer.init_transactions(REQUEST_TIMEOUT))?;
        }
        Ok(producer)
    })
    .map_err(|error| match error.downcast_ref().and_then(client::code) {
        Some(Code::TransactionalIdAuthorizationFailed) => {
            let id = properties.get("transactional.id").unwrap_or_default();
            let prefix = id.trim_end_matches(|c: char| c.is_ascii_hexdigit());
            anyhow!("no ACL gives this user Write on transactional ids with the prefix {prefix}")
        }
        _ => error,
    })
}

/// A transactional call whose outcome is unknown must be asked again, and nothing else.
fn until_decided(mut call: impl FnMut() -> KafkaResult<()>) -> KafkaResult<()> {
    loop {
        match call() {
            Err(KafkaError::Transaction(error)) if error.is_retriable() => {
                warn!("waiting for the transaction's coordinator: {error}");
                thread::sleep(LONGEST_WAIT);
            }
            decided => return decided,
        }
    }
}
