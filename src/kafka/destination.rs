//! Shapes each output and dead letter to what its topic accepts. A record that a broker refused
//! would be refused again after every restart, so such records are caught here.

use std::borrow::Cow;
use std::sync::Once;

use tracing::warn;

use crate::config::{Partitioning, Timestamps};
use crate::record::{Output, Reason, Rejection};
use crate::stage::{Outcome, Record};

pub const SCHEMA_HEADER: &str = "__value_schema_id";
/// Room for the batch's and the record's framing, and for the headers that we add to an output.
const OUTPUT_OVERHEAD_BYTES: usize = 300;
const DEAD_LETTER_OVERHEAD_BYTES: usize = 600;
const MESSAGE_BYTES: usize = 400;

/// An output topic's settings.
#[derive(Debug, Clone)]
pub struct Topic {
    pub name: String,
    pub partitions: i32,
    pub max_batch_bytes: usize,
    pub is_compacted: bool,
    /// How old a timestamp may be before the topic deletes its record.
    pub retention_ms: i64,
    /// How far in the past and in the future a timestamp may lie before the topic refuses it.
    pub max_age_ms: i64,
    pub max_lead_ms: i64,
}

impl Topic {
    /// Leaves room for a codec, which can make data slightly larger.
    fn usable_bytes(&self) -> usize {
        self.max_batch_bytes - self.max_batch_bytes / 100
    }
}

pub struct Destination {
    pub output: Topic,
    pub dead_letters: Option<Topic>,
    pub partitioning: Partitioning,
    pub timestamps: Timestamps,
}

/// A message as the producer takes it.
pub struct Outgoing<'a> {
    pub topic: &'a str,
    /// Without one, the key decides.
    pub partition: Option<i32>,
    /// Without one, the time of sending.
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Vec<(&'a str, Option<Cow<'a, [u8]>>)>,
}

impl<'a> Outgoing<'a> {
    /// Replaces any header of that name that an earlier stage left.
    fn set_header(&mut self, name: &'a str, value: impl ToString) {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, Some(value.to_string().into_bytes().into())));
    }
}

impl Destination {
    /// The smallest and the largest limit on a batch among the topics.
    pub fn batch_limits(&self) -> (usize, usize) {
        let (a, b) = (&self.output, self.dead_letters.as_ref().unwrap_or(&self.output));
        (a.usable_bytes().min(b.usable_bytes()), a.max_batch_bytes.max(b.max_batch_bytes))
    }

    /// Rejects an output that its topic would refuse.
    pub fn admit(&self, record: &Record, output: Option<Output>) -> Outcome {
        let topic = &self.output;
        if !record.headers_are_intact {
            return Err(Reason::InvalidHeader.because("the name of a header is not UTF-8"));
        }
        if topic.is_compacted && record.key.is_none() {
            return Err(Reason::MissingKey
                .because(format!("the compacted topic {} needs a key", topic.name)));
        }
        let bytes = OUTPUT_OVERHEAD_BYTES
            + record.partition.topic.len()
            + record.envelope_bytes()
            + output.as_ref().map_or(0, |output| output.value.len());
        if bytes > topic.usable_bytes() {
            return Err(Reason::OutputTooLarge.because(format!(
                "the output needs {bytes} bytes, too many for the max.message.bytes of topic {} ({})",
                topic.name, topic.max_batch_bytes
            )));
        }
        Ok(output)
    }

