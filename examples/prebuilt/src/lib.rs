//! A library whose kernels come from the folder `prebuilt`, so it builds with no CUDA toolkit.
//! The code is the same as without that folder.

#![cfg(feature = "cuda")]

use std::sync::Arc;

use cudarc::driver::{CudaContext, LaunchConfig};
use kernels::launch::Error;

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

/// Multiplies each value by `factor`, on the GPU.
pub fn scale(gpu: &Arc<CudaContext>, factor: f32, values: &[f32]) -> Result<Vec<f32>, Error> {
    if values.is_empty() {
        return Ok(Vec::new());
    }
    let n = u32::try_from(values.len()).expect("the length fits in 32 bits");
    let kernels = kernels::Scale::load(gpu)?;
    let stream = gpu.default_stream();
    let mut buffer = stream.clone_htod(values)?;
    // SAFETY: the buffer holds `n` floats.
    unsafe { kernels.scale(&stream, LaunchConfig::for_num_elems(n), factor, &mut buffer, n) }?;
    Ok(stream.clone_dtoh(&buffer)?)
}
