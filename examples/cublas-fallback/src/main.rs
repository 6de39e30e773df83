//! One program for every machine. It starts with no CUDA library, and uses the GPU if it can.

use std::error::Error;
use std::ffi::CStr;

include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));

/// A square matrix, row by row.
struct Matrix {
    side: usize,
    values: Vec<i8>,
}

enum Device {
    Gpu { name: String },
    Cpu,
}

impl Device {
    fn best() -> Self {
        Self::gpu().unwrap_or_else(|missing| {
            eprintln!("{missing}");
            Self::Cpu
        })
    }

    fn gpu() -> Result<Self, Box<dyn Error>> {
        // Without this check, the first call of a missing library would abort.
        math::load_libraries()?;
        let mut name = [0u8; 256];
        // SAFETY: it writes at most the buffer's length.
        if !unsafe { math::ffi::find_gpu(name.as_mut_ptr().cast(), name.len() as i32) } {
            return Err("the driver has no GPU that can run this program".into());
        }
        Ok(Self::Gpu { name: CStr::from_bytes_until_nul(&name)?.to_string_lossy().into() })
    }

    fn multiply(&self, a: &Matrix, b: &Matrix) -> Result<Vec<f32>, Box<dyn Error>> {
        let n = a.side;
        assert!(a.values.len() == n * n && b.values.len() == n * n);
        if let Self::Cpu = self {
            let term =
                |at, k| f32::from(a.values[at / n * n + k]) * f32::from(b.values[k * n + at % n]);
            return Ok((0..n * n).map(|at: usize| (0..n).map(|k| term(at, k)).sum()).collect());
        }
        let mut product = vec![0.0; n * n];
        let (a, b) = (a.values.as_ptr(), b.values.as_ptr());
        // SAFETY: each of the three has n * n elements.
        let worked = unsafe { math::ffi::multiply(a, b, product.as_mut_ptr(), n as u32) };
        if worked { Ok(product) } else { Err("the GPU failed to multiply".into()) }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let side = 96;
    let matrix = |period| {
        let values = (0..side * side).map(|at| (at % period) as i8 - 5).collect();
        Matrix { side, values }
    };
    let (a, b) = (matrix(13), matrix(17));
    let device = Device::best();
    let product = device.multiply(&a, &b)?;
    match &device {
        Device::Cpu => println!("Multiplied on the CPU."),
        // Sums of such small integers are exact.
        Device::Gpu { name } if product == Device::Cpu.multiply(&a, &b)? => {
            println!("Multiplied on the {name}. The GPU's result matches the CPU's.");
        }
        Device::Gpu { .. } => return Err("the GPU's result differs from the CPU's".into()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_product_is_right_on_any_machine() {
        let a = Matrix { side: 2, values: vec![1, 2, 3, 4] };
        let b = Matrix { side: 2, values: vec![5, 6, 7, -8] };
        assert_eq!(Device::best().multiply(&a, &b).unwrap(), [19.0, -10.0, 43.0, -14.0]);
    }
}
