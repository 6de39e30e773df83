//! Joins the PTX of a file's parts into one module, and cuts that into pieces for ptxas.

use std::collections::{BTreeMap, BTreeSet};

use super::deal::ELSEWHERE;
use crate::sys::digest::Digest;
use crate::sys::text::find;

/// The line before each part's own statements.
const PART: &str = "\n// gpu-build: next part\n";

/// A top-level statement, with the comments before it.
struct Statement<'a> {
    text: &'a str,
    /// Its first line that is not a comment.
    head: &'a str,
    name: &'a str,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Kernel,
    Function,
    Prototype,
    Variable,
    Other,
}

fn has(text: &str, part: &str) -> bool {
    find(text.as_bytes(), part.as_bytes()).is_some()
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_$%".contains(&byte)
}

/// Where `name` stands in `text` as a whole word.
fn uses<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> {
    let (bytes, mut from) = (text.as_bytes(), 0);
    let all = std::iter::from_fn(move || {
        from += find(&bytes[from..], name.as_bytes())? + name.len();
        Some(from - name.len())
    });
    let is_name =
        |at: Option<usize>| at.and_then(|at| bytes.get(at)).is_some_and(|&byte| is_name_byte(byte));
    all.filter(move |&at| !is_name(at.checked_sub(1)) && !is_name(Some(at + name.len())))
}

/// The lines up to `.address_size`, and the statements. `None` for PTX of another form than cicc's.
fn parse(text: &str) -> Option<(&str, Vec<Statement<'_>>)> {
    let after = |from: usize, end: &str| {
        Some(from + find(&text.as_bytes()[from..], end.as_bytes())? + end.len())
    };
    let header = after(after(0, "\n.address_size")?, "\n")?;
    let (mut statements, mut start, mut at) = (Vec::new(), header, header);
    while at < text.len() {
        let line_end = after(at, "\n")?;
        let head = text[at..line_end].trim();
        at = line_end;
        if head.is_empty() || head.starts_with("//") {
            continue;
        }
        let (is_kernel, is_function) = (has(head, ".entry "), has(head, ".func "));
        let mut kind = if is_kernel || is_function {
            Kind::Prototype
        } else if head.starts_with('.')
            && head.ends_with(';')
            && !head.starts_with(".pragma")
            && !head.starts_with(".alias")
        {
            Kind::Variable
        } else {
            Kind::Other
        };
        if kind == Kind::Prototype {
            while !text[..at].ends_with(";\n") && !text[..at].ends_with("\n{\n")
                || text[..at].ends_with("\";\n")
            {
                at = after(at, "\n")?;
            }
            if text[..at].ends_with("\n{\n") {
                // Inline assembly may have braces at the start of a line too.
                let mut depth = 1;
                while depth > 0 {
                    let end = after(at - 1, "\n}")?;
                    depth += braces(&text[at..end]);
                    at = after(end, "\n")?;
                    depth += braces(&text[end..at]);
                }
                kind = if is_kernel { Kind::Kernel } else { Kind::Function };
            }
        }
        let declarator = if kind == Kind::Variable {
            head.split(['=', '[', ';']).next()?
        } else {
            head.trim_end_matches(['(', ')', ';'])
        };
        let name = declarator
            .split(|c: char| c.is_whitespace() || c == ')')
            .rfind(|word| !word.is_empty())?;
        statements.push(Statement { text: &text[start..at], head, name, kind });
        start = at;
    }
    Some((&text[..header], statements))
}

/// How many more braces `text` opens than it closes.
fn braces(text: &str) -> isize {
    let count = |brace: &'static [u8]| {
        crate::sys::text::after_each(text.as_bytes(), brace).count() as isize
    };
    count(b"{") - count(b"}")
}

/// Whether anything but a call or a declaration names the function.
fn has_address_taken(name: &str, statements: &[Statement<'_>]) -> bool {
    let takes = |statement: &Statement<'_>| {
        uses(statement.text, name).any(|at| {
            let line = statement.text[..at].rsplit('\n').next().unwrap_or_default();
            statement.kind == Kind::Variable
                || line.trim_start().starts_with("mov.")
                || has(line, ".calltargets")
        })
    };
    statements.iter().any(takes)
}

