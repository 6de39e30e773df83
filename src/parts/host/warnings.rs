//! Gives the warnings about a host text the files and lines that the user knows.

use super::super::bare::Line;
use super::numbers::TABLE;
use super::source::OWN_FILE;
use crate::sys::text::contains;

/// A message with one of these is about our own text, or has a line in a form that we do not know.
const UNPLACEABLE: [&str; 4] = [OWN_FILE, TABLE, "stub.c", "): here"];

/// `log` is what cudafe++ or the host compiler printed. `None` if a line cannot be made true.
pub(super) fn with_true_lines(log: &str, lines: &[&Line<'_>]) -> Option<String> {
    let mut placed: Vec<String> = Vec::new();
    // The user's line that cudafe++'s present message is about.
    let mut subject = None;
    for (index, text) in log.lines().enumerate() {
        if !text.starts_with(' ') {
            let place = text.strip_prefix(OWN_FILE).and_then(|rest| rest.strip_prefix('('));
            subject = place.and_then(|rest| numbered(rest, lines)).map(|(line, _)| line);
        }
        let mut new = in_phrases(text, subject, lines)?;
        new = after_the_file(&new, lines);
        // gcc names the function first, and its line in the next message.
        if let Some(rest) = new.strip_prefix(OWN_FILE).filter(|rest| rest.starts_with(": ")) {
            let mut later = log.lines().skip(index).filter_map(|text| text.strip_prefix(OWN_FILE));
            let (line, _) = later.find_map(|rest| numbered(rest.strip_prefix(':')?, lines))?;
            new = format!("{}{rest}", line.file);
        }
        // The device's front end quotes the line as it was, and equal messages are shown once.
        if let (Some(line), Some(quoted), "^") = (subject, placed.last_mut(), text.trim()) {
            let indent = " ".repeat(line.indent);
            quoted.insert_str(0, &indent);
            new.insert_str(0, &indent);
        }
        placed.push(new);
    }
    let placed = String::from_iter(placed.into_iter().map(|text| text + "\n"));
    (!UNPLACEABLE.iter().any(|sign| contains(&placed, sign))).then_some(placed)
}

/// The line whose number `text` starts with, and the rest of `text`.
fn numbered<'l, 'a, 't>(text: &'t str, lines: &[&'l Line<'a>]) -> Option<(&'l Line<'a>, &'t str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: usize = text[..text.len() - rest.len()].parse().ok()?;
    Some((lines.get(number.checked_sub(1)?)?, rest))
}

/// Replaces `FILE:12` and `FILE(12)`.
fn after_the_file(text: &str, lines: &[&Line<'_>]) -> String {
    let mut pieces = text.split(OWN_FILE);
    let mut new = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        new += &match piece.strip_prefix([':', '(']).and_then(|rest| numbered(rest, lines)) {
            Some((line, rest)) => format!("{}{}{}{rest}", line.file, &piece[..1], line.number),
            None => format!("{OWN_FILE}{piece}"),
        };
    }
    new
}

/// Replaces cudafe++'s `at line 12 of FILE`. It leaves the file out if that is the `subject`'s.
fn in_phrases(text: &str, subject: Option<&Line<'_>>, lines: &[&Line<'_>]) -> Option<String> {
    const PHRASE: &str = "at line ";
    let mut pieces = text.split(PHRASE);
    let mut new = pieces.next()?.to_owned();
    for piece in pieces {
        new += PHRASE;
        let after_number = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let rest = match after_number.strip_prefix(" of ") {
            Some(file) => file.strip_prefix(OWN_FILE),
            None => subject.filter(|_| after_number != piece).map(|_| after_number),
        };
        let Some(rest) = rest else {
            new += piece;
            continue;
        };
        let (line, _) = numbered(piece, lines)?;
        new += &line.number.to_string();
        if subject.is_none_or(|subject| subject.file != line.file) {
            new += &format!(" of {}", line.file);
        }
        new += rest;
    }
    Some(new)
}

#[cfg(test)]
mod tests {
    use super::super::super::bare::Bare;
    use super::*;

    fn placed(log: &str) -> Option<String> {
        let bare = Bare::new("# 1 \"k.cu\"\n# 30 \"a.h\"\nfirst;\n# 7 \"k.cu\"\n   second;\n");
        with_true_lines(&log.replace('@', OWN_FILE), &Vec::from_iter(&bare.lines))
    }

    #[test]
    fn every_form_of_a_place_becomes_the_users() {
        for (log, expected) in [
            (
                "@: In function f:\n@:2:5: warning: w\n    inlined from g at @:1:1,\n",
                "k.cu: In function f:\nk.cu:7:5: warning: w\n    inlined from g at a.h:30:1,\n",
            ),
            (
                "@(2): warning #1-D: x (declared at line 1)\n  second;\n  ^\n   during f at line 2\n",
                "k.cu(7): warning #1-D: x (declared at line 30 of a.h)\n     second;\n     ^\n   \
                 during f at line 7\n",
            ),
            (
                "/l.h(2): warning: x at line 1\n  at line 2 of @\n  at line 1 of /m.h\n",
                "/l.h(2): warning: x at line 1\n  at line 7 of k.cu\n  at line 1 of /m.h\n",
            ),
        ] {
            assert_eq!(placed(log).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_place_that_is_not_understood_is_never_shown() {
        for log in ["@:3:1: warning", "see @, line 1", "k.stub.c:4: warning", "@(1): w\n(2): here"]
        {
            assert_eq!(placed(log), None, "{log}");
        }
    }
}
