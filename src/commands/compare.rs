//! `hyperspan compare`: the same records on a device and on the CPU.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Args;
use hyperspan_core::text::Span;

use super::offline::{Sink, annotate_all};
use super::{ModelOptions, configure};
use crate::annotator::{Annotator, Runtime};
use crate::config::{Config, Device, ValueFormat};
use crate::formats::{Item, Sources};
use crate::record::{Annotated, Rejection};

#[derive(Args)]
pub struct Compare {
    /// Files of text, as for `annotate`
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
    /// The model for the CPU, such as the fp32 form of an fp16 bundle [default: the same]
    #[arg(long, value_name = "M")]
    reference: Option<String>,
    /// The share of mentions that may be found by only one; rounding tips those right on the line
    #[arg(long, value_name = "SHARE", default_value_t = 0.002)]
    max_differing: f64,
    /// How far the two scores of a mention may differ
    #[arg(long, value_name = "GAP", default_value_t = 0.02)]
    max_score_gap: f64,
}

impl Compare {
    pub fn execute(self) -> Result<()> {
        let mut config = configure(None, self.model.overrides())?;
        config.input.format = ValueFormat::Json;
        let runtime = Runtime::load(&config)?;
        let ours = find(&runtime, &config, &self.files)?;
        config.model.device = Device::Cpu;
        config.model.name = self.reference.unwrap_or(config.model.name);
        let theirs = find(&runtime, &config, &self.files)?;

        let gaps: Vec<f64> =
            ours.iter().filter_map(|(key, score)| Some((score - theirs.get(key)?).abs())).collect();
        let total = ours.len() + theirs.len() - gaps.len();
        let (differing, gap) = (total - gaps.len(), gaps.into_iter().fold(0.0, f64::max));
        ensure!(total > 0, "the files hold no mention to compare");
        writeln!(
            io::stdout(),
            "{differing} of {total} mentions differ; scores by at most {gap:.3}"
        )?;
        ensure!(
            differing as f64 <= self.max_differing * total as f64 && gap <= self.max_score_gap,
            "that is more than --max-differing or --max-score-gap allows"
        );
        Ok(())
    }
}

/// The score of each record's number, span and label.
type Mentions = HashMap<(usize, Span, String), f64>;

#[derive(Default)]
struct Found {
    words: usize,
    mentions: Mentions,
}

impl Sink<Found> for Found {
    fn take(&mut self, item: Item, result: Result<Found, Rejection>) -> Result<()> {
        let found = result.map_err(|rejection| item.error(&rejection))?;
        self.words += found.words;
        self.mentions.extend(found.mentions);
        Ok(())
    }
}

fn find(runtime: &Runtime, config: &Config, files: &[PathBuf]) -> Result<Mentions> {
    let sources = Sources::new(files.to_vec(), None, &config.input, None)?;
    let mut annotators = Annotator::on(runtime, config)?;
    annotators.iter_mut().try_for_each(Annotator::warm_up)?;
    let (model, workers) = (annotators[0].model_id().to_owned(), annotators.len());
    let render = |item: &Item, record: &Annotated| Found {
        words: record.input.document.words.len(),
        mentions: (record.mentions.iter())
            .map(|m| ((item.number, m.span.clone(), m.label.into()), m.probability()))
            .collect(),
    };
    let (mut found, began) = (Found::default(), Instant::now());
    annotate_all(annotators, |emit| sources.read(emit), render, &mut found)?;
    let (device, speed) = (config.model.device, found.words as f64 / began.elapsed().as_secs_f64());
    writeln!(io::stdout(), "{model} on {device}, workers: {workers}, {speed:.0} words a second")?;
    Ok(found.mentions)
}
