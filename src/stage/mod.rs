//! Moves records from the broker through the window and back, and decides what may be committed.
//!
//! One thread owns all delivery state and repeats [`Stage::step`]. The stage sees bytes and
//! positions; it knows nothing of mentions, and neither reads a clock nor sleeps.

mod broker;
#[cfg(test)]
mod simulation;
mod watchdog;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tracing::{info, warn};

use crate::config::{Config, Delivery};
use crate::record::Rejection;
use crate::telemetry::metrics::METRICS;
use crate::workers::Window;
pub use broker::{Broker, Event, Failure, Mark, Marks, Outcome, Partition, Record};
pub use watchdog::Watchdog;

/// A transaction's records are kept until it is committed, so this bounds memory.
const TRANSACTION_BYTES: usize = 4 << 20;
const RECORD_OVERHEAD_BYTES: usize = 256;
const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub struct Policy {
    pub delivery: Delivery,
    pub commit_interval: Duration,
    /// How far a topic's rejections may outrun its good records. None if they have nowhere to go.
    pub flood_limit: Option<u64>,
}

impl From<&Config> for Policy {
    fn from(config: &Config) -> Self {
        let dead_letters = &config.dead_letters;
        Self {
            delivery: config.kafka.delivery,
            commit_interval: config.kafka.commit_interval(),
            flood_limit: dead_letters.topic.as_ref().map(|_| dead_letters.flood_limit_records),
        }
    }
}

/// A place in the window.
pub struct Entry {
    partition: Partition,
    lease: u64,
    next_offset: i64,
    /// None if the entry only carries the position past a gap, such as a transaction's marker.
    pub record: Option<Record>,
}

/// One spell of owning a partition. Entries of an earlier spell are dead.
struct Lease {
    number: u64,
    /// The `next_offset` of the last entry in the window.
    queued_to: i64,
    rejections: u64,
}

pub enum Next {
    /// Step again at this time, or as soon as a record arrives or a worker finishes.
    StepBy(Instant),
    Stopped,
}

pub struct Stage<B> {
    pub broker: B,
    policy: Policy,
    window: Window<Entry, Outcome>,
    leases: BTreeMap<Partition, Lease>,
    leases_taken: u64,
    /// In exactly-once mode, the results that the next transaction will send.
    held: Vec<(Record, Outcome)>,
    held_bytes: usize,
    /// Covers every result that has been sent or is held.
    uncommitted: Marks,
    /// How the stage will end, once the results that it has accepted are committed.
    halt: Option<Result<()>>,
    next_commit: Instant,
    next_positions: Instant,
    last_attempt_failed: bool,
    last_progress: Instant,
}

impl<B: Broker> Stage<B> {
    pub fn new(broker: B, window: Window<Entry, Outcome>, policy: Policy, now: Instant) -> Self {
        Self {
            broker,
            policy,
            window,
            leases: BTreeMap::new(),
            leases_taken: 0,
            held: Vec::new(),
            held_bytes: 0,
            uncommitted: Marks::new(),
            halt: None,
            next_commit: now,
            next_positions: now,
            last_attempt_failed: false,
            last_progress: now,
        }
    }

    /// Does what can be done now.
    pub fn step(&mut self, now: Instant) -> Result<Next> {
        self.receive(now)?;
        let collected = self.collect()?;
        self.window.feed_idle_worker();
        let is_urgent = self.held_bytes >= TRANSACTION_BYTES || self.halt.is_some();
        let is_due = now >= self.next_commit || (is_urgent && !self.last_attempt_failed);
        if is_due && !self.uncommitted.is_empty() {
            self.commit(now)?;
            return Ok(Next::StepBy(now));
        }
        if let Some(end) = self.halt.take_if(|_| self.uncommitted.is_empty()) {
            return end.map(|()| Next::Stopped);
        }
        if self.is_idle()
            && now >= self.last_progress + PROBE_INTERVAL
            && self.broker.is_reachable()
        {
            self.last_progress = now;
        }
        Ok(Next::StepBy(match (collected, self.uncommitted.is_empty()) {
            (true, _) => now,
            (false, true) => self.next_positions,
            (false, false) => self.next_positions.min(self.next_commit),
        }))
    }

