//! Checks every topic before the stage starts, since a client reports a missing one late or never.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::Metadata;
use regex_lite::Regex;

use super::client::REQUEST_TIMEOUT;
use super::contact::{Context, connect};
use super::destination::Topic;
use super::{Destination, properties};
use crate::config::{Config, Partitioning};
use crate::stage::Partition;

/// Less would leave no room for a dead letter's headers.
const SMALLEST_BATCH_BYTES: usize = 2048;

pub struct Topics {
    pub inputs: Vec<Partition>,
    pub destination: Arc<Destination>,
}

impl Topics {
    /// Each input topic, and how many partitions it has.
    pub fn input_topics(&self) -> impl Iterator<Item = (&str, usize)> {
        self.inputs.chunk_by(|a, b| a.topic == b.topic).map(|run| (&*run[0].topic, run.len()))
    }

    /// Checks what can be checked without a broker.
    pub fn check_options(config: &Config) -> Result<()> {
        let required = [
            ("kafka.brokers", config.kafka.brokers.is_empty()),
            ("kafka.group", config.kafka.group.is_empty()),
            ("input.topics", config.input.topics.is_empty() && config.input.pattern.is_none()),
            ("output.topic", config.output.topic.is_empty()),
        ];
        if let Some((key, _)) = required.iter().find(|(_, is_missing)| *is_missing) {
            let variable = key.to_uppercase().replace('.', "__");
            bail!("`{key}` is not set; set it in pipeline.toml or as HYPERSPAN__{variable}");
        }
        let pattern = pattern(config)?;
        for topic in [&config.output.topic].into_iter().chain(&config.dead_letters.topic) {
            let is_input = config.input.topics.contains(topic)
                || pattern.as_ref().is_some_and(|p| p.is_match(topic));
            ensure!(
                !is_input,
                "topic {topic} is both read and written, so records would go round for ever"
            );
        }
        let is_shared = config.dead_letters.topic.as_ref() == Some(&config.output.topic);
        ensure!(!is_shared, "dead_letters.topic must differ from output.topic");
        properties::check_all(&config.kafka)
    }

    /// `keep_waiting` decides whether to try again when no broker answers.
    pub fn inspect(config: &Config, keep_waiting: impl FnMut() -> bool) -> Result<Self> {
        let client = connect(config, keep_waiting)?;
        let inputs = inputs(config, &client)?;
        let admin = properties::admin(&config.kafka)?;
        let admin =
            config.kafka.describe_topics.then(|| admin.create_with_context(Context::default()));
        let admin = admin.transpose()?;
        let describe =
            |name: &String| describe(admin.as_ref(), name, count_partitions(&client, name)?);
        let output = describe(&config.output.topic)?;
        let dead_letters = config.dead_letters.topic.as_ref().map(describe).transpose()?;
        if let Some(topic) = dead_letters.as_ref().filter(|topic| topic.is_compacted) {
            bail!(
                "the dead-letter topic {} is compacted, which would drop dead letters",
                topic.name
            );
        }
        let (partitioning, timestamps) = (config.output.partitioning, config.output.timestamps);
        let unmatched = inputs.iter().find(|input| input.index >= output.partitions);
        if let (Partitioning::SameAsInput, Some(input)) = (partitioning, unmatched) {
            bail!(
                "output.partitioning is same-as-input, but topic {} has no match for {input}",
                output.name
            );
        }
        Ok(Self {
            inputs,
            destination: Arc::new(Destination { output, dead_letters, partitioning, timestamps }),
        })
    }
}

/// A pattern must match a whole name, as in Java's client.
pub fn anchored(pattern: &str) -> String {
    format!("^({pattern})$")
}

fn pattern(config: &Config) -> Result<Option<Regex>> {
    let Some(pattern) = &config.input.pattern else { return Ok(None) };
    // The C library, the broker and this check each have their own dialect.
    let has_class = pattern.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric));
    ensure!(
        !has_class && !pattern.contains("(?"),
        "input.pattern must be plain POSIX: write [0-9] for \\d"
    );
    Ok(Some(Regex::new(&anchored(pattern)).context("input.pattern")?))
}

