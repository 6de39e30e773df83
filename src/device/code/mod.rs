//! A hash of each kernel's code that is the same wherever the kernel lies and whatever is beside it.

#![forbid(unsafe_code)]

mod cubin;
mod functions;
mod ptx;

pub use cubin::of_cubin;
pub use ptx::of_ptx;
