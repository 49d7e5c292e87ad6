use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use hyperspan_core::corpus::{self, Gold};
use hyperspan_core::text::{Document, OffsetUnit, Offsets};
use pyo3::prelude::*;

use crate::value_error;

#[pyclass(frozen)]
pub struct Corpus(pub Arc<Vec<Gold>>);

impl Corpus {
    pub fn documents(&self) -> Vec<&Document<'static>> {
        self.0.iter().map(|record| &record.document).collect()
    }
}

#[pymethods]
impl Corpus {
    #[new]
    fn new(path: PathBuf, format: Option<&str>) -> PyResult<Self> {
        let format = format.map(str::parse).transpose().map_err(value_error)?;
        Ok(Self(Arc::new(corpus::read(&path, format).map_err(value_error)?)))
    }

    /// The distinct sentences of the files, but none of `excluded`.
    #[staticmethod]
    fn unlabelled(paths: Vec<PathBuf>, excluded: Vec<PyRef<Self>>) -> PyResult<Self> {
        let spelling = |document: &Document| {
            (0..document.words.len()).map(|word| document.word(word)).collect()
        };
        let mut seen: HashSet<String> =
            excluded.iter().flat_map(|other| other.documents()).map(spelling).collect();
        let mut records = Vec::new();
        for path in paths {
            let sentences = corpus::read_unlabelled(&path).map_err(value_error)?.into_iter();
            records.extend(sentences.filter(|sentence| seen.insert(spelling(&sentence.document))));
        }
        Ok(Self(Arc::new(records)))
    }

    fn labels(&self) -> BTreeSet<&str> {
        self.0.iter().flat_map(|record| &record.mentions).map(|m| m.label.as_str()).collect()
    }

    fn mention_count(&self) -> usize {
        self.0.iter().map(|record| record.mentions.len()).sum()
    }

    fn word_count(&self) -> usize {
        self.0.iter().map(|record| record.document.words.len()).sum()
    }

    fn texts(&self) -> Vec<&str> {
        self.0.iter().map(|record| record.document.text.as_ref()).collect()
    }

    /// Where each record's words lie in its text, in code points.
    fn word_spans(&self) -> Vec<Vec<(usize, usize)>> {
        let spans = |document: &Document| {
            let offsets = Offsets::new(&document.text, OffsetUnit::CodePoint);
            document
                .words
                .iter()
                .map(|word| (offsets.to_units(word.start), offsets.to_units(word.end)))
                .collect()
        };
        self.documents().into_iter().map(spans).collect()
    }
}
