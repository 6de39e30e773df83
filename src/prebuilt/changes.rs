//! How a package differs from what a record was made from.

use std::fmt;

use super::private::{is_hidden, stands_for};
use crate::error::Error;
use crate::sys::text::join;

/// There is at least one.
#[derive(Clone, Debug)]
pub(crate) struct Changes(pub(super) Vec<Change>);

#[derive(Clone, Debug)]
pub(super) enum Change {
    /// The `stored` values may be hashes.
    Setting {
        key: String,
        stored: Vec<String>,
        now: Vec<String>,
    },
    /// The settings as they are now have this fault.
    Unusable(Error),
    Edited(String),
    Missing(String),
    /// A file that could shadow a header, or answer a `__has_include`.
    New(String),
}

impl fmt::Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.len() {
            ..=6 => f.write_str(&join(&self.0, "; ")),
            count => write!(f, "{}; and {} more", join(&self.0[..5], "; "), count - 5),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting { key, stored, now } => write!(f, "`{key}` {}", difference(stored, now)),
            Self::Unusable(error) => f.write_str(&error.message),
            Self::Edited(file) => write!(f, "{file} has changed"),
            Self::Missing(file) => write!(f, "{file} is missing"),
            Self::New(file) => write!(f, "{file} is new, and an #include could find it"),
        }
    }
}

fn difference(stored: &[String], now: &[String]) -> String {
    let added = now.iter().filter(|value| !stored.iter().any(|old| stands_for(old, value)));
    let lost = stored.iter().filter(|old| !now.iter().any(|value| stands_for(old, value)));
    let lost = lost.map(|old| if is_hidden(old) { "(a value stored as a hash)" } else { old });
    match (join(added, " "), join(lost, " ")) {
        (added, lost) if added.is_empty() && lost.is_empty() => "has another order".into(),
        (added, lost) if lost.is_empty() => format!("now has {added}"),
        (added, lost) if added.is_empty() => format!("no longer has {lost}"),
        (added, lost) => format!("has {added} in place of {lost}"),
    }
}
