//! What the stage needs from Kafka, stated so that a simulation can stand in for it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;

use crate::record::{Output, Rejection};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "topic {} partition {}", self.topic, self.index)
    }
}

pub struct Record {
    pub partition: Partition,
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<Vec<u8>>,
    /// A tombstone has none.
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// False if `headers` is not quite what was sent, because a name was not UTF-8.
    pub headers_are_intact: bool,
}

impl Record {
    /// The size of the key and the headers, with Kafka's framing of each header.
    pub fn envelope_bytes(&self) -> usize {
        let header = |(name, value): &(String, _)| name.len() + length(value) + 10;
        length(&self.key) + self.headers.iter().map(header).sum::<usize>()
    }

    /// The last header of that name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.headers.iter().rfind(|(other, _)| other == name)?.1.as_deref()
    }

    pub fn bytes(&self) -> usize {
        self.envelope_bytes() + length(&self.value)
    }
}

fn length(bytes: &Option<Vec<u8>>) -> usize {
    bytes.as_ref().map_or(0, Vec::len)
}

/// The value to write, which is none for a tombstone, or the reason for a dead letter.
pub type Outcome = Result<Option<Output>, Rejection>;

/// What is committed for a partition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mark {
    /// Everything before this offset has been written.
    pub next_offset: i64,
    /// How far rejections have lately outrun good records. A restart must not forget a flood.
    pub rejections: u64,
}

pub type Marks = BTreeMap<Partition, Mark>;

pub enum Event {
    Record(Record),
    /// Reading has begun at each partition's committed mark, whose `rejections` come with it.
    Assigned(Vec<(Partition, u64)>),
    /// The group waits until [`Broker::release`] is called.
    Revoked(Vec<Partition>),
}

#[derive(Debug)]
pub enum Failure {
    /// Worth another try, after [`Broker::recover`].
    Passing(anyhow::Error),
    Fatal(anyhow::Error),
}

impl Failure {
    pub fn into_error(self) -> anyhow::Error {
        let (Self::Passing(error) | Self::Fatal(error)) = self;
        error
    }
}

/// Every call but `poll` may block for as long as the brokers are away; the watchdog bounds that.
/// A plain error is fatal.
pub trait Broker {
    /// Never waits. Records of one partition come in order, but their offsets may have gaps.
    fn poll(&mut self) -> Result<Option<Event>>;

    /// Lets go of the partitions of the last [`Event::Revoked`].
    fn release(&mut self) -> Result<()>;

    /// The offset after all that `poll` has given or skipped, for the partitions where it is known.
    fn positions(&mut self) -> Result<Vec<(Partition, i64)>>;

    /// Queues an output or a dead letter. In exactly-once mode this opens a transaction if need be.
    fn send(&mut self, record: &Record, outcome: &Outcome) -> Result<(), Failure>;

    /// Returns once everything that was sent has been acknowledged.
    fn flush(&mut self) -> Result<(), Failure>;

    /// Commits the marks, and in exactly-once mode the transaction with them. A member that has
    /// lost its partitions is refused. After a failure the commit may still have taken effect.
    fn commit(&mut self, marks: &Marks) -> Result<(), Failure>;

    /// Ends a failed transaction, one way or the other, and gives the committed offsets after it.
    fn recover(&mut self, marks: &Marks) -> Result<BTreeMap<Partition, i64>>;

    /// Asks a broker for a sign of life, and waits only briefly.
    fn is_reachable(&mut self) -> bool;
}
