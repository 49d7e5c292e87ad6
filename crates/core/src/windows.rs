//! Cuts a long sentence into overlapping windows.
//!
//! Each word is owned by one window, and a window reports only the mentions that start at its own
//! words. The hypergraph's chains are independent, so a seam can neither lose nor double a mention.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::pieces::{PieceCutter, Pieces};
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
    /// Of the seen words. Empty unless the model reads pieces.
    pub pieces: Pieces,
}

impl Window {
    /// How many places it takes in a padded batch.
    pub fn size(&self) -> usize {
        self.seen.len().max(self.pieces.ids.len())
    }
}

impl Windowing {
    pub fn cut<'a, 'text: 'a>(
        &self,
        documents: impl IntoIterator<Item = &'a Document<'text>>,
        cutter: Option<&PieceCutter>,
    ) -> Vec<Window> {
        let mut windows = Vec::new();
        for (index, document) in documents.into_iter().enumerate() {
            for sentence in &document.sentences {
                let words = sentence.clone().map(|word| document.word(word));
                let pieces =
                    cutter.map(|cutter| (cutter.cut(words), cutter.settings.max_window_pieces));
                let mut start = 0;
                while start < sentence.len() {
                    let from = start.saturating_sub(self.context_words);
                    let fitting = pieces.as_ref().map_or(sentence.len(), |(pieces, limit)| {
                        pieces.ends.partition_point(|&end| end <= pieces.start_of(from) + limit)
                    });
                    let to = fitting.min(from + self.max_words);
                    let end = if to == sentence.len() { to } else { to - self.context_words };
                    windows.push(Window {
                        document: index,
                        seen: sentence.start + from..sentence.start + to,
                        owned: sentence.start + start..sentence.start + end,
                        pieces: pieces
                            .as_ref()
                            .map(|(pieces, _)| pieces.slice(from..to))
                            .unwrap_or_default(),
                    });
                    start = end;
                }
            }
        }
        windows
    }
}
