//! Hyperspan's own format: an input record with `mentions` at the top level.

use serde::Deserialize;

use super::{Gold, LineError, numbered_lines};
use crate::text::{OffsetUnit, Offsets};

#[derive(Deserialize)]
struct Record {
    text: Option<String>,
    tokens: Option<Vec<String>>,
    mentions: Vec<Mention>,
}

/// Offsets count tokens if the record has them, else code points.
#[derive(Deserialize)]
struct Mention {
    start: Option<usize>,
    end: Option<usize>,
    char_start: Option<usize>,
    char_end: Option<usize>,
    label: String,
}

pub fn parse(text: &str) -> Result<Vec<Gold>, LineError> {
    numbered_lines(text)
        .filter(|(_, line)| !line.trim().is_empty())
        .map(|(number, line)| parse_record(number, line).map_err(|message| (number, message)))
        .collect()
}

fn parse_record(number: usize, line: &str) -> Result<Gold, String> {
    let Record { text, tokens, mentions } = serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column", " at column");
        format!("{cause}; each line must be one JSON object with `mentions`")
    })?;
    if text.is_none() && tokens.is_none() {
        return Err("the record has neither `tokens` nor `text`".into());
    }
    let mut gold = Gold::new(number, text, tokens)?;
    let offsets = Offsets::new(&gold.document.text, OffsetUnit::CodePoint);
    for mention in mentions {
        let span = match (mention.start.zip(mention.end), mention.char_start.zip(mention.char_end))
        {
            (Some((start, end)), _) if gold.tokens.is_some() => gold.token_span(start..end)?,
            (_, Some((start, end))) | (Some((start, end)), None) => {
                gold.character_span(&offsets, start..end)?
            }
            (None, None) => return Err("a mention lacks `start` or `end`".into()),
        };
        gold.add(&span, &mention.label);
    }
    Ok(gold.finish())
}
