//! Whether a file is PTX, and whether all of it is there.

use std::io::{BufRead, Read};

use crate::arch::{Arch, PtxVersion};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// How much may stand before the end of `.target`, comments included.
const MAX_HEADER: usize = 16 << 10;
/// A longer line is read in pieces, so that memory does not grow with the file.
const MAX_LINE: u64 = 1 << 20;
/// These end with their line, and have no semicolon.
const LINE_DIRECTIVES: [&[u8]; 4] = [b".version", b".target", b".address_size", b".file"];

/// The version and target, if `text` starts as a PTX file does.
pub fn header(text: &[u8]) -> Option<(PtxVersion, Arch)> {
    let head = String::from_utf8_lossy(&text[..text.len().min(MAX_HEADER)]);
    let lines = head.trim_start_matches(BYTE_ORDER_MARK).lines();
    let code = lines.map(|line| line.split("//").next().unwrap_or_default());
    let mut words =
        code.flat_map(|line| line.split([' ', '\t', ','])).filter(|word| !word.is_empty());
    let mut value_of =
        |directive: &str| if words.next()? == directive { words.next() } else { None };
    let version = value_of(".version")?.parse().ok()?;
    let target = value_of(".target")?.parse().ok()?;
    Some((version, target))
}

/// Whether PTX ends between two of its top-level statements, with every brace closed.
pub fn is_whole(mut text: impl BufRead) -> bool {
    let mut nesting = Nesting::default();
    let mut line = Vec::new();
    while (&mut text).take(MAX_LINE).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        nesting.read_line(&line);
        line.clear();
    }
    nesting.braces == 0 && !nesting.in_statement && !nesting.in_comment
}

/// What has been opened and not yet closed.
#[derive(Default)]
struct Nesting {
    braces: i64,
    in_statement: bool,
    in_comment: bool,
}

impl Nesting {
    fn read_line(&mut self, line: &[u8]) {
        let was_in_statement = self.in_statement;
        let mut in_string = false;
        let mut at = 0;
        while at < line.len() {
            let next = if at + 1 < line.len() { line[at + 1] } else { 0 };
            match line[at] {
                b'*' if self.in_comment && next == b'/' => {
                    self.in_comment = false;
                    at += 1;
                }
                _ if self.in_comment => {}
                b'\\' if in_string => at += 1,
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'/' if next == b'/' => break,
                b'/' if next == b'*' => {
                    self.in_comment = true;
                    at += 1;
                }
                b'{' => self.braces += 1,
                b'}' => {
                    self.braces -= 1;
                    self.in_statement = false;
                }
                b';' => self.in_statement = false,
                b'!'..=b'~' => self.in_statement = true,
                _ => {}
            }
            at += 1;
        }
        if self.braces == 0 && !in_string && is_line_directive(line) {
            self.in_statement = was_in_statement;
        }
    }
}

fn is_line_directive(line: &[u8]) -> bool {
    let line = line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line).trim_ascii_start();
    LINE_DIRECTIVES.iter().any(|name| line.starts_with(name))
}
