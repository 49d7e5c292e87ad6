//! What Hyperspan says about itself. None of it holds record text or a secret.

pub mod health;
pub mod http;
pub mod logs;
pub mod metrics;
