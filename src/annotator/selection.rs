//! Keeps the mentions that the user asked for.

use anyhow::{Context, Result};
use hyperspan_core::tagger;
use prometheus::IntCounter;

use crate::config;
use crate::record::Mention;
use crate::telemetry::metrics::METRICS;

pub struct Selection {
    /// For each of the model's labels. A label that is filtered out needs an infinite score.
    min_scores: Vec<f64>,
    outermost_only: bool,
    counters: Vec<IntCounter>,
}

impl Selection {
    pub fn new(options: &config::Output, labels: &[String]) -> Result<Self> {
        let mut min_scores = vec![options.min_score.0; labels.len()];
        // Names from the environment arrive in lower case. They sort last, and so they win.
        for (label, min_score) in &options.min_score_by_label {
            min_scores[index_of(label, labels)?] = min_score.0;
        }
        let wanted: Vec<usize> =
            options.labels.iter().map(|label| index_of(label, labels)).collect::<Result<_>>()?;
        for (index, min_score) in min_scores.iter_mut().enumerate() {
            if !wanted.is_empty() && !wanted.contains(&index) {
                *min_score = f64::INFINITY;
            }
        }
        let counters =
            labels.iter().map(|label| METRICS.mentions.with_label_values(&[label])).collect();
        Ok(Self { min_scores, counters, outermost_only: options.outermost_only })
    }

    /// `found` is sorted by start, longest first.
    pub fn apply<'a>(&self, found: Vec<tagger::Mention>, labels: &'a [String]) -> Vec<Mention<'a>> {
        let mut kept: Vec<Mention> = Vec::with_capacity(found.len());
        for tagger::Mention { span, label, score } in found {
            let mention =
                Mention { span, label: &labels[label], score: (score * 1000.0).round() as u16 };
            let encloses =
                |outer: &Mention| outer.span.end >= mention.span.end && outer.span != mention.span;
            let is_hidden = self.outermost_only && kept.last().is_some_and(encloses);
            if mention.probability() >= self.min_scores[label] && !is_hidden {
                self.counters[label].inc();
                kept.push(mention);
            }
        }
        kept
    }
}

fn index_of(name: &str, labels: &[String]) -> Result<usize> {
    (labels.iter().position(|label| label == name))
        .or_else(|| labels.iter().position(|label| label.eq_ignore_ascii_case(name)))
        .with_context(|| format!("the model has no label `{name}`; it has {}", labels.join(", ")))
}
