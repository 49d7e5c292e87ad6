//! Whether the stage is ready and moving, for the probes and the watchdog.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

static IS_READY: AtomicBool = AtomicBool::new(false);
static LAST_PROGRESS: Mutex<Option<Instant>> = Mutex::new(None);

pub fn set_ready(is_ready: bool) {
    IS_READY.store(is_ready, Ordering::Relaxed);
}

pub fn is_ready() -> bool {
    IS_READY.load(Ordering::Relaxed)
}

pub fn note_progress(at: Instant) {
    *LAST_PROGRESS.lock().expect("no holder of the lock can panic") = Some(at);
}

/// Zero while the runtime and the model load, which has no deadline.
pub fn since_progress() -> Duration {
    let last = *LAST_PROGRESS.lock().expect("no holder of the lock can panic");
    last.map_or(Duration::ZERO, |at| at.elapsed())
}
