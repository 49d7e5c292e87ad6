//! Checks a value and finds its words.

use std::borrow::Cow;
use std::ops::Range;

use hyperspan_core::text::Document;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Object, Text, kind};
use super::{Reason, Rejection};
use crate::config::{self, FieldPath, ValueFormat};

/// A value that is fit to annotate.
pub struct Input<'a> {
    pub document: Document<'a>,
    /// Absent if the value is not JSON.
    pub(super) json: Option<&'a str>,
    /// Where in `json` an earlier annotation lies that is to be overwritten.
    pub(super) old_annotation: Option<Range<usize>>,
    fields: Object<'a>,
}

impl<'a> Input<'a> {
    pub fn parse(
        value: &'a [u8],
        input: &config::Input,
        output: &config::Output,
    ) -> Result<Self, Rejection> {
        Rejection::check_size(value, input)?;
        if input.format == ValueFormat::Text {
            return Ok(Self::of(Document::from_text(str::from_utf8(value)?)));
        }
        if value.starts_with(&[0, 0]) {
            return Err(Reason::InvalidJson
                .because("the value seems to begin with a schema's id; set schema_registry.url"));
        }
        let value = str::from_utf8(value)?;
        // A file that is piped into a topic leaves its byte-order mark on the first record.
        let json = value.trim_start_matches('\u{feff}');
        let fields = Object::parse(json)?;
        let old_annotation = fields.field(&output.field)?.map(|old| {
            let start = old.get().as_ptr().addr() - json.as_ptr().addr();
            start..start + old.get().len()
        });
        if old_annotation.is_some() && !output.overwrite {
            return Err(Rejection::already_annotated(output));
        }
        let text: Option<Text> = decode(&fields, &input.text_field, "a string")?;
        let tokens: Option<Vec<Text>> =
            decode(&fields, &input.tokens_field, "an array of strings")?;
        let words = Self::from_fields(text.map(|text| text.0), tokens.as_deref(), input)?;
        Ok(Self { json: Some(json), old_annotation, fields, ..words })
    }

    /// From fields that are already decoded, in whichever format.
    pub fn from_fields(
        text: Option<Cow<'a, str>>,
        tokens: Option<&[impl AsRef<str>]>,
        input: &config::Input,
    ) -> Result<Self, Rejection> {
        let config::Input { text_field, tokens_field, .. } = input;
        if text.is_none() && tokens.is_none() {
            let message = format!("the record has neither `{text_field}` nor `{tokens_field}`");
            return Err(Reason::WrongShape.because(message));
        }
        Document::new(text, tokens).map(Self::of).map_err(|error| {
            Reason::TokensNotInText.because(error.to_string()).quoting(error.token())
        })
    }

    fn of(document: Document<'a>) -> Self {
        Self { document, json: None, old_annotation: None, fields: Object::default() }
    }

    /// Any other field of the record, as JSON.
    pub fn field(&self, path: &FieldPath) -> Option<&'a RawValue> {
        self.fields.find(&path.steps).ok().flatten()
    }
}

/// `null` counts as absent.
fn decode<'a, T: Deserialize<'a>>(
    fields: &Object<'a>,
    path: &FieldPath,
    expected: &str,
) -> Result<Option<T>, Rejection> {
    let Some(value) = fields.find(&path.steps)? else { return Ok(None) };
    serde_json::from_str(value.get()).map_err(|error| {
        if !error.is_data() {
            // The syntax is known to be sound, which leaves only this.
            return Reason::InvalidJson
                .because(format!("`{path}` escapes half of a surrogate pair"));
        }
        let items: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_default();
        let found = match items.iter().enumerate().find(|(_, item)| !item.get().starts_with('"')) {
            Some((index, item)) => format!("its item {index} is {}", kind(item)),
            None => format!("it is {}", kind(value)),
        };
        Reason::WrongShape.because(format!("`{path}` must be {expected}, but {found}"))
    })
}
