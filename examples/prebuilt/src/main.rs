//! Uses the library, and checks the GPU's result against the CPU's.

use std::error::Error;

use cudarc::driver::{CudaContext, sys};

fn main() -> Result<(), Box<dyn Error>> {
    println!("scale holds {}", prebuilt::kernels::SCALE.targets().join(" "));
    // SAFETY: this only tries to load the driver's library.
    if !unsafe { sys::is_culib_present() } || CudaContext::device_count().unwrap_or(0) == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let values = [1.0, 2.0, 3.0];
    let scaled = prebuilt::scale(&CudaContext::new(0)?, 2.0, &values)?;
    if scaled != values.map(|value| 2.0 * value) {
        return Err("the GPU's result differs from the CPU's".into());
    }
    println!("The GPU's result matches the CPU's.");
    Ok(())
}
