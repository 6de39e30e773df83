//! Tells the user's own text from that of the toolkit and the system, by the line markers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tokens::{self, Token};
use crate::sys::text::find;

/// A line that starts with `#`.
pub struct Directive<'a> {
    /// With its line end.
    pub range: Range<usize>,
    /// What follows the `#`.
    pub text: &'a str,
}

impl<'a> Directive<'a> {
    /// Whether it only says which line comes next.
    pub fn is_marker(&self) -> bool {
        self.operands().starts_with(|c: char| c.is_ascii_digit())
    }

    /// The number that a marker gives the next line.
    pub fn line(&self) -> Option<usize> {
        self.operands().split(' ').next()?.parse().ok()
    }

    fn operands(&self) -> &'a str {
        self.text.strip_prefix("line").unwrap_or(self.text).trim_start()
    }

    /// A marker's file as it is written, and its flags.
    pub fn file(&self) -> Option<(&'a str, &'a str)> {
        self.text.split_once('"').filter(|_| self.is_marker())?.1.rsplit_once('"')
    }
}

pub fn directives(text: &str) -> Vec<Directive<'_>> {
    let (bytes, mut all) = (text.as_bytes(), Vec::new());
    let next = |from: usize| find(&bytes[from..], b"\n#").map(|found| from + found + 1);
    let mut start = if text.starts_with('#') { Some(0) } else { next(0) };
    while let Some(at) = start {
        let end = find(&bytes[at..], b"\n").map_or(bytes.len(), |length| at + length + 1);
        all.push(Directive { range: at..end, text: text[at + 1..end].trim_end() });
        start = next(end - 1);
    }
    all
}

/// The files that a preprocessor entered while it wrote `text`.
pub fn files(text: &str) -> Vec<String> {
    let firsts = directives(text)
        .into_iter()
        .filter(|line| line.text.starts_with(" 1 \"") || line.text.starts_with("line 1 \""));
    let names = firsts
        .filter_map(|line| line.file())
        .filter(|(name, _)| !name.starts_with('<') && !name.ends_with("//"));
    names.map(|(name, _)| name.replace("\\\\", "\\").replace("\\\"", "\"")).collect()
}

/// A preprocessed file.
pub struct Regions<'a> {
    pub text: &'a str,
    pub directives: Vec<Directive<'a>>,
    /// The files that are not the user's.
    pub system: BTreeSet<&'a str>,
    /// The toolkit's folder of headers.
    toolkit: Option<&'a str>,
    /// The user's text, without markers.
    pub own: Vec<Range<usize>>,
}

impl<'a> Regions<'a> {
    pub fn new(text: &'a str) -> Self {
        let directives = directives(text);
        // nvcc names the toolkit's folder with -I, so the preprocessor does not flag it.
        let toolkit = directives
            .iter()
            .find_map(|line| line.file()?.0.strip_suffix("cuda_runtime.h"))
            .filter(|folder| !folder.is_empty());
        let (mut system, mut own, mut is_own, mut start) = (BTreeSet::new(), Vec::new(), false, 0);
        for line in directives.iter().filter(|line| line.is_marker()) {
            own.extend((is_own && start < line.range.start).then_some(start..line.range.start));
            start = line.range.end;
            if let Some((file, flags)) = line.file() {
                // Flag 3 without 1 also marks a system macro that is expanded in the user's text.
                if file.starts_with('<')
                    || flags.starts_with(" 1 3")
                    || toolkit.is_some_and(|folder| file.starts_with(folder))
                {
                    system.insert(file);
                }
                is_own = !system.contains(file);
            }
        }
        own.extend(is_own.then_some(start..text.len()));
        Self { text, directives, system, toolkit, own }
    }

    /// The tokens of the user's text.
    pub fn tokens(&self) -> Vec<Token<'a>> {
        let mut all = Vec::new();
        self.own.iter().for_each(|part| tokens::add(self.text, part.clone(), &mut all));
        all
    }

    /// Each stretch of text that is from a file, but not one of the toolkit's, with that file.
    pub fn outside_toolkit(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let markers = self.directives.iter().filter(|line| line.is_marker());
        let ends = markers.clone().skip(1).map(|next| next.range.start).chain([self.text.len()]);
        let stretches = markers.zip(ends).scan("<", |file, (marker, end)| {
            *file = marker.file().map_or(*file, |(name, _)| name);
            Some((*file, self.text[marker.range.end..end].trim()))
        });
        stretches.filter(|(file, text)| {
            !text.is_empty()
                && !file.starts_with('<')
                && self.toolkit.is_none_or(|folder| !file.starts_with(folder))
        })
    }

    pub fn is_own(&self, at: usize) -> bool {
        self.own
            .get(self.own.partition_point(|part| part.end <= at))
            .is_some_and(|part| part.contains(&at))
    }
}
