//! The stage's [`Broker`] on librdkafka. No other folder imports rdkafka.

mod access;
mod client;
mod contact;
mod destination;
mod lag;
mod mock;
mod properties;
mod reader;
mod topics;
mod writer;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::config::{Config, Delivery};
use crate::stage::{Broker, Event, Failure, Marks, Outcome, Partition, Record};
use crate::telemetry::metrics::METRICS;
pub use destination::{Destination, SCHEMA_HEADER};
pub use mock::Mock;
use reader::Reader;
pub use topics::Topics;
use writer::Writer;

pub struct Kafka {
    writer: Writer,
    reader: Reader,
    delivery: Delivery,
}

impl Kafka {
    /// Joins the group. The calling thread is unparked whenever there is something to poll.
    pub fn join(config: &Config, destination: Arc<Destination>) -> Result<Self> {
        let writer = Writer::connect(config, destination)?;
        Ok(Self { reader: Reader::subscribe(config)?, writer, delivery: config.kafka.delivery })
    }

    /// Checks that the topics, the group and its transactions may be used, without joining or consuming.
    pub fn check_access(config: &Config, topics: &Topics) -> Result<()> {
        Writer::connect(config, Arc::clone(&topics.destination))?.check_access()?;
        Reader::connect(config)?.check_access(topics, &config.kafka.group)
    }

    /// Where the partitions that hold records end now.
    pub fn ends(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, i64>> {
        self.reader.ends(partitions)
    }

    /// Whether the group, through any of its members, has committed up to `ends`.
    pub fn has_reached(&self, ends: &BTreeMap<Partition, i64>) -> bool {
        self.reader.try_committed(ends.keys()).is_ok_and(|marks| {
            ends.iter().all(|(partition, &end)| {
                marks.get(partition).is_some_and(|mark| mark.next_offset >= end)
            })
        })
    }
}

impl Broker for Kafka {
    fn poll(&mut self) -> Result<Option<Event>> {
        let event = self.reader.poll()?;
        if event.is_none() {
            self.writer.serve_reports();
        }
        Ok(event)
    }

    fn release(&mut self) -> Result<()> {
        self.reader.release()
    }

    fn positions(&mut self) -> Result<Vec<(Partition, i64)>> {
        self.reader.positions()
    }

    fn send(&mut self, record: &Record, outcome: &Outcome) -> Result<(), Failure> {
        self.writer.send(record, outcome)
    }

    fn flush(&mut self) -> Result<(), Failure> {
        METRICS.time("flush", || self.writer.flush())
    }

    fn commit(&mut self, marks: &Marks) -> Result<(), Failure> {
        let membership = self.reader.membership();
        let membership =
            membership.ok_or_else(|| Failure::Passing(anyhow!("the partitions were lost")))?;
        let offsets = reader::offset_list(marks).map_err(Failure::Fatal)?;
        METRICS.time("commit", || match self.delivery {
            Delivery::AtLeastOnce => self.reader.commit(&offsets),
            Delivery::ExactlyOnce => self.writer.commit(offsets, membership),
        })?;
        self.reader.lag.advance(marks);
        Ok(())
    }

    fn recover(&mut self, marks: &Marks) -> Result<BTreeMap<Partition, i64>> {
        if self.delivery == Delivery::AtLeastOnce {
            // Committing the same offsets twice does no harm, so there is no need to ask.
            return Ok(BTreeMap::new());
        }
        self.writer.end_failed_transaction()?;
        let committed = self.reader.committed(marks.keys())?;
        self.reader.lag.advance(&committed);
        Ok(committed.into_iter().map(|(partition, mark)| (partition, mark.next_offset)).collect())
    }

    fn is_reachable(&mut self) -> bool {
        self.writer.is_reachable()
    }
}
