//! Text for teachers to label: JSON Lines with `text`, or plain text with a passage on each line.

use std::path::Path;

use serde::Deserialize;

use super::{CorpusError, Format, Gold, numbered_lines, read_text};
use crate::text::Document;

#[derive(Deserialize)]
struct Record {
    text: String,
}

/// One record, with no mentions, for each sentence.
pub fn read(path: &Path) -> Result<Vec<Gold>, CorpusError> {
    let is_json = Format::of(path) == Some(Format::JsonLines);
    let mut records = Vec::new();
    for (line, content) in
        numbered_lines(&read_text(path)?).filter(|(_, line)| !line.trim().is_empty())
    {
        let parsed = if is_json {
            serde_json::from_str(content)
        } else {
            Ok(Record { text: content.into() })
        };
        let Record { text } = parsed.map_err(|error| {
            CorpusError::at(path, (line, format!("expected a JSON object with `text`: {error}")))
        })?;
        let passage = Document::from_text(text);
        records.extend(passage.sentences.iter().map(|sentence| {
            let document = Document::from_text(passage.text[passage.span_of(sentence)].to_owned());
            Gold { line, document, tokens: None, mentions: Vec::new() }
        }));
    }
    Ok(records)
}
