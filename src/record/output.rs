//! Writes a record with its annotation. The caller's JSON is copied, never encoded again.

use std::borrow::Cow;

use hyperspan_core::text::{OffsetUnit, Offsets, Span};
use serde::{Deserialize, Serialize};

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
        let original = self.input.json.unwrap_or(self.text());
        let mut out = Vec::with_capacity(original.len() + 128 * (1 + self.mentions.len()));
        let (before, after) = match (self.input.json, &self.input.old_annotation) {
            (Some(json), Some(old)) => (&json[..old.start], &json[old.end..]),
            (Some(json), None) => json.split_at(json.trim_end().len() - 1),
            (None, _) => {
                out.extend(b"{\"text\":");
                write_json(original, &mut out);
                ("", "}")
            }
        };
        out.extend(before.as_bytes());
        if self.input.old_annotation.is_none() {
            out.push(b',');
            write_json(&self.options.field, &mut out);
            out.push(b':');
        }
        self.write_annotation(&mut out);
        out.extend(after.as_bytes());
        out
    }

    fn write_annotation(&self, out: &mut Vec<u8>) {
        let offsets = Offsets::new(self.text(), self.options.offset_unit);
        let mentions = self.mentions.iter().map(|mention| {
            let tokens = self.input.document.covering_tokens(&mention.span);
            MentionJson {
                start: tokens.as_ref().map(|tokens| tokens.start),
                end: tokens.map(|tokens| tokens.end),
                char_start: offsets.to_units(mention.span.start),
                char_end: offsets.to_units(mention.span.end),
                text: self.text()[mention.span.clone()].into(),
                label: mention.label.into(),
                score: mention.probability(),
            }
        });
        let offset_unit = self.options.offset_unit;
        write_json(
            &AnnotationJson { model: self.model.into(), offset_unit, mentions: mentions.collect() },
            out,
        );
    }
}

/// Reads back an output whose field has the default name.
#[derive(Deserialize)]
pub struct OutputJson {
    pub annotation: AnnotationJson<'static>,
}

#[derive(Serialize, Deserialize)]
pub struct AnnotationJson<'a> {
    model: Cow<'a, str>,
    offset_unit: OffsetUnit,
    pub mentions: Vec<MentionJson<'a>>,
}

#[derive(Serialize, Deserialize)]
pub struct MentionJson<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<usize>,
    pub char_start: usize,
    pub char_end: usize,
    text: Cow<'a, str>,
    pub label: Cow<'a, str>,
    pub score: f64,
}

fn write_json(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("writing to memory cannot fail");
}
