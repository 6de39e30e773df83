//! Asks `supports` which of two modules this GPU can run, before it loads either.

use std::error::Error;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

/// The best module first. The Hopper one supports nothing if the build's targets left it out.
const CHOICES: [gpu_info::Module; 2] = [hopper::TENSOR_CORE, portable::PORTABLE];

fn main() -> Result<(), Box<dyn Error>> {
    for module in CHOICES.iter().filter(|module| module.is_built()) {
        println!("{} holds {}", module.name(), module.targets().join(" "));
    }
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } || CudaContext::device_count().unwrap_or(0) == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    let (major, minor) = context.compute_capability()?;
    let chosen = CHOICES.iter().find(|module| module.supports(major as u32, minor as u32));
    let chosen = chosen.ok_or("no module runs on this GPU")?;
    println!("Compute capability {major}.{minor} takes {}.", chosen.name());
    let module = context.load_module(Ptx::from_binary(chosen.bytes().to_vec()))?;
    let multiply = module.load_function("multiply")?;

    // Small whole numbers, which half precision holds exactly.
    let a: Vec<f32> = (0..64 * 16).map(|i| (i % 13 - 6) as f32).collect();
    let b: Vec<f32> = (0..8 * 16).map(|i| (i % 7 - 3) as f32).collect();
    let stream = context.default_stream();
    let (device_a, device_b) = (stream.clone_htod(&a)?, stream.clone_htod(&b)?);
    let mut device_c = stream.alloc_zeros::<f32>(64 * 8)?;
    let mut launch = stream.launch_builder(&multiply);
    launch.arg(&device_a).arg(&device_b).arg(&mut device_c);
    let one_block =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (128, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments and their sizes are those that both kernels expect.
    unsafe { launch.launch(one_block) }?;

    let dot = |x: &[f32], y: &[f32]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
    let expected: Vec<f32> =
        a.chunks(16).flat_map(|row| b.chunks(16).map(|other| dot(row, other))).collect();
    if stream.clone_dtoh(&device_c)? != expected {
        return Err("the GPU's result differs from the CPU's".into());
    }
    println!("The GPU's result matches the CPU's.");
    Ok(())
}
