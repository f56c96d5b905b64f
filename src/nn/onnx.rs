//! Runs ONNX models. No other file knows the runtime.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{ArrayD, ArrayViewD};
use rten::{Model, RunOptions, ThreadPool, Value};
use rten_tensor::prelude::*;

use super::Compute;

thread_local! {
    /// The runtime cannot use the calling thread, so each worker waits for one thread of its own. Models thus stay
    /// within the compute pool's budget of cores.
    static RUNTIME_THREAD: Arc<ThreadPool> = Arc::new(ThreadPool::with_num_threads(1));
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OnnxError(String);

impl OnnxError {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// A model with one input and one output, both tensors of `f32`.
pub struct OnnxModel(Model);

impl OnnxModel {
    pub fn load(bytes: Vec<u8>) -> Result<Self, OnnxError> {
        let model = Model::load(bytes).map_err(OnnxError::new)?;
        match (model.input_ids().len(), model.output_ids().len()) {
            (1, 1..) => Ok(Self(model)),
            (inputs, outputs) => Err(OnnxError(format!("it has {inputs} inputs and {outputs} outputs, not one each"))),
        }
    }

    /// Runs the model on one core. It has no pause points, so keep `input` short, and call it through [`map_chunks`].
    pub fn run(&self, input: ArrayViewD<f32>) -> Result<ArrayD<f32>, OnnxError> {
        let input = Value::from_shape(input.shape(), Vec::from_iter(input.iter().copied())).map_err(OnnxError::new)?;
        let options = RunOptions::default().with_thread_pool(Some(RUNTIME_THREAD.with(Arc::clone)));
        let output = self.0.run_one(input.into(), Some(options)).map_err(OnnxError::new)?;
        let output = output.into_tensor::<f32>().ok_or_else(|| OnnxError::new("its output is not a tensor of f32"))?;
        ArrayD::from_shape_vec(output.shape(), output.to_vec()).map_err(OnnxError::new)
    }
}

/// Applies `run_model` to each of `chunks` on all workers of `compute`, with a pause point before each.
///
/// A parallel iterator would not do: a worker that waits for the runtime steals further chunks, and they would all
/// queue for its one runtime thread.
pub fn map_chunks<T: Sync, R: Send>(compute: Compute, chunks: &[T], run_model: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if chunks.is_empty() {
        return Vec::new();
    }
    let next_index = AtomicUsize::new(0);
    let results_by_worker = rayon::broadcast(|_| {
        let mut results = Vec::new();
        loop {
            compute.pause_point();
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let Some(chunk) = chunks.get(index) else { return results };
            results.push((index, run_model(chunk)));
        }
    });
    let mut results: Vec<_> = results_by_worker.into_iter().flatten().collect();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
