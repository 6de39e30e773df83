//! Splits the PTX that cicc writes into its top-level statements.

use super::words::{is_symbol_byte, positions_of};
use crate::sys::text::{after_each, contains, find};

/// A top-level statement, with the comments before it.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub text: &'a str,
    /// Its first line that is not a comment.
    pub head: &'a str,
    pub name: &'a str,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kernel,
    Function,
    /// A kernel or a function, without its body.
    Prototype,
    Variable,
    /// Such as `.pragma`, `.alias` or debug information.
    Other,
}

/// A module as cicc lays it out: each statement starts a line, and so does the brace of a body.
pub struct CiccModule<'a> {
    /// The lines up to `.address_size`.
    pub header: &'a str,
    pub statements: Vec<Statement<'a>>,
}

impl<'a> CiccModule<'a> {
    /// `None` for PTX of another form than cicc's.
    pub fn parse(text: &'a str) -> Option<Self> {
        let header_end = after(text, after(text, 0, "\n.address_size")?, "\n")?;
        let mut statements = Vec::new();
        let mut start = header_end;
        let mut at = header_end;
        while at < text.len() {
            let line_end = after(text, at, "\n")?;
            let head = text[at..line_end].trim();
            at = line_end;
            if head.is_empty() || head.starts_with("//") {
                continue;
            }
            let mut kind = kind_of(head);
            if kind == Kind::Prototype {
                at = after_signature(text, at)?;
                if text[..at].ends_with("\n{\n") {
                    at = after_body(text, at)?;
                    kind = if contains(head, ".entry ") { Kind::Kernel } else { Kind::Function };
                }
            }
            let name = name_of(head, kind)?;
            statements.push(Statement { text: &text[start..at], head, name, kind });
            start = at;
        }
        Some(Self { header: &text[..header_end], statements })
    }
}

impl<'a> Statement<'a> {
    /// Where in its text its own name is declared.
    pub fn name_position(&self) -> usize {
        self.position_of(self.name)
    }

    /// Where a slice of its text starts.
    pub fn position_of(&self, slice: &str) -> usize {
        slice.as_ptr() as usize - self.text.as_ptr() as usize
    }

    /// A kernel's lines between its parameters and its body, such as `.maxnreg 32`.
    pub fn directives(&self) -> &'a str {
        let rest = &self.text[self.name_position()..];
        let signature = &rest[..find(rest.as_bytes(), b"\n{\n").unwrap_or(0)];
        signature.split_once(')').map_or("", |(_, directives)| directives.trim())
    }

    /// The directives that start a parameter, a line or a statement after its name, in no order.
    pub fn inner_directives(&self) -> Vec<&'a str> {
        let text = &self.text[self.name_position()..];
        let mut found = Vec::new();
        // Nearly every dot is inside an opcode, and these searches pass over those.
        for start in ["\t.", " .", "\n.", ";.", "{.", "}.", ":.", "/."] {
            for rest in after_each(text.as_bytes(), start.as_bytes()) {
                let dot = text.len() - rest.len() - 1;
                let before = text[..dot].trim_end_matches([' ', '\t']);
                if before.ends_with(['\n', ';', '{', '}', ':']) || before.ends_with("*/") {
                    let length = rest.iter().take_while(|&&byte| is_symbol_byte(byte)).count();
                    found.push(&text[dot..=dot + length]);
                }
            }
        }
        found
    }

    pub fn is_shared_variable(&self) -> bool {
        self.kind == Kind::Variable && contains(self.head, ".shared ")
    }

    pub fn is_dynamic_shared_memory(&self) -> bool {
        self.is_shared_variable() && self.head.starts_with(".extern")
    }

    /// Whether it uses a name that it does not declare itself.
    pub fn uses(&self, name: &str) -> bool {
        self.name != name && positions_of(self.text, name).next().is_some()
    }
}

/// The position after the first `end` from `from` on.
fn after(text: &str, from: usize, end: &str) -> Option<usize> {
    Some(from + find(&text.as_bytes()[from..], end.as_bytes())? + end.len())
}

/// A kernel or a function counts as a prototype until its body is seen.
fn kind_of(head: &str) -> Kind {
    let is_other_directive = head.starts_with(".pragma") || head.starts_with(".alias");
    if contains(head, ".entry ") || contains(head, ".func ") {
        Kind::Prototype
    } else if head.starts_with('.') && head.ends_with(';') && !is_other_directive {
        Kind::Variable
    } else {
        Kind::Other
    }
}

fn name_of(head: &str, kind: Kind) -> Option<&str> {
    let declarator = match kind {
        Kind::Variable => head.split(['=', '[', ';']).next()?,
        _ => head.trim_end_matches(['(', ')', ';']),
    };
    declarator.split(|c: char| c.is_whitespace() || c == ')').rfind(|word| !word.is_empty())
}

/// The position after the line that ends a prototype, or that opens a body.
fn after_signature(text: &str, mut at: usize) -> Option<usize> {
    loop {
        let read = &text[..at];
        // A `.pragma "…";` may stand between the parameters and the body.
        let ends_prototype = read.ends_with(";\n") && !read.ends_with("\";\n");
        if ends_prototype || read.ends_with("\n{\n") {
            return Some(at);
        }
        at = after(text, at, "\n")?;
    }
}

/// The position after the line that closes the body whose first line starts at `at`.
fn after_body(text: &str, mut at: usize) -> Option<usize> {
    let count = |text: &str, brace: &[u8]| after_each(text.as_bytes(), brace).count() as isize;
    // Inline assembly may have braces at the start of a line too, so they are counted.
    let mut depth = 1;
    while depth > 0 {
        let end = after(text, after(text, at - 1, "\n}")?, "\n")?;
        depth += count(&text[at..end], b"{") - count(&text[at..end], b"}");
        at = end;
    }
    Some(at)
}
