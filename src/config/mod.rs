//! The options of `pipeline.toml`, with their defaults. `docs/configuration.md` describes each one.

mod load;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use hyperspan_core::text::OffsetUnit;
use serde::{Deserialize, Serialize};

pub use load::{Overrides, load};
use values::choice;
pub use values::{Device, FieldPath, List, Probability, Properties, Secret, Start};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub kafka: Kafka,
    pub input: Input,
    pub output: Output,
    pub dead_letters: DeadLetters,
    pub schema_registry: SchemaRegistry,
    pub model: Model,
    pub runtime: Runtime,
    pub telemetry: Telemetry,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    pub brokers: List,
    pub group: String,
    #[serde(deserialize_with = "choice")]
    pub delivery: Delivery,
    pub commit_interval_ms: Option<NonZeroU32>,
    pub stall_deadline_s: NonZeroU32,
    pub stop_deadline_s: NonZeroU32,
    pub describe_topics: bool,
    pub transactional_id_prefix: Option<String>,
    pub properties: Properties,
    pub consumer: Properties,
    pub producer: Properties,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: List::default(),
            group: String::new(),
            delivery: Delivery::AtLeastOnce,
            commit_interval_ms: None,
            stall_deadline_s: const { NonZeroU32::new(300).unwrap() },
            // Kubernetes kills a pod 30 seconds after it asks it to stop.
            stop_deadline_s: const { NonZeroU32::new(20).unwrap() },
            describe_topics: true,
            transactional_id_prefix: None,
            properties: Properties::default(),
            consumer: Properties::default(),
            producer: Properties::default(),
        }
    }
}

impl Kafka {
    pub fn commit_interval(&self) -> Duration {
        // Readers see a transaction's records only once it is committed.
        let default = if self.delivery == Delivery::ExactlyOnce { 100 } else { 1000 };
        Duration::from_millis(self.commit_interval_ms.map_or(default, |ms| ms.get().into()))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    AtLeastOnce,
    ExactlyOnce,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    pub topics: List,
    pub pattern: Option<String>,
    pub start: Start,
    #[serde(deserialize_with = "choice")]
    pub format: ValueFormat,
    pub text_field: FieldPath,
    pub tokens_field: FieldPath,
    pub max_record_bytes: usize,
}

impl Default for Input {
    fn default() -> Self {
        Self {
            topics: List::default(),
            pattern: None,
            start: Start::Earliest,
            format: ValueFormat::Json,
            text_field: FieldPath::named("text"),
            tokens_field: FieldPath::named("tokens"),
            max_record_bytes: 10 << 20,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ValueFormat {
    Json,
    Text,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub topic: String,
    #[serde(deserialize_with = "choice")]
    pub partitioning: Partitioning,
    #[serde(deserialize_with = "choice")]
    pub timestamps: Timestamps,
    pub field: String,
    pub overwrite: bool,
    #[serde(deserialize_with = "choice")]
    pub offset_unit: OffsetUnit,
    pub min_score: Probability,
    pub min_score_by_label: BTreeMap<String, Probability>,
    pub labels: List,
    pub outermost_only: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            topic: String::new(),
            partitioning: Partitioning::Key,
            timestamps: Timestamps::KeepUnlessExpiring,
            field: "annotation".into(),
            overwrite: false,
            offset_unit: OffsetUnit::CodePoint,
            min_score: Probability::default(),
            min_score_by_label: BTreeMap::new(),
            labels: List::default(),
            outermost_only: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Partitioning {
    Key,
    SameAsInput,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Timestamps {
    KeepUnlessExpiring,
    Keep,
    Now,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeadLetters {
    pub topic: Option<String>,
    pub flood_limit_records: u64,
}

impl Default for DeadLetters {
    fn default() -> Self {
        Self { topic: None, flood_limit_records: 100 }
    }
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaRegistry {
    pub url: List,
    pub register: bool,
    #[serde(deserialize_with = "choice")]
    pub subject_strategy: SubjectStrategy,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub bearer_token: Option<Secret>,
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub key_password: Option<Secret>,
}

impl Default for SchemaRegistry {
    fn default() -> Self {
        Self {
            url: List::default(),
            register: true,
            subject_strategy: SubjectStrategy::Topic,
            username: None,
            password: None,
            bearer_token: None,
            ca_file: None,
            certificate_file: None,
            key_file: None,
            key_password: None,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SubjectStrategy {
    Topic,
    TopicRecord,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub name: String,
    pub device: Device,
}

impl Default for Model {
    fn default() -> Self {
        Self { name: "genia-fast".into(), device: Device::Cpu }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    pub library: Option<PathBuf>,
    pub workers: Option<NonZeroUsize>,
    pub threads_per_worker: Option<NonZeroUsize>,
    pub batch_padded_words: Option<NonZeroUsize>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    pub listen: Option<String>,
    pub unhealthy_after_s: NonZeroU32,
    #[serde(deserialize_with = "choice")]
    pub log_level: LogLevel,
    #[serde(deserialize_with = "choice")]
    pub log_format: LogFormat,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self {
            listen: None,
            unhealthy_after_s: const { NonZeroU32::new(120).unwrap() },
            log_level: LogLevel::Info,
            log_format: LogFormat::Text,
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}
