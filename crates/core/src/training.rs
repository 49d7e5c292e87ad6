//! Turns gold records into batches, and an encoder's scores into a loss and its gradient.

use std::collections::BTreeMap;

use crate::batch::Batch;
use crate::bundle::Settings;
use crate::corpus::{Gold, GoldMention};
use crate::hypergraph::Margin;
use crate::tagger::{Chains, Scores, ScoresError};
use crate::windows::Window;

/// A gold mention as words of a window or a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    first: usize,
    label: usize,
    /// How far the last word lies after the first.
    reach: usize,
}

/// Why the model could never give a gold mention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unreachable {
    UnknownLabel,
    InsideWord,
    TooLong,
    AcrossSentences,
}

impl Unreachable {
    pub fn describe(self) -> &'static str {
        match self {
            Self::UnknownLabel => "have a label that the training data lacks",
            Self::InsideWord => "start or end inside a word",
            Self::TooLong => "are longer than max_mention_words",
            Self::AcrossSentences => "cross the end of a sentence or window",
        }
    }
}

/// One example for each window of a corpus.
pub struct Examples {
    pub windows: Vec<Window>,
    targets: Vec<Vec<Target>>,
    /// The index of each gold mention's record, for those that training has to leave out.
    pub unreachable: BTreeMap<Unreachable, Vec<usize>>,
}

impl Examples {
    pub fn new(settings: &Settings, records: &[Gold]) -> Self {
        let windows = settings.windows.cut(records.iter().map(|record| &record.document));
        let targets = vec![Vec::new(); windows.len()];
        let mut examples = Self { windows, targets, unreachable: BTreeMap::new() };
        for (index, record) in records.iter().enumerate() {
            for mention in &record.mentions {
                if let Err(reason) = examples.place(settings, index, record, mention) {
                    examples.unreachable.entry(reason).or_default().push(index);
                }
            }
        }
        examples
    }

    /// Makes a mention a target of every window that sees it whole.
    fn place(
        &mut self,
        settings: &Settings,
        index: usize,
        record: &Gold,
        mention: &GoldMention,
    ) -> Result<(), Unreachable> {
        let label = settings.labels.iter().position(|label| *label == mention.label);
        let label = label.ok_or(Unreachable::UnknownLabel)?;
        let words = record.document.exact_words(&mention.span).ok_or(Unreachable::InsideWord)?;
        if settings.max_mention_words.is_some_and(|limit| words.len() > limit.get()) {
            return Err(Unreachable::TooLong);
        }
        let from = self.windows.partition_point(|w| (w.document, w.seen.end) < (index, words.end));
        let seeing = self.windows[from..]
            .iter()
            .take_while(|window| window.document == index && window.seen.start <= words.start);
        let mut owned = false;
        for (window, targets) in seeing.zip(&mut self.targets[from..]) {
            targets.push(Target {
                first: words.start - window.seen.start,
                label,
                reach: words.len() - 1,
            });
            owned |= window.owned.contains(&words.start);
        }
        owned.then_some(()).ok_or(Unreachable::AcrossSentences)
    }

    pub fn batch(&self, settings: &Settings, records: &[Gold], indices: &[usize]) -> GoldBatch {
        let windows: Vec<&Window> = indices.iter().map(|&index| &self.windows[index]).collect();
        let mut targets = Vec::new();
        let mut offset = 0;
        for &index in indices {
            let shifted = |target: &Target| Target { first: target.first + offset, ..*target };
            targets.extend(self.targets[index].iter().map(shifted));
            offset += self.windows[index].seen.len();
        }
        targets.sort();
        let batch = Batch::new(&settings.features, &windows, |index| &records[index].document);
        GoldBatch { batch, targets, labels: settings.labels.len() }
    }
}

pub struct GoldBatch {
    pub batch: Batch,
    /// Sorted.
    targets: Vec<Target>,
    labels: usize,
}

/// The gradients have the shapes of the scores.
pub struct Loss {
    pub value: f64,
    pub start_gradient: Vec<f32>,
    pub edge_gradient: Vec<f32>,
}

impl GoldBatch {
    /// `[words]`: whether a gold mention starts at each word.
    pub fn gold_starts(&self) -> Vec<bool> {
        let mut starts = vec![false; self.batch.words.len()];
        for target in &self.targets {
            starts[target.first] = true;
        }
        starts
    }

    /// The softmax-margin loss, summed over the scored words.
    pub fn loss(&self, scores: &Scores, margin: Margin) -> Result<Loss, ScoresError> {
        let chains = Chains::new(scores, &self.batch, self.labels)?;
        if !scores.positions.is_empty() && self.targets.iter().any(|t| t.reach >= chains.width) {
            return Err(ScoresError::Shape);
        }
        let mut loss = Loss {
            value: 0.0,
            start_gradient: vec![0.0; scores.start.len()],
            edge_gradient: vec![0.0; scores.edges.len()],
        };
        for (row, &position) in scores.positions.iter().enumerate() {
            for label in 0..self.labels {
                let key = (position as usize, label);
                let from = self.targets.partition_point(|t| (t.first, t.label) < key);
                let gold = self.targets[from..].iter().take_while(|t| (t.first, t.label) == key);
                let last_words: Vec<usize> = gold.map(|target| target.reach).collect();
                let (value, gradient) = chains.chain(row, label).loss(&last_words, margin);
                loss.value += value;
                loss.start_gradient[row * self.labels + label] = gradient.start as f32;
                let edges = &mut loss.edge_gradient[chains.first_edge(row, label)..];
                let by_word = gradient.stop.iter().zip(&gradient.go);
                for (pair, (&stop, &go)) in edges.chunks_mut(self.labels * 2).zip(by_word) {
                    pair[..2].copy_from_slice(&[flush(stop), flush(go)]);
                }
            }
        }
        Ok(loss)
    }
}

/// Subnormal numbers would slow down every product in the backward pass.
fn flush(gradient: f64) -> f32 {
    if gradient.abs() < 1e-12 { 0.0 } else { gradient as f32 }
}