/// One module with every part's kernels. Variables are defined once, and so is a function whose
/// address is taken. Each part keeps its own copy of other functions, since cicc fits those to
/// their callers. `kernels` are in the source's order. `Err` says why it cannot be done.
pub(super) fn merge(
    parts: &[String],
    kernels: &[&str],
    variables: &[&str],
) -> Result<String, String> {
    let (mut merged, mut defined) = (String::new(), BTreeMap::<(String, bool), String>::new());
    let (mut found, mut strings, mut common) = (BTreeSet::new(), Vec::new(), String::new());
    for (index, part) in parts.iter().enumerate() {
        let (header, mut statements) =
            parse(part).ok_or("a part has an error, or a warning that needs its true line")?;
        statements
            .retain(|statement| statement.kind != Kind::Kernel || !has(statement.text, ELSEWHERE));
        common += if index == 0 { header } else { "" };
        merged += PART;
        let renamed = new_names(&statements);
        for &Statement { text, head, name, kind } in &statements {
            let edits = renamed
                .iter()
                .flat_map(|(old, new)| uses(text, old).map(move |at| (at..at + old.len(), new)));
            let (text, own) = (
                crate::cpp::rewrite(text, edits.collect()),
                renamed.get(name).map_or(name, String::as_str),
            );
            let is_system = name.starts_with("__")
                || name.starts_with("cuda")
                || ["vprintf", "malloc", "free"].contains(&name);
            let key = |is_prototype: bool| (own.to_owned(), is_prototype);
            let users = || {
                statements
                    .iter()
                    .filter(|other| other.name != name && uses(other.text, name).next().is_some())
            };
            match kind {
                Kind::Other => return Err(format!("its PTX has `{head}`")),
                Kind::Prototype if head.starts_with(".extern") && !is_system => {
                    return Err(format!("a part lacks {name}, which it uses without naming it"));
                }

                // Machine code reaches strings through a table, so they must come in the whole file's order.
                Kind::Variable
                    if renamed.contains_key(name)
                        && users().all(|user| user.kind != Kind::Variable) =>
                {
                    let first_use = users()
                        .map(|user| kernels.iter().position(|kernel| *kernel == user.name))
                        .min();
                    strings.push((first_use, key(false), text));
                    continue;
                }
                _ => {}
            }
            // Only a variable must be the same in every part.
            let definition = if kind == Kind::Variable {
                text.trim().rsplit('\n').next().unwrap_or_default()
            } else {
                ""
            };
            match defined.insert(key(kind == Kind::Prototype), definition.to_owned()) {
                Some(known) if known == definition => continue,
                Some(_) => return Err(format!("its parts disagree about {name}")),
                None => {}
            }
            found.extend((kind == Kind::Kernel).then_some(name));
            let is_common = if kind == Kind::Variable {
                !has(head, ".shared ")
            } else {
                kind == Kind::Prototype && !renamed.contains_key(name)
            };
            *(if is_common { &mut common } else { &mut merged }) += &text;
        }
    }
    strings.sort_by_key(|(first_use, ..)| *first_use);

    let strings = strings
        .into_iter()
        .filter(|(_, key, _)| defined.insert(key.clone(), String::new()).is_none());
    common.extend(strings.map(|(.., text)| text));
    let lacking = variables.iter().find(|name| !defined.contains_key(&(name.to_string(), false)));
    match found
        .symmetric_difference(&BTreeSet::from_iter(kernels.iter().copied()))
        .next()
        .or(lacking)
    {
        Some(name) => Err(format!("its parts and the whole file disagree about {name}")),
        None => Ok(common + &merged),
    }
}

/// Names for a part's strings and its own functions, which would clash with other parts'. They
/// come from the content, so they stay the same when other parts come and go.
fn new_names<'a>(statements: &[Statement<'a>]) -> BTreeMap<&'a str, String> {
    let first = statements
        .iter()
        .find(|statement| statement.kind == Kind::Kernel)
        .map_or("", |kernel| kernel.name);
    let rename = |&Statement { head, name, kind, .. }: &Statement<'a>| {
        Some((
            name,
            match kind {
                Kind::Function if !has_address_taken(name, statements) => {
                    format!("{name}${}", &Digest::of(first).short()[..10])
                }
                Kind::Variable if name.starts_with("$str") || name.starts_with("__unnamed") => {
                    let is_a_value = statements.iter().any(|other| {
                        other.kind == Kind::Variable
                            && other.name != name
                            && uses(other.text, name).next().is_some()
                    });
                    format!(
                        "$str${}{}",
                        u8::from(is_a_value),
                        Digest::of(head.replacen(name, "", 1)).short()
                    )
                }
                _ => return None,
            },
        ))
    };
    statements.iter().filter_map(rename).collect()
}

/// The parts of a merged module as modules of their own, if they have nothing in common but
/// shared memory, which belongs to each kernel.
pub(super) fn pieces(merged: &str) -> Option<Vec<String>> {
    let (header, statements) = parse(merged)?;
    let shared =
        Vec::from_iter(statements.iter().filter(|statement| {
            statement.kind == Kind::Variable && has(statement.head, ".shared ")
        }));
    let mut pieces: Vec<String> = Vec::new();
    for statement in &statements {
        let is_shared = shared.iter().any(|other| other.name == statement.name);

        let is_own = statement.kind == Kind::Kernel
            || is_shared
            || (statement.kind != Kind::Variable && has(statement.name, "$"));
        is_own.then_some(())?;
        pieces.extend(has(statement.text, PART).then(String::new));
        pieces.last_mut()?.push_str(if is_shared { "" } else { statement.text });
    }
    pieces.retain(|piece| has(piece, ".entry "));
    // Whether any kernel has dynamic shared memory decides how every kernel's is aligned.
    let declarations = |piece: &String| {
        String::from_iter(
            shared
                .iter()
                .filter(|one| one.head.starts_with(".extern") || has(piece, one.name))
                .map(|one| format!("{}\n", one.head)),
        )
    };
    Some(pieces.iter().map(|piece| format!("{header}{}{piece}", declarations(piece))).collect())
}

/// Whether it came from `merge`.
pub(super) fn is_merged(text: &str) -> bool {
    has(text, PART)
}
