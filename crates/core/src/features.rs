//! A word's rows in the hashed embedding table.
//!
//! Stored models depend on every detail here: add templates, never change one.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::text::fold;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Template {
    Exact,
    Lower,
    /// Lower case, with each run of digits as one `0`.
    Stem,
    /// Character classes, with runs cut to two: `IkappaB12` is `XxxX00`.
    Shape,
    /// The first characters of the lower case form.
    Prefix(u8),
    Suffix(u8),
    /// The character at this place, for a character LSTM. Past the word's end, the row is 0.
    Character(u8),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Features {
    pub table_rows: NonZeroU32,
    pub templates: Vec<Template>,
}

/// Buffers that are reused from word to word.
#[derive(Default)]
pub struct Scratch {
    lower: String,
    classes: Vec<u8>,
}

impl Features {
    /// Appends one row for each template.
    pub fn push_rows(&self, word: &str, scratch: &mut Scratch, rows: &mut Vec<i64>) {
        let exact = fold(word);
        let Scratch { lower, classes } = scratch;
        lower.clear();
        if exact.is_ascii() {
            lower.push_str(&exact);
            lower.make_ascii_lowercase();
        } else {
            lower.extend(exact.chars().flat_map(char::to_lowercase));
        }
        for (mut seed, template) in (0..).zip(&self.templates) {
            let bytes = match *template {
                Template::Exact => exact.as_bytes(),
                Template::Lower => lower.as_bytes(),
                Template::Stem => stem(lower, classes),
                Template::Shape => shape(&exact, classes),
                Template::Prefix(length) => {
                    let end = lower.char_indices().nth(length.into());
                    &lower.as_bytes()[..end.map_or(lower.len(), |(at, _)| at)]
                }
                Template::Suffix(length) => {
                    let start = lower.char_indices().rev().take(length.into()).last();
                    &lower.as_bytes()[start.map_or(0, |(at, _)| at)..]
                }
                Template::Character(place) => {
                    let Some((at, c)) = exact.char_indices().nth(place.into()) else {
                        rows.push(0);
                        continue;
                    };
                    seed = 0;
                    &exact.as_bytes()[at..at + c.len_utf8()]
                }
            };
            // Scales the top half of the hash to the table, which spares a division.
            let hash = xxh3_64_with_seed(bytes, seed) >> 32;
            rows.push(((hash * u64::from(self.table_rows.get())) >> 32) as i64);
        }
    }
}

fn stem<'a>(lower: &str, out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    out.extend(lower.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }));
    out.dedup_by(|a, b| *a == b'0' && *b == b'0');
    out
}

fn shape<'a>(word: &str, out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    for c in word.chars() {
        let class = match c {
            _ if c.is_lowercase() => b'x',
            _ if c.is_uppercase() => b'X',
            _ if c.is_numeric() => b'0',
            _ if c.is_alphabetic() => b'x',
            _ => b'.',
        };
        if !out.ends_with(&[class, class]) {
            out.push(class);
        }
    }
    out
}
