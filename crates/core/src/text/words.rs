//! A word is a run of letters and digits, or one other character.
//!
//! Spaces between words carry no meaning, so any tokenization that does not cut inside such a run
//! gives the same words.

use unicode_normalization::char::is_combining_mark;

use super::Span;
use super::fold::{is_blank, is_invisible, next_unescaped};

pub fn split_words(text: &str) -> Vec<Span> {
    let mut words = Vec::with_capacity(text.len() / 4 + 1);
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        let start = at;
        if byte == b' ' {
            at += 1;
            continue;
        }
        if byte.is_ascii_alphanumeric() {
            at = word_end(text, at + 1, true);
        } else if let Some((c, bytes)) = next_unescaped(&text[at..]) {
            at += bytes;
            if is_blank(c) || is_combining_mark(c) {
                continue;
            }
            at = word_end(text, at, c.is_alphanumeric());
        }
        push_word(text, start..at, &mut words);
    }
    words
}

/// Takes in accents and, for a run, further letters and digits, even across invisible characters.
fn word_end(text: &str, mut end: usize, is_run: bool) -> usize {
    let bytes = text.as_bytes();
    while is_run && bytes.get(end).is_some_and(u8::is_ascii_alphanumeric) {
        end += 1;
    }
    if bytes.get(end).is_none_or(u8::is_ascii) {
        return end;
    }
    let from = end;
    for (offset, c) in text[from..].char_indices() {
        if is_combining_mark(c) || (is_run && c.is_alphanumeric()) {
            end = from + offset + c.len_utf8();
        } else if !is_invisible(c) {
            break;
        }
    }
    end
}

/// Adds a word, cutting or joining where Treebank tokenizers disagree with the plain rule.
fn push_word(text: &str, word: Span, words: &mut Vec<Span>) {
    let spelling = |span: &Span| &text[span.clone()];
    match (spelling(&word), words.as_mut_slice()) {
        ("cannot" | "Cannot", _) => {
            words.extend([word.start..word.start + 3, word.start + 3..word.end]);
        }
        ("t", [.., verb, apostrophe])
            if matches!(spelling(apostrophe), "'" | "’")
                && verb.len() > 1
                && spelling(verb).ends_with('n') =>
        {
            verb.end -= 1;
            let apostrophe = std::mem::replace(apostrophe, verb.end..verb.end + 1);
            words.extend([apostrophe, word]);
        }
        (quote @ ("'" | "`"), [.., previous]) if spelling(previous) == quote => {
            previous.end = word.end;
        }
        _ => words.push(word),
    }
}
