//! The dynamic program, against enumeration of every set of spans and against finite differences.

use fastrand::Rng;
use hyperspan_core::hypergraph::{Chain, EdgeCounts, Margin};

/// A first word, a label and a last word.
type Span = (usize, usize, usize);

struct Sentence {
    words: usize,
    labels: usize,
    limit: usize,
    /// For each first word and label: the start score, then each word's stop and go scores.
    scores: Vec<Vec<f32>>,
}

impl Sentence {
    fn all_small(mut check: impl FnMut(Self, &mut Rng)) {
        let mut rng = Rng::with_seed(1);
        let shapes = [
            (1, 1, 1),
            (2, 2, usize::MAX),
            (3, 2, usize::MAX),
            (4, 1, usize::MAX),
            (4, 1, 3),
            (3, 2, 2),
            (5, 1, 2),
            (4, 2, 1),
        ];
        for (words, labels, limit) in shapes.repeat(5) {
            let chain = |_| (0..1 + 2 * words).map(|_| rng.f32() * 6.0 - 3.0).collect();
            check(
                Self { words, labels, limit, scores: (0..words * labels).map(chain).collect() },
                &mut rng,
            );
        }
    }

    fn chains(&self) -> impl Iterator<Item = (usize, usize, Chain<'_>)> {
        self.scores.iter().enumerate().map(|(index, scores)| {
            let (first, label) = (index / self.labels, index % self.labels);
            (
                first,
                label,
                Chain::new(scores[0], &scores[1..], 2, self.limit.min(self.words - first)),
            )
        })
    }

    fn subsets(&self) -> Vec<Vec<Span>> {
        let spans: Vec<Span> = (self.chains())
            .flat_map(|(first, label, chain)| {
                (first..first + chain.words()).map(move |last| (first, label, last))
            })
            .collect();
        let subset = |bits: usize| {
            (0..spans.len()).filter(|at| bits >> at & 1 == 1).map(|at| spans[at]).collect()
        };
        (0..1 << spans.len()).map(subset).collect()
    }

    /// The paper's definition, with no use of the code under test.
    fn score(&self, mentions: &[Span]) -> f64 {
        let mut total = 0.0;
        for (index, scores) in self.scores.iter().enumerate() {
            let reaches = reaches(mentions, index / self.labels, index % self.labels);
            if let Some(&longest) = reaches.iter().max() {
                total += f64::from(scores[0]);
                total += reaches.iter().map(|reach| f64::from(scores[1 + 2 * reach])).sum::<f64>();
                total += (0..longest).map(|reach| f64::from(scores[2 + 2 * reach])).sum::<f64>();
            }
        }
        total
    }

    fn loss(&self, gold: &[Span], margin: Margin) -> (f64, Vec<EdgeCounts>) {
        let (values, gradients): (Vec<f64>, _) = self
            .chains()
            .map(|(first, label, chain)| chain.loss(&counts(gold, first, label, &chain), margin))
            .unzip();
        (values.iter().sum(), gradients)
    }
}

fn reaches(mentions: &[Span], first: usize, label: usize) -> Vec<usize> {
    mentions.iter().filter(|m| (m.0, m.1) == (first, label)).map(|m| m.2 - first).collect()
}

fn counts(mentions: &[Span], first: usize, label: usize, chain: &Chain) -> EdgeCounts {
    let mut counts = EdgeCounts::unused(chain.words());
    reaches(mentions, first, label).into_iter().for_each(|reach| counts.add_mention(reach));
    counts
}

fn log_sum(scores: impl Iterator<Item = f64>) -> f64 {
    scores.map(f64::exp).sum::<f64>().ln()
}

fn assert_close(ours: f64, expected: f64, tolerance: f64) {
    assert!((ours - expected).abs() < tolerance, "{ours} is not {expected}");
}

#[test]
fn gold_counts_score_each_set_of_mentions() {
    Sentence::all_small(|sentence, _| {
        for subset in sentence.subsets() {
            let ours = sentence
                .chains()
                .map(|(first, label, chain)| chain.score(&counts(&subset, first, label, &chain)));
            assert_close(ours.sum(), sentence.score(&subset), 1e-9);
        }
    });
}

