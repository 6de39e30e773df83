//! What only Windows' own cargo and nvcc can show. `.ci/windows` runs it under Wine.
//!
//! Under Wine there are only the few headers of `stand-in/`, so sources here include no library.

mod crates;
mod exec;
mod prebuilt;
mod stale;
#[path = "../support/mod.rs"]
mod support;
mod text;
