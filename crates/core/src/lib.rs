//! Everything that serving and training must agree on. No Kafka, no ONNX, no threads.
//!
//! A record goes through the modules in this order: [`text`] finds words and sentences, [`windows`]
//! cuts long sentences, [`batch`] groups them and adds [`features`], an encoder scores the edges of
//! the [`hypergraph`], and [`tagger`], which drives those steps, reads the mentions off it.

pub mod batch;
pub mod bundle;
pub mod corpus;
pub mod evaluation;
pub mod features;
pub mod files;
pub mod hypergraph;
pub mod pieces;
pub mod tagger;
pub mod text;
pub mod training;
pub mod windows;
