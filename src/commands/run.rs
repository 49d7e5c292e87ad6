//! `hyperspan run`: wires the broker, the workers and the watchdog to the stage, and steps it.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use tracing::info;

use super::PipelineFile;
use crate::annotator::Annotator;
use crate::config::Config;
use crate::kafka::{Destination, Kafka, Topics};
use crate::stage::{Entry, Next, Outcome, Policy, Stage, Watchdog};
use crate::telemetry;
use crate::workers::{LONGEST_PARK, Pool};

/// How often a backfill asks whether it is done, when it is idle and when it is busy.
const END_CHECKS: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(5)];

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    file: PipelineFile,
    /// Exit once everything that was in the input topics at the start is committed
    #[arg(long)]
    until_end: bool,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let config = self.file.configure()?;
        Topics::check_options(&config)?;
        serve(&config, Annotator::for_workers(&config)?, self.until_end)
    }
}

pub fn serve(config: &Config, annotators: Vec<Annotator>, until_end: bool) -> Result<()> {
    let watchdog = Watchdog::start(&config.kafka)?;
    let topics = match Topics::inspect(config, || !watchdog.is_stopping()) {
        Err(_) if watchdog.is_stopping() => return stopped(until_end),
        topics => topics?,
    };
    let (model, workers) = (annotators[0].model_id().to_owned(), annotators.len());
    let (_pool, window) = Pool::start(annotators.into_iter().map(|mut annotator| {
        let destination = Arc::clone(&topics.destination);
        move |entries: &[Entry]| work(&mut annotator, &destination, entries)
    }))?;
    let kafka = Kafka::join(config, Arc::clone(&topics.destination))?;
    let mut policy = Policy::from(config);
    let mut ends = None;
    if until_end {
        ends = Some(kafka.ends(&topics.inputs)?);
        policy.commit_interval = policy.commit_interval.min(END_CHECKS[0]);
    }
    info!(%model, device = %config.model.device, workers, "running");

    let mut stage = Stage::new(kafka, window, policy, Instant::now());
    let (mut last_end_check, mut is_at_end) = (Instant::now(), false);
    let outcome = loop {
        if let Some(ends) = &ends
            && last_end_check.elapsed() >= END_CHECKS[usize::from(!stage.is_idle())]
        {
            is_at_end = is_at_end || stage.broker.has_reached(ends);
            last_end_check = Instant::now();
        }
        if is_at_end || watchdog.is_stopping() {
            stage.stop();
        }
        match stage.step(Instant::now()) {
            Ok(Next::StepBy(time)) => {
                watchdog.note_progress(stage.last_progress());
                thread::park_timeout(
                    time.saturating_duration_since(Instant::now()).min(LONGEST_PARK),
                );
            }
            end => break end,
        }
    };
    info!(
        written = stage.totals.written,
        dead_letters = stage.totals.rejected,
        model_cpu_s = telemetry::model_cpu().as_millis() as f64 / 1000.0,
        "stopping"
    );
    // Leaving the group blocks while the brokers are away.
    watchdog.stop_because(outcome.as_ref().err());
    drop(stage);
    outcome?;
    if is_at_end { Ok(()) } else { stopped(until_end) }
}

/// A signal is how a stage ends, but it leaves a backfill unfinished.
fn stopped(until_end: bool) -> Result<()> {
    ensure!(!until_end, "stopped before the end of the input; run again to go on");
    Ok(())
}

fn work(
    annotator: &mut Annotator,
    destination: &Destination,
    entries: &[Entry],
) -> Result<Vec<Outcome>> {
    let values = entries.iter().filter_map(|entry| entry.record.as_ref()?.value.as_deref());
    let mut annotated =
        annotator.annotate(values.map(Ok), |_, record| record.to_json())?.into_iter();
    let outcome = |entry: &Entry| {
        let Some(record) = &entry.record else { return Ok(None) };
        let value = record.value.as_ref().and_then(|_| annotated.next()).transpose()?;
        destination.admit(record, value)
    };
    Ok(entries.iter().map(outcome).collect())
}
