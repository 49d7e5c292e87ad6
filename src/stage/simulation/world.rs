//! Stages, their workers and a cluster, moved one seeded event at a time with no thread or clock.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver};
use fastrand::Rng;

use super::cluster::{BAD, BREAKS_MODEL, Client, Cluster, GOOD, Log, Member};
use crate::config::Delivery;
use crate::record::Reason;
use crate::stage::{Entry, Next, Outcome, Partition, Policy, Stage};
use crate::workers::{Job, Window};

struct Instance {
    stage: Stage<Client>,
    queue: Receiver<Job<Entry, Outcome>>,
    working: Vec<Job<Entry, Outcome>>,
}

pub struct World {
    pub cluster: Rc<RefCell<Cluster>>,
    pub policy: Policy,
    /// The errors with which stages ended.
    pub exits: Vec<String>,
    instances: Vec<Instance>,
    rng: Rng,
    now: Instant,
}

impl World {
    pub fn new(
        seed: u64,
        delivery: Delivery,
        partitions: i32,
        instances: usize,
        flood_limit: Option<u64>,
    ) -> Self {
        let mut rng = Rng::with_seed(seed);
        let log = |index| (Partition { topic: "in".into(), index }, Log::default());
        let cluster = Cluster {
            rng: rng.fork(),
            delivery,
            logs: (0..partitions).map(log).collect(),
            members: (0..instances).map(|_| Member::default()).collect(),
            failure_rate: 0.0,
            bug: None,
        };
        let mut world = Self {
            cluster: Rc::new(cluster.into()),
            policy: Policy { delivery, commit_interval: Duration::from_millis(100), flood_limit },
            exits: Vec::new(),
            instances: Vec::new(),
            rng,
            now: Instant::now(),
        };
        world.instances = (0..instances).map(|id| world.start(id)).collect();
        world
    }

    pub fn append(&mut self, index: i32, value: Option<(u8, usize)>) {
        let mut cluster = self.cluster.borrow_mut();
        let log = cluster.log(&Partition { topic: "in".into(), index });
        log.records.push((log.end, value));
        log.end += 1;
    }

    /// One event. Only an unclean one may crash or fence an instance.
    pub fn disturb(&mut self, is_unclean: bool) {
        let id = self.rng.usize(..self.instances.len());
        match self.rng.u8(..100) {
            ..15 => self.produce(),
            15..19 => self.revoke(id),
            19..21 => self.instances[id].stage.stop(),
            21..23 if is_unclean => self.restart(id),
            23..26 if is_unclean => self.fence(id),
            _ => self.advance(id),
        }
    }

    /// Lets everything run without faults until the group's lag is zero. False if it never is.
    pub fn settle(&mut self, steps: usize) -> bool {
        self.cluster.borrow_mut().failure_rate = 0.0;
        let is_read = |log: &Log| log.committed.map_or(0, |mark| mark.next_offset) == log.end;
        for step in 0..steps {
            let is_done = self.cluster.borrow().logs.values().all(is_read);
            if is_done && self.instances.iter().all(|instance| instance.stage.is_idle()) {
                return true;
            }
            self.advance(step % self.instances.len());
        }
        false
    }

