//! The bodies of the user's functions, which a text may do without.
//!
//! They are found from tokens, so this is a guess. A wrong guess costs only time, since the
//! compiler checks every text that has blanks.

use std::ops::Range;

use crate::cpp::items::{self, Item};
use crate::cpp::tokens::Token;
use crate::sys::text::contains;

/// Whatever the compiler makes of a blank holds this text, so it cannot pass for real code.
pub(super) const LEFT_OUT: &str = "// gpu-build: left out";

/// What takes the place of a body. It never ends, so it suits any type of result.
pub(super) fn blank() -> String {
    format!("{{ asm volatile(\"{LEFT_OUT}\"); for (;;) {{}} }}")
}

/// Where a function can run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Space {
    /// A kernel, or a function that is only `__device__`.
    Device,
    /// It may also be `__device__`.
    Host,
}

/// Its positions count bytes.
pub(super) struct Body<'a> {
    /// The function's last name. An operator has none.
    pub name: Option<&'a str>,
    pub space: Space,
    /// Where the function's declaration starts.
    pub head: usize,
    /// With its braces.
    pub range: Range<usize>,
    /// False if other code depends on it without running it, as on a `constexpr` function's.
    pub can_blank: bool,
}

/// The bodies among `items` and in their classes, in the order of the text.
pub(super) fn all<'a>(text: &str, tokens: &[Token<'a>], items: &[Item<'a>]) -> Vec<Body<'a>> {
    let mut bodies = Vec::new();
    let mut classes = Vec::new();
    add(text, tokens, items, &mut bodies, &mut classes);
    while let Some(members) = classes.pop() {
        add(text, members, &items::all(members), &mut bodies, &mut classes);
    }
    bodies.sort_by_key(|body| body.head);
    bodies
}

/// Adds the bodies of one scope, and the members of its classes.
fn add<'t, 'a>(
    text: &str,
    tokens: &'t [Token<'a>],
    items: &[Item<'a>],
    bodies: &mut Vec<Body<'a>>,
    classes: &mut Vec<&'t [Token<'a>]>,
) {
    for item in items {
        if let Some(members) = &item.members {
            classes.push(&tokens[members.clone()]);
        }
        let Some(body) = &item.body else { continue };
        let range = tokens[body.start].at..tokens[body.end - 1].end();
        // A pragma, or the line marker of a file that it includes, holds for the text after it.
        let has_lasting_effect =
            ["#pragma pack", "\n# "].iter().any(|sign| contains(&text[range.clone()], sign));
        let is_for_device = item.is_kernel() || item.is_device_only();
        bodies.push(Body {
            name: item.name.map(|at| tokens[at].text),
            space: if is_for_device { Space::Device } else { Space::Host },
            head: tokens[item.range.start].at,
            range,
            can_blank: !item.needs_body() && !has_lasting_effect,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::tokens;

    #[test]
    fn members_and_operators_have_bodies_too() {
        let text =
            "struct A : B { A() : v{1} { a; } private: __attribute__((device)) int f() const { b; }
            template <class T> struct In { constexpr bool operator<(T) { c; } }; int v = 0; };
            struct A values = { [] () { no; } }; enum class E { x };
            __attribute__((global)) void k() { struct Local { void g() { d; } }; }";
        let tokens = tokens::all(text);
        let bodies = all(text, &tokens, &items::all(&tokens));
        let found = bodies.iter().map(|b| (b.name, b.space, b.can_blank, &text[b.range.clone()]));
        let expected = [
            (Some("A"), Space::Host, true, "{ a; }"),
            (Some("f"), Space::Device, true, "{ b; }"),
            (None, Space::Host, false, "{ c; }"),
            (Some("k"), Space::Device, true, "{ struct Local { void g() { d; } }; }"),
        ];
        assert_eq!(Vec::from_iter(found), expected);
    }
}
