//! From the caller's text or tokens to words and sentences. The text itself is never changed.

mod align;
mod fold;
mod offsets;
mod sentences;
mod words;

use std::borrow::Cow;
use std::ops::Range;

pub use align::AlignError;
pub use fold::fold;
pub use offsets::{OffsetUnit, Offsets};
pub use words::split_words;

/// A range of bytes in a document's text.
pub type Span = Range<usize>;

/// Callers' tokens are taken as one sentence up to this many words, and as a passage beyond it.
const LONGEST_GIVEN_SENTENCE: usize = 256;

#[derive(Debug, Clone)]
pub struct Document<'a> {
    /// The caller's text, or the caller's tokens joined by single spaces.
    pub text: Cow<'a, str>,
    /// Where the caller's tokens lie in `text`.
    pub tokens: Option<Vec<Span>>,
    pub words: Vec<Span>,
    /// Ranges of `words`, which together cover them all.
    pub sentences: Vec<Range<usize>>,
}

impl<'a> Document<'a> {
    pub fn new<T: AsRef<str>>(
        text: Option<Cow<'a, str>>,
        tokens: Option<&[T]>,
    ) -> Result<Self, AlignError> {
        let (text, tokens) = match (text, tokens) {
            (Some(text), Some(tokens)) => {
                let spans = align::align(&text, tokens)?;
                (text, Some(spans))
            }
            (None, Some(tokens)) => {
                let (text, spans) = align::join(tokens);
                (Cow::Owned(text), Some(spans))
            }
            (text, None) => (text.unwrap_or_default(), None),
        };
        Ok(Self::split(text, tokens))
    }

    pub fn from_text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::split(text.into(), None)
    }

    fn split(text: Cow<'a, str>, tokens: Option<Vec<Span>>) -> Self {
        let words = split_words(&text);
        let sentences = if tokens.is_some() && (1..=LONGEST_GIVEN_SENTENCE).contains(&words.len()) {
            std::iter::once(0..words.len()).collect()
        } else {
            sentences::split_sentences(&text, &words)
        };
        Self { text, tokens, words, sentences }
    }

    #[inline]
    pub fn word(&self, index: usize) -> &str {
        &self.text[self.words[index].clone()]
    }

    /// The smallest range of the caller's tokens that covers `span`.
    pub fn covering_tokens(&self, span: &Span) -> Option<Range<usize>> {
        self.tokens.as_deref().map(|tokens| covering(tokens, span))
    }

    /// The words that make up exactly `span`, unless one of its ends falls inside a word.
    pub fn exact_words(&self, span: &Span) -> Option<Range<usize>> {
        let words = covering(&self.words, span);
        (!words.is_empty() && self.span_of(&words) == *span).then_some(words)
    }

    /// `span` without the blank characters at its ends.
    pub fn trim(&self, span: &Span) -> Span {
        let words = covering(&self.words, span);
        if words.is_empty() {
            return span.clone();
        }
        let outer = self.span_of(&words);
        outer.start.max(span.start)..outer.end.min(span.end)
    }

    /// The bytes of a range of words, which must not be empty.
    pub fn span_of(&self, words: &Range<usize>) -> Span {
        self.words[words.start].start..self.words[words.end - 1].end
    }

    /// The index of the sentence in which a span starts.
    pub fn sentence_of(&self, span: &Span) -> usize {
        let word = covering(&self.words, span).start;
        self.sentences.partition_point(|sentence| sentence.start <= word).saturating_sub(1)
    }
}

fn covering(pieces: &[Span], span: &Span) -> Range<usize> {
    pieces.partition_point(|piece| piece.end <= span.start)
        ..pieces.partition_point(|piece| piece.start < span.end)
}
