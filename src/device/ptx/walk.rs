//! Goes through any PTX line by line, and says what each line belongs to.

use super::words::{is_symbol_byte, symbols};
use crate::sys::text::find;

/// What [`walk`] comes upon.
pub enum Event<'a> {
    /// A variable outside any function.
    Variable(Variable<'a>),
    /// A kernel or a function starts. It may turn out to have no body.
    Start,
    /// A `;` ends the head of the function of this name. After a `.pragma`, a body still follows.
    Prototype(&'a [u8]),
    /// A line of the function, without its comment. `depth` counts the braces around it.
    Line { code: &'a [u8], depth: i32 },
    /// The body of the function of this name has ended.
    End(&'a [u8]),
}

/// How a variable relates to other modules.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    Private,
    Exported,
    Imported,
}

pub struct Variable<'a> {
    pub name: String,
    pub visibility: Visibility,
    /// For an array in shared memory, its declaration from the `[` on.
    pub shared_size: Option<&'a [u8]>,
    /// The names in its initial value.
    pub refers_to: Vec<String>,
}

/// Calls `visit` for all that `text` holds, in order, apart from comments and source locations.
pub fn walk<'a>(text: &'a [u8], mut visit: impl FnMut(Event<'a>)) {
    let mut function = None;
    let mut depth = 0;
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        let line = text[start..end].trim_ascii();
        start = end + 1;
        // Most lines have no comment and no brace, and one quick search tells.
        let is_plain = memchr::memchr3(b'/', b'{', b'}', line).is_none();
        let code = if is_plain { line } else { &line[..find(line, b"//").unwrap_or(line.len())] };
        if code.is_empty() || is_source_location(code) {
            continue;
        }

        let ends_statement = depth == 0 && code.ends_with(b";");
        if depth == 0 && has_directive(code, &[b".entry", b".func"]) {
            function = function_name(code);
            visit(Event::Start);
        } else if ends_statement && has_directive(code, &[b".global", b".const", b".shared"]) {
            visit(Event::Variable(variable(code)));
            continue;
        }
        let Some(name) = function else { continue };
        if ends_statement {
            visit(Event::Prototype(name));
        }
        // A body that is written by hand may start, and even end, on the line of its head.
        let opens_body = depth == 0 && !is_plain && code.contains(&b'{');
        let is_in_body = depth > 0 || opens_body;
        visit(Event::Line { code, depth: depth + i32::from(opens_body) });

        if !is_plain {
            depth += braces_opened(code);
            if is_in_body && depth <= 0 {
                visit(Event::End(name));
                function = None;
                depth = 0;
            }
        }
    }
}

/// The name in `.entry NAME(PARAMETERS` or `.func (RESULT) NAME(PARAMETERS`.
fn function_name(head: &[u8]) -> Option<&[u8]> {
    let directive = find(head, b".entry").or_else(|| find(head, b".func"))?;
    let length = head[directive..].iter().position(u8::is_ascii_whitespace)?;
    let mut rest = head[directive + length..].trim_ascii_start();
    // The result, and before it perhaps an `.attribute(…)`.
    while rest.starts_with(b"(") || rest.starts_with(b".") {
        rest = rest[find(rest, b")")? + 1..].trim_ascii_start();
    }
    rest.split(|&byte| !is_symbol_byte(byte)).next().filter(|name| !name.is_empty())
}

fn is_source_location(code: &[u8]) -> bool {
    code.starts_with(b".loc") && !code.starts_with(b".local")
}

fn has_directive(code: &[u8], wanted: &[&[u8]]) -> bool {
    code.split(u8::is_ascii_whitespace).any(|word| wanted.contains(&word))
}

/// Negative if the line closes more than it opens.
fn braces_opened(code: &[u8]) -> i32 {
    let count = |brace: u8| memchr::memchr_iter(brace, code).count() as i32;
    count(b'{') - count(b'}')
}

fn variable(code: &[u8]) -> Variable<'_> {
    let (declaration, value) = code.split_at(find(code, b"=").unwrap_or(code.len()));
    let size = find(declaration, b"[").map(|at| &declaration[at..]);
    let visibility = match declaration.split(u8::is_ascii_whitespace).next() {
        Some(b".visible" | b".weak" | b".common") => Visibility::Exported,
        Some(b".extern") => Visibility::Imported,
        _ => Visibility::Private,
    };
    Variable {
        visibility,
        name: symbols(declaration).pop().unwrap_or_default(),
        shared_size: size.filter(|_| has_directive(code, &[b".shared"])),
        refers_to: symbols(value),
    }
}
