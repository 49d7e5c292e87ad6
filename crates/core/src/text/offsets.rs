//! Converts between byte offsets and the unit in which a caller counts.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum OffsetUnit {
    #[default]
    #[serde(rename = "code-point")]
    CodePoint,
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "utf-16")]
    Utf16,
}

/// Answers each look-up in logarithmic time, whatever the order in which they come.
pub struct Offsets {
    /// Where each character ends that takes more bytes than units: in bytes, and in units.
    wide_ends: Vec<(usize, usize)>,
}

impl Offsets {
    pub fn new(text: &str, unit: OffsetUnit) -> Self {
        let mut wide_ends = Vec::new();
        if unit != OffsetUnit::Utf8 && !text.is_ascii() {
            let mut units = 0;
            for (at, c) in text.char_indices() {
                units += if unit == OffsetUnit::Utf16 { c.len_utf16() } else { 1 };
                if !c.is_ascii() {
                    wide_ends.push((at + c.len_utf8(), units));
                }
            }
        }
        Self { wide_ends }
    }

    pub fn to_units(&self, byte: usize) -> usize {
        let (bytes, units) = self.last_wide_end(|&(bytes, _)| bytes <= byte);
        units + (byte - bytes)
    }

    /// An offset past the end of the text stays past it.
    pub fn to_bytes(&self, unit: usize) -> usize {
        let (bytes, units) = self.last_wide_end(|&(_, units)| units <= unit);
        bytes.saturating_add(unit - units)
    }

    fn last_wide_end(&self, is_before: impl Fn(&(usize, usize)) -> bool) -> (usize, usize) {
        let before = &self.wide_ends[..self.wide_ends.partition_point(is_before)];
        before.last().copied().unwrap_or_default()
    }
}
