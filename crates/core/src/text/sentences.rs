//! Finds the ends of English sentences.
//!
//! A false end can cut a mention in two, while a missed one only adds context, so doubt means no.

use std::ops::Range;

use super::Span;

/// Abbreviations that a name or number usually follows.
#[rustfmt::skip]
const ABBREVIATIONS: &[&str] = &[
    "al", "approx", "Apr", "Aug", "Ave", "Bros", "ca", "Capt", "cf", "Co", "Col", "Corp", "Dec",
    "Dept", "Dr", "Drs", "eq", "Eq", "Eqs", "etc", "Feb", "fig", "Fig", "figs", "Figs", "FIG", "Ft",
    "Gen", "Gov", "Hon", "Inc", "Jan", "Jr", "Lt", "Ltd", "Maj", "Mr", "Mrs", "Ms", "Mt", "no", "No",
    "Nos", "Nov", "Oct", "pp", "Pres", "Prof", "pv", "ref", "Ref", "refs", "Refs", "Rep", "Reps",
    "Rev", "Sen", "Sens", "Sep", "Sept", "Sgt", "sp", "spp", "Sr", "St", "subsp", "Suppl", "Tab",
    "Univ", "v", "var", "viz", "vol", "Vol", "vs",
];

/// Words whose capital shows a new sentence even after an abbreviation.
#[rustfmt::skip]
const OPENERS: &[&str] = &[
    "After", "Although", "An", "As", "At", "But", "By", "For", "Furthermore", "He", "Here",
    "However", "In", "It", "Moreover", "Our", "She", "That", "The", "There", "These", "They", "This",
    "Thus", "To", "We", "When",
];

pub(super) fn split_sentences(text: &str, words: &[Span]) -> Vec<Range<usize>> {
    let passage = Passage { text, words };
    let mut sentences = Vec::new();
    let mut start = 0;
    for next in 1..=words.len() {
        if next == words.len() || passage.starts_sentence(next) {
            sentences.push(start..next);
            start = next;
        }
    }
    sentences
}

struct Passage<'a> {
    text: &'a str,
    words: &'a [Span],
}

impl Passage<'_> {
    /// The word `distance` places before word `index`, or nothing at the start of the text.
    fn before(&self, index: usize, distance: usize) -> &str {
        index.checked_sub(distance).map_or("", |at| &self.text[self.words[at].clone()])
    }

    fn starts_sentence(&self, next: usize) -> bool {
        let gap = &self.text[self.words[next - 1].end..self.words[next].start];
        if gap.is_empty() {
            return false;
        }
        // One line break may be a hard wrap; an empty line is not.
        if gap.len() > 1 && (gap.matches('\n').nth(1).is_some() || gap.contains('\u{2029}')) {
            return true;
        }
        let is_closer = |distance| {
            matches!(self.before(next, distance), ")" | "]" | "\"" | "'" | "''" | "”" | "’")
        };
        let mark = (1..4).find(|&distance| !is_closer(distance)).unwrap_or(4);
        match self.before(next, mark) {
            "!" | "?" | "。" => self.looks_like_opening(next),
            "." => {
                OPENERS.contains(&self.before(next, 0))
                    || (self.looks_like_opening(next) && !self.is_abbreviation(next - mark))
            }
            _ => false,
        }
    }

    /// Capitals and digits anywhere in the word count, for the sake of `mRNA` and `p53`.
    fn looks_like_opening(&self, next: usize) -> bool {
        let is_opener = matches!(self.before(next, 0), "(" | "[" | "\"" | "'" | "``" | "“" | "‘");
        let first = (next + usize::from(is_opener)).min(self.words.len() - 1);
        self.before(first, 0).chars().any(|c| c.is_uppercase() || c.is_ascii_digit())
    }

    /// Whether the full stop at word `stop` belongs to the word before it.
    fn is_abbreviation(&self, stop: usize) -> bool {
        let (word, earlier) = (self.before(stop, 1), self.before(stop, 2));
        let is_letter = word.chars().count() == 1 && word.chars().all(char::is_alphabetic);
        // `U.S.`, `e.g.` and `John F. Kennedy`, but not `kinase C.` or `NF-kappa B.`
        let is_initial = matches!(earlier, "" | "." | "," | "(" | "and" | "by")
            || earlier.starts_with(char::is_uppercase);
        let is_decimal = self.before(stop + 1, 0).starts_with(|c: char| c.is_ascii_digit())
            && word.bytes().all(|byte| byte.is_ascii_digit())
            && self.words[stop.saturating_sub(1)].end < self.words[stop].start;
        ABBREVIATIONS.contains(&word) || (is_letter && is_initial) || is_decimal
    }
}
