//! Workers render each record; one writer then puts the pieces in order.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use hyperspan_core::files;
use hyperspan_core::text::{OffsetUnit, Offsets};

use super::{bioc, brat, html, pubtator};
use crate::config::FieldPath;
use crate::record::Annotated;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OutputFormat {
    Jsonl,
    Pubtator,
    /// BioC JSON
    Bioc,
    /// A .txt and an .ann file for each record
    Brat,
    /// One self-contained page
    Html,
}

pub enum Rendered {
    Piece(Vec<u8>),
    Brat(brat::Pair),
}

/// A record as the curators' formats need it. They all count code points.
pub struct Export<'a> {
    pub record: &'a Annotated<'a>,
    pub id: String,
    pub text: &'a str,
    pub mentions: Vec<ExportedMention<'a>>,
}

pub struct ExportedMention<'a> {
    pub start: usize,
    pub end: usize,
    pub text: &'a str,
    pub label: &'a str,
    pub score: f64,
}

impl<'a> Export<'a> {
    fn new(record: &'a Annotated, id_field: &FieldPath, number: usize) -> Self {
        let id = record
            .input
            .field(id_field)
            .map(|id| id.get())
            .filter(|id| !matches!(*id, "null" | "\"\""));
        let id = id.map_or(number.to_string(), |id| {
            serde_json::from_str(id).unwrap_or_else(|_| id.into())
        });
        let text = record.text();
        let offsets = Offsets::new(text, OffsetUnit::CodePoint);
        let mentions = record.mentions.iter().map(|mention| ExportedMention {
            start: offsets.to_units(mention.span.start),
            end: offsets.to_units(mention.span.end),
            text: &text[mention.span.clone()],
            label: mention.label,
            score: mention.probability(),
        });
        Self { record, id, text, mentions: mentions.collect() }
    }
}

pub fn breaks_line(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')
}

/// One space for each tab or line break, so that offsets hold.
pub fn on_one_line(text: &str) -> String {
    text.replace(breaks_line, " ")
}

impl OutputFormat {
    pub fn of(path: Option<&Path>) -> Self {
        match path.and_then(files::extension).as_deref() {
            Some("html" | "htm") => Self::Html,
            Some("pubtator") => Self::Pubtator,
            Some("json") if path.is_some_and(|path| path.to_string_lossy().contains(".bioc.")) => {
                Self::Bioc
            }
            _ => Self::Jsonl,
        }
    }

    pub fn render(self, record: &Annotated, id_field: &FieldPath, number: usize) -> Rendered {
        let export = || Export::new(record, id_field, number);
        Rendered::Piece(match self {
            Self::Jsonl => {
                let mut line = record.to_json();
                line.push(b'\n');
                line
            }
            Self::Pubtator => pubtator::render(&export()).into(),
            Self::Bioc => bioc::render(&export()).into(),
            Self::Html => html::render(&export()).into(),
            Self::Brat => return Rendered::Brat(brat::render(&export())),
        })
    }

    /// What comes before, between and after the records.
    fn frame(self) -> [&'static str; 3] {
        match self {
            Self::Bioc => bioc::FRAME,
            Self::Html => html::FRAME,
            Self::Jsonl | Self::Pubtator | Self::Brat => [""; 3],
        }
    }
}

pub struct Writer {
    format: OutputFormat,
    stream: BufWriter<Box<dyn Write>>,
    is_empty: bool,
    folder: Option<brat::Folder>,
}

impl Writer {
    pub fn create(format: OutputFormat, path: Option<&Path>) -> Result<Self> {
        let mut folder = None;
        let stream: Box<dyn Write> = match (format, path) {
            (OutputFormat::Brat, _) => {
                let path = path.context("brat is a directory of files; name one with --output")?;
                fs::create_dir_all(path).with_context(|| path.display().to_string())?;
                folder = Some(brat::Folder::new(path)?);
                Box::new(io::sink())
            }
            (_, Some(path)) => {
                anyhow::ensure!(
                    !files::is_gzipped(path),
                    "--output is not compressed; pipe the output through gzip"
                );
                Box::new(File::create(path).with_context(|| path.display().to_string())?)
            }
            (_, None) => Box::new(io::stdout().lock()),
        };
        let mut stream = BufWriter::with_capacity(64 << 10, stream);
        stream.write_all(format.frame()[0].as_bytes())?;
        Ok(Self { format, stream, is_empty: true, folder })
    }

    pub fn write(&mut self, rendered: Rendered) -> Result<()> {
        match rendered {
            Rendered::Brat(pair) => {
                self.folder.as_mut().context("brat needs a directory")?.write(&pair)
            }
            Rendered::Piece(piece) => {
                if !std::mem::take(&mut self.is_empty) {
                    self.stream.write_all(self.format.frame()[1].as_bytes())?;
                }
                self.stream.write_all(&piece).context("cannot write the output")
            }
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.stream.flush().context("cannot write the output")
    }

    pub fn finish(mut self) -> Result<()> {
        self.stream.write_all(self.format.frame()[2].as_bytes())?;
        self.flush()
    }
}
