//! Every metric. They are counted whether or not anything serves them.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{
    Counter, CounterVec, Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGaugeVec,
    Opts, Registry, TextEncoder,
};

use super::health;
use crate::record::Reason;

pub static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::new().expect("the names are valid and distinct"));

pub struct Metrics {
    registry: Registry,
    pub annotated: IntCounter,
    pub tombstones: IntCounter,
    pub dead_letters: IntCounter,
    pub rejections: IntCounterVec,
    pub mentions: IntCounterVec,
    pub words: IntCounter,
    step_seconds: CounterVec,
    pub model_cpu_seconds: Counter,
    pub batch_words: Histogram,
    pub padding_words: IntCounter,
    pub lag: IntGaugeVec,
    pub rebalances: IntCounterVec,
    pub commits: IntCounterVec,
    pub transactions: IntCounterVec,
    pub registry_requests: IntCounterVec,
    pub info: IntGaugeVec,
    since_progress: Gauge,
}

impl Metrics {
    fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("hyperspan".into()), None)?;
        let counter = |name, help| add(&registry, IntCounter::new(name, help));
        // A series that begins at 1 shows no increase, so the known ones begin at 0.
        let counters = |name, help, label, known: &[&str]| {
            let family = add(&registry, IntCounterVec::new(Opts::new(name, help), &[label]))?;
            known.iter().for_each(|value| _ = family.with_label_values(&[value]));
            prometheus::Result::Ok(family)
        };
        let gauges = |name, help, labels: &[&str]| {
            add(&registry, IntGaugeVec::new(Opts::new(name, help), labels))
        };
        let records = counters("records_total", "Records written.", "outcome", &[])?;
        let outcomes = ["succeeded", "failed"];
        let batches = HistogramOpts::new("batch_words", "Words in each call of the model.")
            .buckets(prometheus::exponential_buckets(16.0, 2.0, 11)?);
        let steps = Opts::new("step_seconds_total", "Time in each step, summed over threads.");
        Ok(Self {
            annotated: records.with_label_values(&["annotated"]),
            tombstones: records.with_label_values(&["tombstone"]),
            dead_letters: records.with_label_values(&["dead-letter"]),
            rejections: counters(
                "rejections_total",
                "Dead letters written.",
                "reason",
                Reason::CODES,
            )?,
            mentions: counters("mentions_total", "Mentions found and kept.", "label", &[])?,
            words: counter("words_total", "Words annotated.")?,
            step_seconds: add(&registry, CounterVec::new(steps, &["step"]))?,
            model_cpu_seconds: add(
                &registry,
                Counter::new("model_cpu_seconds_total", "Workers' CPU time in ONNX Runtime."),
            )?,
            batch_words: add(&registry, Histogram::with_opts(batches))?,
            padding_words: counter("padding_words_total", "Empty places in the model's batches.")?,
            lag: gauges(
                "lag_records",
                "Offsets from the committed one to the end, in each owned partition.",
                &["topic", "partition"],
            )?,
            rebalances: counters(
                "rebalances_total",
                "Changes in the partitions owned.",
                "event",
                &["assigned", "revoked"],
            )?,
            commits: counters("commits_total", "Attempts to commit.", "outcome", &outcomes)?,
            transactions: counters(
                "transactions_total",
                "Transactions ended.",
                "outcome",
                &outcomes,
            )?,
            registry_requests: counters(
                "registry_requests_total",
                "Requests to the Schema Registry.",
                "outcome",
                &["answered", "failed"],
            )?,
            info: gauges("info", "What is running.", &["version", "model", "device", "delivery"])?,
            since_progress: add(
                &registry,
                Gauge::new("stalled_seconds", "Time since the stage last made progress."),
            )?,
            registry,
        })
    }

    pub fn time<T>(&self, step: &str, run: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = run();
        self.spend(step, began.elapsed());
        result
    }

    pub fn spend(&self, step: &str, time: Duration) {
        self.step_seconds.with_label_values(&[step]).inc_by(time.as_secs_f64());
    }

    pub fn to_text(&self) -> String {
        self.since_progress.set(health::since_progress().as_secs_f64());
        let text = TextEncoder::new().encode_to_string(&self.registry.gather());
        text.expect("gathering leaves out empty families")
    }
}

fn add<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
