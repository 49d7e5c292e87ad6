//! Reads annotated corpora, for evaluation and for training alike.

mod brat;
mod conll;
mod jsonl;
mod paper;
mod unlabelled;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::files;
use crate::text::{Document, Offsets, Span};

#[derive(Debug, Clone)]
pub struct Gold {
    /// The line of its file on which the record starts.
    pub line: usize,
    pub document: Document<'static>,
    /// The tokens as the file spells them.
    pub tokens: Option<Vec<String>>,
    /// Sorted by start, without repeats.
    pub mentions: Vec<GoldMention>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GoldMention {
    pub span: Span,
    pub label: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    JsonLines,
    Conll,
    Brat,
    Paper,
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name {
            "jsonl" => Ok(Self::JsonLines),
            "conll" => Ok(Self::Conll),
            "brat" => Ok(Self::Brat),
            "paper" => Ok(Self::Paper),
            _ => Err(format!("unknown corpus format `{name}`; use jsonl, conll, brat or paper")),
        }
    }
}

impl Format {
    fn of(path: &Path) -> Option<Self> {
        if path.is_dir() {
            return Some(Self::Brat);
        }
        match files::extension(path)?.as_str() {
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            "conll" | "bio" | "iob" | "iob2" | "tsv" => Some(Self::Conll),
            "ann" => Some(Self::Brat),
            "data" => Some(Self::Paper),
            _ => None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}{}: {message}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct CorpusError {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl CorpusError {
    fn new(path: &Path, message: impl ToString) -> Self {
        Self { path: path.to_owned(), line: None, message: message.to_string() }
    }

    fn at(path: &Path, (line, message): LineError) -> Self {
        Self { path: path.to_owned(), line: Some(line), message }
    }
}

/// A line number and what is wrong there.
pub type LineError = (usize, String);

pub use brat::parse as parse_brat;
pub use conll::parse as parse_conll;
pub use jsonl::parse as parse_json_lines;
pub use paper::parse as parse_paper;
pub use unlabelled::read as read_unlabelled;

/// Without a `format`, the file's ending decides.
pub fn read(path: &Path, format: Option<Format>) -> Result<Vec<Gold>, CorpusError> {
    path.metadata().map_err(|error| CorpusError::new(path, error))?;
    let format = format.or_else(|| Format::of(path)).ok_or_else(|| {
        CorpusError::new(
            path,
            "the name does not show the format; give it as jsonl, conll, brat or paper",
        )
    })?;
    let parse = |parse: fn(&str) -> Result<Vec<Gold>, LineError>| {
        parse(&read_text(path)?).map_err(|error| CorpusError::at(path, error))
    };
    let records = match format {
        Format::JsonLines => parse(parse_json_lines),
        Format::Conll => parse(parse_conll),
        Format::Paper => parse(parse_paper),
        Format::Brat => brat::read(path),
    }?;
    if records.is_empty() {
        return Err(CorpusError::new(path, "there are no records"));
    }
    Ok(records)
}

fn read_text(path: &Path) -> Result<String, CorpusError> {
    files::read(path).map_err(|error| CorpusError::new(path, error))
}

fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines())
}

impl Gold {
    fn new(line: usize, text: Option<String>, tokens: Option<Vec<String>>) -> Result<Self, String> {
        let document = Document::new(text.map(Cow::Owned), tokens.as_deref()).map_err(|error| {
            error.token().map_or(error.to_string(), |token| format!("{error}: {token:?}"))
        })?;
        Ok(Self { line, document, tokens, mentions: Vec::new() })
    }

    fn token_span(&self, range: Range<usize>) -> Result<Span, String> {
        let tokens = self.document.tokens.as_deref().unwrap_or_default();
        match tokens.get(range.clone()) {
            Some(covered @ [first, ..]) => Ok(first.start..covered[covered.len() - 1].end),
            _ => Err(format!(
                "the mention {range:?} is empty or lies outside the {} tokens (ends are exclusive)",
                tokens.len()
            )),
        }
    }

    fn character_span(&self, offsets: &Offsets, range: Range<usize>) -> Result<Span, String> {
        let span = offsets.to_bytes(range.start)..offsets.to_bytes(range.end);
        match self.document.text.get(span.clone()) {
            Some(covered) if !covered.is_empty() => Ok(span),
            _ => Err(format!("the mention {range:?} is empty or lies outside the text")),
        }
    }

    fn add(&mut self, span: &Span, label: &str) {
        self.mentions.push(GoldMention { span: self.document.trim(span), label: label.to_owned() });
    }

    fn finish(mut self) -> Self {
        let place = |mention: &GoldMention| (mention.span.start, Reverse(mention.span.end));
        self.mentions.sort_by(|a, b| (place(a), &a.label).cmp(&(place(b), &b.label)));
        self.mentions.dedup();
        self
    }
}
