//! Spreads chunks of records over threads and gives them back in order, for Kafka and files alike.

mod pool;
mod window;

pub use pool::{Job, LONGEST_PARK, Pool};
pub use window::Window;
