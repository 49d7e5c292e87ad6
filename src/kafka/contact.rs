//! The first contact with the brokers, and in one line why it fails.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use tracing::{debug, warn};

use super::client::REQUEST_TIMEOUT;
use super::properties;
use crate::config::Config;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(1);
const TLS_ALERT: &str = "SSL alert number";

/// A client that has had an answer. A refusal is never tried again.
pub fn connect(
    config: &Config,
    mut keep_waiting: impl FnMut() -> bool,
) -> Result<BaseConsumer<Context>> {
    let client: BaseConsumer<Context> =
        properties::admin(&config.kafka)?.create_with_context(Context::default())?;
    let mut last_warning = None::<Instant>;
    while let Err(error) = client.fetch_metadata(Some(&config.output.topic), ATTEMPT_TIMEOUT) {
        while client.poll(Duration::from_millis(50)).is_some() {}
        let problem =
            client.context().problem.lock().expect("no holder of the lock can panic").clone();
        let (is_refusal, cause) = problem.unwrap_or((false, error.to_string()));
        let message =
            format!("cannot connect to {}: {}", config.kafka.brokers.join(","), explain(&cause));
        ensure!(!is_refusal && keep_waiting(), message);
        if last_warning.is_none_or(|last| last.elapsed() > REQUEST_TIMEOUT) {
            last_warning = Some(Instant::now());
            warn!("{message}; still trying");
        }
    }
    Ok(client)
}

/// librdkafka's reason, after what to do about it.
fn explain(cause: &str) -> String {
    let remedies = [
        (
            "certificate verify failed",
            "the certificate is not trusted, or names another host; check ssl.ca.location",
        ),
        (TLS_ALERT, "TLS is refused; check ssl.certificate.location and ssl.key.location"),
        (
            "Failed to acquire SASL OAUTHBEARER token",
            "no token is given; check sasl.oauthbearer.token.endpoint.url, .client.id and .client.secret",
        ),
        (
            "SASL authentication error",
            "the credentials are refused; check sasl.username and sasl.password, or the token's claims",
        ),
        ("APIVERSION_QUERY", "the broker hangs up; check security.protocol"),
        ("Unsupported SASL mechanism", "check sasl.mechanism"),
    ];
    let cause = cause.split_whitespace().collect::<Vec<_>>().join(" ");
    match remedies.iter().find(|(symptom, _)| cause.contains(symptom)) {
        Some((_, remedy)) => format!("{remedy} ({cause})"),
        None => cause,
    }
}

/// Keeps the reason why connecting fails, and whether waiting is pointless.
#[derive(Default)]
pub struct Context {
    problem: Mutex<Option<(bool, String)>>,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        debug!("Kafka: {facility}: {message}");
        // A broker that only hangs up raises no error.
        if facility == "FAIL" {
            let mut problem = self.problem.lock().expect("no holder of the lock can panic");
            problem.get_or_insert((false, message.into()));
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        let mut problem = self.problem.lock().expect("no holder of the lock can panic");
        if code != Some(Code::AllBrokersDown) && !matches!(*problem, Some((true, _))) {
            // Under TLS 1.3 a client's certificate is refused only after the handshake.
            let is_refusal = matches!(code, Some(Code::Authentication | Code::SSL))
                || reason.contains(TLS_ALERT);
            *problem = Some((is_refusal, reason.into()));
        }
    }
}

impl ConsumerContext for Context {}
