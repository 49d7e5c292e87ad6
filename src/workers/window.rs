//! One first-in, first-out queue of chunks, which gives both order and backpressure.
//!
//! A chunk is sealed when it is full or a worker is idle, so batches grow under load with no timer.

use std::collections::VecDeque;
use std::mem;

use anyhow::{Result, bail};
use crossbeam::channel::{self, Receiver, Sender, TryRecvError};

use super::Job;

const CHUNK_ITEMS: usize = 256;
const CHUNK_BYTES: usize = 96 << 10;
/// Enough to keep a worker busy while its owner waits for a commit.
const CHUNKS_PER_WORKER: usize = 16;

struct Sealed<I, O> {
    bytes: usize,
    done: Receiver<Result<Vec<(I, O)>>>,
}

pub struct Window<I, O> {
    jobs: Sender<Job<I, O>>,
    workers: usize,
    /// How many times the usual size a chunk has.
    scale: usize,
    open: Vec<I>,
    open_bytes: usize,
    sealed: VecDeque<Sealed<I, O>>,
    sealed_bytes: usize,
}

impl<I, O> Window<I, O> {
    pub fn new(jobs: Sender<Job<I, O>>, workers: usize, scale: usize) -> Self {
        Self {
            jobs,
            workers,
            scale,
            open: Vec::new(),
            open_bytes: 0,
            sealed: VecDeque::new(),
            sealed_bytes: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        let chunks = self.workers * CHUNKS_PER_WORKER;
        // Huge records overfill their chunks. Two for each worker still keep all of them busy.
        self.sealed.len() < 2 * self.workers
            || (self.sealed.len() < chunks && self.sealed_bytes < chunks * self.scale * CHUNK_BYTES)
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.sealed.is_empty()
    }

    pub fn push(&mut self, item: I, bytes: usize) {
        self.open.push(item);
        self.open_bytes += bytes;
        if self.open.len() >= self.scale * CHUNK_ITEMS
            || self.open_bytes >= self.scale * CHUNK_BYTES
        {
            self.seal();
        }
    }

    /// Call this when there is nothing more to push for now.
    pub fn feed_idle_worker(&mut self) {
        let busy = self.sealed.iter().filter(|chunk| chunk.done.is_empty());
        if !self.open.is_empty() && busy.count() < self.workers {
            self.seal();
        }
    }

    /// The oldest chunk, if it is done. An error is a worker's.
    pub fn pop(&mut self) -> Result<Option<Vec<(I, O)>>> {
        let Some(oldest) = self.sealed.front() else { return Ok(None) };
        let done = match oldest.done.try_recv() {
            Ok(done) => done?,
            Err(TryRecvError::Empty) => return Ok(None),
            Err(TryRecvError::Disconnected) => bail!("a worker crashed"),
        };
        self.sealed_bytes -= oldest.bytes;
        self.sealed.pop_front();
        Ok(Some(done))
    }

    fn seal(&mut self) {
        let (reply, done) = channel::bounded(1);
        let bytes = mem::take(&mut self.open_bytes);
        self.sealed.push_back(Sealed { bytes, done });
        self.sealed_bytes += bytes;
        // If no worker is left, `pop` says so.
        _ = self.jobs.send(Job { inputs: mem::take(&mut self.open), reply });
    }
}
