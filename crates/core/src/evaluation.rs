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
}

impl Evaluation {
    /// A prediction is correct if a gold mention has the same characters and label.
    pub fn add(&mut self, record: &Gold, predicted: &[GoldMention]) {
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
        for mention in predicted {
            count(mention, |counts| &mut counts.predicted);
            if unmatched.remove(mention) {
                count(mention, |counts| &mut counts.correct);
            }
        }
    }
}
