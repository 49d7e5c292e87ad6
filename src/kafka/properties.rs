//! librdkafka's properties: our defaults, then the user's, but never one that breaks the guarantee.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};
use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use super::Destination;
use crate::config::{self, Delivery, Properties};

/// A property, the values that are safe with ours first, and what any other would do.
const FIXED: [(&str, &[&str], &str); 13] = [
    ("enable.auto.commit", &["false"], "commit records before their output is written"),
    ("auto.commit.enable", &["false"], "commit records before their output is written"),
    ("enable.auto.offset.store", &["false"], "commit records before their output is written"),
    ("auto.offset.reset", &["earliest", "smallest", "beginning"], "skip records; use input.start"),
    ("isolation.level", &["read_committed"], "annotate the records of aborted transactions"),
    ("enable.partition.eof", &["false"], "report the end of a partition as an error"),
    ("allow.auto.create.topics", &["false"], "turn a misspelt name into a new topic"),
    ("enable.idempotence", &["true"], "double or reorder records on a retry"),
    ("acks", &["all", "-1"], "lose records when a broker fails"),
    ("request.required.acks", &["all", "-1"], "lose records when a broker fails"),
    ("delivery.report.only.error", &["false"], "hide acknowledgements"),
    ("enable.gapless.guarantee", &["false"], "end the stage on errors that it can recover from"),
    ("queuing.strategy", &["fifo"], "reorder records"),
];

