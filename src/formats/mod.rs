//! The files that `annotate` reads and writes. Each input becomes a JSON record, as if from Kafka.

mod bioc;
mod brat;
mod html;
mod lines;
mod pubtator;
mod read;
mod write;

pub use read::{InputFormat, Item, Sources};
pub use write::{OutputFormat, Rendered, Writer};
