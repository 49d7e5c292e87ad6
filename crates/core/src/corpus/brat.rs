//! brat standoff: each `.txt` file has its mentions in the `T` lines of an `.ann` file beside it.

use std::path::{Path, PathBuf};

use super::{CorpusError, Gold, LineError, numbered_lines, read_text};
use crate::text::{OffsetUnit, Offsets, Span};

/// Reads one `.ann` file, or all that a directory holds.
pub(super) fn read(path: &Path) -> Result<Vec<Gold>, CorpusError> {
    let mut files = vec![path.with_extension("ann")];
    if path.is_dir() {
        let entries =
            path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = entries.map_err(|error| CorpusError::new(path, error))?;
        files.retain(|file| file.extension().is_some_and(|ending| ending == "ann"));
        files.sort();
    }
    let read_pair = |file: &PathBuf| {
        parse(&read_text(&file.with_extension("txt"))?, &read_text(file)?)
            .map_err(|error| CorpusError::at(file, error))
    };
    files.iter().map(read_pair).collect()
}

pub fn parse(text: &str, annotations: &str) -> Result<Gold, LineError> {
    // Line ends may have become CRLF before or after annotation. The quoted mentions show which.
    parse_exactly(text, annotations)
        .or_else(|error| parse_exactly(&text.replace("\r\n", "\n"), annotations).map_err(|_| error))
}

fn parse_exactly(text: &str, annotations: &str) -> Result<Gold, LineError> {
    let mut gold = Gold::new(1, Some(text.to_owned()), None).map_err(|message| (1, message))?;
    let offsets = Offsets::new(text, OffsetUnit::CodePoint);
    for (number, line) in numbered_lines(annotations).map(|(number, line)| (number, line.trim())) {
        if line.starts_with('T') {
            let (span, label) =
                parse_mention(&gold, &offsets, line).map_err(|message| (number, message))?;
            gold.add(&span, label);
        } else if !line.is_empty() && !line.starts_with(['R', 'E', 'A', 'M', 'N', '#', '*']) {
            return Err((
                number,
                "expected a brat annotation, which starts with an id such as T1".into(),
            ));
        }
    }
    Ok(gold.finish())
}

/// A mention in several fragments is read as the span from its first to its last.
fn parse_mention<'a>(
    gold: &Gold,
    offsets: &Offsets,
    line: &'a str,
) -> Result<(Span, &'a str), String> {
    let malformed = || "expected an id, a tab, `LABEL start end`, a tab and the text".to_owned();
    let (place, quoted) =
        line.split_once('\t').and_then(|(_, rest)| rest.split_once('\t')).ok_or_else(malformed)?;
    let (label, fragments) = place.split_once(' ').ok_or_else(malformed)?;
    let mut spans = Vec::new();
    for fragment in fragments.split(';') {
        let (start, end) = fragment.trim().split_once(' ').ok_or_else(malformed)?;
        let (start, end) = start.parse().ok().zip(end.parse().ok()).ok_or_else(malformed)?;
        spans.push(gold.character_span(offsets, start..end)?);
    }
    let found = spans.iter().flat_map(|span| gold.document.text[span.clone()].split_whitespace());
    if !found.eq(quoted.split_whitespace()) {
        return Err(format!("the text at {fragments} is not {quoted:?}"));
    }
    let hull = spans.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    Ok((hull.ok_or_else(malformed)?, label))
}
