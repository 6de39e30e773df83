//! Takes the user's line numbers out of a preprocessed file.

use std::ops::Range;

use crate::cpp::regions::Regions;
use crate::cpp::tokens::{self, Token};
use crate::sys::text::contains;

const LINE_WORDS: [&str; 4] =
    ["__builtin_LINE", "__builtin_FILE", "__builtin_COLUMN", "source_location"];
/// How `assert` ends in a new glibc, such as 2.39. It asks for its own place, which can be written in.
const ASSERT_PLACE: &str =
    "__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__";

/// The text without the user's line numbers, so that an edit changes only its own place in it.
pub(super) struct Bare<'a> {
    pub text: String,
    /// The user's stretches of it.
    own: Vec<Range<usize>>,
    /// The lines of those stretches.
    pub lines: Vec<Line<'a>>,
}

/// Where a line of the user's was.
pub(super) struct Line<'a> {
    /// Where it starts in the bare text.
    at: usize,
    pub file: &'a str,
    pub number: usize,
}

impl<'a> Bare<'a> {
    /// The text must have no `obstacle`.
    pub fn new(preprocessed: &'a str) -> Self {
        let regions = Regions::new(preprocessed);
        let mut bare = Self { text: String::new(), own: Vec::new(), lines: Vec::new() };
        let mut file = "";
        let mut is_own = false;
        for (marker, text) in regions.stretches() {
            if let Some((name, _)) = marker.file() {
                file = name;
                is_own = !regions.system.contains(name);
            }
            if !is_own {
                bare.text += &preprocessed[marker.range.clone()];
                bare.text += text;
                continue;
            }
            let first_number = marker.line().unwrap_or(1);
            for (offset, line) in text.split('\n').enumerate() {
                bare.add_own_line(line.trim(), file, first_number.saturating_add(offset));
            }
        }
        bare
    }

    /// The user's lines that hold some of these bytes.
    pub fn lines_in(&self, range: Range<usize>) -> &[Line<'a>] {
        let first = self.lines.partition_point(|line| line.at <= range.start).saturating_sub(1);
        &self.lines[first..self.lines.partition_point(|line| line.at < range.end)]
    }

    /// The tokens of the user's text.
    pub fn own_tokens(&self) -> Vec<Token<'_>> {
        tokens::in_ranges(&self.text, &self.own)
    }

    fn add_own_line(&mut self, line: &str, file: &'a str, number: usize) {
        if line.is_empty() {
            return;
        }
        let start = match self.own.pop_if(|last| last.end == self.text.len()) {
            Some(last) => last.start,
            None => {
                self.text += "# 1 \"part\"\n";
                self.text.len()
            }
        };
        self.lines.push(Line { at: self.text.len(), file, number });
        if contains(line, ASSERT_PLACE) {
            let place = format!("\"{file}\", {number}, __extension__ __PRETTY_FUNCTION__");
            self.text += &line.replace(ASSERT_PLACE, &place);
        } else {
            self.text += line;
        }
        self.text.push('\n');
        self.own.push(start..self.text.len());
    }
}

/// Why a preprocessed text cannot do without its lines.
pub(super) fn obstacle(text: &str) -> Option<&'static str> {
    if text.is_empty() {
        return Some("it is not UTF-8");
    }
    // These searches are quick, and rule out nearly every file.
    let may_ask = LINE_WORDS.iter().any(|word| contains(text, word));
    if !may_ask && !contains(text, "R\"") {
        return None;
    }
    let regions = Regions::new(text);
    if uses_lines(&regions) {
        return Some("it asks the compiler for source lines");
    }
    let has_long_string = |stretch: &Range<usize>| {
        let own = &text[stretch.clone()];
        let is_long = |token: &Token<'_>| token.text.ends_with('"') && token.text.contains('\n');
        contains(own, "R\"") && tokens::all(own).iter().any(is_long)
    };
    regions.own.iter().any(has_long_string).then_some("it has a string of several lines")
}

/// Libraries count too: a default argument takes the line of its caller, who may be the user.
fn uses_lines(regions: &Regions<'_>) -> bool {
    let asks = |text: &str| LINE_WORDS.iter().any(|word| contains(text, word));
    regions.outside_toolkit().into_iter().any(|(file, text)| {
        // The first search is the quick one, and rules out nearly every stretch.
        !file.ends_with("source_location") && asks(text) && text.split(ASSERT_PLACE).any(asks)
    })
}
