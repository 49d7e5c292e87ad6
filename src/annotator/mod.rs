//! From values to annotated values. Every command goes through here. It knows nothing of offsets.

mod bundle;
mod encoder;
mod library;
mod selection;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::available_parallelism;

use anyhow::{Context, Result, ensure};
use hyperspan_core::tagger;
use hyperspan_core::text::Document;

use crate::config::{self, Config, Device};
use crate::record::{Annotated, Input, Rejection};
use bundle::Bundle;
use encoder::{Encoder, Runtime};
use selection::Selection;

/// A verified model and the options that it is served with, shared by all workers.
struct Served {
    bundle: Bundle,
    model_id: String,
    runtime: Runtime,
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
        let (runtime, device) = (&config.runtime, config.model.device);
        let output = &config.output;
        for path in [&config.input.text_field, &config.input.tokens_field] {
            ensure!(
                path.steps[0] != output.field,
                "output.field would replace the input field `{path}`"
            );
        }
        let threads = runtime.threads_per_worker.map_or(1, NonZeroUsize::get);
        // This follows a container's CPU limit as well as the affinity mask.
        let cores = available_parallelism().map_or(1, NonZeroUsize::get);
        let (workers, batch_padded_words) = match device {
            // A batch of this size stays in a core's own cache.
            Device::Cpu => ((cores / threads).max(1), 1024),
            Device::Cuda(_) => (cores.min(4), 16384),
        };
        let bundle = Bundle::open(&config.model.name)?;
        let served = Arc::new(Served {
            model_id: bundle.manifest.model_id(),
            selection: Selection::new(output, &bundle.manifest.settings.labels)?,
            runtime: Runtime::load(
                &library::locate(runtime.library.as_deref(), device)?,
                device,
                threads,
            )?,
            batch_padded_words: runtime
                .batch_padded_words
                .map_or(batch_padded_words, NonZeroUsize::get),
            input: config.input.clone(),
            output: output.clone(),
            bundle,
        });
        let mut annotators: Vec<Self> = (0..runtime.workers.map_or(workers, NonZeroUsize::get))
            .map(|_| Self { served: Arc::clone(&served), encoder: None })
            .collect();
        (annotators[0].check_known_answers())
            .with_context(|| format!("cannot serve {} on {device}", served.model_id))?;
        Ok(annotators)
    }

    pub fn model_id(&self) -> &str {
        &self.served.model_id
    }

    /// One result for each value, in order. An error is the model's or the device's fault.
    pub fn annotate<'a, T>(
        &mut self,
        values: impl IntoIterator<Item = Result<&'a [u8], Rejection>>,
        mut render: impl FnMut(usize, &Annotated) -> T,
    ) -> Result<Vec<Result<T, Rejection>>> {
        let served = Arc::clone(&self.served);
        let parse =
            |value: Result<&'a [u8], _>| Input::parse(value?, &served.input, &served.output);
        let inputs: Vec<Result<Input, Rejection>> = values.into_iter().map(parse).collect();
        let documents: Vec<&Document> =
            inputs.iter().flatten().map(|input| &input.document).collect();
        let mut found = self.find(&documents)?.into_iter();
        let labels = &served.bundle.manifest.settings.labels;
        let results = inputs.into_iter().enumerate().map(|(index, input)| {
            let input = &input?;
            let mentions = &served.selection.apply(found.next().unwrap_or_default(), labels);
            Ok(render(
                index,
                &Annotated {
                    input,
                    model: &served.model_id,
                    labels,
                    mentions,
                    options: &served.output,
                },
            ))
        });
        Ok(results.collect())
    }

    fn find(&mut self, documents: &[&Document]) -> Result<Vec<Vec<tagger::Mention>>> {
        let Served { bundle, runtime, batch_padded_words, .. } = &*self.served;
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            unopened => unopened.insert(runtime.open(&bundle.graph)?),
        };
        bundle.tagger.find_mentions(documents, *batch_padded_words, |batch| encoder.encode(batch))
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
