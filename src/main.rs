//! Hyperspan: nested entity mentions from Kafka to Kafka.
//!
//! A record comes from [`kafka`] or [`formats`], waits in the window of [`workers`], is parsed and
//! written by [`record`] (and [`registry`], if it has a schema) and tagged by [`annotator`], and
//! goes back the way it came. [`stage`] decides what may be committed.

mod annotator;
mod commands;
mod config;
mod formats;
mod kafka;
mod record;
mod registry;
mod stage;
mod telemetry;
mod workers;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

// Records are allocated on one thread and freed on another, which is slow with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // SAFETY: there is no other thread yet. ONNX Runtime reads this as it loads, before its API can say no.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    let Err(error) = commands::Command::parse().execute() else { return ExitCode::SUCCESS };
    // Whoever reads our output has seen enough, as `head` does.
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    telemetry::logs::last_words(&error);
    ExitCode::FAILURE
}
