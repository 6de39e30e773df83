//! Text helpers for messages and for scanning tool output.

use std::fmt::Display;

use crate::error::{Error, Result};

/// The items with `separator` between them.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut text = String::new();
    let mut before = "";
    for item in items {
        text += &format!("{before}{item}");
        before = separator;
    }
    text
}

/// The same for the first few, with a count of the rest.
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    const SHOWN: usize = 3;
    let mut items = items.into_iter();
    let shown = join(items.by_ref().take(SHOWN), separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: &'a [String]) -> Option<&'a str> {
    // Nothing this long is a slip of the finger, and scoring it would be slow.
    if word.len() > 256 {
        return None;
    }
    let word = word.to_lowercase();
    let score = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    let best =
        candidates.iter().map(String::as_str).max_by(|a, b| score(a).total_cmp(&score(b)))?;
    (score(best) > 0.7).then_some(best)
}

/// Refuses `text`, which is `what`, if it has more than `limit` bytes.
pub(crate) fn check_length(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() <= limit {
        return Ok(());
    }
    let start = String::from_iter(text.chars().take(40));
    let length = text.len();
    Err(Error::config(format!("{what} that starts with {start:?} has {length} bytes"))
        .help(format!("shorten it; the limit is {limit}")))
}

/// Looks `word` up among the spellings of an enum's values.
pub(crate) fn choice<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T> {
    let mut names = Vec::new();
    for &(name, value) in choices {
        if name.eq_ignore_ascii_case(word.trim()) {
            return Ok(value);
        }
        names.push(format!("`{name}`"));
    }
    Err(Error::config(format!("`{word}` is not a valid value"))
        .help(format!("use one of {}", names.join(", "))))
}

/// Has serde write these types with `Display`, and read them with `FromStr`.
macro_rules! serde_as_text {
    ($($type:ty),*) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::sys::text::Parse(str::parse))
            }
        }
    )*};
}
pub(crate) use serde_as_text;

/// Parses a string, or `true` or `false` as those words.
pub struct Parse<T>(pub fn(&str) -> Result<T>);

impl<T> serde::de::Visitor<'_> for Parse<T> {
    type Value = T;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }

    fn visit_bool<E: serde::de::Error>(self, value: bool) -> Result<T, E> {
        self.visit_str(&value.to_string())
    }
}

/// The rows of a tab-separated table, without its comments.
pub fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split('\t').collect())
}

/// What follows the first `marker` in `text`, for as long as it is digits and dots.
pub fn number_after<'a>(text: &'a str, marker: &str) -> Option<&'a str> {
    let rest = text.split_once(marker)?.1.trim_start();
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len());
    (end > 0).then(|| rest[..end].trim_end_matches('.'))
}

/// A byte count as people read it.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

/// Reads "500 kB", "1.5GiB", "5G" or a plain number of bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let digits = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = match text.trim()[digits.len()..].to_lowercase().as_str() {
        "" | "b" => Some(1e0),
        "k" | "kb" => Some(1e3),
        "m" | "mb" => Some(1e6),
        "g" | "gb" => Some(1e9),
        "kib" => Some(1024.0),
        "mib" => Some(1024.0 * 1024.0),
        "gib" => Some(1024.0 * 1024.0 * 1024.0),
        _ => None,
    };
    match (digits.trim().parse::<f64>(), unit) {
        (Ok(number), Some(unit)) if number >= 0.0 => Ok((number * unit) as u64),
        _ => Err(Error::config(format!("`{text}` is not a size"))
            .help("write it like \"500 kB\", \"20 MB\" or \"1.5 GiB\"")),
    }
}

/// What follows each `needle` in `haystack`.
pub(crate) fn after_each<'a>(
    mut haystack: &'a [u8],
    needle: &'a [u8],
) -> impl Iterator<Item = &'a [u8]> {
    std::iter::from_fn(move || {
        haystack = &haystack[find(haystack, needle)? + needle.len()..];
        Some(haystack)
    })
}

/// As `str::contains`, but as quick as `find`.
pub(crate) fn contains(text: &str, part: &str) -> bool {
    find(text.as_bytes(), part.as_bytes()).is_some()
}

/// Where `needle` first is. Build dependencies compile unoptimised, so the C library searches.
#[cfg(unix)]
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    let start = haystack.as_ptr();
    let pattern = needle.as_ptr();
    // SAFETY: each pointer and length comes from one live slice, and memmem only reads them.
    let found = unsafe { libc::memmem(start.cast(), haystack.len(), pattern.cast(), needle.len()) };
    (!found.is_null()).then(|| found as usize - start as usize)
}

#[cfg(not(unix))]
pub(crate) fn find(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    memchr::memmem::find(haystack, needle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("12", 12), ("5G", 5_000_000_000), ("1.5 KiB", 1536), (" 2mb ", 2_000_000)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes);
        }
        for text in ["", "MB", "-1", "1,5 MB", "3 parsecs", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
