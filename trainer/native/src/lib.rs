//! Hands the core crate to Python. Structured values cross as JSON, tensors as NumPy arrays.

mod corpus;
mod tagger;
mod training;

use hyperspan_core::batch::{Batch, Tensor, group_by_padded_size};
use hyperspan_core::bundle;
use hyperspan_core::tagger::Scores;
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

type Array<'py, T> = Bound<'py, PyArray1<T>>;
type ScoreArrays<'py> =
    (PyReadonlyArray1<'py, i64>, PyReadonlyArray1<'py, f32>, PyReadonlyArray1<'py, f32>);

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn batch_arrays<'py>(py: Python<'py>, batch: &Batch) -> PyResult<Bound<'py, PyDict>> {
    let arrays = PyDict::new(py);
    for Tensor { name, shape, values } in &batch.inputs {
        arrays.set_item(name, values.to_pyarray(py).reshape(shape.as_slice())?)?;
    }
    Ok(arrays)
}

fn to_scores((positions, start, edges): ScoreArrays) -> PyResult<Scores> {
    Ok(Scores { positions: positions.to_vec()?, start: start.to_vec()?, edges: edges.to_vec()? })
}

#[pyfunction]
fn group(sizes: Vec<usize>, padded_words: usize) -> Vec<Vec<usize>> {
    group_by_padded_size(&sizes, padded_words)
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        corpus::Corpus,
        group,
        tagger::Tagger,
        training::{GoldBatch, TrainingSet},
    };

    #[pymodule_export]
    const GRAPH_FILE: &str = super::bundle::GRAPH_FILE;
    #[pymodule_export]
    const MANIFEST_FILE: &str = super::bundle::MANIFEST_FILE;
    #[pymodule_export]
    const TOKENIZER_FILE: &str = super::bundle::TOKENIZER_FILE;
}
