//! `${NAME}` and `${NAME:-default}` in settings.

use super::limits::{MAX_EXPANDED, MAX_NESTING};
use crate::error::{Error, Result};
use crate::sys::env::Env;
use crate::sys::text::check_length;

/// Replaces each variable in `text`. `$${` stands for a plain `${`.
pub(crate) fn expand(text: &str, env: &Env) -> Result<String> {
    substitute(text, env, 0)?.map_err(|name| unset(text, &name))
}

/// The same, but `None` if a variable with no default is unset.
pub(crate) fn expand_if_set(text: &str, env: &Env) -> Result<Option<String>> {
    substitute(text, env, 0).map(Result::ok)
}

/// The inner `Err` is the name of a variable that is not set. `text` lies in `depth` defaults.
fn substitute(text: &str, env: &Env, depth: usize) -> Result<Result<String, String>> {
    if depth > MAX_NESTING {
        let message = format!("the defaults of variables are nested more than {MAX_NESTING} deep");
        return Err(Error::config(message).help("work the value out in build.rs"));
    }
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let fault = || {
            Error::config(format!("`{text}` has a `${{` that starts no `${{NAME}}`"))
                .help("write `$${` for a plain `${`")
        };
        let (inner, after) = split_at_close(after).ok_or_else(fault)?;
        let (name, default) = inner.split_once(":-").map_or((inner, None), |(n, d)| (n, Some(d)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(fault());
        }
        let value = match (env.get(name), default) {
            (Some(value), _) => Ok(value),
            (None, Some(default)) => substitute(default, env, depth + 1)?,
            (None, None) => Err(name.to_owned()),
        };
        let Ok(value) = value else { return Ok(value) };
        expanded += &value;
        check_length("with its variables replaced, the value", &expanded, MAX_EXPANDED)?;
        rest = after;
    }
    Ok(Ok(expanded + rest))
}

/// `text` in a form that `expand` gives back unchanged.
pub(crate) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Splits at the `}` that closes a variable, whose default may hold further braces.
fn split_at_close(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    text.split_once(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })
}

fn unset(text: &str, name: &str) -> Error {
    let help = if name.starts_with("DEP_") {
        "Cargo sets it only for a direct dependency with a `links` key".to_owned()
    } else {
        format!(
            "set it, in the shell or under [env] in .cargo/config.toml, or write \
             `${{{name}:-default}}`. `$${{` is a plain `${{`"
        )
    };
    Error::config(format!("`{text}` uses the variable {name}, which is not set")).help(help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_nesting_and_huge_results_are_refused() {
        let env = Env::from_pairs([("BIG", "x".repeat(100_000))]);
        let nested = |depth| format!("{}x{}", "${X:-".repeat(depth), "}".repeat(depth));
        assert_eq!(expand(&nested(MAX_NESTING), &env).unwrap(), "x");
        for (text, cause) in [(nested(20_000), "32 deep"), ("${BIG}".repeat(11), "the limit is")] {
            assert!(expand(&text, &env).unwrap_err().to_string().contains(cause));
        }
    }

    #[test]
    fn defaults_apply_to_unset_and_empty_variables() {
        let env = Env::from_pairs([("A", "a"), ("EMPTY", ""), ("NESTED", "${A}")]);
        for (text, expected) in [
            ("${A}/${A:-x}", Some("a/a")),
            ("${EMPTY:-x}${B:-}", Some("x")),
            ("${B:-${A}/{1}}!", Some("a/{1}!")),
            ("${NESTED} $A", Some("${A} $A")),
            (&literal("${B} $${B}"), Some("${B} $${B}")),
            ("${B}", None),
            ("${A", None),
            ("${A-x}", None),
        ] {
            assert_eq!(expand(text, &env).ok().as_deref(), expected, "{text}");
        }
    }
}
