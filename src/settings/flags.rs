//! Sorts raw nvcc flags: those with a setting of their own, and those that pass through.

use crate::error::{Error, Result};

/// A group's flags, with the defines, includes and host flags among them taken out, since those
/// need quoting.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Flags {
    pub include: Vec<String>,
    pub defines: Vec<String>,
    pub host: Vec<String>,
    pub other: Vec<String>,
}

/// Options that gpu-build must control, and what to use in their place.
const RESERVED: &[(&[&str], &str)] = &[
    (
        &["-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code"],
        "name the targets in `archs`",
    ),
    (
        &[
            "-c",
            "--compile",
            "-ptx",
            "--ptx",
            "-cubin",
            "--cubin",
            "-fatbin",
            "--fatbin",
            "-lib",
            "--lib",
            "-shared",
            "--shared",
            "-E",
            "-x",
        ],
        "choose the result with `output`",
    ),
    (
        &["-dc", "--device-c", "-rdc", "--relocatable-device-code", "-dlink", "--device-link"],
        "set `rdc = true`",
    ),
    (&["-dlto", "--dlink-time-opt"], "set `lto = true`"),
    (&["-ccbin", "--compiler-bindir"], "set NVCC_CCBIN"),
    (
        &[
            "-o",
            "--output-file",
            "-odir",
            "--output-directory",
            "-keep",
            "--keep",
            "-keep-dir",
            "--keep-dir",
            "-M",
            "-MM",
            "-MD",
            "-MMD",
            "-MF",
            "-dryrun",
            "--dryrun",
        ],
        "remove it: gpu-build names the files",
    ),
];

/// Options whose next word belongs to another tool, and is not nvcc's to interpret.
const FORWARDING: &[&str] = &[
    "-Xptxas",
    "--ptxas-options",
    "-Xcicc",
    "-Xcudafe",
    "-Xfatbin",
    "-Xnvlink",
    "--nvlink-options",
    "-Xlinker",
    "--linker-options",
];

impl Flags {
    pub fn sort(flags: &[String]) -> Result<Self> {
        let mut sorted = Self::default();
        let mut flags = flags.iter().filter(|flag| !flag.is_empty());
        while let Some(flag) = flags.next() {
            let (name, attached) = match flag.split_at_checked(2) {
                Some((short @ ("-D" | "-I"), value)) if !value.is_empty() => {
                    (short, Some(value.trim_start_matches([' ', '='])))
                }
                _ => flag
                    .split_once(['=', ' '])
                    .map_or((flag.as_str(), None), |(name, value)| (name, Some(value))),
            };
            let mut value = || {
                let value = attached.or_else(|| flags.next().map(String::as_str));
                value
                    .map(str::to_owned)
                    .ok_or_else(|| Error::config(format!("the flag `{flag}` needs a value")))
            };
            if let Some((_, instead)) = RESERVED.iter().find(|(names, _)| names.contains(&name)) {
                return Err(Error::config(format!(
                    "the nvcc flag `{flag}` cannot be passed through"
                ))
                .help(*instead));
            }
            match name {
                "-D" | "--define-macro" => sorted.defines.push(value()?),
                "-I" | "--include-path" => sorted.include.push(value()?),
                "-Xcompiler" | "--compiler-options" => sorted.host.extend(split_host(&value()?)?),
                // The scheduler already fills every job slot, and the output is the same.
                "-t" | "--threads" => drop(value()?),
                _ if name.strip_prefix("-t").is_some_and(|count| count.parse::<u32>().is_ok()) => {}
                _ if FORWARDING.contains(&name) => {
                    sorted.other.push(format!("{name}={}", value()?))
                }
                _ => match attached {
                    Some(value) if name.starts_with('-') => {
                        sorted.other.push(format!("{name}={value}"))
                    }
                    _ => sorted.other.push(flag.clone()),
                },
            }
        }
        sorted.other.iter().try_for_each(|flag| plain(flag))?;
        Ok(sorted)
    }
}

/// The flags in an `-Xcompiler` value, where commas and spaces separate and `\,` is a comma.
fn split_host(value: &str) -> Result<Vec<String>> {
    let spaced =
        value.split("\\,").map(|part| part.replace(',', " ")).collect::<Vec<_>>().join(",");
    shlex::split(&spaced).ok_or_else(|| {
        Error::config(format!("`-Xcompiler {value}` has an unclosed quote"))
            .help("use `host-flags`")
    })
}

/// nvcc pastes its flags into shell commands, quoted differently for each option or not at all.
fn plain(flag: &str) -> Result<()> {
    let special =
        |c: &char| c.is_control() || "$`\"';&|<>()*?#".contains(*c) || (*c == '\\' && cfg!(unix));
    match flag.chars().find(special) {
        None => Ok(()),
        Some(c) => Err(Error::config(format!(
            "the nvcc flag {flag:?} contains {c:?}, which nvcc would hand to a shell"
        ))
        .help("`defines`, `include` and `host-flags` carry any printable character")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sort(flags: &[&str]) -> Result<Flags> {
        Flags::sort(&flags.iter().map(|flag| flag.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn flags_are_sorted_in_every_spelling() {
        let flags = sort(&[
            "-DA=$x",
            "-D",
            "B",
            "-Iinc",
            "--include-path=o",
            "-Xcompiler",
            "-fPIC,-Wl\\,-z",
            "-Xptxas",
            "-c",
            "-Xptxas -v",
            "--threads",
            "0",
            "-t4",
            "-O3",
            "-std=c++17",
        ])
        .unwrap();
        assert_eq!(flags.defines, ["A=$x", "B"]);
        assert_eq!(flags.include, ["inc", "o"]);
        assert_eq!(flags.host, ["-fPIC", "-Wl,-z"]);
        assert_eq!(flags.other, ["-Xptxas=-c", "-Xptxas=-v", "-O3", "-std=c++17"]);
    }

    #[test]
    fn flags_that_would_break_the_plan_or_reach_a_shell_are_refused() {
        for (flag, expected) in [
            ("-arch=sm_86", "`archs`"),
            ("-rdc=true", "rdc = true"),
            ("-Xptxas=$(id)", "'$'"),
            ("-D", "needs a value"),
        ] {
            let message = sort(&[flag]).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