/// Properties that Hyperspan derives, or that only Java's clients have, and what to use instead.
const REPLACED: [(&str, &str); 19] = [
    ("bootstrap.servers", "kafka.brokers"),
    ("metadata.broker.list", "kafka.brokers"),
    ("group.id", "kafka.group"),
    ("transactional.id", "kafka.delivery and kafka.transactional_id_prefix"),
    ("message.timeout.ms", "kafka.stall_deadline_s"),
    ("delivery.timeout.ms", "kafka.stall_deadline_s"),
    ("message.max.bytes", "the output topic's max.message.bytes"),
    ("max.request.size", "the output topic's max.message.bytes"),
    ("max.poll.records", "runtime.workers"),
    ("sasl.jaas.config", "sasl.username and sasl.password"),
    ("sasl.login.callback.handler.class", "sasl.oauthbearer.method"),
    ("sasl.client.callback.handler.class", "sasl.mechanism"),
    ("ssl.truststore.location", "ssl.ca.location, with a PEM file"),
    ("ssl.truststore.password", "ssl.ca.location, with a PEM file"),
    ("ssl.truststore.type", "ssl.ca.location, with a PEM file"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.type", "ssl.keystore.location, with a PKCS#12 file"),
    ("key.serializer", "nothing: keys pass through as bytes"),
    ("value.serializer", "input.format"),
];

type Settings = BTreeMap<String, String>;

fn settings<const N: usize>(pairs: [(&str, &str); N]) -> Settings {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

fn fixed(names: &[&str]) -> Settings {
    let chosen = FIXED.iter().filter(|(name, ..)| names.contains(name));
    chosen.map(|(name, values, _)| (name.to_string(), values[0].into())).collect()
}

pub fn consumer(options: &config::Kafka) -> Result<ClientConfig> {
    let mut defaults = settings([
        ("group.id", &options.group),
        ("check.crcs", "true"),
        // librdkafka would prefetch 64 MB and then, once they are taken, rest for a second.
        ("queued.max.messages.kbytes", "4096"),
        ("queued.min.messages", "20000"),
        ("fetch.max.bytes", "1000000"),
        ("fetch.queue.backoff.ms", "10"),
    ]);
    defaults.extend(fixed(&[
        "enable.auto.commit",
        "enable.auto.offset.store",
        "auto.offset.reset",
        "isolation.level",
    ]));
    let protocol = [&options.consumer, &options.properties]
        .into_iter()
        .find_map(|given| given.0.get("group.protocol"));
    if protocol.is_none_or(|protocol| protocol != "consumer") {
        defaults.extend(settings([("partition.assignment.strategy", "cooperative-sticky")]));
    }
    build(options, defaults, &options.consumer)
}

pub fn producer(options: &config::Kafka, destination: &Destination) -> Result<ClientConfig> {
    let (smallest, largest) = destination.batch_limits();
    let mut defaults = settings([
        ("partitioner", "murmur2_random"),
        ("linger.ms", "2"),
        ("message.max.bytes", &largest.clamp(1000, 1_000_000_000).to_string()),
        ("queue.buffering.max.kbytes", &(largest / 1024).max(16 << 10).to_string()),
    ]);
    defaults.extend(fixed(&["enable.idempotence"]));
    match options.delivery {
        Delivery::AtLeastOnce => defaults.extend(settings([("message.timeout.ms", "0")])),
        Delivery::ExactlyOnce => {
            // Replicas share one configuration, so the id is random and the group does the fencing.
            // A killed replica's transaction then holds readers up until it times out.
            let prefix = options.transactional_id_prefix.as_ref().unwrap_or(&options.group);
            let id = format!("{prefix}-{:032x}", fastrand::u128(..));
            defaults
                .extend(settings([("transactional.id", &id), ("transaction.timeout.ms", "10000")]));
        }
    }
    let mut config = build(options, defaults, &options.producer)?;
    // A topic's size limit applies to whole batches.
    let batch = config.get("batch.size").and_then(|size| size.parse().ok()).unwrap_or(1_000_000);
    config.set("batch.size", smallest.clamp(1, batch).to_string());
    Ok(config)
}

/// For asking about topics, which the consumer's rights allow.
pub fn admin(options: &config::Kafka) -> Result<ClientConfig> {
    build(options, Settings::new(), &options.consumer)
}

fn build(options: &config::Kafka, mut all: Settings, own: &Properties) -> Result<ClientConfig> {
    all.extend(settings([
        ("bootstrap.servers", &options.brokers.join(",")),
        ("client.id", "hyperspan"),
        ("socket.keepalive.enable", "true"),
        ("reconnect.backoff.max.ms", "2000"),
    ]));
    all.extend(fixed(&["allow.auto.create.topics"]));
    for (name, value) in options.properties.0.iter().chain(&own.0) {
        check(name, value)?;
        // librdkafka has two names for this, and would take whichever it is given last.
        let name = if name == "queue.buffering.max.ms" { "linger.ms" } else { name };
        all.insert(name.into(), value.clone());
    }
    let mut config: ClientConfig = all.into_iter().collect();
    config.set_log_level(RDKafkaLogLevel::Debug);
    Ok(config)
}

/// Refuses bad properties before anything connects.
pub fn check_all(options: &config::Kafka) -> Result<()> {
    let tables = [&options.properties, &options.consumer, &options.producer];
    tables.iter().flat_map(|table| &table.0).try_for_each(|(name, value)| check(name, value))
}

fn check(name: &str, value: &str) -> Result<()> {
    // librdkafka also takes a topic's properties under this prefix.
    let plain = name.strip_prefix("topic.").unwrap_or(name);
    if let Some((_, instead)) = REPLACED.iter().find(|(replaced, _)| *replaced == plain) {
        bail!("the Kafka property `{name}` cannot be set; use {instead}");
    }
    if let Some((_, safe, harm)) = FIXED.iter().find(|(fixed, ..)| *fixed == plain) {
        let is_safe = safe.iter().any(|safe| safe.eq_ignore_ascii_case(value));
        ensure!(
            is_safe,
            "the Kafka property `{name}` must be {}: any other value could {harm}",
            safe[0]
        );
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            Err(anyhow!("librdkafka has no property `{name}`"))
        }
        // rdkafka's own message quotes the value, which may be a secret.
        Err(KafkaError::ClientConfig(_, cause, ..)) => Err(anyhow!(
            "the Kafka property `{name}`: {}",
            cause.replace(&format!("\"{value}\""), "given")
        )),
        Err(_) => Err(anyhow!("the Kafka property `{name}` holds a NUL character")),
    }
}
