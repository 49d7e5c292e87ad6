//! What Hyperspan says about itself. None of it holds record text or a secret.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cpu_time::ThreadTime;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogLevel, Telemetry};

static MODEL_CPU_NS: AtomicU64 = AtomicU64::new(0);

/// Adds the CPU time that this thread spends in `run` to the model's total.
pub fn time_model<T>(run: impl FnOnce() -> T) -> T {
    let began = ThreadTime::now();
    let result = run();
    MODEL_CPU_NS.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
    result
}

pub fn model_cpu() -> Duration {
    Duration::from_nanos(MODEL_CPU_NS.load(Ordering::Relaxed))
}

pub fn start_logging(options: &Telemetry) {
    let level = match options.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let filter =
        Targets::new().with_default(level.min(Level::WARN)).with_target("hyperspan", level);
    let format = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    tracing_subscriber::registry()
        .with(format.with_ansi(io::stderr().is_terminal()))
        .with(filter)
        .init();
}