    /// None for a rejection that has nowhere to go.
    pub fn address<'a>(
        &'a self,
        record: &'a Record,
        outcome: &'a Outcome,
        now_ms: i64,
    ) -> Option<Outgoing<'a>> {
        match outcome {
            Ok(output) => Some(self.output(record, output.as_ref(), now_ms)),
            Err(rejection) => Some(dead_letter(self.dead_letters.as_ref()?, record, rejection)),
        }
    }

    fn output<'a>(
        &'a self,
        record: &'a Record,
        output: Option<&'a Output>,
        now_ms: i64,
    ) -> Outgoing<'a> {
        let source = &record.partition;
        let value = output.map(|output| output.value.as_slice());
        let mut message = Outgoing { value, ..copy(&self.output, record) };
        message.partition = match self.partitioning {
            Partitioning::SameAsInput => Some(source.index),
            // Spreading records that have no key would lose their order.
            Partitioning::Key => {
                record.key.is_none().then(|| source.index % self.output.partitions)
            }
        };
        // These describe the input, and would be taken to describe the output.
        message
            .headers
            .retain(|(name, _)| !matches!(*name, SCHEMA_HEADER | "hyperspan.source.timestamp"));
        let schema = output.and_then(|output| output.schema_header.as_deref());
        message.headers.extend(schema.map(|id| (SCHEMA_HEADER, Some(id.into()))));
        message.set_header("hyperspan.source.topic", &source.topic);
        message.set_header("hyperspan.source.partition", source.index);
        message.set_header("hyperspan.source.offset", record.offset);
        match record.timestamp_ms {
            Some(timestamp) if !self.can_keep(timestamp, now_ms) => {
                message.set_header("hyperspan.source.timestamp", timestamp);
            }
            kept => message.timestamp_ms = kept,
        }
        message
    }

    fn can_keep(&self, timestamp_ms: i64, now_ms: i64) -> bool {
        static WARNED: Once = Once::new();
        let (topic, age_ms) = (&self.output, now_ms.saturating_sub(timestamp_ms));
        // Half of each limit leaves time to read the output, and room for clocks that differ.
        let is_expiring = age_ms > topic.retention_ms / 2;
        // librdkafka cannot send a timestamp of zero.
        let is_refused =
            timestamp_ms <= 0 || age_ms > topic.max_age_ms / 2 || -age_ms > topic.max_lead_ms / 2;
        let keep = match self.timestamps {
            Timestamps::Now => return false,
            Timestamps::Keep => !is_refused,
            Timestamps::KeepUnlessExpiring => !is_refused && !is_expiring,
        };
        if is_expiring || is_refused {
            WARNED.call_once(|| match keep {
                true => warn!("topic {} will soon delete outputs that keep an old timestamp", topic.name),
                false => warn!(
                    "topic {} would refuse or soon delete some timestamps; those outputs get the time \
                     of writing, and the header hyperspan.source.timestamp",
                    topic.name
                ),
            });
        }
        keep
    }
}

fn copy<'a>(topic: &'a Topic, record: &'a Record) -> Outgoing<'a> {
    let mut headers = Vec::with_capacity(record.headers.len() + 4);
    headers.extend(
        record.headers.iter().map(|(name, value)| (name.as_str(), value.as_deref().map(Cow::from))),
    );
    let (key, value) = (record.key.as_deref(), record.value.as_deref());
    Outgoing { topic: &topic.name, partition: None, timestamp_ms: None, key, value, headers }
}

/// It gets the time of writing, so that retention leaves time to look at it.
fn dead_letter<'a>(topic: &'a Topic, record: &'a Record, rejection: &Rejection) -> Outgoing<'a> {
    let mut letter = copy(topic, record);
    let mut cause = rejection.explanation();
    cause.truncate(cause.floor_char_boundary(MESSAGE_BYTES));
    let overhead = DEAD_LETTER_OVERHEAD_BYTES + record.partition.topic.len() + cause.len();
    if overhead + record.bytes() > topic.usable_bytes() {
        let dropped = match overhead + record.envelope_bytes() > topic.usable_bytes() {
            true => {
                (letter.key, letter.headers) = (None, Vec::new());
                "key,headers,value"
            }
            false => "value",
        };
        letter.value = Some(b"");
        letter.set_header("hyperspan.dropped", dropped);
    }
    letter.set_header("__connect.errors.topic", &record.partition.topic);
    letter.set_header("__connect.errors.partition", record.partition.index);
    letter.set_header("__connect.errors.offset", record.offset);
    letter.set_header("__connect.errors.connector.name", "hyperspan");
    letter.set_header("__connect.errors.stage", "TRANSFORMATION");
    letter.set_header("__connect.errors.exception.class.name", rejection.reason.code());
    letter.set_header("__connect.errors.exception.message", cause);
    if let Some(timestamp) = record.timestamp_ms {
        letter.set_header("hyperspan.source.timestamp", timestamp);
    }
    letter
}
