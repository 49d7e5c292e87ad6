//! Sends a stream of items through the workers without Kafka, for the commands on files.

use std::thread;

use anyhow::{Result, anyhow};
use crossbeam::channel::{self, TryRecvError};

use crate::annotator::Annotator;
use crate::formats::Item;
use crate::record::{Annotated, Input, Rejection};
use crate::workers::{LONGEST_PARK, Pool};

pub trait Sink<T> {
    fn take(&mut self, item: Item, result: Result<T, Rejection>) -> Result<()>;

    /// Nothing more is ready for now.
    fn pause(&mut self) -> Result<()> {
        Ok(())
    }
}

/// `source` runs on its own thread, so that results flow while it waits for input. It hands over
/// batches, and should stop when that returns false. All that it handed over reaches the sink, in
/// order, before its error is returned.
pub fn annotate_all<T: Send + 'static>(
    annotators: Vec<Annotator>,
    source: impl FnOnce(&mut dyn FnMut(Vec<Item>) -> bool) -> Result<()> + Send + 'static,
    render: impl Fn(&Item, &Annotated) -> T + Clone + Send + 'static,
    sink: &mut impl Sink<T>,
) -> Result<()> {
    let scale = annotators[0].chunk_scale();
    let workers = annotators.into_iter().map(|mut annotator| {
        let render = render.clone();
        move |items: &[Item]| {
            annotator.annotate(
                items,
                |item, input, output| {
                    Input::parse(item.value.as_deref().map_err(Rejection::clone)?, input, output)
                },
                &render,
            )
        }
    });
    let (_pool, mut window) = Pool::start(workers, scale)?;
    let ((sender, batches), owner) = (channel::bounded(2), thread::current());
    let reader = thread::Builder::new().name("reader".into()).spawn(move || {
        let outcome = source(&mut |batch| sender.send(batch).inspect(|()| owner.unpark()).is_ok());
        drop(sender);
        owner.unpark();
        outcome
    })?;

    let mut is_reading = true;
    while is_reading || !window.is_empty() {
        while is_reading && window.has_room() {
            match batches.try_recv() {
                Ok(batch) => {
                    for item in batch {
                        let bytes = item.bytes();
                        window.push(item, bytes);
                    }
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => is_reading = false,
            }
        }
        window.feed_idle_worker();
        if let Some(chunk) = window.pop()? {
            chunk.into_iter().try_for_each(|(item, result)| sink.take(item, result))?;
        } else if is_reading || !window.is_empty() {
            sink.pause()?;
            thread::park_timeout(LONGEST_PARK);
        }
    }
    reader.join().map_err(|_| anyhow!("the reader crashed"))?
}
