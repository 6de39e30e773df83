//! Times a family's look-up and launch against cudarc's launch of a function that is at hand.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use cudarc::driver::{CudaContext, CudaStream, LaunchConfig, PushKernelArg};

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 1000;
/// Too few to fill the driver's queue, so that the host never waits for the GPU.
const LAUNCHES: u32 = 200;

/// The nanoseconds that the host spends on one launch.
fn time(stream: &CudaStream, mut launch: impl FnMut() -> Result<()>) -> Result<f64> {
    stream.synchronize()?;
    let start = Instant::now();
    for _ in 0..LAUNCHES {
        launch()?;
    }
    Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(LAUNCHES))
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let kernels = kernels::Touch::load(&context)?;
    let function = kernels.function(kernels.touch::<f32>(64, true)?.kernel())?;
    let x = stream.alloc_zeros::<f32>(1)?;
    let mut y = stream.alloc_zeros::<f32>(1)?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (64, 1, 1), shared_mem_bytes: 0 };

    let mut raw = Vec::new();
    let mut family = Vec::new();
    for _ in 0..ROUNDS {
        raw.push(time(&stream, || {
            // SAFETY: with `n` at 0, the kernel touches nothing.
            unsafe { stream.launch_builder(&function).arg(&x).arg(&mut y).arg(&0).launch(config) }?;
            Ok(())
        })?);
        family.push(time(&stream, || {
            let kernel = kernels.touch::<f32>(black_box(64), black_box(true))?;
            // SAFETY: as above.
            Ok(unsafe { kernel.launch(&stream, config, &x, &mut y, 0) }?)
        })?);
    }
    let raw = median(raw);
    let family = median(family);
    println!(
        "{}: cudarc {raw:.0} ns, family {family:.0} ns, {:.3}x",
        context.name()?,
        family / raw
    );
    Ok(())
}