fn inputs(config: &Config, client: &BaseConsumer<Context>) -> Result<Vec<Partition>> {
    let mut names = config.input.topics.to_vec();
    if let Some(pattern) = pattern(config)? {
        let all = metadata(client, None)?;
        names.extend(
            all.topics()
                .iter()
                .map(|topic| topic.name().to_owned())
                .filter(|name| pattern.is_match(name)),
        );
        if let Some(internal) = names.iter().find(|name| name.starts_with("__")) {
            bail!("input.pattern matches Kafka's own topic {internal}");
        }
        ensure!(!names.is_empty(), "input.pattern matches no topic that this user may see");
    }
    names.sort();
    names.dedup();
    let mut partitions = Vec::new();
    for name in names {
        let topic: Arc<str> = name.into();
        let count = count_partitions(client, &topic)?;
        partitions.extend((0..count).map(|index| Partition { topic: Arc::clone(&topic), index }));
    }
    Ok(partitions)
}

fn metadata(client: &BaseConsumer<Context>, topic: Option<&str>) -> Result<Metadata> {
    client
        .fetch_metadata(topic, REQUEST_TIMEOUT)
        .map_err(|error| anyhow!("cannot list topics: {error}"))
}

fn count_partitions(client: &BaseConsumer<Context>, name: &str) -> Result<i32> {
    let metadata = metadata(client, Some(name))?;
    let topic =
        metadata.topics().first().with_context(|| format!("topic {name} does not exist"))?;
    match topic.error().map(Code::from) {
        None if !topic.partitions().is_empty() => Ok(topic.partitions().len() as i32),
        None | Some(Code::UnknownTopicOrPartition) => {
            bail!("topic {name} does not exist; create it first")
        }
        Some(Code::TopicAuthorizationFailed) => {
            bail!("no ACL lets this user describe topic {name}")
        }
        Some(code) => bail!("topic {name}: {code}"),
    }
}

fn describe(admin: Option<&AdminClient<Context>>, name: &str, partitions: i32) -> Result<Topic> {
    let mut entries = Vec::new();
    if let Some(admin) = admin {
        let options = AdminOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        let topic = ResourceSpecifier::Topic(name);
        let request = admin.describe_configs([&topic], &options);
        let answers = tokio::runtime::Builder::new_current_thread().build()?.block_on(request);
        entries.extend(answers.into_iter().flatten().flatten().flat_map(|answer| answer.entries));
        ensure!(
            !entries.is_empty(),
            "cannot read the size and retention limits of topic {name}; grant DescribeConfigs on it, \
             or set kafka.describe_topics = false if it has Kafka's default settings"
        );
    }
    let setting = |key: &str| entries.iter().find(|entry| entry.name == key)?.value.as_deref();
    let number = |key: &str, default: i64| match setting(key).and_then(|value| value.parse().ok()) {
        Some(..0) => i64::MAX,
        value => value.unwrap_or(default),
    };
    let policy = setting("cleanup.policy").unwrap_or("delete");
    let limits_time = setting("message.timestamp.type") != Some("LogAppendTime");
    let time_limit = |key, default| if limits_time { number(key, default) } else { i64::MAX };
    let max_difference_ms = time_limit("message.timestamp.difference.max.ms", i64::MAX);
    let topic = Topic {
        name: name.into(),
        partitions,
        max_batch_bytes: number("max.message.bytes", 1_048_588) as usize,
        is_compacted: policy.contains("compact"),
        retention_ms: if policy.contains("delete") {
            time_limit("retention.ms", 604_800_000)
        } else {
            i64::MAX
        },
        max_age_ms: time_limit("message.timestamp.before.max.ms", i64::MAX).min(max_difference_ms),
        max_lead_ms: time_limit("message.timestamp.after.max.ms", 3_600_000).min(max_difference_ms),
    };
    ensure!(
        topic.max_batch_bytes >= SMALLEST_BATCH_BYTES,
        "the max.message.bytes of topic {name} must be at least {SMALLEST_BATCH_BYTES}"
    );
    Ok(topic)
}
