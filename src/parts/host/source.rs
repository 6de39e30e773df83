//! Writes the texts that the host's compilers read in place of the preprocessed file.

use std::ops::Range;

use super::super::bare::{Bare, Line, MARKER};
use super::super::bodies::{self, Space};
use super::numbers::{self, Number};
use super::unused::{Declarations, Input, Omit, Statics};
use crate::cpp::{items, regions};
use crate::sys::text::find;

/// What the compilers take for the file of all the user's lines, which count up from 1.
pub(super) const OWN_FILE: &str = "gpu-build-host-text";

pub(super) struct Source<'b, 'a> {
    bare: &'b Bare<'a>,
    /// The device bodies, in order.
    blanks: Vec<Range<usize>>,
    numbers: Vec<Number>,
    declarations: Declarations,
}

pub(super) struct Text<'b, 'a> {
    pub text: String,
    /// The values of `__LINE__` that it reads from a table.
    pub table: Vec<i32>,
    /// Where each line of `OWN_FILE` is from.
    pub lines: Vec<&'b Line<'a>>,
}

impl<'b, 'a> Source<'b, 'a> {
    pub fn new(bare: &'b Bare<'a>, statics: Statics) -> Self {
        let tokens = bare.own_tokens();
        let items = items::all(&tokens);
        let (mut blanks, mut for_the_host) = (Vec::new(), Vec::new());
        for body in bodies::all(&bare.text, &tokens, &items) {
            let is_blank = body.space == Space::Device && body.can_blank;
            if is_blank { &mut blanks } else { &mut for_the_host }.push(body.range);
        }
        let numbers = numbers::find(bare, &tokens, &items, &for_the_host);
        let input = Input { bare, tokens: &tokens, items: &items, blanks: &blanks, statics };
        let declarations = Declarations::new(&input);
        Self { bare, blanks, numbers, declarations }
    }

    /// Whether the host code can do without more than device functions.
    pub fn has_unused_declarations(&self) -> bool {
        let unused = |omit| self.declarations.unused(omit, self.bare.text.len());
        unused(Omit::Declarations) != unused(Omit::DeviceFunctions)
    }

    /// The text that the object is made from.
    pub fn whole(&self, omit: Omit) -> Text<'b, 'a> {
        let mut table = Vec::new();
        let mut whole = self.write(omit, self.bare.text.len(), |value| {
            table.push(value);
            numbers::entry(table.len() - 1)
        });
        if !table.is_empty() {
            whole.text.insert_str(0, &format!("# 1 \"<lines>\" 3\n{}", numbers::declaration()));
        }
        Text { table, ..whole }
    }

    /// The text up to the last header that has declarations to do without. Many files share it.
    pub fn headers(&self, omit: Omit) -> String {
        self.write(omit, self.declarations.headers_end, |_| "1".into()).text
    }

    /// The text up to `end`, with what `number` gives for each value of `__LINE__`.
    fn write(&self, omit: Omit, end: usize, mut number: impl FnMut(i32) -> String) -> Text<'b, 'a> {
        let unused = self.declarations.unused(omit, end);
        let stays = |range: &Range<usize>| !regions::is_inside(&unused, range.start);
        let mut edits = Vec::from_iter(unused.iter().map(|range| (range.clone(), String::new())));
        for blank in self.blanks.iter().filter(|blank| stays(blank)) {
            // What follows it starts a line, however many the body had.
            edits.push((blank.clone(), bodies::blank() + "\n"));
        }
        for Number { range, value } in self.numbers.iter().filter(|number| stays(&number.range)) {
            edits.push((range.clone(), number(*value)));
        }
        edits.sort_by_key(|(range, _)| range.start);
        edited(self.bare, &edits, end)
    }
}

/// The text up to `end` with these edits, which leave no empty lines.
fn edited<'b, 'a>(
    bare: &'b Bare<'a>,
    mut edits: &[(Range<usize>, String)],
    end: usize,
) -> Text<'b, 'a> {
    let old = bare.text.as_str();
    let mut text = String::with_capacity(end);
    let mut lines = Vec::new();
    // Up to where the old text has been dealt with.
    let mut at = 0;
    let mut needs_marker = false;
    for line in &bare.lines[..bare.lines.partition_point(|line| line.at < end)] {
        if line.end < at {
            continue;
        }
        if at < line.at {
            text += &old[at..line.at - MARKER.len()];
            (at, needs_marker) = (line.at, true);
        }
        let mut new = String::new();
        while let [(range, replacement), later @ ..] = edits
            && range.start < line.end
        {
            new += &old[at..range.start];
            new += replacement;
            (at, edits) = (range.end, later);
        }
        if at <= line.end {
            new += &old[at..line.end];
            at = line.end + 1;
        }
        let mut rest = new.trim_ascii();
        while !rest.is_empty() {
            let length = find(rest.as_bytes(), b"\n").unwrap_or(rest.len());
            lines.push(line);
            if std::mem::take(&mut needs_marker) {
                text += &format!("# {} \"{OWN_FILE}\"\n", lines.len());
            }
            text += &rest[..length];
            text.push('\n');
            rest = rest[length..].trim_ascii_start();
        }
    }
    text += &old[at.min(end)..end];
    Text { text, table: Vec::new(), lines }
}
