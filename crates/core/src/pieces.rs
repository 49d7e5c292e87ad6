//! Word pieces, for models that are built on a pretrained transformer.

use serde::{Deserialize, Serialize};
use tokenizers::{EncodeOptions, Tokenizer};

use crate::bundle::{BundleError, sha256};
use crate::text::fold;

/// Longer words are not language, and only their start is cut into pieces.
const LONGEST_WORD_BYTES: usize = 100;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PieceSettings {
    pub tokenizer_sha256: String,
    /// Byte-level tokenizers tell the start of a word by the space before it.
    pub leading_space: bool,
    pub opening_id: u32,
    pub closing_id: u32,
    pub unknown_id: u32,
    /// A word with more keeps its first ones and its last.
    pub max_word_pieces: usize,
    /// Not counting the opening and the closing one.
    pub max_window_pieces: usize,
}

pub struct PieceCutter {
    pub settings: PieceSettings,
    tokenizer: Tokenizer,
    options: EncodeOptions,
}

/// The pieces of a run of words. Every word has at least one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pieces {
    pub ids: Vec<u32>,
    /// Where in `ids` each word's pieces end.
    pub ends: Vec<usize>,
}

impl Pieces {
    pub fn start_of(&self, word: usize) -> usize {
        word.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    pub fn slice(&self, words: std::ops::Range<usize>) -> Self {
        let start = self.start_of(words.start);
        let ids = self.ids[start..self.start_of(words.end)].to_vec();
        Self { ids, ends: self.ends[words].iter().map(|end| end - start).collect() }
    }
}

impl PieceCutter {
    pub fn new(settings: PieceSettings, tokenizer_json: &str) -> Result<Self, BundleError> {
        // Git may have changed the file's line endings.
        if sha256(tokenizer_json.trim().replace("\r\n", "\n").as_bytes())
            != settings.tokenizer_sha256
        {
            return Err(BundleError::Checksum(crate::bundle::TOKENIZER_FILE));
        }
        let tokenizer = tokenizers::from_str(tokenizer_json);
        Ok(Self {
            settings,
            tokenizer: tokenizer.map_err(|error| BundleError::Tokenizer(error.to_string()))?,
            options: (EncodeOptions::no_specials().with_encode_special_tokens(true))
                .without_padding()
                .without_truncation(),
        })
    }

    pub fn cut<'a>(&self, words: impl Iterator<Item = &'a str>) -> Pieces {
        let (mut pieces, mut spelling, mut tokens) = (Pieces::default(), String::new(), Vec::new());
        for word in words {
            let word = fold(word);
            spelling.clear();
            spelling.extend(self.settings.leading_space.then_some(' '));
            spelling.push_str(&word[..word.floor_char_boundary(LONGEST_WORD_BYTES)]);
            tokens.clear();
            // A word that the tokenizer refuses is as unknown as one for which it has no piece.
            _ = self.tokenizer.encode_into(&spelling, &self.options, &mut tokens);
            let last = tokens.pop().map_or(self.settings.unknown_id, u32::from);
            let first = tokens.iter().take(self.settings.max_word_pieces - 1);
            pieces.ids.extend(first.map(|token| token.id()).chain([last]));
            pieces.ends.push(pieces.ids.len());
        }
        pieces
    }
}
