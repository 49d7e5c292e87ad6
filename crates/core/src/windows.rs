//! Cuts a long sentence into overlapping windows.
//!
//! Each word is owned by one window, and a window reports only the mentions that start at its own
//! words. The hypergraph's chains are independent, so a seam can neither lose nor double a mention.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::Document;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Windowing {
    /// The most words that the encoder sees at once.
    pub max_words: usize,
    /// Words seen on each side of the owned ones.
    pub context_words: usize,
}

/// Ranges of one document's words.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub document: usize,
    pub seen: Range<usize>,
    pub owned: Range<usize>,
}

impl Windowing {
    pub fn cut<'a, 'text: 'a>(
        &self,
        documents: impl IntoIterator<Item = &'a Document<'text>>,
    ) -> Vec<Window> {
        let mut windows = Vec::new();
        for (document, Document { sentences, .. }) in documents.into_iter().enumerate() {
            for sentence in sentences {
                let mut start = sentence.start;
                while start < sentence.end {
                    let from = start.saturating_sub(self.context_words).max(sentence.start);
                    let to = (from + self.max_words).min(sentence.end);
                    let end = if to == sentence.end { to } else { to - self.context_words };
                    windows.push(Window { document, seen: from..to, owned: start..end });
                    start = end;
                }
            }
        }
        windows
    }
}
