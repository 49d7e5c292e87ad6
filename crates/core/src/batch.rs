//! Groups windows by padded size and lays them out as the encoder's inputs.

use foldhash::{HashMap, HashMapExt};

use crate::features::{Features, Scratch};
use crate::text::Document;
use crate::windows::Window;

/// Groups indices of `lengths`, shortest first, so that no group's count times its longest length
/// exceeds `padded_words`. A longer item gets a group of its own.
pub fn group_by_padded_size(lengths: &[usize], padded_words: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..lengths.len()).collect();
    order.sort_by_key(|&index| lengths[index]);
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for index in order {
        match groups.last_mut() {
            Some(group) if (group.len() + 1) * lengths[index] <= padded_words => group.push(index),
            _ => groups.push(vec![index]),
        }
    }
    groups
}

/// Windows laid end to end. An encoder that needs padding adds it itself.
#[derive(Debug, Default)]
pub struct Batch {
    /// `[spellings, templates]`: table rows of each distinct spelling. Most words are repeats.
    pub features: Vec<i64>,
    pub templates: usize,
    /// `[words]`: each word's spelling.
    pub words: Vec<i64>,
    /// `[words]`: the position of the first word of each word's window.
    pub first: Vec<i64>,
    /// `[words]`: the position of the last word of each word's window.
    pub last: Vec<i64>,
}

impl Batch {
    pub fn new<'a, 'text: 'a>(
        features: &Features,
        windows: &[&Window],
        document: impl Fn(usize) -> &'a Document<'text>,
    ) -> Self {
        let total = windows.iter().map(|window| window.seen.len()).sum();
        let mut batch = Self {
            features: Vec::with_capacity(total * features.templates.len() / 2),
            templates: features.templates.len(),
            words: Vec::with_capacity(total),
            first: Vec::with_capacity(total),
            last: Vec::with_capacity(total),
        };
        let mut spellings = HashMap::with_capacity(total);
        let mut scratch = Scratch::default();
        for window in windows {
            let (document, first) = (document(window.document), batch.words.len());
            for index in window.seen.clone() {
                let (word, unused) = (document.word(index), spellings.len() as i64);
                batch.words.push(*spellings.entry(word).or_insert_with(|| {
                    features.push_rows(word, &mut scratch, &mut batch.features);
                    unused
                }));
            }
            let end = batch.words.len();
            batch.first.resize(end, first as i64);
            batch.last.resize(end, end as i64 - 1);
        }
        batch
    }

    /// How many words are left in the window from `position` on.
    pub fn words_from(&self, position: usize) -> usize {
        self.last[position] as usize + 1 - position
    }
}
