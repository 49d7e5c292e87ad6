//! From values to annotated values. Every command goes through here. It knows nothing of offsets.

mod bundle;
mod encoder;
pub mod library;
mod selection;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hyperspan_core::tagger;
use hyperspan_core::text::Document;

use crate::config::{self, Config, Device};
use crate::record::{Annotated, Input, Rejection};
use crate::telemetry::metrics::METRICS;
use bundle::Bundle;
use encoder::Encoder;
pub use encoder::Runtime;
use selection::Selection;

/// A batch of these sizes stays in a core's own cache.
const CPU_BATCH_PADDED_WORDS: usize = 1024;
const CPU_BATCH_PADDED_PIECES: usize = 256;
const GPU_BATCH_PADDED_WORDS: usize = 16384;

/// A verified model and the options that it is served with, shared by all workers.
struct Served {
    bundle: Bundle,
    model_id: String,
    runtime: Runtime,
    device: Device,
    threads: usize,
    batch_padded_words: usize,
    selection: Selection,
    input: config::Input,
    output: config::Output,
}

pub struct Annotator {
    served: Arc<Served>,
    /// Opened on first use, so that a short job does not pay for idle workers.
    encoder: Option<Encoder>,
}

impl Annotator {
    /// One annotator for each worker, once the model has given its known answers on the device.
    pub fn for_workers(config: &Config) -> Result<Vec<Self>> {
        Self::build(config, || Runtime::load(config))
    }

    /// The same, for a process that serves more than one model.
    pub fn on(runtime: &Runtime, config: &Config) -> Result<Vec<Self>> {
        Self::build(config, || Ok(runtime.clone()))
    }

    /// The runtime may have to be downloaded, so it comes after the options and the bundle.
    fn build(config: &Config, runtime: impl FnOnce() -> Result<Runtime>) -> Result<Vec<Self>> {
        let (options, device) = (&config.runtime, config.model.device);
        let output = &config.output;
        for path in [&config.input.text_field, &config.input.tokens_field] {
            ensure!(
                path.steps[0] != output.field,
                "output.field would replace the input field `{path}`"
            );
        }
        let threads = options.threads_per_worker.map_or(1, NonZeroUsize::get);
        // This follows a container's CPU limit as well as the affinity mask.
        let cores = available_parallelism().map_or(1, NonZeroUsize::get);
        let bundle = Bundle::open(&config.model.name)?;
        let on_cpu = match bundle.manifest.settings.pieces {
            Some(_) => CPU_BATCH_PADDED_PIECES,
            None => CPU_BATCH_PADDED_WORDS,
        };
        let (workers, batch_padded_words) = match device {
            Device::Cpu => ((cores / threads).max(1), on_cpu),
            // Each has a stream of its own, so one computes while the others parse and decode.
            Device::Cuda(_) => (cores.clamp(2, 4), GPU_BATCH_PADDED_WORDS),
        };
        let served = Arc::new(Served {
            model_id: bundle.manifest.model_id(),
            selection: Selection::new(output, &bundle.manifest.settings.labels)?,
            runtime: runtime()?,
            device,
            threads,
            batch_padded_words: options
                .batch_padded_words
                .map_or(batch_padded_words, NonZeroUsize::get),
            input: config.input.clone(),
            output: output.clone(),
            bundle,
        });
        let mut annotators: Vec<Self> = (0..options.workers.map_or(workers, NonZeroUsize::get))
            .map(|_| Self { served: Arc::clone(&served), encoder: None })
            .collect();
        annotators[0].warm_up()?;
        Ok(annotators)
    }

    pub fn model_id(&self) -> &str {
        &self.served.model_id
    }

    /// How much larger than usual a worker's chunks must be to fill its batches.
    pub fn chunk_scale(&self) -> usize {
        (self.served.batch_padded_words / CPU_BATCH_PADDED_WORDS).clamp(1, 64)
    }

    /// Loads the model on the device, and checks what it computes there.
    pub fn warm_up(&mut self) -> Result<()> {
        if self.encoder.is_some() {
            return Ok(());
        }
        let Served { model_id, device, .. } = &*Arc::clone(&self.served);
        (self.check_known_answers()).with_context(|| format!("cannot serve {model_id} on {device}"))
    }

    /// One result for each item, in order. An error is the model's or the device's fault.
    pub fn annotate<'a, I, T>(
        &mut self,
        items: &'a [I],
        parse: impl Fn(&'a I, &config::Input, &config::Output) -> Result<Input<'a>, Rejection>,
        render: impl Fn(&I, &Annotated) -> T,
    ) -> Result<Vec<Result<T, Rejection>>> {
        let Served { bundle, model_id: model, selection, input, output, .. } =
            &*Arc::clone(&self.served);
        let inputs: Vec<Result<Input, Rejection>> =
            METRICS.time("parse", || items.iter().map(|item| parse(item, input, output)).collect());
        let documents: Vec<&Document> =
            inputs.iter().flatten().map(|input| &input.document).collect();
        let mut found = self.find(&documents)?.into_iter();
        METRICS.words.inc_by(documents.iter().map(|document| document.words.len() as u64).sum());
        let labels = &bundle.manifest.settings.labels;
        let results = items.iter().zip(inputs).map(|(item, input)| {
            let input = &input?;
            let mentions = &selection.apply(found.next().unwrap_or_default(), labels);
            Ok(render(item, &Annotated { input, model, labels, mentions, options: output }))
        });
        Ok(METRICS.time("write", || results.collect()))
    }

    fn find(&mut self, documents: &[&Document]) -> Result<Vec<Vec<tagger::Mention>>> {
        let Served { bundle, runtime, device, threads, batch_padded_words, .. } = &*self.served;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            unopened => unopened.insert(runtime.open(&bundle.graph, *device, *threads)?),
        };
        let (began, mut in_model) = (Instant::now(), Duration::ZERO);
        let found = bundle.tagger.find_mentions(documents, *batch_padded_words, |batch| {
            let began = Instant::now();
            let scores = encoder.encode(batch);
            in_model += began.elapsed();
            scores
        });
        METRICS.spend("model", in_model);
        METRICS.spend("features-and-decoding", began.elapsed().saturating_sub(in_model));
        found
    }

    fn check_known_answers(&mut self) -> Result<()> {
        let served = Arc::clone(&self.served);
        let manifest = &served.bundle.manifest;
        for (index, answer) in manifest.known_answers.iter().enumerate() {
            let found = self.find(&[&Document::from_text(&answer.text)])?;
            ensure!(
                answer.matches(&found[0], &manifest.settings.labels),
                "the model does not give known answer {index} of its manifest; \
                 the manifest was changed, or this runtime or device computes it wrongly"
            );
        }
        Ok(())
    }
}