#[test]
fn decoding_finds_the_best_set() {
    Sentence::all_small(|sentence, _| {
        let mut found = Vec::new();
        for (first, label, chain) in sentence.chains() {
            chain.best_mentions(&mut Vec::new(), |reach| found.push((first, label, first + reach)));
        }
        let best = sentence
            .subsets()
            .into_iter()
            .max_by(|a, b| sentence.score(a).total_cmp(&sentence.score(b)));
        assert_eq!(Some(found), best);
    });
}

#[test]
fn the_partition_and_marginals_sum_over_every_set() {
    Sentence::all_small(|sentence, _| {
        let scored: Vec<_> = sentence
            .subsets()
            .into_iter()
            .map(|subset| (sentence.score(&subset), subset))
            .collect();
        let log_partition = log_sum(scored.iter().map(|(score, _)| *score));
        assert_close(
            sentence.chains().map(|(.., chain)| chain.marginals().0).sum(),
            log_partition,
            1e-9,
        );
        for (first, label, chain) in sentence.chains() {
            let chance = |holds: &dyn Fn(&[usize]) -> bool| {
                let chosen =
                    scored.iter().filter(|(_, subset)| holds(&reaches(subset, first, label)));
                chosen.map(|(score, _)| (score - log_partition).exp()).sum()
            };
            let marginals = chain.marginals().1;
            assert_close(marginals.start, chance(&|reaches| !reaches.is_empty()), 1e-9);
            for word in 0..chain.words() {
                assert_close(
                    marginals.stop[word],
                    chance(&|reaches| reaches.contains(&word)),
                    1e-9,
                );
                assert_close(
                    marginals.go[word],
                    chance(&|reaches| reaches.iter().any(|&r| r > word)),
                    1e-9,
                );
            }
        }
    });
}

#[test]
fn the_loss_is_the_softmax_margin_over_every_set() {
    let margin = Margin { false_start: 1.0, missed_start: 3.0 };
    Sentence::all_small(|sentence, rng| {
        let subsets = sentence.subsets();
        let gold = rng.choice(&subsets).unwrap();
        let cost = |subset: &[Span]| -> f64 {
            let starts = |set, first, label| !reaches(set, first, label).is_empty();
            let chain_cost = |(first, label, _)| match (
                starts(gold, first, label),
                starts(subset, first, label),
            ) {
                (false, true) => margin.false_start,
                (true, false) => margin.missed_start,
                _ => 0.0,
            };
            sentence.chains().map(chain_cost).sum()
        };
        let expected = log_sum(subsets.iter().map(|subset| sentence.score(subset) + cost(subset)));
        assert_close(sentence.loss(gold, margin).0, expected - sentence.score(gold), 1e-9);
    });
}

#[test]
fn the_gradient_matches_finite_differences() {
    let margin = Margin { false_start: 1.0, missed_start: 3.0 };
    Sentence::all_small(|mut sentence, rng| {
        let gold = rng.choice(sentence.subsets()).unwrap();
        for (chain, gradient) in sentence.loss(&gold, margin).1.into_iter().enumerate() {
            let edges = gradient.stop.iter().zip(&gradient.go).flat_map(|(&stop, &go)| [stop, go]);
            for (edge, slope) in [gradient.start].into_iter().chain(edges).enumerate() {
                let original = sentence.scores[chain][edge];
                let [above, below, _] = [0.01, -0.01, 0.0].map(|step| {
                    sentence.scores[chain][edge] = original + step;
                    sentence.loss(&gold, margin).0
                });
                assert_close(slope, (above - below) / 0.02, 1e-3);
            }
        }
    });
}

#[test]
fn long_chains_and_huge_scores_stay_finite() {
    let zeros = vec![0.0; 20_000];
    assert_close(Chain::new(0.0, &zeros, 2, 10_000).marginals().0, 10_000.0 * 2_f64.ln(), 1e-6);
    for score in [1e6, -1e6] {
        let (log_partition, marginals) = Chain::new(score, &[score; 20], 2, 10).marginals();
        assert!(
            log_partition.is_finite() && marginals.stop.iter().all(|p| (0.0..=1.0).contains(p))
        );
    }
}
