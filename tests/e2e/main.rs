//! The product from the outside, on a real CUDA 13.0.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod archs;
mod bindings;
mod cache;
mod components;
mod conditions;
mod crates;
mod dependants;
mod diagnostics;
mod doctor;
mod engine;
mod exec;
mod families;
mod flags;
mod groups;
mod hidden_inputs;
mod init;
mod inspect;
mod interruptions;
mod layout;
mod lazy;
mod light;
mod linking;
mod machines;
mod manual;
mod namespaces;
mod nvcc;
mod omissions;
mod parsers;
mod pinned;
mod prebuilt;
mod prebuilt_libraries;
mod programs;
mod random_edits;
mod stale;
mod text;
mod toolkits;
mod typed;
mod typed_unusual;
mod verdicts;
