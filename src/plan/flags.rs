//! A group's raw flags: those that gpu-build must control are refused, and the rest keep their order.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::toolkit::grammar::{Argument, split_list, unescape};

/// One flag for nvcc. All but `Other` may hold any text, which is quoted later.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Flag {
    Define(String),
    Undefine(String),
    Include(PathBuf),
    Host(String),
    Other(String),
}

/// Options that gpu-build must control, and what to use in their place.
const RESERVED: [(&str, &str); 9] = [
    ("gpu-architecture gpu-code generate-code", "name the targets in `archs`"),
    ("compile ptx cubin fatbin lib shared preprocess x", "choose the result with `output`"),
    ("device-c relocatable-device-code device-link", "set `rdc = true`"),
    ("dlink-time-opt", "set `lto = true`"),
    (
        "optix-ir",
        "it makes OptiX IR, which is none of gpu-build's outputs. OptiX also takes PTX: set `output = \
         \"ptx\"` and `check-ptx = false`",
    ),
    ("ltoir", "it makes LTO IR, which is none of gpu-build's outputs; `lto = true` links with it"),
    (
        "fdevice-syntax-only run clean-targets help version list-gpu-code list-gpu-arch",
        "remove it: nvcc would make no code that can be used",
    ),
    ("compiler-bindir", "set NVCC_CCBIN"),
    (
        "output-file output-directory keep keep-dir dryrun dependency-output \
         generate-dependencies generate-nonsystem-dependencies generate-dependencies-with-compile \
         generate-nonsystem-dependencies-with-compile",
        "remove it: gpu-build names the files",
    ),
];

/// `rdc` is whether the group is compiled separately.
pub(super) fn classify(arguments: &[Argument], rdc: bool, root: &Path) -> Result<Vec<Flag>> {
    let mut flags = Vec::new();
    for Argument { option, value, text } in arguments {
        let option = option.as_deref().unwrap_or_default().trim_start_matches("--");
        let reserved =
            RESERVED.iter().find(|(names, _)| names.split(' ').any(|name| name == option));
        match (option, value.as_deref().unwrap_or_default(), reserved) {
            ("relocatable-device-code", "false", _) if !rdc => {}
            ("relocatable-device-code", "false", _) => {
                let message = format!("the nvcc flag `{text}` contradicts `rdc` or `lto`");
                return Err(Error::config(message).help("remove one of the two"));
            }
            ("fdevice-time-trace", "-", _) => {
                let message = format!("`{text}` would put the trace beside a temporary file");
                return Err(Error::config(message).help("give it a name"));
            }
            (.., Some((_, instead))) => {
                let message = format!("the nvcc flag `{text}` cannot be passed through");
                return Err(Error::config(message).help(*instead));
            }
            ("define-macro", value, _) => {
                flags.extend(list(value, is_definition).map(Flag::Define))
            }
            ("undefine-macro", value, _) => {
                flags.extend(split_list(value).into_iter().map(Flag::Undefine))
            }
            ("include-path", value, _) => {
                let is_one_folder = root.join(value).is_dir();
                let fits = |folder: &str| !is_one_folder || root.join(folder).is_dir();
                let unquoted = |folder: String| {
                    if root.join(&folder).is_dir() {
                        folder
                    } else {
                        folder.trim_matches('"').to_owned()
                    }
                };
                flags
                    .extend(list(value, fits).map(|folder| Flag::Include(unquoted(folder).into())));
            }
            ("compiler-options", value, _) => {
                for part in split_list(value) {
                    let fault = || Error::config(format!("`{text}` has an unclosed quote"));
                    let words =
                        shlex::split(&part).ok_or_else(|| fault().help("use `host-flags`"))?;
                    flags.extend(words.into_iter().map(Flag::Host));
                }
            }
            // The scheduler already fills every job slot, and the output is the same.
            ("threads", count, _) if count.parse::<u32>().is_ok() => {}
            _ => flags.push(Flag::Other(shell_safe(text)?)),
        }
    }
    Ok(flags)
}

