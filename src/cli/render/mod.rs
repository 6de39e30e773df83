//! What the user sees. Colour follows the terminal and `NO_COLOR`.

pub mod files;
pub mod needs;
pub mod summary;
mod table;
pub mod timings;
pub mod verdicts;

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use crate::error::IoContext;
use crate::error::{Error, Result};
use clap::builder::styling::{AnsiColor, Style};
pub use table::Table;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const STRONG: Style = Style::new().bold();

pub fn error(error: &Error) {
    if !error.diagnostics().is_empty() {
        anstream::eprintln!("{}\n", error.diagnostics().trim_end());
    }
    anstream::eprintln!("{BAD}error{BAD:#}: {error}");
}

pub fn warning(text: impl Display) {
    anstream::eprintln!("{DOUBTFUL}warning{DOUBTFUL:#}: {text}");
}

/// A line in the style of Cargo's.
pub fn status(verb: &str, text: impl Display) {
    anstream::eprintln!("{GOOD}{verb:>12}{GOOD:#} {text}");
}

pub fn json(value: &serde_json::Value) {
    anstream::println!("{value:#}");
}

pub fn append_markdown(tables: &[Table], path: &Path) -> Result<()> {
    let text: String = tables.iter().map(Table::to_markdown).collect();
    let file = std::fs::File::options().create(true).append(true).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).cannot("write", path)
}

/// `path` from the current folder, if it lies below it.
pub fn short(path: &Path) -> String {
    let cwd = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(cwd).or(path.strip_prefix(".")).unwrap_or(path).display().to_string()
}

/// Text from a file or a manifest, made harmless for a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// The same for Markdown, which may also be rendered as HTML.
pub fn markdown(text: &str) -> String {
    let escape =
        |c: char| if "\\`*_[]<>|&~#!$@".contains(c) { format!("\\{c}") } else { c.to_string() };
    printable(text).chars().map(escape).collect()
}

pub fn html(text: &str) -> String {
    let escape =
        |c: char| if "<>&\"'".contains(c) { format!("&#{};", u32::from(c)) } else { c.to_string() };
    text.chars().map(escape).collect()
}
