//! What releases have promised. If one of these fails, a user's program or stored files broke.

#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod api;
mod commands;
mod families;
mod prebuilt_folders;
mod program;
mod toolkit_folders;
