//! Reads PTX. Each question reads only as much as it needs, since a module can be megabytes.
//!
//! | Question | Ask | With odd or damaged text |
//! |---|---|---|
//! | Is this PTX, and for what? | [`header`] | says no |
//! | Is all of it there? | [`is_whole`] | says no if a statement is left open |
//! | Which kernels has it? | [`kernels`], [`entries`] | lists those that it finds |
//! | What is in each function? | [`walk`] | skips what it does not know |
//! | Where can it be cut and joined? | [`statements`] | refuses all but cicc's own form |

#![forbid(unsafe_code)]

mod entries;
mod file;
pub mod statements;
#[cfg(test)]
mod tests;
mod walk;
pub mod words;

pub use entries::{Entry, entries, kernels};
pub use file::{header, is_whole};
pub use walk::{Event, Variable, Visibility, walk};
