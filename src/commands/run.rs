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
use crate::kafka::{Destination, Kafka, SCHEMA_HEADER, Topics};
use crate::record::{Input, Output};
use crate::registry::Registry;
use crate::stage::{Entry, Next, Outcome, Policy, Record, Stage, Watchdog};
use crate::telemetry::metrics::METRICS;
use crate::telemetry::{health, http};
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
        http::serve(&config.telemetry)?;
        serve(&config, Annotator::for_workers(&config)?, self.until_end)
    }
}

pub fn serve(config: &Config, mut annotators: Vec<Annotator>, until_end: bool) -> Result<()> {
    annotators.iter_mut().try_for_each(Annotator::warm_up)?;
    let watchdog = Watchdog::start(&config.kafka)?;
    let signals = Arc::clone(&watchdog);
    let registry = Registry::configured(config, move || !signals.is_stopping())?.map(Arc::new);
    let topics = match Topics::inspect(config, || !watchdog.is_stopping()) {
        Err(_) if watchdog.is_stopping() => return stopped(until_end),
        topics => topics?,
    };
    let (model, scale) = (annotators[0].model_id().to_owned(), annotators[0].chunk_scale());
    let workers = annotators.len();
    let worker = |mut annotator: Annotator| {
        let (registry, destination) = (registry.clone(), Arc::clone(&topics.destination));
        move |entries: &[Entry]| work(&mut annotator, registry.as_deref(), &destination, entries)
    };
    let (pool, window) = Pool::start(annotators.into_iter().map(worker), scale)?;
    let kafka = Kafka::join(config, Arc::clone(&topics.destination))?;
    let mut policy = Policy::from(config);
    let mut ends = None;
    if until_end {
        ends = Some(kafka.ends(&topics.inputs)?);
        policy.commit_interval = policy.commit_interval.min(END_CHECKS[0]);
    }
    let (device, delivery) = (config.model.device.to_string(), policy.delivery.to_string());
    METRICS.info.with_label_values(&[env!("CARGO_PKG_VERSION"), &model, &device, &delivery]).set(1);
    health::set_ready(!watchdog.is_stopping());
    info!(%model, %device, workers, "running");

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
                health::note_progress(stage.last_progress());
                thread::park_timeout(
                    time.saturating_duration_since(Instant::now()).min(LONGEST_PARK),
                );
            }
            end => break end,
        }
    };
    info!(
        written = METRICS.annotated.get() + METRICS.tombstones.get(),
        dead_letters = METRICS.dead_letters.get(),
        model_cpu_s = (METRICS.model_cpu_seconds.get() * 1000.0).round() / 1000.0,
        "stopping"
    );
    // Leaving the group blocks while the brokers are away.
    watchdog.stop_because(outcome.as_ref().err());
    drop((stage, pool));
    watchdog.retire();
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
    registry: Option<&Registry>,
    destination: &Destination,
    entries: &[Entry],
) -> Result<Vec<Outcome>> {
    let records = entries.iter().filter_map(|entry| entry.record.as_ref());
    let values = records.filter_map(|record| Some((record, record.value.as_deref()?)));
    let annotated = match registry {
        None => annotator.annotate(
            &values.map(|(_, value)| value).collect::<Vec<_>>(),
            |value, input, output| Input::parse(value, input, output),
            |_, record| Output { value: record.to_json(), schema_header: None },
        ),
        Some(registry) => {
            let open = |(record, value): (&Record, _)| {
                registry.open(&record.partition.topic, value, record.header(SCHEMA_HEADER))
            };
            annotator.annotate(
                &values.map(open).collect::<Result<Vec<_>>>()?,
                |framed, input, output| framed.as_ref().map_err(Clone::clone)?.parse(input, output),
                |framed, record| framed.as_ref().expect("it was parsed").output(record),
            )
        }
    };
    let mut annotated = annotated?.into_iter();
    let outcome = |entry: &Entry| {
        let Some(record) = &entry.record else { return Ok(None) };
        let value = record.value.as_ref().and_then(|_| annotated.next()).transpose()?;
        destination.admit(record, value)
    };
    Ok(entries.iter().map(outcome).collect())
}
