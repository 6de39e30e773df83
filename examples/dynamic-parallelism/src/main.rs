//! Kernels that launch kernels, and call a device function in another file.

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

unsafe extern "C" {
    safe fn gpu_count() -> i32;
    fn triangle(cells: *mut i32, rows: i32) -> i32;
}

const ROWS: i32 = 24;

fn main() -> Result<(), String> {
    println!("triangle holds {}", rows::TRIANGLE.targets().join(" "));
    if gpu_count() == 0 {
        println!("No GPU was found, so nothing was launched.");
        return Ok(());
    }
    let expected: Vec<i32> =
        (0..ROWS).flat_map(|row| (0..=row).map(move |column| 100 * row + column + 1)).collect();
    let mut cells = vec![0; expected.len()];
    // SAFETY: `cells` has room for a triangle of ROWS rows.
    match unsafe { triangle(cells.as_mut_ptr(), ROWS) } {
        0 if cells == expected => println!("The GPU's result matches the CPU's."),
        0 => return Err("the GPU's result differs from the CPU's".into()),
        error => return Err(format!("CUDA error {error}")),
    }
    Ok(())
}
