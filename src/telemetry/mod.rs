//! What Hyperspan says about itself. None of it holds record text or a secret.

use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::{LogLevel, Telemetry};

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
