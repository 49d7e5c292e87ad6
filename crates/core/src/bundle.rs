//! A model bundle: an ONNX graph, and a manifest that says how to feed and check it.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::features::Features;
use crate::pieces::PieceSettings;
use crate::tagger::Mention;
use crate::windows::Windowing;

pub const FORMAT_VERSION: u32 = 1;
pub const MANIFEST_FILE: &str = "manifest.json";
pub const GRAPH_FILE: &str = "model.onnx";
pub const TOKENIZER_FILE: &str = "tokenizer.json";

/// Devices round differently, but a wrong kernel is further off than this.
const SCORE_TOLERANCE: f32 = 0.05;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub format_version: u32,
    pub name: String,
    pub graph_sha256: String,
    pub settings: Settings,
    pub known_answers: Vec<KnownAnswer>,
}

/// All that the steps around the encoder need to know about a model.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub labels: Vec<String>,
    /// The paper's c. Without it, only the window limits a mention.
    pub max_mention_words: Option<NonZeroUsize>,
    pub features: Features,
    pub windows: Windowing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pieces: Option<PieceSettings>,
    /// Added to every start score when mentions are chosen, but not when they are scored.
    pub start_bias: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownAnswer {
    pub text: String,
    pub mentions: Vec<KnownMention>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownMention {
    pub byte_start: usize,
    pub byte_end: usize,
    pub label: String,
    pub score: f32,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("{MANIFEST_FILE} is not valid: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error(
        "the bundle has format {0}, but this release reads format {FORMAT_VERSION}; upgrade Hyperspan"
    )]
    Version(u32),
    #[error("the model's settings are not valid: {0}")]
    Settings(&'static str),
    #[error("{MANIFEST_FILE} has no known answers to check the model with")]
    NoKnownAnswers,
    #[error("{0} does not match the checksum in {MANIFEST_FILE}; copy the bundle again")]
    Checksum(&'static str),
    #[error("{TOKENIZER_FILE} cannot be used: {0}")]
    Tokenizer(String),
}

impl Manifest {
    /// Reads a manifest and checks it against its graph.
    pub fn verified(json: &str, graph: &[u8]) -> Result<Self, BundleError> {
        // A later format may differ in every other field, so the version is read alone.
        #[derive(Deserialize)]
        struct Version {
            format_version: u32,
        }
        let Version { format_version } = serde_json::from_str(json)?;
        if format_version != FORMAT_VERSION {
            return Err(BundleError::Version(format_version));
        }
        let manifest: Self = serde_json::from_str(json)?;
        if manifest.known_answers.is_empty() {
            return Err(BundleError::NoKnownAnswers);
        }
        if manifest.graph_sha256 != sha256(graph) {
            return Err(BundleError::Checksum(GRAPH_FILE));
        }
        Ok(manifest)
    }

    /// The name and a short checksum, as outputs carry them.
    pub fn model_id(&self) -> String {
        format!("{}@{:.8}", self.name, self.graph_sha256)
    }
}

impl Settings {
    pub fn validate(&self) -> Result<(), BundleError> {
        let Windowing { max_words, context_words } = self.windows;
        let problem = if self.labels.is_empty() {
            "there are no labels"
        } else if self.labels.iter().collect::<HashSet<_>>().len() < self.labels.len() {
            "a label is listed twice"
        } else if self.features.templates.is_empty() {
            "there are no feature templates"
        } else if context_words >= max_words.div_ceil(2) {
            "context_words must be less than half of max_words"
        } else if self.max_mention_words.is_some_and(|limit| limit.get() > context_words + 1) {
            "context_words must cover max_mention_words, or a seam could cut a mention"
        } else if self.pieces.as_ref().is_some_and(|pieces| {
            !(1..=pieces.max_window_pieces / (2 * context_words + 1))
                .contains(&pieces.max_word_pieces)
        }) {
            "the pieces of one word and its context_words must fit in a window"
        } else {
            return Ok(());
        };
        Err(BundleError::Settings(problem))
    }
}

impl KnownAnswer {
    pub fn new(text: &str, mentions: &[Mention], labels: &[String]) -> Self {
        let known = |mention: &Mention| KnownMention {
            byte_start: mention.span.start,
            byte_end: mention.span.end,
            label: labels[mention.label].clone(),
            score: mention.score,
        };
        Self { text: text.to_owned(), mentions: mentions.iter().map(known).collect() }
    }

    pub fn matches(&self, found: &[Mention], labels: &[String]) -> bool {
        self.mentions.len() == found.len()
            && self.mentions.iter().zip(found).all(|(known, found)| {
                (known.byte_start..known.byte_end) == found.span
                    && known.label == labels[found.label]
                    && (known.score - found.score).abs() <= SCORE_TOLERANCE
            })
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
