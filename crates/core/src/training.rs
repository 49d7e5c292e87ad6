//! Turns gold records into batches, and an encoder's scores into a loss and its gradient.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::batch::Batch;
use crate::bundle::Settings;
use crate::corpus::{Gold, GoldMention};
use crate::hypergraph::{EdgeCounts, Margin};
use crate::tagger::{Chains, Scores, ScoresError, Tagger};
use crate::windows::Window;

/// What one chain should hold. It starts at a word of a window or a batch.
#[derive(Debug, Clone)]
struct Target {
    first: usize,
    label: usize,
    lesson: Lesson,
}

#[derive(Debug, Clone)]
enum Lesson {
    /// A gold mention, whose last word lies this far after its first.
    Mention { reach: usize },
    /// A teacher's share of the marginals: of the start edge, then of each word's stop and go edges.
    Marginals(Box<[f32]>),
}

impl Lesson {
    fn words(&self) -> usize {
        match self {
            Self::Mention { reach } => reach + 1,
            Self::Marginals(marginals) => marginals.len() / 2,
        }
    }

    fn add_to(&self, counts: &mut EdgeCounts) {
        match self {
            Self::Mention { reach } => counts.add_mention(*reach),
            Self::Marginals(marginals) => {
                counts.start += f64::from(marginals[0]);
                for (word, edges) in marginals[1..].chunks(2).enumerate() {
                    counts.stop[word] += f64::from(edges[0]);
                    counts.go[word] += f64::from(edges[1]);
                }
            }
        }
    }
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
    pub fn new(tagger: &Tagger, records: &[Gold]) -> Self {
        let settings = &tagger.settings;
        let windows = tagger.windows(records.iter().map(|record| &record.document));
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
        let mut owned = false;
        for seeing in self.seeing(index, &words) {
            let (window, targets) = (&self.windows[seeing], &mut self.targets[seeing]);
            targets.push(Target {
                first: words.start - window.seen.start,
                label,
                lesson: Lesson::Mention { reach: words.len() - 1 },
            });
            owned |= window.owned.contains(&words.start);
        }
        owned.then_some(()).ok_or(Unreachable::AcrossSentences)
    }

    /// Adds a teacher's marginals for the chain that starts at a word of a record, laid out as
    /// start, stop, go, stop, go and so on, to every window that sees all of that chain.
    pub fn teach(&mut self, record: usize, first: usize, label: usize, marginals: &[f32]) {
        let words =
            marginals[1..].chunks(2).rposition(|edges| edges[0] > 0.0).map_or(0, |last| last + 1);
        for index in self.seeing(record, &(first..first + words)) {
            let lesson = Lesson::Marginals(marginals[..1 + 2 * words].into());
            self.targets[index].push(Target {
                first: first - self.windows[index].seen.start,
                label,
                lesson,
            });
        }
    }

    fn seeing(&self, record: usize, words: &Range<usize>) -> Range<usize> {
        self.windows.partition_point(|w| (w.document, w.seen.end) < (record, words.end))
            ..self.windows.partition_point(|w| (w.document, w.seen.start) <= (record, words.start))
    }

    pub fn batch(&self, settings: &Settings, records: &[Gold], indices: &[usize]) -> GoldBatch {
        let windows: Vec<&Window> = indices.iter().map(|&index| &self.windows[index]).collect();
        let mut targets = Vec::new();
        let mut offset = 0;
        for &index in indices {
            let shifted =
                |target: &Target| Target { first: target.first + offset, ..target.clone() };
            targets.extend(self.targets[index].iter().map(shifted));
            offset += self.windows[index].seen.len();
        }
        targets.sort_by_key(|target| (target.first, target.label));
        let batch = Batch::new(settings, &windows, |index| &records[index].document);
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
    /// `[words]`: how likely it is that a mention starts at each word.
    pub fn gold_starts(&self) -> Vec<f32> {
        let mut starts = vec![0.0_f32; self.batch.words()];
        for Target { first, lesson, .. } in &self.targets {
            let share = if let Lesson::Marginals(marginals) = lesson { marginals[0] } else { 1.0 };
            starts[*first] = (starts[*first] + share).min(1.0);
        }
        starts
    }

    /// The softmax-margin loss, summed over the scored words.
    pub fn loss(&self, scores: &Scores, margin: Margin) -> Result<Loss, ScoresError> {
        let chains = Chains::new(scores, &self.batch, self.labels)?;
        if !scores.positions.is_empty()
            && self.targets.iter().any(|t| t.lesson.words() > chains.width)
        {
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
                let chain = chains.chain(row, label);
                let mut gold = EdgeCounts::unused(chain.words());
                for target in self.targets[from..].iter().take_while(|t| (t.first, t.label) == key)
                {
                    target.lesson.add_to(&mut gold);
                }
                let (value, gradient) = chain.loss(&gold, margin);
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
