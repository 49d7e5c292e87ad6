//! Cuts files into records.

use std::io::{self, Read};
use std::mem;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use hyperspan_core::files;
use serde_json::{Map, Value, json};

use super::lines::Lines;
use super::pubtator;
use crate::config::{self, FieldPath};
use crate::record::{Reason, Rejection};

const STANDARD_INPUT: &str = "-";
const BATCH_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum InputFormat {
    /// A JSON object on each line
    Jsonl,
    /// Plain text; the whole file is one record
    Text,
    /// Plain text; each line is a record
    Lines,
    Pubtator,
}

/// A record and where it came from.
pub struct Item {
    pub file: Arc<str>,
    pub line: usize,
    /// Its place among all records of the job.
    pub number: usize,
    pub value: Result<Vec<u8>, Rejection>,
}

impl Item {
    pub fn bytes(&self) -> usize {
        self.value.as_ref().map_or(0, Vec::len)
    }

    /// For the commands that one bad record ends.
    pub fn error(&self, rejection: &Rejection) -> anyhow::Error {
        anyhow!("{}:{}: {rejection}", self.file, self.line)
    }
}

/// Plain text and the fields that go with it, on the way to becoming JSON.
pub struct Passage {
    pub text: String,
    pub fields: Map<String, Value>,
}

pub struct Sources {
    paths: Vec<PathBuf>,
    format: Option<InputFormat>,
    text_field: FieldPath,
    max_record_bytes: usize,
}

impl Sources {
    /// Fails if a file is missing, before `output` is touched.
    pub fn new(
        mut paths: Vec<PathBuf>,
        format: Option<InputFormat>,
        options: &config::Input,
        output: Option<&Path>,
    ) -> Result<Self> {
        if paths.is_empty() {
            paths.push(STANDARD_INPUT.into());
        }
        let written =
            output.unwrap_or("/dev/stdout".as_ref()).metadata().ok().filter(|file| file.is_file());
        for path in &paths {
            let file = match path == STANDARD_INPUT {
                true => Path::new("/dev/stdin").metadata().ok(),
                false => Some(path.metadata().with_context(|| path.display().to_string())?),
            };
            let Some(file) = file else { continue };
            ensure!(!file.is_dir(), "{} is a directory; name the files in it", path.display());
            let is_written = written
                .as_ref()
                .is_some_and(|out| (out.dev(), out.ino()) == (file.dev(), file.ino()));
            ensure!(!is_written, "{} is both read and written", path.display());
        }
        let (text_field, max_record_bytes) = (options.text_field.clone(), options.max_record_bytes);
        Ok(Self { paths, format, text_field, max_record_bytes })
    }

    /// Hands over batches until `emit` returns false.
    pub fn read(self, emit: &mut dyn FnMut(Vec<Item>) -> bool) -> Result<()> {
        let (mut batch, mut bytes, mut number) = (Vec::new(), 0, 0);
        for path in &self.paths {
            let (file, reader): (Arc<str>, _) = match path == STANDARD_INPUT {
                true => ("stdin".into(), Ok(files::decode(io::stdin()))),
                false => (path.display().to_string().into(), files::open(path)),
            };
            let mut records = self.records(path, reader.with_context(|| file.clone())?);
            loop {
                let next = records.next();
                let is_last = !matches!(next, Ok(Some(_)));
                let outcome = next.map(|record| {
                    batch.extend(record.map(|(line, value)| {
                        number += 1;
                        let item = Item { file: Arc::clone(&file), line, number, value };
                        bytes += item.bytes();
                        item
                    }));
                });
                if is_last || bytes >= BATCH_BYTES || records.lines.may_wait() {
                    bytes = 0;
                    if !emit(mem::take(&mut batch)) {
                        return Ok(());
                    }
                }
                if is_last {
                    break outcome.with_context(|| file.clone())?;
                }
            }
        }
        Ok(())
    }

    fn records<'a, R: Read>(&'a self, path: &'a Path, reader: R) -> Records<'a, R> {
        let format = self.format.unwrap_or(match files::extension(path).as_deref() {
            Some("txt" | "text") => InputFormat::Text,
            Some("pubtator") => InputFormat::Pubtator,
            _ => InputFormat::Jsonl,
        });
        let lines = Lines::new(reader, self.max_record_bytes);
        Records { sources: self, path, format, lines, pubtator: pubtator::Reader::default() }
    }
}

pub type Located<T> = Option<(usize, Result<T, Rejection>)>;

struct Records<'a, R> {
    sources: &'a Sources,
    path: &'a Path,
    format: InputFormat,
    lines: Lines<R>,
    pubtator: pubtator::Reader,
}

impl<R: Read> Records<'_, R> {
    /// The next record's first line, and its JSON.
    fn next(&mut self) -> io::Result<Located<Vec<u8>>> {
        let passage = match self.format {
            InputFormat::Jsonl => {
                return Ok(self.lines.next_that_shows()?.map(|line| (self.lines.number, line)));
            }
            InputFormat::Lines => self.lines.next_that_shows()?.map(|line| {
                let passage = |line| Ok(Passage { text: decode_line(line)?, fields: Map::new() });
                (self.lines.number, line.and_then(passage))
            }),
            InputFormat::Text => self.whole_text()?,
            InputFormat::Pubtator => self.pubtator.next(&mut self.lines)?,
        };
        Ok(passage.map(|(line, passage)| (line, passage.map(|passage| self.to_json(passage)))))
    }

    fn whole_text(&mut self) -> io::Result<Located<Passage>> {
        if self.lines.number > 0 {
            return Ok(None);
        }
        let mut text = String::new();
        while let Some(line) = self.lines.next()? {
            match line.and_then(decode) {
                Ok(line) if text.len() + line.len() <= self.lines.max_bytes => {
                    text.extend([&line, "\n"])
                }
                Ok(_) => {
                    return Ok(Some((
                        self.lines.number,
                        Err(Rejection::too_large(self.lines.max_bytes)),
                    )));
                }
                Err(rejection) => return Ok(Some((self.lines.number, Err(rejection)))),
            }
        }
        self.lines.number = 1;
        text.truncate(text.trim_end().len());
        // Both formats are often saved as `.txt`.
        let start = text.trim_start();
        if self.sources.format.is_none()
            && (pubtator::starts_document(start) || start.starts_with("{\""))
        {
            let message =
                "this looks like PubTator or JSON, not plain text; say which with --input-format";
            return Ok(Some((1, Err(Reason::WrongShape.because(message)))));
        }
        let name = files::unzipped(self.path).file_stem().unwrap_or_default().to_string_lossy();
        let id = (self.path != STANDARD_INPUT).then(|| ("id".to_owned(), name.into()));
        Ok(Some((1, Ok(Passage { text, fields: id.into_iter().collect() }))))
    }

    fn to_json(&self, Passage { text, mut fields }: Passage) -> Vec<u8> {
        let steps = &self.sources.text_field.steps;
        let nested = steps[1..].iter().rfold(Value::from(text), |inner, step| json!({step: inner}));
        fields.insert(steps[0].clone(), nested);
        Value::from(fields).to_string().into_bytes()
    }
}

pub fn decode_line(line: Vec<u8>) -> Result<String, Rejection> {
    if line.contains(&b'\r') {
        Err(Reason::WrongShape.because(files::BARE_CR))
    } else {
        decode(line)
    }
}

fn decode(line: Vec<u8>) -> Result<String, Rejection> {
    String::from_utf8(line).map_err(|error| error.utf8_error().into())
}
