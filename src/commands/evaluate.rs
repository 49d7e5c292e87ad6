//! `hyperspan evaluate`: scores the very JSON that the stage would write.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use hyperspan_core::corpus::{self, Format, Gold, GoldMention};
use hyperspan_core::evaluation::{Counts, Evaluation};
use hyperspan_core::text::OffsetUnit;
use serde_json::json;

use super::offline::{Sink, annotate_all};
use super::{ModelOptions, configure};
use crate::annotator::Annotator;
use crate::config;
use crate::formats::Item;
use crate::record::{OutputJson, Rejection};

#[derive(Args)]
pub struct Evaluate {
    /// A file of gold mentions, or a directory of brat files
    gold: PathBuf,
    /// jsonl, conll, brat or paper [default: by the file's ending]
    #[arg(long)]
    format: Option<Format>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelOptions,
}

impl Evaluate {
    pub fn execute(self) -> Result<()> {
        let mut config = configure(None, self.model.overrides())?;
        // A deployment's filters and field names must not change a model's score.
        config.input = config::Input::default();
        config.output = config::Output { offset_unit: OffsetUnit::Utf8, ..Default::default() };
        let records = Arc::new(corpus::read(&self.gold, self.format)?);
        let annotators = Annotator::for_workers(&config)?;
        let model = annotators[0].model_id().to_owned();

        let (file, to_send) =
            (Arc::<str>::from(self.gold.display().to_string()), Arc::clone(&records));
        let source = move |emit: &mut dyn FnMut(Vec<Item>) -> bool| {
            let item = |(number, gold): (usize, &Gold)| {
                let value = json!({"text": gold.document.text, "tokens": gold.tokens}).to_string();
                vec![Item {
                    file: Arc::clone(&file),
                    line: gold.line,
                    number,
                    value: Ok(value.into()),
                }]
            };
            _ = to_send.iter().enumerate().map(item).all(emit);
            Ok(())
        };
        let mut tally = Tally { records: &records, evaluation: Evaluation::default() };
        annotate_all(annotators, source, |_, record| record.to_json(), &mut tally)?;

        let mut out = io::stdout().lock();
        if !self.json {
            return Ok(write_table(&model, &tally.evaluation, &mut out)?);
        }
        let mut report = serde_json::to_value(&tally.evaluation)?;
        report["model"] = model.into();
        Ok(writeln!(out, "{report:#}")?)
    }
}

struct Tally<'a> {
    records: &'a [Gold],
    evaluation: Evaluation,
}

impl Sink<Vec<u8>> for Tally<'_> {
    fn take(&mut self, item: Item, result: Result<Vec<u8>, Rejection>) -> Result<()> {
        let json = result.map_err(|rejection| item.error(&rejection))?;
        let mentions = serde_json::from_slice::<OutputJson>(&json)?.annotation.mentions.into_iter();
        let predicted =
            mentions.map(|m| (GoldMention { span: m.chars(), label: m.label.into() }, m.score));
        self.evaluation.add(&self.records[item.number], &predicted.collect::<Vec<_>>());
        Ok(())
    }
}

fn write_table(model: &str, evaluation: &Evaluation, out: &mut impl Write) -> io::Result<()> {
    let labels = evaluation.by_label.iter().map(|(label, counts)| (label.as_str(), counts));
    let groups = [
        ("sentences with overlaps", &evaluation.with_overlaps),
        ("sentences without", &evaluation.without_overlaps),
        ("overall", &evaluation.overall),
    ];
    let rows: Vec<(&str, &Counts)> = labels.chain(groups).collect();
    let width = rows.iter().map(|(name, _)| name.len()).fold(model.len(), usize::max);
    writeln!(out, "{model:width$}  precision  recall     F1     gold    found")?;
    for (name, counts) in rows {
        let Counts { gold, predicted, .. } = counts;
        let (precision, recall, f1) = (counts.precision(), counts.recall(), counts.f1());
        writeln!(
            out,
            "{name:width$}  {precision:9.2}  {recall:6.2}  {f1:5.2}  {gold:7}  {predicted:7}"
        )?;
    }
    writeln!(out, "expected calibration error of the scores: {:.3}", evaluation.calibration.error())
}