    /// Accepts no further result, and leaves what is in the window to the next owner.
    pub fn stop(&mut self) {
        self.halt.get_or_insert(Ok(()));
    }

    pub fn is_idle(&self) -> bool {
        self.window.is_empty() && self.uncommitted.is_empty()
    }

    /// When something was last committed, or the brokers answered while there was nothing to do.
    pub fn last_progress(&self) -> Instant {
        self.last_progress
    }

    fn receive(&mut self, now: Instant) -> Result<()> {
        // A commit that fails may be waiting for a rebalance, which only polling serves.
        let mut must_poll = self.last_attempt_failed;
        while self.window.has_room() || must_poll {
            must_poll = false;
            match self.broker.poll()? {
                Some(Event::Record(record)) => {
                    self.enqueue(record.partition.clone(), record.offset + 1, Some(record));
                }
                Some(Event::Assigned(partitions)) => self.assign(partitions),
                Some(Event::Revoked(partitions)) => self.revoke(&partitions, now)?,
                None => break,
            }
        }
        if now >= self.next_positions {
            self.next_positions = now + self.policy.commit_interval;
            for (partition, position) in self.broker.positions()? {
                if self.leases.get(&partition).is_some_and(|lease| position > lease.queued_to) {
                    self.enqueue(partition, position, None);
                }
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, partition: Partition, next_offset: i64, record: Option<Record>) {
        let Some(lease) = self.leases.get_mut(&partition) else { return };
        lease.queued_to = next_offset;
        let bytes = record.as_ref().map_or(0, Record::bytes);
        self.window.push(Entry { partition, lease: lease.number, next_offset, record }, bytes);
    }

    fn assign(&mut self, partitions: Vec<(Partition, u64)>) {
        let gained = partitions.len();
        for (partition, rejections) in partitions {
            self.leases_taken += 1;
            self.leases
                .insert(partition, Lease { number: self.leases_taken, queued_to: -1, rejections });
        }
        METRICS.rebalances.with_label_values(&["assigned"]).inc();
        info!(gained, owned = self.leases.len(), "partitions assigned");
    }

    fn revoke(&mut self, partitions: &[Partition], now: Instant) -> Result<()> {
        if !self.uncommitted.is_empty() {
            self.commit(now)?;
        }
        for partition in partitions {
            self.leases.remove(partition);
            self.uncommitted.remove(partition);
        }
        self.drop_held_unless_uncommitted();
        METRICS.rebalances.with_label_values(&["revoked"]).inc();
        info!(revoked = partitions.len(), owned = self.leases.len(), "partitions revoked");
        self.broker.release()
    }

    /// Takes one finished chunk, so that polling and committing get their turn in between.
    fn collect(&mut self) -> Result<bool> {
        if self.halt.is_some() || self.held_bytes >= TRANSACTION_BYTES {
            return Ok(false);
        }
        let Some(chunk) = self.window.pop()? else { return Ok(false) };
        for (entry, outcome) in chunk {
            if self.halt.is_none() {
                self.accept(entry, outcome)?;
            }
        }
        Ok(true)
    }

    fn accept(&mut self, entry: Entry, outcome: Outcome) -> Result<()> {
        let lease = self.leases.get(&entry.partition).filter(|lease| lease.number == entry.lease);
        let Some(&Lease { mut rejections, .. }) = lease else { return Ok(()) };
        if let Some(record) = entry.record {
            match &outcome {
                Ok(None) => {}
                Ok(Some(_)) => rejections = rejections.saturating_sub(1),
                Err(rejection) => {
                    self.halt = self.reason_to_halt(&record, rejection).map(Err);
                    if self.halt.is_some() {
                        return Ok(());
                    }
                    warn!(
                        "dead letter for {} offset {}: {rejection}",
                        record.partition, record.offset
                    );
                    rejections += 1;
                }
            }
            self.publish(record, outcome)?;
        }
        if let Some(lease) = self.leases.get_mut(&entry.partition) {
            lease.rejections = rejections;
        }
        self.uncommitted
            .insert(entry.partition, Mark { next_offset: entry.next_offset, rejections });
        Ok(())
    }

    fn reason_to_halt(&self, record: &Record, rejection: &Rejection) -> Option<anyhow::Error> {
        let same_topic =
            self.leases.iter().filter(|(other, _)| other.topic == record.partition.topic);
        let rejections: u64 = same_topic.map(|(_, lease)| lease.rejections).sum();
        let remedy = match self.policy.flood_limit {
            None => "set dead_letters.topic to go on past bad records".into(),
            Some(limit) if rejections >= limit => format!(
                "rejections have outrun good records by {rejections}, so this is a flood; \
                 fix its cause, or raise dead_letters.flood_limit_records"
            ),
            Some(_) => return None,
        };
        Some(anyhow!(
            "stopped at {} offset {} ({rejection}); {remedy}",
            record.partition,
            record.offset
        ))
    }

    fn publish(&mut self, record: Record, outcome: Outcome) -> Result<()> {
        if self.policy.delivery == Delivery::ExactlyOnce {
            let output = outcome.iter().flatten().map(|output| output.value.len()).sum::<usize>();
            self.held_bytes += record.bytes() + output + RECORD_OVERHEAD_BYTES;
            self.held.push((record, outcome));
            return Ok(());
        }
        count(&outcome);
        self.broker.send(&record, &outcome).map_err(Failure::into_error)
    }

    fn commit(&mut self, now: Instant) -> Result<()> {
        let attempt = self.try_commit();
        self.last_attempt_failed = attempt.is_err();
        let outcome = [if attempt.is_ok() { "succeeded" } else { "failed" }];
        METRICS.commits.with_label_values(&outcome).inc();
        if self.policy.delivery == Delivery::ExactlyOnce {
            METRICS.transactions.with_label_values(&outcome).inc();
        }
        self.next_commit =
            now + if attempt.is_ok() { self.policy.commit_interval } else { RETRY_DELAY };
        match attempt {
            Ok(()) => self.uncommitted.clear(),
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Passing(error)) => {
                warn!("a commit failed and will be tried again: {error:#}");
                // If it took effect after all, sending its records again would double them.
                let committed = self.broker.recover(&self.uncommitted)?;
                self.uncommitted
                    .retain(|partition, mark| committed.get(partition) != Some(&mark.next_offset));
            }
        }
        if self.uncommitted.is_empty() {
            self.last_progress = now;
        }
        let committed = self
            .held
            .iter()
            .filter(|(record, _)| !self.uncommitted.contains_key(&record.partition));
        committed.for_each(|(_, outcome)| count(outcome));
        self.drop_held_unless_uncommitted();
        Ok(())
    }

    fn try_commit(&mut self) -> Result<(), Failure> {
        for (record, outcome) in &self.held {
            self.broker.send(record, outcome)?;
        }
        match (self.broker.flush(), self.policy.delivery) {
            // The record that failed was not kept, so only a restart can send it again.
            (Err(failure), Delivery::AtLeastOnce) => Err(Failure::Fatal(failure.into_error())),
            (flushed, _) => flushed.and_then(|()| self.broker.commit(&self.uncommitted)),
        }
    }

    fn drop_held_unless_uncommitted(&mut self) {
        self.held.retain(|(record, _)| self.uncommitted.contains_key(&record.partition));
        if self.held.is_empty() {
            self.held_bytes = 0;
        }
    }
}

fn count(outcome: &Outcome) {
    match outcome {
        Ok(Some(_)) => METRICS.annotated.inc(),
        Ok(None) => METRICS.tombstones.inc(),
        Err(rejection) => {
            METRICS.dead_letters.inc();
            METRICS.rejections.with_label_values(&[rejection.reason.code()]).inc();
        }
    }
}
