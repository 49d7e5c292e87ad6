//! `hyperspan annotate`: files or standard input, through the same workers as the stage.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::offline::{Sink, annotate_all};
use super::{ModelOptions, configure};
use crate::annotator::Annotator;
use crate::config::{Config, FieldPath, ValueFormat};
use crate::formats::{InputFormat, Item, OutputFormat, Rendered, Sources, Writer};
use crate::record::Rejection;

#[derive(Args)]
pub struct Annotate {
    /// Files to read, which may be gzipped [default: standard input]
    files: Vec<PathBuf>,
    /// [default: text for .txt, pubtator for .pubtator, else jsonl]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<InputFormat>,
    /// The file to write, or for brat the directory [default: standard output]
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// [default: html for .html, pubtator for .pubtator, bioc for .bioc.json, else jsonl]
    #[arg(long, value_name = "FORMAT")]
    output_format: Option<OutputFormat>,
    #[command(flatten)]
    model: ModelOptions,
    /// Take the model's and the records' options from a pipeline.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Records")]
    records: RecordOptions,
}

#[derive(Args)]
struct RecordOptions {
    /// A name, or a JSON Pointer such as /article/body [default: text]
    #[arg(long, value_name = "FIELD")]
    text_field: Option<String>,
    /// A name or a JSON Pointer [default: tokens]
    #[arg(long, value_name = "FIELD")]
    tokens_field: Option<String>,
    /// What names a record in PubTator, BioC, brat and HTML; without it, the record's number does
    #[arg(long, value_name = "FIELD", default_value = "id")]
    id_field: String,
    /// The field to add [default: annotation]
    #[arg(long, value_name = "NAME")]
    output_field: Option<String>,
    /// Replace that field where a record already has it
    #[arg(long)]
    overwrite: bool,
    /// code-point, utf-8 or utf-16 [default: code-point]
    #[arg(long, value_name = "UNIT")]
    offset_unit: Option<String>,
    /// Drop mentions that score less, overall (0.8) or for one label (DNA=0.8); may be repeated
    #[arg(long, value_name = "[LABEL=]SCORE")]
    min_score: Vec<String>,
    /// Keep only these labels, separated by commas
    #[arg(long, value_name = "LABELS")]
    labels: Option<String>,
    /// Drop mentions that lie inside others
    #[arg(long)]
    outermost_only: bool,
}

impl Annotate {
    pub fn execute(self) -> Result<()> {
        let id_field = FieldPath::named(&self.records.id_field);
        let mut config = self.records.configure(self.model, self.config)?;
        config.input.format = ValueFormat::Json;
        let sources =
            Sources::new(self.files, self.input_format, &config.input, self.output.as_deref())?;
        let annotators = Annotator::for_workers(&config)?;
        let format = self.output_format.unwrap_or_else(|| OutputFormat::of(self.output.as_deref()));
        let progress = match self.output.is_none() && io::stdout().is_terminal() {
            true => ProgressBar::hidden(),
            false => ProgressBar::new_spinner().with_style(ProgressStyle::with_template(
                "{spinner} {human_pos} records in {elapsed}",
            )?),
        };
        let mut sink = Report {
            writer: Writer::create(format, self.output.as_deref())?,
            progress,
            rejected: 0,
        };
        let outcome = annotate_all(
            annotators,
            |emit| sources.read(emit),
            move |item, record| format.render(record, &id_field, item.number),
            &mut sink,
        );
        sink.progress.finish_and_clear();
        // What was annotated before an error is still a whole file.
        let finished = sink.writer.finish();
        outcome.and(finished)?;
        let (rejected, total) = (sink.rejected, sink.progress.position());
        ensure!(
            rejected == 0 || rejected < total,
            "every record was rejected; unless --input-format says otherwise, each line must be one JSON object"
        );
        ensure!(rejected == 0, "{rejected} of {total} records were rejected");
        Ok(())
    }
}

impl RecordOptions {
    fn configure(self, model: ModelOptions, file: Option<PathBuf>) -> Result<Config> {
        let switch = |is_on: bool| is_on.then(|| "true".to_owned());
        let mut overrides = model.overrides();
        overrides.extend(
            [
                ("input.text_field", self.text_field),
                ("input.tokens_field", self.tokens_field),
                ("output.field", self.output_field),
                ("output.overwrite", switch(self.overwrite)),
                ("output.offset_unit", self.offset_unit),
                ("output.labels", self.labels),
                ("output.outermost_only", switch(self.outermost_only)),
            ]
            .map(|(key, value)| (key.to_owned(), value)),
        );
        let mut config = configure(file.as_deref(), overrides)?;
        for given in &self.min_score {
            let (label, score) =
                given.rsplit_once('=').map_or((None, given.as_str()), |(l, s)| (Some(l), s));
            let score = score.parse::<f64>().ok().and_then(|score| score.try_into().ok());
            let score = score
                .with_context(|| format!("--min-score {given}: expected a number from 0 to 1"))?;
            match label {
                Some(label) => _ = config.output.min_score_by_label.insert(label.into(), score),
                None => config.output.min_score = score,
            }
        }
        Ok(config)
    }
}

struct Report {
    writer: Writer,
    progress: ProgressBar,
    rejected: u64,
}

impl Sink<Rendered> for Report {
    fn take(&mut self, item: Item, result: Result<Rendered, Rejection>) -> Result<()> {
        self.progress.inc(1);
        match result {
            Ok(rendered) => self.writer.write(rendered),
            Err(rejection) => {
                self.rejected += 1;
                let (code, cause) = (rejection.reason.code(), rejection.explanation());
                _ = self.progress.suspend(|| {
                    writeln!(io::stderr(), "{}:{}: {code}: {cause}", item.file, item.line)
                });
                Ok(())
            }
        }
    }

    fn pause(&mut self) -> Result<()> {
        self.writer.flush()
    }
}
