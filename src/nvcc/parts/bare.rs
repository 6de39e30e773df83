//! Takes the user's line numbers out of a preprocessed file.

use std::ops::Range;

use crate::cpp::regions::Regions;
use crate::sys::text::find;

const LINE_WORDS: [&str; 4] =
    ["__builtin_LINE", "__builtin_FILE", "__builtin_COLUMN", "source_location"];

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
                && LINE_WORDS.iter().any(|word| find(text.as_bytes(), word.as_bytes()).is_some())
        });
        let mut bare = Self { text: String::new(), own: Vec::new(), uses_lines };
        let markers = Vec::from_iter(regions.directives.iter().filter(|line| line.is_marker()));
        let (mut is_own, mut in_part) = (false, false);
        for (index, marker) in markers.iter().enumerate() {
            let end = markers.get(index + 1).map_or(preprocessed.len(), |next| next.range.start);
            is_own = marker.file().map_or(is_own, |(file, _)| !regions.system.contains(file));
            if !is_own {
                bare.text += &preprocessed[marker.range.start..end];
                in_part = false;
                continue;
            }
            for line in preprocessed[marker.range.end..end]
                .split('\n')
                .map(str::trim)
                .filter(|line| !line.is_empty())
            {
                if !std::mem::replace(&mut in_part, true) {
                    bare.text += "# 1 \"part\"\n";
                    bare.own.push(bare.text.len()..bare.text.len());
                }
                bare.text += line;
                bare.text.push('\n');
                bare.own.last_mut().into_iter().for_each(|part| part.end = bare.text.len());
            }
        }
        bare
    }
}
