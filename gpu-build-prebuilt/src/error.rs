//! The one error type.

use std::path::Path;
use std::{fmt, io};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the kernels were not served, and what to do about it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Error {
    /// The cause.
    pub message: String,
    /// The fix, if one is known.
    pub help: Option<String>,
    /// Whether a setting or a variable is wrong.
    pub is_usage: bool,
}

impl Error {
    pub(crate) fn new(message: String) -> Self {
        Self { message, help: None, is_usage: false }
    }

    pub(crate) fn usage(message: String) -> Self {
        Self { is_usage: true, ..Self::new(message) }
    }

    /// `action` completes "cannot …", as in `"read"`.
    pub(crate) fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        Self::new(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub(crate) fn help(self, help: &str) -> Self {
        Self { help: Some(help.to_owned()), ..self }
    }

    /// Says where the fault lies.
    pub(crate) fn within(self, place: &str) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.help {
            Some(help) => write!(f, "\nhelp: {help}"),
            None => Ok(()),
        }
    }
}

// `fn main() -> Result<..>` and `unwrap` print the Debug form, so it must be readable too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
