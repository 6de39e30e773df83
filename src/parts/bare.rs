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

/// Which headers count if they ask for a line. A default argument takes the line of its caller, who
/// may be the user.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asking {
    /// For host code, where nothing would notice a wrong line.
    Any,
    /// For device code, where the check would. The toolkit's ask on behalf of host code.
    OutsideToolkit,
}

/// Why a preprocessed text cannot do without its lines.
pub(super) fn obstacle(text: &str, asking: Asking) -> Option<&'static str> {
    if text.is_empty() {
        return Some("it is not UTF-8");
    }
    // These searches are quick, and rule out nearly every file.
    let may_ask = LINE_WORDS.iter().any(|word| contains(text, word));
    if !may_ask && !contains(text, "R\"") {
        return None;
    }
    let regions = Regions::new(text);
    if uses_lines(&regions, asking) {
        return Some("it asks the compiler for source lines");
    }
    let has_long_string = |stretch: &Range<usize>| {
        let own = &text[stretch.clone()];
        let is_long = |token: &Token<'_>| token.text.ends_with('"') && token.text.contains('\n');
        contains(own, "R\"") && tokens::all(own).iter().any(is_long)
    };
    regions.own.iter().any(has_long_string).then_some("it has a string of several lines")
}

fn uses_lines(regions: &Regions<'_>, asking: Asking) -> bool {
    let asks = |text: &str| LINE_WORDS.iter().any(|word| contains(text, word));
    let stretches = match asking {
        Asking::Any => regions.in_files(),
        Asking::OutsideToolkit => regions.outside_toolkit(),
    };
    stretches.into_iter().any(|(file, text)| {
        // Whatever uses that class names it.
        let only_defines = file.ends_with("/source_location") && regions.system.contains(file);
        // The first search is the quick one, and rules out nearly every stretch.
        !only_defines && asks(text) && text.split(ASSERT_PLACE).any(asks)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_that_asks_for_its_callers_line_is_an_obstacle() {
        for (header, expected) in [
            ("/cuda/source_location", [false, false]),
            ("/cuda/error.h", [true, false]),
            ("/library/error.h", [true, true]),
            ("own/source_location", [true, true]),
        ] {
            let text = format!(
                "# 1 \"k.cu\"\n# 1 \"/cuda/cuda_runtime.h\" 1\n# 1 \"{header}\" 1\n\
                 int line(int at = __builtin_LINE());\n# 2 \"k.cu\" 2\nint x;\n"
            );
            let found = [Asking::Any, Asking::OutsideToolkit].map(|asking| obstacle(&text, asking));
            assert_eq!(found.map(|why| why.is_some()), expected, "{header}");
        }
    }
}