/// The items of a list, as nvcc splits it. If one would not `fit`, the commas are part of one item.
fn list(value: &str, fits: impl Fn(&str) -> bool) -> impl Iterator<Item = String> {
    let items = split_list(value);
    if items.iter().all(|item| fits(item)) { items } else { vec![unescape(value)] }.into_iter()
}

pub(super) fn is_macro_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Whether `text` is `NAME`, `NAME=value` or `NAME(x)=value`.
fn is_definition(text: &str) -> bool {
    let head = text.split('=').next().unwrap_or_default().trim();
    head.split_once('(')
        .map_or(is_macro_name(head), |(name, rest)| is_macro_name(name) && rest.ends_with(')'))
}

/// nvcc pastes its flags into shell commands, quoted differently for each option or not at all.
fn shell_safe(flag: &str) -> Result<String> {
    let special =
        |c: &char| c.is_control() || "$`\"';&|<>()*?#".contains(*c) || (*c == '\\' && cfg!(unix));
    let Some(c) = flag.chars().find(special) else { return Ok(flag.to_owned()) };
    Err(Error::config(format!(
        "the nvcc flag {flag:?} contains {c:?}, which nvcc would hand to a shell"
    ))
    .help("`defines`, `include` and `host-flags` carry any printable character"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `items` has a `|` between its items.
    fn classified(items: &str) -> String {
        static TOOLKIT: std::sync::LazyLock<crate::toolkit::Toolkit> =
            std::sync::LazyLock::new(crate::testing::toolkit);
        let arguments = TOOLKIT.grammar.parse(&Vec::from_iter(items.split('|').map(String::from)));
        match arguments.and_then(|arguments| classify(&arguments, false, Path::new("/"))) {
            Ok(flags) => format!("{flags:?}").replace(['"', '[', ']'], ""),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn flags_mean_what_they_do_to_nvcc_in_every_spelling() {
        for (items, expected) in [
            ("-DA=$x|-D|B|--define-macro=C", "Define(A=$x), Define(B), Define(C)"),
            ("-Iinc|--include-path=o|-Ia,b", "Include(inc), Include(o), Include(a), Include(b)"),
            (r"-Xcompiler|-fPIC,-Wl\,-z", "Host(-fPIC), Host(-Wl,-z)"),
            ("-Xptxas|-c|-Xptxas -v", "Other(-Xptxas=-c), Other(-Xptxas=-v)"),
            ("--threads|0|-t4|-rdc=false|-O3|-std=c++17", "Other(-O3), Other(-std=c++17)"),
            (
                "-DA=1,B=2|-UB,C|-DB",
                "Define(A=1), Define(B=2), Undefine(B), Undefine(C), Define(B)",
            ),
            (
                r"-DSHAPE=1,2|-DF(a,b)=a|-DP=a\,b",
                "Define(SHAPE=1,2), Define(F(a,b)=a), Define(P=a,b)",
            ),
            (
                "-DA=1 -DB=2|-O3  -std c++17",
                "Define(A=1), Define(B=2), Other(-O3), Other(-std=c++17)",
            ),
            ("-DT=unsigned int|-I my folder", "Define(T=unsigned int), Include(my folder)"),
            (
                "-Xptxas=-v -O3|-Xcompiler -Wall -Wextra",
                "Other(-Xptxas=-v -O3), Host(-Wall), Host(-Wextra)",
            ),
        ] {
            assert_eq!(classified(items), expected);
        }
    }

    #[test]
    fn flags_that_would_break_the_plan_or_reach_a_shell_are_refused() {
        for (flag, expected) in [
            ("-arch=sm_86", "`archs`"),
            ("-O3 --generate-code arch=compute_86,code=sm_86", "`archs`"),
            ("-rdc=true", "rdc = true"),
            ("-Xptxas=$(id)", "'$'"),
            ("--optix-ir", "OptiX IR"),
            ("-fdevice-syntax-only", "no code"),
            ("--fdevice-time-trace=-", "give it a name"),
            ("-D", "needs a value"),
        ] {
            assert!(classified(flag).contains(expected), "{}", classified(flag));
        }
    }
}
