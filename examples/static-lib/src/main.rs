//! Calls a static library, and checks the GPU's result against the CPU's.

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

unsafe extern "C" {
    safe fn gpu_count() -> i32;
    fn sum(values: *const i32, n: u32, total: *mut i32) -> i32;
}

fn main() -> Result<(), String> {
    println!("sum holds {}", reduce::SUM.targets().join(" "));
    if gpu_count() == 0 {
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
