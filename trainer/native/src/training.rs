use std::collections::BTreeMap;
use std::sync::Arc;

use hyperspan_core::bundle::Settings;
use hyperspan_core::corpus::Gold;
use hyperspan_core::hypergraph::Margin;
use hyperspan_core::training::{self, Examples};
use hyperspan_core::windows::Window;
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::corpus::Corpus;
use crate::tagger::Tagger;
use crate::{Array, ScoreArrays, batch_arrays, to_scores, value_error};

#[pyclass]
pub struct TrainingSet {
    records: Arc<Vec<Gold>>,
    settings: Settings,
    examples: Examples,
}

#[pymethods]
impl TrainingSet {
    #[new]
    fn new(corpus: &Corpus, tagger: &Tagger) -> Self {
        let examples = Examples::new(&tagger.0, &corpus.0);
        Self { records: Arc::clone(&corpus.0), settings: tagger.0.settings.clone(), examples }
    }

    /// Takes what `Tagger.marginals` gave for the same corpus, scaled to the teacher's share.
    fn teach(
        &mut self,
        places: PyReadonlyArray1<u32>,
        values: PyReadonlyArray1<f32>,
    ) -> PyResult<()> {
        let mut values = values.as_slice()?;
        for place in places.as_slice()?.as_chunks().0 {
            let [record, first, label, count] = place.map(|number| number as usize);
            let marginals =
                values.split_off(..count).ok_or_else(|| value_error("too few marginals"))?;
            self.examples.teach(record, first, label, marginals);
        }
        Ok(())
    }

    fn sizes(&self) -> Vec<usize> {
        self.examples.windows.iter().map(Window::size).collect()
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
pub struct GoldBatch(training::GoldBatch);

#[pymethods]
impl GoldBatch {
    fn inputs<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        batch_arrays(py, &self.0.batch)
    }

    fn gold_starts<'py>(&self, py: Python<'py>) -> Array<'py, f32> {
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
