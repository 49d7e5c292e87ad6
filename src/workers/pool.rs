//! The worker threads.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use crossbeam::channel::{self, Receiver, Sender};

use super::Window;

/// How long the pool's owner may park. A crashed worker unparks nobody.
pub const LONGEST_PARK: Duration = Duration::from_millis(500);

/// A chunk of inputs, and the place in the window that waits for it.
pub struct Job<I, O> {
    pub(super) inputs: Vec<I>,
    pub(super) reply: Sender<Result<Vec<(I, O)>>>,
}

impl<I, O> Job<I, O> {
    /// `work` gives one output for each input.
    pub fn finish(self, work: impl FnOnce(&[I]) -> Result<Vec<O>>) {
        let done = work(&self.inputs).map(|outputs| {
            assert_eq!(outputs.len(), self.inputs.len(), "a worker dropped a record");
            self.inputs.into_iter().zip(outputs).collect()
        });
        // Nobody waits once the window has been dropped.
        _ = self.reply.send(done);
    }
}

/// Dropping it discards the jobs that have not begun and waits for the rest.
pub struct Pool<I, O> {
    jobs: Receiver<Job<I, O>>,
    /// Closing this channel ends the workers.
    running: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl<I: Send + 'static, O: Send + 'static> Pool<I, O> {
    /// Starts a thread for each worker. The calling thread is unparked whenever a job is done.
    pub fn start<W>(
        workers: impl IntoIterator<Item = W>,
        chunk_scale: usize,
    ) -> Result<(Self, Window<I, O>)>
    where
        W: FnMut(&[I]) -> Result<Vec<O>> + Send + 'static,
    {
        let (sender, jobs) = channel::unbounded::<Job<I, O>>();
        let (running, stopped) = channel::bounded(0);
        let mut pool = Self { jobs, running: Some(running), threads: Vec::new() };
        for mut work in workers {
            let (jobs, stopped, owner) = (pool.jobs.clone(), stopped.clone(), thread::current());
            let next = move || channel::select! { recv(jobs) -> job => job.ok(), recv(stopped) -> _ => None };
            pool.threads.push(thread::Builder::new().name("worker".into()).spawn(move || {
                while let Some(job) = next() {
                    job.finish(&mut work);
                    owner.unpark();
                }
            })?);
        }
        let window = Window::new(sender, pool.threads.len(), chunk_scale);
        Ok((pool, window))
    }
}

impl<I, O> Drop for Pool<I, O> {
    fn drop(&mut self) {
        self.jobs.try_iter().for_each(drop);
        self.running = None;
        for thread in self.threads.drain(..) {
            // The window has already reported a panic.
            _ = thread.join();
        }
    }
}