    /// Compares what was written with what was read.
    pub fn verdict(&self, allows_repeats: bool) -> Result<(), &'static str> {
        for log in self.cluster.borrow().logs.values() {
            let expected = log
                .records
                .iter()
                .map(|&(offset, value)| (offset, matches!(value, Some((BAD, _)))));
            let mut seen = HashSet::new();
            let firsts: Vec<_> =
                log.written.iter().copied().filter(|written| seen.insert(*written)).collect();
            if !expected.clone().all(|record| seen.contains(&record)) {
                return Err("lost");
            } else if firsts.len() < log.written.len() && !allows_repeats {
                return Err("doubled");
            } else if !expected.eq(firsts) {
                return Err("reordered");
            }
        }
        Ok(())
    }

    pub fn since_progress(&self) -> Duration {
        self.now - self.instances[0].stage.last_progress()
    }

    /// Something ordinary: time passes, a worker finishes, the group assigns, or the stage steps.
    pub fn advance(&mut self, id: usize) {
        self.now += Duration::from_millis(self.rng.u64(..20));
        let Instance { stage, queue, working } = &mut self.instances[id];
        working.extend(queue.try_iter());
        match self.rng.u8(..10) {
            ..3 if !working.is_empty() => {
                working.swap_remove(self.rng.usize(..working.len())).finish(work)
            }
            3 => self.assign(id),
            4 if self.policy.delivery == Delivery::AtLeastOnce => {
                let mut cluster = self.cluster.borrow_mut();
                let acknowledged = self.rng.usize(..=cluster.members[id].in_flight.len());
                cluster.deliver(id, acknowledged);
            }
            _ => match stage.step(self.now) {
                Ok(Next::StepBy(_)) => {}
                end => {
                    self.exits.extend(end.err().map(|error| error.to_string()));
                    self.restart(id);
                }
            },
        }
    }

    fn start(&mut self, id: usize) -> Instance {
        let (jobs, queue) = channel::unbounded();
        let client = Client { cluster: Rc::clone(&self.cluster), id };
        let stage =
            Stage::new(client, Window::new(jobs, self.rng.usize(1..4), 1), self.policy, self.now);
        Instance { stage, queue, working: Vec::new() }
    }

    fn restart(&mut self, id: usize) {
        self.cluster.borrow_mut().disown(id, None);
        self.cluster.borrow_mut().members[id] = Member::default();
        self.instances[id] = self.start(id);
    }

    fn produce(&mut self) {
        let index = self.rng.i32(0..self.cluster.borrow().logs.len() as i32);
        for _ in 0..self.rng.usize(1..8) {
            match self.rng.u8(..100) {
                ..5 => self.append(index, None),
                5..15 => self.append(index, Some((BAD, 1))),
                // These fill chunks, and now and then a transaction.
                15..25 => self.append(index, Some((GOOD, 100_000))),
                25 => self.append(index, Some((GOOD, 5_000_000))),
                // Compaction and the markers of transactions leave gaps.
                26..45 => {
                    self.cluster.borrow_mut().log(&Partition { topic: "in".into(), index }).end += 1
                }
                _ => self.append(index, Some((GOOD, 1))),
            }
        }
    }

    fn assign(&mut self, id: usize) {
        let Cluster { logs, members, .. } = &mut *self.cluster.borrow_mut();
        if members[id].revoking.is_empty() && !members[id].is_fenced {
            for (partition, log) in
                logs.iter_mut().filter(|(_, log)| log.owner.is_none() && self.rng.bool())
            {
                log.owner = Some(id);
                members[id].assigning.push(partition.clone());
            }
        }
    }

    /// An eager rebalance takes all partitions, and a cooperative one some.
    fn revoke(&mut self, id: usize) {
        let member = &mut self.cluster.borrow_mut().members[id];
        if member.revoking.is_empty() {
            let is_eager = self.rng.bool();
            member.revoking =
                member.positions.keys().filter(|_| is_eager || self.rng.bool()).cloned().collect();
        }
    }

    fn fence(&mut self, id: usize) {
        let mut cluster = self.cluster.borrow_mut();
        cluster.disown(id, None);
        let member = &mut cluster.members[id];
        member.revoking = member.positions.keys().chain(&member.assigning).cloned().collect();
        member.is_fenced = !member.revoking.is_empty();
    }
}

fn work(entries: &[Entry]) -> anyhow::Result<Vec<Outcome>> {
    let mut values = entries.iter().filter_map(|entry| entry.record.as_ref()?.value.as_deref());
    anyhow::ensure!(values.all(|value| value != [BREAKS_MODEL]), "the device fails");
    let outcome =
        |entry: &Entry| match entry.record.as_ref().and_then(|record| record.value.as_deref()) {
            Some([BAD, ..]) => Err(Reason::InvalidJson.because("bad")),
            value => Ok(value.map(|_| Default::default())),
        };
    Ok(entries.iter().map(outcome).collect())
}
