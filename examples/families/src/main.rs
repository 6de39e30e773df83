//! Launches every instance of a template through one generic function, and then kernels that need
//! more than a grid and a block. Each result is checked against the CPU's.

use std::iter::Sum;
use std::ops::Mul;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DeviceRepr, ValidAsZeroBits, sys};
use math::launch::{Config, Null};

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const N: usize = 1024;

fn main() -> Result {
    println!("sums holds {}", math::SUMS.targets().join(" "));
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } || CudaContext::device_count().unwrap_or(0) == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    let stream = context.default_stream();
    let kernels = math::Sums::load(&context)?;

    for block in [64, 128, 256] {
        for square in [false, true] {
            block_sums::<f32>(&kernels, &stream, block, square)?;
            block_sums::<f64>(&kernels, &stream, block, square)?;
            block_sums::<i32>(&kernels, &stream, block, square)?;
        }
    }
    show_errors(&kernels, &stream)?;
    cooperative(&kernels, &stream)?;
    let most = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    if context.attribute(most)? >= 100 * 1024 {
        much_shared_memory(&kernels, &stream)?;
    }
    let (major, minor) = context.compute_capability()?;
    if hopper::HOPPER.supports(major as u32, minor as u32) {
        let kernels = hopper::Hopper::load(&context)?;
        clusters(&kernels, &stream)?;
        tensor_map(&kernels, &stream)?;
    }
    println!("Every result matches the CPU's.");
    Ok(())
}

fn compare<T: PartialEq>(what: &str, gpu: &[T], cpu: &[T]) -> Result {
    if gpu != cpu {
        return Err(format!("{what}: the GPU's result differs from the CPU's").into());
    }
    println!("{what}: right");
    Ok(())
}

fn block_sums<T>(kernels: &math::Sums, stream: &Arc<CudaStream>, block: i32, square: bool) -> Result
where
    T: math::Element + DeviceRepr + ValidAsZeroBits + From<u8> + Mul<Output = T> + Sum + PartialEq,
{
    // Small whole numbers, so that the order of adding does not matter.
    let x: Vec<T> = (0..N).map(|i| T::from((i % 13) as u8)).collect();
    let mask: Vec<i32> = (0..N).map(|i| i32::from(!square || i % 3 > 0)).collect();
    let device_x = stream.clone_htod(&x)?;
    let device_mask = if square { Some(stream.clone_htod(&mask)?) } else { None };
    let blocks = N / block as usize;
    let mut sums = stream.alloc_zeros::<T>(blocks)?;

    let kernel = kernels.block_sums::<T>(block, square)?;
    // The manifest's `shared-memory` gives each instance its size.
    let config = Config::new((blocks as u32, 1, 1), (block as u32, 1, 1));
    // SAFETY: there is an element for each thread, and a sum for each block.
    unsafe { kernel.launch(stream, config, &device_x, device_mask.as_ref(), &mut sums) }?;

    let mut expected = Vec::new();
    for start in (0..N).step_by(block as usize) {
        let kept = (start..start + block as usize).filter(|&i| mask[i] != 0);
        expected.push(kept.map(|i| if square { x[i] * x[i] } else { x[i] }).sum());
    }
    compare(&format!("{kernel:?}"), &stream.clone_dtoh(&sums)?, &expected)
}

fn show_errors(kernels: &math::Sums, stream: &Arc<CudaStream>) -> Result {
    let missing = kernels.block_sums::<f32>(32, false).err().ok_or("there is no such instance")?;
    println!("As expected: {missing}");

    let kernel = kernels.block_sums::<f32>(64, false)?;
    // SAFETY: the driver refuses the launch, since the block is too large.
    let launched =
        unsafe { kernel.launch(stream, Config::new((1, 1, 1), (128, 1, 1)), Null, Null, Null) };
    println!("As expected: {}", launched.err().ok_or("the block is too large")?);
    Ok(())
}

fn cooperative(kernels: &math::Sums, stream: &Arc<CudaStream>) -> Result {
    let mut x = stream.clone_htod(&[0, 1, 2, 3])?;
    // SAFETY: there is an element for each block.
    unsafe { kernels.rotate(stream, Config::new((4, 1, 1), (1, 1, 1)).cooperative(), &mut x) }?;
    compare("a cooperative launch", &stream.clone_dtoh(&x)?, &[1, 2, 3, 0])
}

fn much_shared_memory(kernels: &math::Sums, stream: &Arc<CudaStream>) -> Result {
    const COUNT: u32 = 100 * 1024 / 4;
    let mut values: Vec<i32> = (0..COUNT as i32).collect();
    let mut x = stream.clone_htod(&values)?;
    let config = Config::new((1, 1, 1), (256, 1, 1)).shared_memory(4 * COUNT);
    // SAFETY: the buffer and the shared memory both hold COUNT elements.
    unsafe { kernels.reverse::<i32>()?.launch(stream, config, &mut x, COUNT) }?;
    values.reverse();
    compare("100 kB of shared memory", &stream.clone_dtoh(&x)?, &values)
}

fn clusters(kernels: &hopper::Hopper, stream: &Arc<CudaStream>) -> Result {
    let mut x = stream.clone_htod(&[0, 1, 2, 3, 4, 5, 6, 7])?;
    let config = Config::new((8, 1, 1), (1, 1, 1)).cluster((4, 1, 1));
    // SAFETY: there is an element for each block.
    unsafe { kernels.rotate_clusters(stream, config, &mut x) }?;
    compare("a cluster launch", &stream.clone_dtoh(&x)?, &[1, 2, 3, 0, 5, 6, 7, 4])
}

fn tensor_map(kernels: &hopper::Hopper, stream: &Arc<CudaStream>) -> Result {
    const SIDE: usize = 16;
    let matrix = stream.alloc_zeros::<i32>(SIDE * SIDE)?;
    let mut map = sys::CUtensorMap { opaque: [0; 16] };
    // SAFETY: each array has an entry for each of the two dimensions; the strides lack the first.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            &mut map,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_INT32,
            2,
            matrix.device_ptr(stream).0 as *mut _,
            [SIDE as u64; 2].as_ptr(),
            [4 * SIDE as u64].as_ptr(),
            [8; 2].as_ptr(),
            [1; 2].as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_NONE,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
    }
    .result()?;
    // SAFETY: the tile lies inside the matrix, and has an element for each thread.
    unsafe { kernels.store_tile(stream, Config::new((1, 1, 1), (64, 1, 1)), map, 8, 4) }?;

    let mut expected = vec![0; SIDE * SIDE];
    for i in 0..64 {
        expected[(4 + i / 8) * SIDE + 8 + i % 8] = i as i32;
    }
    compare("a tensor map", &stream.clone_dtoh(&matrix)?, &expected)
}
