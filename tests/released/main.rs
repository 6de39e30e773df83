//! What releases have promised. These tests only ever grow: if one fails, a user's program broke.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod api;
mod commands;
mod families;
mod prebuilt_folders;
mod program;
mod toolkit_folders;
