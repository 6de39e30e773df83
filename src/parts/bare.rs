//! Takes the user's line numbers out of a preprocessed file.

use std::ops::Range;

use super::bodies::{self, Space};
use super::refusal::Refusal;
use crate::cpp::regions::Regions;
use crate::cpp::tokens::{self, Token};
use crate::cpp::{self, items};
use crate::sys::text::contains;

const LINE_WORDS: [&str; 4] =
    ["__builtin_LINE", "__builtin_FILE", "__builtin_COLUMN", "source_location"];
/// How `assert` ends in a new glibc, such as 2.39. It asks for its own place, which can be written in.
const ASSERT_PLACE: &str =
    "__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__";

/// What stands before each stretch of the user's text.
pub(super) const MARKER: &str = "# 1 \"part\"\n";

/// The text without the user's line numbers, so that an edit changes only its own place in it.
pub(super) struct Bare<'a> {
    pub text: String,
    /// The user's stretches of it.
    own: Vec<Range<usize>>,
    /// The lines of those stretches.
    pub lines: Vec<Line<'a>>,
    /// The file that was preprocessed.
    pub source: &'a str,
}

/// Where a line of the user's was.
pub(super) struct Line<'a> {
    /// Where it starts and ends in the bare text.
    pub at: usize,
    pub end: usize,
    /// The white space that it lost in front.
    pub indent: usize,
    pub file: &'a str,
    pub number: usize,
}

impl<'a> Bare<'a> {
    /// The text must have passed `check_lines`.
    pub fn new(preprocessed: &'a str) -> Self {
        let regions = Regions::new(preprocessed);
        let source = regions.directives.iter().find_map(|line| line.file()).unwrap_or_default().0;
        let mut bare = Self { text: String::new(), own: Vec::new(), lines: Vec::new(), source };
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
                bare.add_own_line(line, file, first_number.saturating_add(offset));
            }
        }
        bare
    }

    /// The user's lines that hold some of these bytes.
    pub fn lines_in(&self, range: Range<usize>) -> &[Line<'a>] {
        let first = self.lines.partition_point(|line| line.at <= range.start).saturating_sub(1);
        &self.lines[first..self.lines.partition_point(|line| line.at < range.end)]
    }

    /// The line that holds a byte of the user's text.
    pub fn line_at(&self, at: usize) -> &Line<'a> {
        &self.lines[self.lines.partition_point(|line| line.end < at)]
    }

    /// The stretch that holds such a byte.
    pub fn stretch_at(&self, at: usize) -> &Range<usize> {
        &self.own[self.own.partition_point(|stretch| stretch.end <= at)]
    }

    /// Where the text from such a byte on first leaves its file.
    pub fn end_of_file_at(&self, at: usize) -> usize {
        let (file, end) = (self.line_at(at).file, self.stretch_at(at).end);
        let other = self.lines_in(at..end).iter().find(|line| line.file != file);
        other.map_or(end, |line| line.at)
    }

    /// The tokens of the user's text.
    pub fn own_tokens(&self) -> Vec<Token<'_>> {
        tokens::in_ranges(&self.text, &self.own)
    }

    /// The text with a blank for each body that only a GPU runs.
    pub fn without_device_bodies(&self) -> String {
        let tokens = self.own_tokens();
        let mut bodies = bodies::all(&self.text, &tokens, &items::all(&tokens));
        bodies.retain(|body| body.space == Space::Device && body.can_blank);
        let blank = bodies::blank();
        cpp::rewrite(&self.text, bodies.into_iter().map(|body| (body.range, &blank)).collect())
    }

    fn add_own_line(&mut self, indented: &str, file: &'a str, number: usize) {
        let line = indented.trim_ascii();
        if line.is_empty() {
            return;
        }
        let start = match self.own.pop_if(|last| last.end == self.text.len()) {
            Some(last) => last.start,
            None => {
                self.text += MARKER;
                self.text.len()
            }
        };
        let (at, indent) = (self.text.len(), line.as_ptr().addr() - indented.as_ptr().addr());
        if contains(line, ASSERT_PLACE) {
            let place = format!("\"{file}\", {number}, __extension__ __PRETTY_FUNCTION__");
            self.text += &line.replace(ASSERT_PLACE, &place);
        } else {
            self.text += line;
        }
        self.lines.push(Line { at, end: self.text.len(), indent, file, number });
        self.text.push('\n');
        self.own.push(start..self.text.len());
    }
}

/// Refuses a preprocessed text that cannot do without its lines.
///
/// A header counts too, since a default argument takes the line of its caller. The toolkit's are
/// left to the checks of the lowered code and of the host's assembly.
pub(super) fn check_lines(text: &str) -> Result<(), Refusal> {
    // These searches are quick, and rule out nearly every file.
    let may_ask = LINE_WORDS.iter().any(|word| contains(text, word));
    if !may_ask && !contains(text, "R\"") {
        return Ok(());
    }
    let regions = Regions::new(text);
    if uses_lines(&regions) {
        return Err(Refusal::AsksForLines);
    }
    let has_long_string = |stretch: &Range<usize>| {
        let own = &text[stretch.clone()];
        let is_long = |token: &Token<'_>| token.text.ends_with('"') && token.text.contains('\n');
        contains(own, "R\"") && tokens::all(own).iter().any(is_long)
    };
    if regions.own.iter().any(has_long_string) {
        return Err(Refusal::StringOfSeveralLines);
    }
    Ok(())
}

fn uses_lines(regions: &Regions<'_>) -> bool {
    let asks = |text: &str| LINE_WORDS.iter().any(|word| contains(text, word));
    regions.outside_toolkit().into_iter().any(|(file, text)| {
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
    fn only_an_edit_to_host_code_changes_the_hosts_text() {
        let source = "# 1 \"k.cu\"\n__attribute__((device)) int f() { one; }\n\
            struct S { __attribute__((device)) S() { two; } void g() { three; } };\n\
            __attribute__((host)) __attribute__((device)) int h() { four; }\n\
            __attribute__((global)) void k() { five; }\n";
        let changes = |word: &str| {
            Bare::new(&source.replace(word, "new;\nlines")).without_device_bodies()
                != Bare::new(source).without_device_bodies()
        };
        assert_eq!(
            ["one", "two", "three", "four", "five"].map(changes),
            [false, false, true, true, false]
        );
    }

    #[test]
    fn a_header_that_asks_for_its_callers_line_is_refused() {
        for (header, expected) in [
            ("/cuda/source_location", false),
            ("/cuda/error.h", false),
            ("/library/error.h", true),
            ("own/source_location", true),
        ] {
            let text = format!(
                "# 1 \"k.cu\"\n# 1 \"/cuda/cuda_runtime.h\" 1\n# 1 \"{header}\" 1\n\
                 int line(int at = __builtin_LINE());\n# 2 \"k.cu\" 2\nint x;\n"
            );
            assert_eq!(check_lines(&text).is_err(), expected, "{header}");
        }
    }
}
