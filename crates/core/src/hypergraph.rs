//! The segmental hypergraph of Wang and Lu (2018).
//!
//! It falls apart into one independent chain for each start word and label, so a sentence's log
//! partition function, best score and loss are sums over its chains, and each costs O(c) a chain.
//! In a chain, T -> I is the `start` edge (T -> X scores zero), I -> X at a word is its `stop` edge
//! and I -> I is its `go` edge. The hyperedge that ends one mention and continues a longer one
//! scores `stop + go`.

/// The scores of the mentions that have one start word and one label.
#[derive(Debug, Clone, Copy)]
pub struct Chain<'a> {
    start: f64,
    edges: &'a [f32],
    stride: usize,
    words: usize,
}

/// One number for each edge of a chain: how often a hyperpath uses it, or is expected to.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct EdgeCounts {
    pub start: f64,
    /// `stop[j]` is also the count of the mention whose last word lies `j` after its first.
    pub stop: Vec<f64>,
    pub go: Vec<f64>,
}

/// What the softmax margin adds to a wrong choice at a T node.
#[derive(Debug, Clone, Copy, Default)]
pub struct Margin {
    pub false_start: f64,
    pub missed_start: f64,
}

impl<'a> Chain<'a> {
    /// `edges[j * stride]` is the stop score of word `j` and the next number its go score.
    /// `words`, at least 1, is the longest mention that the limit and the sentence allow.
    pub fn new(start: f32, edges: &'a [f32], stride: usize, words: usize) -> Self {
        Self { start: start.into(), edges, stride, words }
    }

    pub fn words(&self) -> usize {
        self.words
    }

    /// The same chain, more or less ready to start a mention.
    pub fn with_start_bias(self, bias: f64) -> Self {
        Self { start: self.start + bias, ..self }
    }

    fn stop(&self, word: usize) -> f64 {
        self.edges[word * self.stride].into()
    }

    fn go(&self, word: usize) -> f64 {
        self.edges[word * self.stride + 1].into()
    }

    /// The inside score of each I node, where `plus` combines alternatives.
    fn inside(&self, plus: impl Fn(f64, f64) -> f64, inside: &mut Vec<f64>) {
        inside.clear();
        inside.resize(self.words, self.stop(self.words - 1));
        for word in (0..self.words - 1).rev() {
            let (stop, onward) = (self.stop(word), self.go(word) + inside[word + 1]);
            inside[word] = plus(stop, onward + plus(0.0, stop));
        }
    }

    /// Calls `found` with the last word of each mention on the best hyperpath, shortest first.
    /// Ties go to fewer mentions. `inside` is only a buffer.
    pub fn best_mentions(&self, inside: &mut Vec<f64>, mut found: impl FnMut(usize)) {
        self.inside(|a, b| if a > b { a } else { b }, inside);
        if self.start + inside[0] <= 0.0 {
            return;
        }
        for (word, &best) in inside.iter().enumerate() {
            if best <= self.stop(word) {
                return found(word);
            }
            if self.stop(word) > 0.0 {
                found(word);
            }
        }
    }

    /// The log partition function, and each edge's marginal probability.
    pub fn marginals(&self) -> (f64, EdgeCounts) {
        let mut inside = Vec::new();
        self.inside(log_add, &mut inside);
        let log_partition = log_add(0.0, self.start + inside[0]);
        let mut reached = (self.start + inside[0] - log_partition).exp();
        let mut counts = EdgeCounts::unused(self.words);
        counts.start = reached;
        for word in 0..self.words - 1 {
            let only_stop = (self.stop(word) - inside[word]).exp();
            let only_go = (self.go(word) + inside[word + 1] - inside[word]).exp();
            counts.stop[word] = reached * (1.0 - only_go);
            reached *= 1.0 - only_stop;
            counts.go[word] = reached;
        }
        counts.stop[self.words - 1] = reached;
        (log_partition, counts)
    }

    pub fn score(&self, counts: &EdgeCounts) -> f64 {
        let edges = (0..self.words)
            .map(|word| counts.stop[word] * self.stop(word) + counts.go[word] * self.go(word));
        counts.start * self.start + edges.sum::<f64>()
    }

    /// The softmax-margin loss against a hyperpath's counts or a teacher's marginals, and its gradient.
    pub fn loss(&self, gold: &EdgeCounts, margin: Margin) -> (f64, EdgeCounts) {
        // A cost on T -> X equals that constant plus its negative on T -> I.
        let constant = margin.missed_start * gold.start;
        let bias = margin.false_start * (1.0 - gold.start) - constant;
        let (log_partition, mut gradient) = self.with_start_bias(bias).marginals();
        gradient.start -= gold.start;
        for word in 0..self.words {
            gradient.stop[word] -= gold.stop[word];
            gradient.go[word] -= gold.go[word];
        }
        (constant + log_partition - self.score(gold), gradient)
    }
}

impl EdgeCounts {
    pub fn unused(words: usize) -> Self {
        Self { start: 0.0, stop: vec![0.0; words], go: vec![0.0; words] }
    }

    /// Makes these the counts of the hyperpath that also holds the mention that ends at `last`.
    pub fn add_mention(&mut self, last: usize) {
        (self.start, self.stop[last]) = (1.0, 1.0);
        self.go[..last].fill(1.0);
    }
}

fn log_add(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}
