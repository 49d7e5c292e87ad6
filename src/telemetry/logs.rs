//! Logs on standard error, as text or JSON.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use tracing::{Level, error};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogFormat, LogLevel, Telemetry};

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn start(options: &Telemetry) {
    let level = match options.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let filter =
        Targets::new().with_default(level.min(Level::WARN)).with_target("hyperspan", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match options.log_format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    IS_JSON.store(options.log_format == LogFormat::Json, Ordering::Relaxed);
}

/// The error that ends the process, which may come before logging has started.
pub fn last_words(failure: &anyhow::Error) {
    match IS_JSON.load(Ordering::Relaxed) {
        true => error!("{failure:#}"),
        false => _ = writeln!(io::stderr(), "error: {failure:#}"),
    }
}
