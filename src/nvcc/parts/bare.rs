//! Takes the user's line numbers out of a preprocessed file.

use std::ops::Range;

use crate::cpp::regions::Regions;
use crate::sys::text::find;

const LINE_WORDS: [&str; 4] =
    ["__builtin_LINE", "__builtin_FILE", "__builtin_COLUMN", "source_location"];
/// How `assert` ends in a new glibc, such as 2.39. It asks for its own place, which can be written in.
const ASSERT_PLACE: &str =
    "__builtin_FILE (), __builtin_LINE (), __extension__ __PRETTY_FUNCTION__";

/// The text without the user's line numbers, so that an edit changes only its own place in it.
pub(super) struct Bare {
    pub text: String,
    /// The user's stretches of it.
    pub own: Vec<Range<usize>>,
    /// Whether its code may depend on the lines that are gone.
    pub uses_lines: bool,
}

impl Bare {
    pub fn new(preprocessed: &str) -> Self {
        let regions = Regions::new(preprocessed);
        // A library's default argument takes the line of its caller, which may be the user.
        let uses_lines = regions.outside_toolkit().any(|(file, text)| {
            !file.ends_with("source_location")
                && LINE_WORDS.iter().any(|word| has(text, word))
                && text
                    .split(ASSERT_PLACE)
                    .any(|rest| LINE_WORDS.iter().any(|word| has(rest, word)))
        });
        let mut bare = Self { text: String::new(), own: Vec::new(), uses_lines };
        let markers = Vec::from_iter(regions.directives.iter().filter(|line| line.is_marker()));
        let (mut file, mut is_own, mut in_part) = ("", false, false);
        for (index, marker) in markers.iter().enumerate() {
            let end = markers.get(index + 1).map_or(preprocessed.len(), |next| next.range.start);
            if let Some((name, _)) = marker.file() {
                (file, is_own) = (name, !regions.system.contains(name));
            }
            if !is_own {
                bare.text += &preprocessed[marker.range.start..end];
                in_part = false;
                continue;
            }
            let lines = preprocessed[marker.range.end..end].split('\n').map(str::trim);
            let numbered = lines.zip(marker.line().unwrap_or(1)..usize::MAX);
            for (line, number) in numbered.filter(|(line, _)| !line.is_empty()) {
                if !std::mem::replace(&mut in_part, true) {
                    bare.text += "# 1 \"part\"\n";
                    bare.own.push(bare.text.len()..bare.text.len());
                }
                if has(line, ASSERT_PLACE) {
                    let place = format!("\"{file}\", {number}, __extension__ __PRETTY_FUNCTION__");
                    bare.text += &line.replace(ASSERT_PLACE, &place);
                } else {
                    bare.text += line;
                }
                bare.text.push('\n');
                bare.own.last_mut().into_iter().for_each(|part| part.end = bare.text.len());
            }
        }
        bare
    }
}

fn has(text: &str, word: &str) -> bool {
    find(text.as_bytes(), word.as_bytes()).is_some()
}
