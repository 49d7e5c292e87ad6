//! Places the caller's tokens in the text.

use unicode_normalization::char::is_combining_mark;

use super::Span;
use super::fold::{fold, fold_char, is_blank, next_unescaped};

/// The messages hold no record text, so they may be logged.
#[derive(Debug, thiserror::Error, PartialEq)]
pub enum AlignError {
    #[error("token {index} does not match the text at code point {at}")]
    Mismatch { index: usize, at: usize, token: String },
    #[error("the tokens end, but the text goes on at code point {at}")]
    TextLeft { at: usize },
}

impl AlignError {
    /// The start of the token at fault.
    pub fn token(&self) -> Option<&str> {
        match self {
            Self::Mismatch { token, .. } => Some(token),
            Self::TextLeft { .. } => None,
        }
    }
}

pub(super) fn join<T: AsRef<str>>(tokens: &[T]) -> (String, Vec<Span>) {
    let mut text = String::with_capacity(tokens.iter().map(|t| t.as_ref().len() + 1).sum());
    let mut spans = Vec::with_capacity(tokens.len());
    for token in tokens {
        let start = text.len();
        text.push_str(token.as_ref());
        spans.push(start..text.len());
        text.push(' ');
    }
    text.pop();
    (text, spans)
}

/// Tokens must spell the whole text in order, apart from blanks and the differences that fold away.
pub(super) fn align<T: AsRef<str>>(text: &str, tokens: &[T]) -> Result<Vec<Span>, AlignError> {
    let code_point = |at: usize| text[..at].chars().count();
    let mut spans = Vec::with_capacity(tokens.len());
    let mut at = skip_blanks(text, 0);
    for (index, token) in tokens.iter().enumerate() {
        let (token, rest) = (&token.as_ref()[skip_blanks(token.as_ref(), 0)..], &text[at..]);
        let literal = rest.starts_with(token).then_some(token.len());
        let length =
            literal.or_else(|| folded_prefix(rest, token)).ok_or_else(|| AlignError::Mismatch {
                index,
                at: code_point(at),
                token: token.chars().take(40).collect(),
            })?;
        spans.push(at..at + length);
        at = skip_blanks(text, at + length);
    }
    if at < text.len() {
        return Err(AlignError::TextLeft { at: code_point(at) });
    }
    Ok(spans)
}

fn skip_blanks(text: &str, at: usize) -> usize {
    let shows = |c: char| c.is_ascii_graphic() || !(is_blank(c) || is_combining_mark(c));
    text[at..].find(shows).map_or(text.len(), |offset| at + offset)
}

/// The length of the start of `text` that folds to the same as `token`.
fn folded_prefix(text: &str, token: &str) -> Option<usize> {
    let token = fold(token);
    let mut wanted: &str = &token;
    let mut piece = String::new();
    let mut length = 0;
    while !wanted.is_empty() {
        let (c, bytes) = next_unescaped(&text[length..])?;
        piece.clear();
        fold_char(c, &mut piece);
        // Treebank tokenizers write a long dash as two hyphens.
        let dash = matches!(c, '–' | '—').then(|| wanted.strip_prefix("--")).flatten();
        wanted = dash.or_else(|| wanted.strip_prefix(piece.as_str()))?;
        length += bytes;
    }
    Some(length)
}
