//! A Kafka cluster in memory, with as much misbehaviour as the real one is allowed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;

use anyhow::{Result, anyhow};
use fastrand::Rng;

use crate::config::Delivery;
use crate::stage::{Broker, Event, Failure, Mark, Marks, Outcome, Partition, Record};

pub const GOOD: u8 = 0;
pub const BAD: u8 = 1;
pub const BREAKS_MODEL: u8 = 2;

/// A defect planted between the stage and Kafka, to show that the simulation can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Bug {
    /// Commits how far the consumer has read, as auto-commit does.
    EarlyCommit,
    /// Commits without waiting for acknowledgements.
    SkippedFlush,
    /// Gives partitions up without telling the stage.
    MissedRevocation,
    /// Takes a commit of unknown outcome for a failed one.
    AssumedAbort,
}

#[derive(Default)]
pub struct Log {
    /// Each record's offset, and its value's first byte and size unless it is a tombstone.
    pub records: Vec<(i64, Option<(u8, usize)>)>,
    pub end: i64,
    pub committed: Option<Mark>,
    pub owner: Option<usize>,
    /// The source offset of each visible output, and whether it is a dead letter.
    pub written: Vec<(i64, bool)>,
}

#[derive(Default)]
pub struct Member {
    pub assigning: Vec<Partition>,
    pub revoking: Vec<Partition>,
    /// The group has expelled it, and it does not know yet.
    pub is_fenced: bool,
    pub positions: BTreeMap<Partition, i64>,
    /// Unacknowledged records, or those of the open transaction.
    pub in_flight: Vec<(Partition, i64, bool)>,
}

pub struct Cluster {
    pub rng: Rng,
    pub delivery: Delivery,
    pub logs: BTreeMap<Partition, Log>,
    pub members: Vec<Member>,
    /// The chance that a call fails.
    pub failure_rate: f64,
    pub bug: Option<Bug>,
}

impl Cluster {
    pub fn log(&mut self, partition: &Partition) -> &mut Log {
        self.logs.get_mut(partition).unwrap()
    }

    pub fn deliver(&mut self, member: usize, count: usize) {
        let delivered: Vec<_> = self.members[member].in_flight.drain(..count).collect();
        for (partition, offset, is_dead_letter) in delivered {
            self.log(&partition).written.push((offset, is_dead_letter));
        }
    }

    pub fn disown(&mut self, member: usize, only: Option<&[Partition]>) {
        for (partition, log) in &mut self.logs {
            if log.owner == Some(member) && only.is_none_or(|only| only.contains(partition)) {
                log.owner = None;
            }
        }
    }

    fn release(&mut self, id: usize) {
        let revoked = mem::take(&mut self.members[id].revoking);
        self.disown(id, Some(&revoked));
        self.members[id].positions.retain(|partition, _| !revoked.contains(partition));
        self.members[id].is_fenced = false;
    }

    fn mishap(&mut self) -> Result<(), Failure> {
        match self.rng.f64() / self.failure_rate {
            ..0.1 => Err(Failure::Fatal(anyhow!("the process dies"))),
            ..1.0 => Err(Failure::Passing(anyhow!("a request fails"))),
            _ => Ok(()),
        }
    }

    fn fetch(&mut self, id: usize) -> Option<Record> {
        let (partition, position) = self.rng.choice(&mut self.members[id].positions)?;
        let log = &self.logs[partition];
        let next = log.records.get(log.records.partition_point(|(offset, _)| offset < position));
        *position = next.map_or(log.end, |(offset, _)| offset + 1);
        next.map(|&(offset, value)| Record {
            partition: partition.clone(),
            offset,
            timestamp_ms: None,
            key: None,
            value: value.map(|(kind, size)| vec![kind; size]),
            headers: Vec::new(),
            headers_are_intact: true,
        })
    }
}

pub struct Client {
    pub cluster: Rc<RefCell<Cluster>>,
    pub id: usize,
}

impl Broker for Client {
    fn poll(&mut self) -> Result<Option<Event>> {
        let cluster = &mut *self.cluster.borrow_mut();
        let member = &mut cluster.members[self.id];
        if !member.assigning.is_empty() {
            let begin = |partition: Partition| {
                let committed = cluster.logs[&partition].committed;
                member
                    .positions
                    .insert(partition.clone(), committed.map_or(0, |mark| mark.next_offset));
                (partition, committed.map_or(0, |mark| mark.rejections))
            };
            return Ok(Some(Event::Assigned(
                mem::take(&mut member.assigning).into_iter().map(begin).collect(),
            )));
        }
        // Records that were fetched earlier may still come before the revocation.
        if !member.revoking.is_empty() && cluster.rng.bool() {
            if cluster.bug != Some(Bug::MissedRevocation) {
                return Ok(Some(Event::Revoked(member.revoking.clone())));
            }
            cluster.release(self.id);
        }
        Ok((cluster.rng.u8(..10) > 0).then(|| cluster.fetch(self.id).map(Event::Record)).flatten())
    }

    fn release(&mut self) -> Result<()> {
        self.cluster.borrow_mut().release(self.id);
        Ok(())
    }

    fn positions(&mut self) -> Result<Vec<(Partition, i64)>> {
        Ok(self.cluster.borrow().members[self.id].positions.clone().into_iter().collect())
    }

    fn send(&mut self, record: &Record, outcome: &Outcome) -> Result<(), Failure> {
        let cluster = &mut *self.cluster.borrow_mut();
        if cluster.rng.u8(..10) == 0 {
            cluster.mishap()?;
        }
        cluster.members[self.id].in_flight.push((
            record.partition.clone(),
            record.offset,
            outcome.is_err(),
        ));
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let cluster = &mut *self.cluster.borrow_mut();
        cluster.mishap().inspect_err(|_| cluster.members[self.id].in_flight.clear())?;
        if cluster.delivery == Delivery::AtLeastOnce && cluster.bug != Some(Bug::SkippedFlush) {
            cluster.deliver(self.id, cluster.members[self.id].in_flight.len());
        }
        Ok(())
    }

    fn commit(&mut self, marks: &Marks) -> Result<(), Failure> {
        let cluster = &mut *self.cluster.borrow_mut();
        cluster.mishap()?;
        // Like Kafka, this checks the membership but not who owns which partition.
        if cluster.members[self.id].is_fenced {
            return Err(Failure::Passing(anyhow!("fenced")));
        }
        if cluster.delivery == Delivery::ExactlyOnce {
            cluster.deliver(self.id, cluster.members[self.id].in_flight.len());
        }
        for (partition, &(mut mark)) in marks {
            if cluster.bug == Some(Bug::EarlyCommit) {
                mark.next_offset = cluster.members[self.id].positions[partition];
            }
            cluster.log(partition).committed = Some(mark);
        }
        // The answer can be lost too.
        cluster.mishap()
    }

    fn recover(&mut self, marks: &Marks) -> Result<BTreeMap<Partition, i64>> {
        let cluster = &mut *self.cluster.borrow_mut();
        if cluster.delivery == Delivery::AtLeastOnce {
            return Ok(BTreeMap::new());
        }
        cluster.members[self.id].in_flight.clear();
        let committed = |partition: &Partition| {
            Some((partition.clone(), cluster.logs[partition].committed?.next_offset))
        };
        Ok(marks
            .keys()
            .filter(|_| cluster.bug != Some(Bug::AssumedAbort))
            .filter_map(committed)
            .collect())
    }

    fn is_reachable(&mut self) -> bool {
        self.cluster.borrow().failure_rate < 1.0
    }
}
