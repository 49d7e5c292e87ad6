//! The serving path, with a Python function as its encoder.

use hyperspan_core::batch::Batch;
use hyperspan_core::bundle::{self, KnownAnswer, Manifest};
use hyperspan_core::corpus::GoldMention;
use hyperspan_core::evaluation::Evaluation;
use hyperspan_core::tagger::{self, Mention, Placed, Scores, ScoresError};
use hyperspan_core::text::Document;
use numpy::IntoPyArray;
use pyo3::prelude::*;

use crate::corpus::Corpus;
use crate::{Array, batch_arrays, to_scores, value_error};

const PADDED_WORDS: usize = 1024;
/// A teacher's chain that is less likely than this teaches the same as an empty one.
const LEAST_MARGINAL: f64 = 0.005;

struct EncodeError(PyErr);

impl From<ScoresError> for EncodeError {
    fn from(error: ScoresError) -> Self {
        Self(value_error(error))
    }
}

fn encoder(encode: &Bound<PyAny>) -> impl Fn(&Batch) -> Result<Scores, EncodeError> {
    let call =
        |batch: &Batch| to_scores(encode.call1((batch_arrays(encode.py(), batch)?,))?.extract()?);
    move |batch| call(batch).map_err(EncodeError)
}

#[pyclass]
pub struct Tagger(pub tagger::Tagger);

impl Tagger {
    fn tag(&self, documents: &[&Document], encode: &Bound<PyAny>) -> PyResult<Vec<Vec<Mention>>> {
        self.0.find_mentions(documents, PADDED_WORDS, encoder(encode)).map_err(|error| error.0)
    }

    fn labelled(&self, mention: &Mention) -> GoldMention {
        GoldMention {
            span: mention.span.clone(),
            label: self.0.settings.labels[mention.label].clone(),
        }
    }
}

#[pymethods]
impl Tagger {
    #[new]
    fn new(settings: &str, tokenizer: &str) -> PyResult<Self> {
        let settings = serde_json::from_str(settings).map_err(value_error)?;
        Ok(Self(tagger::Tagger::new(settings, tokenizer).map_err(value_error)?))
    }

    #[staticmethod]
    fn of_bundle(manifest: &str, graph: &[u8], tokenizer: &str) -> PyResult<Self> {
        let manifest = Manifest::verified(manifest, graph).map_err(value_error)?;
        Ok(Self(tagger::Tagger::new(manifest.settings, tokenizer).map_err(value_error)?))
    }

    #[getter]
    fn labels(&self) -> Vec<String> {
        self.0.settings.labels.clone()
    }

    #[getter]
    fn max_mention_words(&self) -> Option<usize> {
        self.0.settings.max_mention_words.map(Into::into)
    }

    #[getter]
    fn start_bias(&self) -> f64 {
        self.0.settings.start_bias
    }

    #[setter]
    fn set_start_bias(&mut self, bias: f64) {
        self.0.settings.start_bias = bias;
    }

    fn evaluate(&self, corpus: &Corpus, encode: &Bound<PyAny>) -> PyResult<String> {
        let mut evaluation = Evaluation::default();
        for (record, found) in corpus.0.iter().zip(self.tag(&corpus.documents(), encode)?) {
            evaluation.add(
                record,
                &found.iter().map(|m| (self.labelled(m), m.score.into())).collect::<Vec<_>>(),
            );
        }
        serde_json::to_string(&evaluation).map_err(value_error)
    }

    /// The mentions of each text, in the form of a manifest's known answers.
    fn answers(&self, texts: Vec<String>, encode: &Bound<PyAny>) -> PyResult<String> {
        let documents: Vec<Document> = texts.iter().map(Document::from_text).collect();
        let found = self.tag(&documents.iter().collect::<Vec<_>>(), encode)?;
        let answer = |(text, found): (&String, &Vec<Mention>)| {
            KnownAnswer::new(text, found, &self.0.settings.labels)
        };
        serde_json::to_string(&texts.iter().zip(&found).map(answer).collect::<Vec<_>>())
            .map_err(value_error)
    }

    /// For each likely chain: its record, first word, label and count of marginals; then all those
    /// marginals, end to end.
    fn marginals<'py>(
        &self,
        corpus: &Corpus,
        encode: &Bound<'py, PyAny>,
    ) -> PyResult<(Array<'py, u32>, Array<'py, f32>)> {
        let (mut places, mut values) = (Vec::new(), Vec::new());
        let keep = |Placed { document, first, label, chain }: Placed| {
            let (_, counts) = chain.marginals();
            if counts.start >= LEAST_MARGINAL {
                // The mention that is cut off ends here instead, so the counts stay consistent.
                let last = counts.go.iter().position(|&go| go < LEAST_MARGINAL / 10.0).unwrap_or(0);
                places.extend([document, first, label, 3 + 2 * last].map(|number| number as u32));
                values.push(counts.start as f32);
                values.extend(
                    (0..last).flat_map(|word| [counts.stop[word] as f32, counts.go[word] as f32]),
                );
                values.extend([
                    last.checked_sub(1).map_or(counts.start, |word| counts.go[word]) as f32,
                    0.0,
                ]);
            }
        };
        self.0
            .visit_chains(&corpus.documents(), PADDED_WORDS, encoder(encode), keep)
            .map_err(|error| error.0)?;
        Ok((places.into_pyarray(encode.py()), values.into_pyarray(encode.py())))
    }

    fn manifest(&self, name: String, graph: &[u8], known_answers: &str) -> PyResult<String> {
        let manifest = Manifest {
            format_version: bundle::FORMAT_VERSION,
            name,
            graph_sha256: bundle::sha256(graph),
            settings: self.0.settings.clone(),
            known_answers: serde_json::from_str(known_answers).map_err(value_error)?,
        };
        serde_json::to_string_pretty(&manifest).map_err(value_error)
    }
}
