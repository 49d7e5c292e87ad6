//! Groups windows by padded size and lays them out as the encoder's inputs.

use foldhash::{HashMap, HashMapExt};

use crate::bundle::Settings;
use crate::features::Scratch;
use crate::pieces::PieceSettings;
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

/// One of the graph's inputs.
#[derive(Debug)]
pub struct Tensor {
    pub name: &'static str,
    pub shape: Vec<usize>,
    pub values: Vec<i64>,
}

/// Windows laid end to end, so that a word's position is its place in the whole batch.
///
/// | input | shape | holds |
/// |---|---|---|
/// | `features` | spellings, templates | table rows of each distinct spelling; most words are repeats |
/// | `words` | words | each word's spelling |
/// | `last` | words | the position of the last word of each word's window |
/// | `grid` | longest, windows | each window's positions, padded with its last |
/// | `lengths` | windows | each window's count of words |
/// | `cells` | words | each word's place in the flattened grid |
/// | `pieces`, `piece_mask` | windows, longest | piece ids, and 1 where they are not padding |
/// | `piece_cells` | words, 2 | the places of each word's first and last piece in `pieces`, flattened |
#[derive(Debug)]
pub struct Batch {
    pub inputs: Vec<Tensor>,
}

const LAST: usize = 2;
const GRID: usize = 3;

impl Batch {
    pub fn new<'a, 'text: 'a>(
        settings: &Settings,
        windows: &[&Window],
        document: impl Fn(usize) -> &'a Document<'text>,
    ) -> Self {
        let lengths: Vec<i64> = windows.iter().map(|window| window.seen.len() as i64).collect();
        let total = lengths.iter().sum::<i64>() as usize;
        let longest = lengths.iter().copied().max().unwrap_or(0) as usize;
        let templates = settings.features.templates.len();
        let [mut words, mut last, mut cells] = [(); 3].map(|()| Vec::with_capacity(total));
        let mut features = Vec::with_capacity(total * templates / 2);
        let mut grid = vec![0; longest * windows.len()];
        let (mut spellings, mut scratch) = (HashMap::with_capacity(total), Scratch::default());
        for (column, window) in windows.iter().enumerate() {
            let (document, first) = (document(window.document), words.len());
            for (row, index) in window.seen.clone().enumerate() {
                let (word, unused) = (document.word(index), spellings.len() as i64);
                words.push(*spellings.entry(word).or_insert_with(|| {
                    settings.features.push_rows(word, &mut scratch, &mut features);
                    unused
                }));
                cells.push((row * windows.len() + column) as i64);
            }
            last.resize(words.len(), words.len() as i64 - 1);
            for (row, cell) in grid[column..].iter_mut().step_by(windows.len()).enumerate() {
                *cell = (first + row).min(words.len() - 1) as i64;
            }
        }
        let mut inputs = vec![
            Tensor { name: "features", shape: vec![spellings.len(), templates], values: features },
            Tensor { name: "words", shape: vec![total], values: words },
            Tensor { name: "last", shape: vec![total], values: last },
            Tensor { name: "grid", shape: vec![longest, windows.len()], values: grid },
            Tensor { name: "lengths", shape: vec![windows.len()], values: lengths },
            Tensor { name: "cells", shape: vec![total], values: cells },
        ];
        inputs.extend(settings.pieces.iter().flat_map(|pieces| piece_inputs(pieces, windows)));
        Self { inputs }
    }

    pub fn words(&self) -> usize {
        self.inputs[LAST].values.len()
    }

    /// The places in the grid that no word fills.
    pub fn padding(&self) -> usize {
        self.inputs[GRID].values.len() - self.words()
    }

    /// How many words are left in the window from `position` on.
    pub fn words_from(&self, position: usize) -> usize {
        self.inputs[LAST].values[position] as usize + 1 - position
    }
}

fn piece_inputs(settings: &PieceSettings, windows: &[&Window]) -> [Tensor; 3] {
    let width = windows.iter().map(|window| window.pieces.ids.len()).max().unwrap_or(0) + 2;
    let (mut ids, mut mask, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    for Window { pieces, .. } in windows {
        let row = ids.len();
        for (word, end) in pieces.ends.iter().enumerate() {
            cells.extend([row + 1 + pieces.start_of(word), row + end].map(|cell| cell as i64));
        }
        let framed = [&[settings.opening_id], pieces.ids.as_slice(), &[settings.closing_id]];
        ids.extend(framed.into_iter().flatten().map(|&id| i64::from(id)));
        mask.resize(ids.len(), 1);
        ids.resize(row + width, settings.closing_id.into());
        mask.resize(row + width, 0);
    }
    [
        Tensor { name: "pieces", shape: vec![windows.len(), width], values: ids },
        Tensor { name: "piece_mask", shape: vec![windows.len(), width], values: mask },
        Tensor { name: "piece_cells", shape: vec![cells.len() / 2, 2], values: cells },
    ]
}
