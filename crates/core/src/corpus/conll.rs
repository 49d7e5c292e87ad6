//! CoNLL columns: the token first, its tag last, and an empty line after each sentence.
//!
//! Tags may be IOB1, IOB2, BIOES or BILOU. A chunk starts wherever a tag cannot continue one.

use std::ops::Range;

use super::{Gold, LineError, numbered_lines};
use crate::files::BARE_CR;

pub fn parse(text: &str) -> Result<Vec<Gold>, LineError> {
    let mut records = Vec::new();
    let mut sentence = Sentence::default();
    for (number, line) in numbered_lines(text).chain([(0, "")]) {
        let line = line.trim();
        if line.contains('\r') {
            return Err((number, BARE_CR.into()));
        } else if line.is_empty() || line.starts_with("-DOCSTART-") {
            records.extend(std::mem::take(&mut sentence).finish()?);
        } else if let Err(message) = sentence.push(number, line) {
            // `#` is also a token, so only a line that has no tag is a comment.
            if !(line.starts_with('#') && sentence.tokens.is_empty()) {
                return Err((number, message));
            }
        }
    }
    Ok(records)
}

#[derive(Default)]
struct Sentence<'a> {
    line: usize,
    tokens: Vec<String>,
    chunks: Vec<(Range<usize>, &'a str)>,
    chunk_is_open: bool,
}

impl<'a> Sentence<'a> {
    fn push(&mut self, number: usize, line: &'a str) -> Result<(), String> {
        let mut columns = line.split([' ', '\t']);
        let (Some(token), Some(tag)) = (columns.next(), columns.next_back()) else {
            return Err("expected a token and a tag, separated by spaces or tabs".into());
        };
        let index = self.tokens.len();
        match tag.split_once('-') {
            None if tag == "O" => self.chunk_is_open = false,
            Some((place @ ("B" | "I" | "E" | "L" | "S" | "U"), label)) if !label.is_empty() => {
                let continues = self.chunk_is_open && matches!(place, "I" | "E" | "L");
                match self.chunks.last_mut() {
                    Some((chunk, open)) if continues && *open == label => chunk.end += 1,
                    _ => self.chunks.push((index..index + 1, label)),
                }
                self.chunk_is_open = matches!(place, "B" | "I");
            }
            _ => {
                return Err(format!(
                    "the last column, {tag:?}, is not a tag such as O, B-PER or I-PER"
                ));
            }
        }
        if index == 0 {
            self.line = number;
        }
        self.tokens.push(token.to_owned());
        Ok(())
    }

    fn finish(self) -> Result<Option<Gold>, LineError> {
        if self.tokens.is_empty() {
            return Ok(None);
        }
        let located = |message| (self.line, message);
        let mut gold = Gold::new(self.line, None, Some(self.tokens)).map_err(located)?;
        for (chunk, label) in self.chunks {
            gold.add(&gold.token_span(chunk).map_err(located)?, label);
        }
        Ok(Some(gold.finish()))
    }
}
