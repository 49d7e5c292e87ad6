//! Serves `/metrics`, `/healthz` and `/readyz` from a thread that nothing else can block.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::net::TcpListener;
use tracing::info;

use super::health;
use super::metrics::METRICS;
use crate::config::Telemetry;

/// Does nothing unless an address is configured. It serves until the process ends.
pub fn serve(options: &Telemetry) -> Result<()> {
    let Some(address) = &options.listen else { return Ok(()) };
    let patience = Duration::from_secs(options.unhealthy_after_s.get().into());
    let metrics = async || ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], METRICS.to_text());
    let healthy = move || async move { verdict(health::since_progress() < patience, "stalled\n") };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(healthy))
        .route("/readyz", get(async || verdict(health::is_ready(), "not ready\n")));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = (runtime.block_on(TcpListener::bind(address)))
        .with_context(|| format!("cannot listen on {address} (telemetry.listen)"))?;
    info!(address = %listener.local_addr()?, "serving metrics and probes");
    let server = move || runtime.block_on(async { axum::serve(listener, routes).await });
    thread::Builder::new().name("http".into()).spawn(server)?;
    Ok(())
}

fn verdict(is_good: bool, complaint: &'static str) -> (StatusCode, &'static str) {
    if is_good { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, complaint) }
}
