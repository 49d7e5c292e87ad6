//! A record's value on its way in and out. No Kafka, no files, no model.

mod input;
mod json;
mod output;
mod rejection;

pub use input::Input;
pub use json::MAX_DEPTH;
pub use output::{Annotated, Mention, Output, OutputJson};
pub use rejection::{Reason, Rejection};
