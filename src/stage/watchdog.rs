//! Serves signals and enforces deadlines from outside the stage's thread, which Kafka's client can
//! block for ever. Ending the process at any moment loses nothing.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tracing::error;

use crate::config;
use crate::telemetry::health;

const TICK: Duration = Duration::from_millis(250);

pub struct Watchdog {
    stopping: AtomicBool,
    stopped: AtomicBool,
    failure: OnceLock<String>,
}

impl Watchdog {
    /// Watches until it is retired. A signal unparks the calling thread.
    pub fn start(options: &config::Kafka) -> Result<Arc<Self>> {
        let watchdog = Arc::new(Self {
            stopping: false.into(),
            stopped: false.into(),
            failure: OnceLock::new(),
        });
        health::note_progress(Instant::now());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut terminate, mut interrupt) = {
            let _entered = runtime.enter();
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
        };
        let [stall_deadline, stop_deadline] = [options.stall_deadline_s, options.stop_deadline_s]
            .map(|seconds| Duration::from_secs(seconds.get().into()));
        let (shared, stage) = (Arc::clone(&watchdog), thread::current());
        let watch = async move {
            while !shared.is_stopping() {
                tokio::select! {
                    _ = terminate.recv() => shared.stop_because(None),
                    _ = interrupt.recv() => shared.stop_because(None),
                    () = tokio::time::sleep(TICK) => if health::since_progress() > stall_deadline {
                        shared.abandon(&format!(
                            "nothing has moved for {stall_deadline:?} (kafka.stall_deadline_s): \
                             the brokers are away or refuse to commit, the Schema Registry is away, \
                             or a worker hangs"
                        ));
                    },
                }
            }
            stage.unpark();
            match tokio::time::timeout(stop_deadline, interrupt.recv()).await {
                _ if shared.stopped.load(Ordering::Relaxed) => {}
                Ok(_) => shared.abandon("interrupted while stopping"),
                Err(_) => shared.abandon(&format!(
                    "could not stop in {stop_deadline:?} (kafka.stop_deadline_s)"
                )),
            }
        };
        thread::Builder::new().name("watchdog".into()).spawn(move || runtime.block_on(watch))?;
        Ok(watchdog)
    }

    /// Starts the stop deadline. If it passes, `failure` is logged, since `main` never gets to.
    pub fn stop_because(&self, failure: Option<&anyhow::Error>) {
        if let Some(failure) = failure {
            self.failure.get_or_init(|| format!("{failure:#}"));
        }
        health::set_ready(false);
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// The stop is complete, and the process may go on to other work.
    pub fn retire(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn abandon(&self, reason: &str) -> ! {
        self.failure.get().inspect(|failure| error!("{failure}"));
        error!("{reason}; what is not committed will be read again");
        // SAFETY: always sound. `exit` would run the destructors of libraries that are still at work.
        unsafe { libc::_exit(1) }
    }
}
