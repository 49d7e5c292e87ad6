//! Exact-match precision, recall and F1.

use std::collections::{BTreeMap, HashSet};

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::corpus::{Gold, GoldMention};

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Counts {
    pub gold: usize,
    pub predicted: usize,
    pub correct: usize,
}

impl Counts {
    pub fn precision(&self) -> f64 {
        percent(self.correct, self.predicted)
    }

    pub fn recall(&self) -> f64 {
        percent(self.correct, self.gold)
    }

    pub fn f1(&self) -> f64 {
        percent(2 * self.correct, self.gold + self.predicted)
    }
}

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Counts", 6)?;
        fields.serialize_field("precision", &self.precision())?;
        fields.serialize_field("recall", &self.recall())?;
        fields.serialize_field("f1", &self.f1())?;
        fields.serialize_field("gold", &self.gold)?;
        fields.serialize_field("predicted", &self.predicted)?;
        fields.serialize_field("correct", &self.correct)?;
        fields.end()
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Evaluation {
    pub overall: Counts,
    pub by_label: BTreeMap<String, Counts>,
    /// Sentences in which two gold mentions overlap.
    pub with_overlaps: Counts,
    pub without_overlaps: Counts,
    #[serde(rename = "calibration_error")]
    pub calibration: Calibration,
}

/// For each tenth of the scale of scores: the predictions, and their scores less their hits.
#[derive(Debug, Default)]
pub struct Calibration([(usize, f64); 10]);

impl Calibration {
    fn add(&mut self, score: f64, is_correct: bool) {
        let (count, excess) = &mut self.0[((score * 10.0) as usize).min(9)];
        *count += 1;
        *excess += score - f64::from(u8::from(is_correct));
    }

    /// The expected calibration error: how far scores lie from the share that is right, on average.
    pub fn error(&self) -> f64 {
        let predictions: usize = self.0.iter().map(|(count, _)| count).sum();
        self.0.iter().map(|(_, excess)| excess.abs()).sum::<f64>() / predictions.max(1) as f64
    }
}

impl Serialize for Calibration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.error())
    }
}

impl Evaluation {
    /// A prediction, with its score, is correct if a gold mention has the same characters and label.
    pub fn add(&mut self, record: &Gold, predicted: &[(GoldMention, f64)]) {
        let sentence = |mention: &GoldMention| record.document.sentence_of(&mention.span);
        // Gold mentions are sorted by start, so if any two overlap then two neighbours do.
        let overlapping: HashSet<usize> = (record.mentions.windows(2))
            .filter(|pair| pair[1].span.start < pair[0].span.end)
            .map(|pair| sentence(&pair[0]))
            .collect();
        let mut count = |mention: &GoldMention, field: fn(&mut Counts) -> &mut usize| {
            let group = match overlapping.contains(&sentence(mention)) {
                true => &mut self.with_overlaps,
                false => &mut self.without_overlaps,
            };
            let label = self.by_label.entry(mention.label.clone()).or_default();
            for counts in [&mut self.overall, group, label] {
                *field(counts) += 1;
            }
        };
        let mut unmatched: HashSet<&GoldMention> = record.mentions.iter().collect();
        for mention in &record.mentions {
            count(mention, |counts| &mut counts.gold);
        }
        for (mention, score) in predicted {
            count(mention, |counts| &mut counts.predicted);
            let is_correct = unmatched.remove(mention);
            self.calibration.add(*score, is_correct);
            if is_correct {
                count(mention, |counts| &mut counts.correct);
            }
        }
    }
}
