//! Device code: what a file holds, and which GPUs run it. These are pure functions of bytes and tables.

#[cfg(feature = "cli")]
pub mod code;
pub mod compat;
pub mod fatbin;
#[cfg(feature = "cli")]
pub mod occupancy;
pub mod ptx;
pub mod symbol;
