//! Runs a bundle's graph. This is the only file that imports ort.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use cpu_time::ThreadTime;
use hyperspan_core::batch::{Batch, Tensor};
use hyperspan_core::tagger::Scores;
use ort::environment::Environment;
use ort::session::Session;
use ort::value::{PrimitiveTensorElementType, TensorRef};

use super::library;
use crate::config::{Config, Device};
use crate::telemetry::metrics::METRICS;

/// A process can load only one. The one for CUDA also runs on the CPU.
#[derive(Clone)]
pub struct Runtime(Arc<Environment>);

impl Runtime {
    pub fn load(config: &Config) -> Result<Self> {
        let library = library::locate(config.runtime.library.as_deref(), config.model.device)?;
        let environment = ort::init_from(library)
            .map_err(|error| anyhow!("cannot load ONNX Runtime: {error}"))?
            .with_telemetry(false)
            .build()?;
        Ok(Self(environment.into()))
    }

    pub fn open(&self, graph: &[u8], device: Device, threads: usize) -> Result<Encoder> {
        let configure = || -> ort::Result<_> {
            let builder = Session::builder(&self.0)?
                .with_intra_threads(threads)?
                .with_intra_op_spinning(false)?
                // A plan is kept for each shape, and hardly any shape comes twice.
                .with_memory_pattern(false)?;
            let Device::Cuda(index) = device else { return Ok(builder) };
            let cuda = ort::ep::CUDA::default().with_device_id(index.into()).with_tf32(false);
            Ok(builder.with_execution_providers([cuda.build().error_on_failure()])?)
        };
        let mut builder = configure().context("ONNX Runtime cannot use the device")?;
        Ok(Encoder(
            builder.commit_from_memory(graph).context("ONNX Runtime cannot load the graph")?,
        ))
    }
}

pub struct Encoder(Session);

impl Encoder {
    pub fn encode(&mut self, batch: &Batch) -> Result<Scores> {
        let mut inputs = Vec::with_capacity(batch.inputs.len());
        for Tensor { name, shape, values } in &batch.inputs {
            inputs
                .push((*name, TensorRef::from_array_view((shape.as_slice(), values.as_slice()))?));
        }
        let began = ThreadTime::now();
        let outputs = self.0.run(inputs)?;
        METRICS.model_cpu_seconds.inc_by(began.elapsed().as_secs_f64());
        METRICS.batch_words.observe(batch.words() as f64);
        METRICS.padding_words.inc_by(batch.padding() as u64);
        Ok(Scores {
            positions: output(&outputs, "positions")?,
            start: output(&outputs, "start")?,
            edges: output(&outputs, "edges")?,
        })
    }
}

fn output<T: PrimitiveTensorElementType + Clone>(
    outputs: &ort::session::SessionOutputs,
    name: &str,
) -> Result<Vec<T>> {
    let value = outputs.get(name).with_context(|| format!("the graph has no output `{name}`"))?;
    Ok(value.try_extract_tensor::<T>()?.1.to_vec())
}
