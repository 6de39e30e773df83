//! Loads a fatbin with cudarc, and checks the GPU's result against the CPU's.

use std::error::Error;
use std::thread;

use cudarc::driver::{CudaContext, LaunchConfig, sys};

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

const N: u32 = 100_000;

fn main() -> Result<(), Box<dyn Error>> {
    println!("saxpy holds {}", math::SAXPY.targets().join(" "));
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } || CudaContext::device_count().unwrap_or(0) == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    let kernels = math::Saxpy::load(&context)?;

    // Small whole numbers, so that the GPU's fused multiply-add is exact too.
    let a = 3.0f32;
    let x: Vec<f32> = (0..N).map(|i| (i % 1000) as f32).collect();
    let y: Vec<f32> = (0..N).map(|i| (i % 7) as f32).collect();
    let stream = context.default_stream();
    let device_x = stream.clone_htod(&x)?;
    // SAFETY: it is filled before anything reads it.
    let mut unified_y = unsafe { context.alloc_unified::<f32>(y.len(), true) }?;
    unified_y.as_mut_slice()?.copy_from_slice(&y);
    let (p, tile) = (math::types::Params { a, n: N }, math::constants::TILE as u32);
    let config = LaunchConfig {
        grid_dim: (N.div_ceil(tile), 1, 1),
        block_dim: (tile, 1, 1),
        shared_mem_bytes: 0,
    };
    // SAFETY: both buffers hold N floats.
    let launch = || unsafe { kernels.saxpy(&stream, config, p, &device_x, &mut unified_y) };
    // Any thread may launch.
    thread::scope(|scope| scope.spawn(launch).join()).expect("the launch does not panic")?;

    let expected: Vec<f32> = x.iter().zip(&y).map(|(x, y)| a * x + y).collect();
    if unified_y.as_slice()? != expected {
        return Err("the GPU's result differs from the CPU's".into());
    }
    println!("The GPU's result matches the CPU's.");
    Ok(())
}
