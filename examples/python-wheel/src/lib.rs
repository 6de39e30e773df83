//! The Python module `gpu_squares`.

unsafe extern "C" {
    fn square(values: *mut f32, n: u32) -> i32;
}

#[pyo3::pymodule]
mod gpu_squares {
    use pyo3::exceptions::PyRuntimeError;
    use pyo3::prelude::*;

    /// Squares each number on the GPU.
    #[pyfunction]
    fn squares(mut values: Vec<f32>) -> PyResult<Vec<f32>> {
        // SAFETY: the pointer and the length are those of one live vector.
        match unsafe { super::square(values.as_mut_ptr(), values.len().try_into()?) } {
            0 => Ok(values),
            error => Err(PyRuntimeError::new_err(format!("CUDA error {error}"))),
        }
    }
}
