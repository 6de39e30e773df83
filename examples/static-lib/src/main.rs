//! Calls a static library, and checks the GPU's result against the CPU's.

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

use reduce::ffi::{gpu_count, sum};

fn main() -> Result<(), String> {
    println!("sum holds {}", reduce::SUM.targets().join(" "));
    // SAFETY: it takes nothing, and only counts.
    if unsafe { gpu_count() } == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let values: Vec<i32> = (0..100_000).map(|i| i % 101 - 40).collect();
    let mut total = 0;
    // SAFETY: the pointer and the length are those of one live vector.
    match unsafe { sum(values.as_ptr(), values.len() as u32, &mut total) } {
        0 if total == values.iter().sum() => println!("The GPU's result matches the CPU's."),
        0 => return Err("the GPU's result differs from the CPU's".into()),
        error => return Err(format!("CUDA error {error}")),
    }
    Ok(())
}
