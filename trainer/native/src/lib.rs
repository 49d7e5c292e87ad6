//! Hands the core crate to Python. Structured values cross as JSON, tensors as flat NumPy arrays.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use hyperspan_core::batch::{Batch, group_by_padded_size};
use hyperspan_core::bundle::{self, KnownAnswer, Manifest, Settings};
use hyperspan_core::corpus::{self, Gold, GoldMention};
use hyperspan_core::evaluation::Evaluation;
use hyperspan_core::hypergraph::Margin;
use hyperspan_core::tagger::{Mention, Scores, ScoresError, find_mentions};
use hyperspan_core::text::Document;
use hyperspan_core::training::{self, Examples};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type BatchArrays<'py> = [Array<'py, i64>; 4];
type ScoreArrays<'py> =
    (PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, f32>, PyReadonlyArray1<'py, f32>);

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn batch_arrays<'py>(py: Python<'py>, batch: &Batch) -> BatchArrays<'py> {
    [&batch.features, &batch.words, &batch.first, &batch.last].map(|values| values.to_pyarray(py))
}

fn to_scores((positions, start, edges): ScoreArrays) -> PyResult<Scores> {
    Ok(Scores { positions: positions.to_vec()?, start: start.to_vec()?, edges: edges.to_vec()? })
}

fn parse_settings(json: &str) -> PyResult<Settings> {
    let settings: Settings = serde_json::from_str(json).map_err(value_error)?;
    settings.validate().map_err(value_error)?;
    Ok(settings)
}

struct EncodeError(PyErr);

impl From<ScoresError> for EncodeError {
    fn from(error: ScoresError) -> Self {
        Self(value_error(error))
    }
}

/// Runs the serving path with a Python function as its encoder.
fn tag(
    settings: &Settings,
    documents: &[&Document],
    padded_words: usize,
    encode: &Bound<PyAny>,
) -> PyResult<Vec<Vec<Mention>>> {
    let call =
        |batch: &Batch| to_scores(encode.call1((batch_arrays(encode.py(), batch),))?.extract()?);
    find_mentions(settings, documents, padded_words, |batch| call(batch).map_err(EncodeError))
        .map_err(|error| error.0)
}

#[pyclass(frozen)]
struct Corpus(Arc<Vec<Gold>>);

#[pymethods]
impl Corpus {
    #[new]
    fn new(path: PathBuf, format: Option<&str>) -> PyResult<Self> {
        let format = format.map(str::parse).transpose().map_err(value_error)?;
        Ok(Self(Arc::new(corpus::read(&path, format).map_err(value_error)?)))
    }

    fn labels(&self) -> BTreeSet<&str> {
        self.0.iter().flat_map(|record| &record.mentions).map(|m| m.label.as_str()).collect()
    }

    fn mention_count(&self) -> usize {
        self.0.iter().map(|record| record.mentions.len()).sum()
    }

    fn texts(&self) -> Vec<&str> {
        self.0.iter().map(|record| record.document.text.as_ref()).collect()
    }

    fn evaluate(
        &self,
        settings: &str,
        padded_words: usize,
        encode: &Bound<PyAny>,
    ) -> PyResult<String> {
        let settings = parse_settings(settings)?;
        let documents: Vec<&Document> = self.0.iter().map(|record| &record.document).collect();
        let labelled =
            |m: Mention| GoldMention { span: m.span, label: settings.labels[m.label].clone() };
        let mut evaluation = Evaluation::default();
        for (record, found) in self.0.iter().zip(tag(&settings, &documents, padded_words, encode)?)
        {
            evaluation.add(record, &found.into_iter().map(labelled).collect::<Vec<_>>());
        }
        serde_json::to_string(&evaluation).map_err(value_error)
    }
}

#[pyclass(frozen)]
struct TrainingSet {
    records: Arc<Vec<Gold>>,
    settings: Settings,
    examples: Examples,
}

#[pymethods]
impl TrainingSet {
    #[new]
    fn new(corpus: &Corpus, settings: &str) -> PyResult<Self> {
        let settings = parse_settings(settings)?;
        let examples = Examples::new(&settings, &corpus.0);
        Ok(Self { records: Arc::clone(&corpus.0), settings, examples })
    }

    fn lengths(&self) -> Vec<usize> {
        self.examples.windows.iter().map(|window| window.seen.len()).collect()
    }

    fn unreachable_lines(&self) -> BTreeMap<&'static str, Vec<usize>> {
        let lines =
            |records: &[usize]| records.iter().map(|&index| self.records[index].line).collect();
        self.examples
            .unreachable
            .iter()
            .map(|(why, records)| (why.describe(), lines(records)))
            .collect()
    }

    fn batch(&self, indices: Vec<usize>) -> GoldBatch {
        GoldBatch(self.examples.batch(&self.settings, &self.records, &indices))
    }
}

#[pyclass(frozen)]
struct GoldBatch(training::GoldBatch);

#[pymethods]
impl GoldBatch {
    fn inputs<'py>(&self, py: Python<'py>) -> BatchArrays<'py> {
        batch_arrays(py, &self.0.batch)
    }

    fn gold_starts<'py>(&self, py: Python<'py>) -> Array<'py, bool> {
        self.0.gold_starts().into_pyarray(py)
    }

    fn loss<'py>(
        &self,
        py: Python<'py>,
        scores: ScoreArrays<'py>,
        false_start: f64,
        missed_start: f64,
    ) -> PyResult<(f64, Array<'py, f32>, Array<'py, f32>)> {
        let margin = Margin { false_start, missed_start };
        let loss = self.0.loss(&to_scores(scores)?, margin).map_err(value_error)?;
        Ok((loss.value, loss.start_gradient.into_pyarray(py), loss.edge_gradient.into_pyarray(py)))
    }
}

#[pyfunction]
fn group(lengths: Vec<usize>, padded_words: usize) -> Vec<Vec<usize>> {
    group_by_padded_size(&lengths, padded_words)
}

/// The mentions of each text, in the form of a manifest's known answers.
#[pyfunction]
fn answers(
    settings: &str,
    texts: Vec<String>,
    padded_words: usize,
    encode: &Bound<PyAny>,
) -> PyResult<String> {
    let settings = parse_settings(settings)?;
    let documents: Vec<Document> = texts.iter().map(Document::from_text).collect();
    let found = tag(&settings, &documents.iter().collect::<Vec<_>>(), padded_words, encode)?;
    let answer =
        |(text, found): (&String, &Vec<Mention>)| KnownAnswer::new(text, found, &settings.labels);
    serde_json::to_string(&texts.iter().zip(&found).map(answer).collect::<Vec<_>>())
        .map_err(value_error)
}

#[pyfunction]
fn manifest(name: String, settings: &str, graph: &[u8], known_answers: &str) -> PyResult<String> {
    let manifest = Manifest {
        format_version: bundle::FORMAT_VERSION,
        name,
        graph_sha256: bundle::sha256(graph),
        settings: parse_settings(settings)?,
        known_answers: serde_json::from_str(known_answers).map_err(value_error)?,
    };
    serde_json::to_string_pretty(&manifest).map_err(value_error)
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{Corpus, GoldBatch, TrainingSet, answers, group, manifest};

    #[pymodule_export]
    const GRAPH_FILE: &str = super::bundle::GRAPH_FILE;
    #[pymodule_export]
    const MANIFEST_FILE: &str = super::bundle::MANIFEST_FILE;
}
