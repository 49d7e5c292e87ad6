//! What all of our clients share: logging, and the line between errors that pass and errors that stay.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use tracing::{debug, warn};

use crate::stage::Failure;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// An outage gives an error for every attempt to reach every broker.
const WARNING_INTERVAL: Duration = Duration::from_secs(5);

/// Takes a client's logs and errors.
#[derive(Default)]
pub struct Listener {
    events: AtomicU64,
    last_warning: Mutex<Option<Instant>>,
}

impl Listener {
    /// Rises with each event that a poll serves. rdkafka's polls do not say whether they did.
    pub fn events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }

    pub fn count_event(&self) {
        self.events.fetch_add(1, Ordering::Relaxed);
    }

    pub fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.count_event();
        // A failed connection also arrives as an error.
        match level as i32 <= RDKafkaLogLevel::Warning as i32 && facility != "FAIL" {
            true if facility != "CONFWARN" => warn!("Kafka: {message}"),
            _ => debug!("Kafka: {facility}: {message}"),
        }
    }

    pub fn error(&self, error: &KafkaError, reason: &str) {
        self.count_event();
        let mut last = self.last_warning.lock().expect("no holder of the lock can panic");
        if is_refusal(error) || last.is_none_or(|last| last.elapsed() > WARNING_INTERVAL) {
            *last = Some(Instant::now());
            warn!("Kafka: {reason}");
        }
    }
}

pub fn code(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        _ => error.rdkafka_error_code(),
    }
}

/// Errors that only an operator can end.
pub fn is_refusal(error: &KafkaError) -> bool {
    matches!(
        code(error),
        Some(
            Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::TransactionalIdAuthorizationFailed
                | Code::FencedInstanceId
                | Code::InvalidGroupId
                | Code::InvalidSessionTimeout
                | Code::InconsistentGroupProtocol
                | Code::InvalidTransactionTimeout
                | Code::UnsupportedFeature
                | Code::UnsupportedVersion
                | Code::MessageSizeTooLarge
                | Code::InvalidRecord
                | Code::InvalidTimestamp
                | Code::BadMessage
                | Code::BadCompression
                | Code::NotImplemented
        )
    )
}

pub fn failure(error: KafkaError) -> Failure {
    let kind = if is_refusal(&error) { Failure::Fatal } else { Failure::Passing };
    kind(anyhow!(error.to_string()))
}

/// Repeats a request until it is answered or refused.
pub fn persist<T>(what: &str, mut request: impl FnMut() -> KafkaResult<T>) -> anyhow::Result<T> {
    loop {
        match request() {
            Ok(answer) => return Ok(answer),
            Err(error) if is_refusal(&error) => {
                return Err(anyhow!(error).context(format!("cannot {what}")));
            }
            Err(error) => warn!("cannot {what} yet: {error}"),
        }
        thread::sleep(RETRY_DELAY);
    }
}
