//! Writes a record with its annotation. The caller's JSON is copied, never encoded again.

use std::borrow::Cow;
use std::ops::Range;

use hyperspan_core::text::{Offsets, Span};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Input;
use crate::config;

#[derive(Debug, Clone, PartialEq)]
pub struct Mention<'a> {
    pub span: Span,
    pub label: &'a str,
    /// In thousandths, so that filters judge the very number that is written.
    pub score: u16,
}

impl Mention<'_> {
    pub fn probability(&self) -> f64 {
        f64::from(self.score) / 1000.0
    }
}

/// A value for the output topic.
#[derive(Default)]
pub struct Output {
    pub value: Vec<u8>,
    /// Its schema's id, if that goes in a header.
    pub schema_header: Option<Vec<u8>>,
}

pub struct Annotated<'a> {
    pub input: &'a Input<'a>,
    pub model: &'a str,
    pub labels: &'a [String],
    pub mentions: &'a [Mention<'a>],
    pub options: &'a config::Output,
}

impl Annotated<'_> {
    pub fn text(&self) -> &str {
        &self.input.document.text
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_json(&mut out);
        out
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        let original = self.input.json.unwrap_or(self.text());
        out.reserve(original.len() + 128 * (1 + self.mentions.len()));
        let (before, after) = match (self.input.json, &self.input.old_annotation) {
            (Some(json), Some(old)) => (&json[..old.start], &json[old.end..]),
            (Some(json), None) => json.split_at(json.trim_end().len() - 1),
            (None, _) => {
                out.extend(b"{\"text\":");
                write_json(original, out);
                ("", "}")
            }
        };
        out.extend(before.as_bytes());
        if self.input.old_annotation.is_none() {
            out.push(b',');
            write_json(&self.options.field, out);
            out.push(b':');
        }
        write_json(&self.annotation(), out);
        out.extend(after.as_bytes());
    }

    pub fn annotation(&self) -> Annotation<'_> {
        let offsets = Offsets::new(self.text(), self.options.offset_unit);
        let mentions = self.mentions.iter().map(|mention| {
            let tokens = self.input.document.covering_tokens(&mention.span);
            WrittenMention {
                start: tokens.as_ref().map(|tokens| tokens.start as i64),
                end: tokens.map(|tokens| tokens.end as i64),
                char_start: offsets.to_units(mention.span.start) as i64,
                char_end: offsets.to_units(mention.span.end) as i64,
                text: self.text()[mention.span.clone()].into(),
                label: mention.label.into(),
                score: mention.probability(),
            }
        });
        let offset_unit = json!(self.options.offset_unit);
        Annotation { model: self.model.into(), offset_unit, mentions: mentions.collect() }
    }
}

/// Reads back an output whose field has the default name.
#[derive(Deserialize)]
pub struct OutputJson {
    pub annotation: Annotation<'static>,
}

/// The added field, for JSON and Avro alike. Avro has only signed numbers.
#[derive(Serialize, Deserialize)]
pub struct Annotation<'a> {
    model: Cow<'a, str>,
    /// A plain string, since the symbols of an Avro enum cannot hold a hyphen.
    offset_unit: Value,
    pub mentions: Vec<WrittenMention<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct WrittenMention<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<i64>,
    char_start: i64,
    char_end: i64,
    text: Cow<'a, str>,
    pub label: Cow<'a, str>,
    pub score: f64,
}

impl WrittenMention<'_> {
    pub fn chars(&self) -> Range<usize> {
        self.char_start as usize..self.char_end as usize
    }
}

fn write_json(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("writing to memory cannot fail");
}
