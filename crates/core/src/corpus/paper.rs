//! The format of Wang and Lu (2018): a line of tokens, a line of POS tags, a line of
//! `start,end LABEL` joined by `|` (empty if there are no mentions), then a blank line.

use super::{Gold, LineError, numbered_lines};

pub fn parse(text: &str) -> Result<Vec<Gold>, LineError> {
    let mut lines = numbered_lines(text).map(|(number, line)| (number, line.trim()));
    let mut records = Vec::new();
    while let Some((number, line)) = lines.find(|(_, line)| !line.is_empty()) {
        let tokens: Vec<String> = line.split_ascii_whitespace().map(str::to_owned).collect();
        let tags = lines.next().map_or(0, |(_, tags)| tags.split_ascii_whitespace().count());
        if tags != tokens.len() {
            let message =
                format!("expected {} POS tags, one for each token, but found {tags}", tokens.len());
            return Err((number + 1, message));
        }
        let mut gold =
            Gold::new(number, None, Some(tokens)).map_err(|message| (number, message))?;
        let mentions = lines.next().map_or("", |(_, line)| line);
        for mention in mentions.split('|').map(str::trim).filter(|mention| !mention.is_empty()) {
            add_mention(&mut gold, mention).map_err(|message| (number + 2, message))?;
        }
        records.push(gold.finish());
    }
    Ok(records)
}

fn add_mention(gold: &mut Gold, mention: &str) -> Result<(), String> {
    let malformed = || format!("expected `start,end LABEL`, but found {mention:?}");
    let (offsets, label) = mention.split_once([' ', '\t']).ok_or_else(malformed)?;
    // ACE files go on with the offsets of the head, and GENIA files put `G#` before each label.
    let mut offsets = offsets.split(',').map(|offset| offset.parse().ok());
    let (start, end) =
        offsets.next().flatten().zip(offsets.next().flatten()).ok_or_else(malformed)?;
    gold.add(&gold.token_span(start..end)?, label.trim().trim_start_matches("G#"));
    Ok(())
}
