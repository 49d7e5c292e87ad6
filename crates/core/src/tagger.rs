//! Finds the mentions of documents with any encoder: ONNX Runtime's in serving, PyTorch's in training.

use std::cmp::Reverse;

use crate::batch::{Batch, group_by_padded_size};
use crate::bundle::{BundleError, Settings};
use crate::hypergraph::Chain;
use crate::pieces::PieceCutter;
use crate::text::{Document, Span};
use crate::windows::Window;

#[derive(Debug, Clone, PartialEq)]
pub struct Mention {
    pub span: Span,
    /// An index into the model's labels.
    pub label: usize,
    /// The marginal probability.
    pub score: f32,
}

/// An encoder's answer to a batch. No mention starts at a word that `positions` leaves out.
#[derive(Debug, Default)]
pub struct Scores {
    /// `[rows]`: ascending positions in the batch.
    pub positions: Vec<i64>,
    /// `[rows, labels]`
    pub start: Vec<f32>,
    /// `[rows, width, labels, 2]`: the stop and go scores of the word `width` places on.
    pub edges: Vec<f32>,
}

#[derive(Debug, thiserror::Error)]
pub enum ScoresError {
    #[error("the model's outputs do not have the shapes that its manifest describes")]
    Shape,
    #[error("the model gave a score that is not a finite number")]
    NotFinite,
}

/// Scores that are known to fit a batch.
pub(crate) struct Chains<'a> {
    scores: &'a Scores,
    batch: &'a Batch,
    pub labels: usize,
    pub width: usize,
}

impl<'a> Chains<'a> {
    pub fn new(scores: &'a Scores, batch: &'a Batch, labels: usize) -> Result<Self, ScoresError> {
        let chains = scores.positions.len() * labels;
        let width = scores.edges.len().checked_div(chains * 2).unwrap_or(1);
        let in_batch = |position: &i64| (0..batch.words() as i64).contains(position);
        if scores.start.len() != chains
            || scores.edges.len() != chains * 2 * width.max(1)
            || !scores.positions.iter().all(in_batch)
            || !scores.positions.is_sorted_by(|a, b| a < b)
        {
            return Err(ScoresError::Shape);
        }
        // Without an early exit the compiler can vectorise this.
        let finite = |values: &[f32]| values.iter().fold(true, |all, v| all & v.is_finite());
        if !finite(&scores.start) || !finite(&scores.edges) {
            return Err(ScoresError::NotFinite);
        }
        Ok(Self { scores, batch, labels, width })
    }

    /// The index in `edges` of a chain's first stop score.
    pub fn first_edge(&self, row: usize, label: usize) -> usize {
        (row * self.width * self.labels + label) * 2
    }

    pub fn chain(&self, row: usize, label: usize) -> Chain<'a> {
        let words = self.batch.words_from(self.scores.positions[row] as usize).min(self.width);
        let edges = &self.scores.edges[self.first_edge(row, label)..];
        Chain::new(self.scores.start[row * self.labels + label], edges, self.labels * 2, words)
    }
}

/// A chain, and the word of a document at which it starts.
pub struct Placed<'a> {
    pub document: usize,
    pub first: usize,
    pub label: usize,
    pub chain: Chain<'a>,
}

/// All of a model but its weights.
pub struct Tagger {
    pub settings: Settings,
    cutter: Option<PieceCutter>,
}

impl Tagger {
    /// `tokenizer_json` is read only if the settings speak of pieces.
    pub fn new(settings: Settings, tokenizer_json: &str) -> Result<Self, BundleError> {
        settings.validate()?;
        let cutter = settings.pieces.clone().map(|pieces| PieceCutter::new(pieces, tokenizer_json));
        Ok(Self { settings, cutter: cutter.transpose()? })
    }

    pub fn windows<'a, 'text: 'a>(
        &self,
        documents: impl IntoIterator<Item = &'a Document<'text>>,
    ) -> Vec<Window> {
        self.settings.windows.cut(documents, self.cutter.as_ref())
    }

    /// Each document's mentions, sorted by start, then longest first, then by label.
    pub fn find_mentions<E: From<ScoresError>>(
        &self,
        documents: &[&Document],
        padded_words: usize,
        encode: impl FnMut(&Batch) -> Result<Scores, E>,
    ) -> Result<Vec<Vec<Mention>>, E> {
        let (mut mentions, mut buffer) = (vec![Vec::new(); documents.len()], Vec::new());
        self.visit_chains(
            documents,
            padded_words,
            encode,
            |Placed { document, first, label, chain }| {
                // Few chains hold a mention, and only those pay for exponentials.
                let mut marginals = None;
                chain.with_start_bias(self.settings.start_bias).best_mentions(
                    &mut buffer,
                    |last| {
                        mentions[document].push(Mention {
                            span: documents[document].span_of(&(first..first + last + 1)),
                            label,
                            score: marginals.get_or_insert_with(|| chain.marginals().1).stop[last]
                                as f32,
                        });
                    },
                );
            },
        )?;
        for found in &mut mentions {
            found.sort_by_key(|m| {
                (m.span.start, Reverse(m.span.end), &self.settings.labels[m.label])
            });
        }
        Ok(mentions)
    }

    /// Visits each chain that the encoder scores, once, in no particular order.
    pub fn visit_chains<E: From<ScoresError>>(
        &self,
        documents: &[&Document],
        padded_words: usize,
        mut encode: impl FnMut(&Batch) -> Result<Scores, E>,
        mut visit: impl FnMut(Placed),
    ) -> Result<(), E> {
        let windows = self.windows(documents.iter().copied());
        let sizes: Vec<usize> = windows.iter().map(Window::size).collect();
        for group in group_by_padded_size(&sizes, padded_words) {
            let group: Vec<&Window> = group.iter().map(|&index| &windows[index]).collect();
            let batch = Batch::new(&self.settings, &group, |index| documents[index]);
            let scores = encode(&batch)?;
            let chains = Chains::new(&scores, &batch, self.settings.labels.len())?;
            let mut rows = scores.positions.iter().map(|&p| p as usize).enumerate().peekable();
            let mut window_start = 0;
            for &Window { document, ref seen, ref owned, .. } in group {
                let window_end = window_start + seen.len();
                while let Some((row, position)) =
                    rows.next_if(|&(_, position)| position < window_end)
                {
                    let first = seen.start + position - window_start;
                    for label in (0..chains.labels).filter(|_| owned.contains(&first)) {
                        visit(Placed { document, first, label, chain: chains.chain(row, label) });
                    }
                }
                window_start = window_end;
            }
        }
        Ok(())
    }
}
