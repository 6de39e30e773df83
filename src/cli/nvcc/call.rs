//! Decides from its arguments whether a call is one that we can serve.
//!
//! What the options mean is left to nvcc's dry run. This reads only what that does not show.

use std::path::Path;

use super::arguments::{Arguments, THREADS};
use super::depfile::Style;
use super::reason::Reason;
use super::tool_options::{self, DEVICE_TOOLS};
use crate::sys::env::Env;
use crate::toolkit::grammar::{split_list, split_words};

const PHASES: [&str; 6] = ["--compile", "--device-c", "--device-w", "--fatbin", "--cubin", "--ptx"];
const NOT_UNDERSTOOD: [&str; 4] = ["--lib", "--link", "--ltoir", "--libdevice-directory"];

/// These give a tool options that we cannot see, or have it write further files.
const UNKNOWN_VARIABLES: [&str; 6] = [
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "GCC_COMPARE_DEBUG",
    "CCC_OVERRIDE_OPTIONS",
];

/// A compile whose options are all understood.
pub(super) struct Call<'a> {
    pub arguments: &'a Arguments,
    pub sources: Vec<&'a str>,
    pub depfile: Option<Style>,
}

impl<'a> Call<'a> {
    pub fn of(arguments: &'a Arguments, root: &Path, env: &Env) -> Result<Self, Reason> {
        check_options(arguments, env)?;
        if !PHASES.iter().any(|phase| arguments.has(phase)) {
            return Err(Reason::Links);
        }
        if root.to_str().is_none() || arguments.given().iter().any(|word| word.to_str().is_none()) {
            return Err(Reason::NotUtf8);
        }
        if let Some(file) = arguments.options_files.iter().find(|file| !file.is_file()) {
            return Err(Reason::Input(file.display().to_string()));
        }
        let mut sources = Vec::new();
        for input in arguments.inputs() {
            // Other sources go straight to the host compiler, which may take a precompiled header,
            // and leaves no preprocessed text in which to look for `.incbin`.
            let language = arguments.values("--x").last();
            let is_cuda = language.map_or(input.ends_with(".cu"), |language| language == "cu");
            if !is_cuda || !root.join(input).is_file() || sources.contains(&input) {
                return Err(Reason::Input(input.to_owned()));
            }
            sources.push(input);
        }
        Ok(Self { arguments, sources, depfile: depfile_style(arguments)? })
    }
}

fn check_options(arguments: &Arguments, env: &Env) -> Result<(), Reason> {
    let refuse = |option: &str| Err(Reason::Option(option.to_owned()));
    if let Some(name) = UNKNOWN_VARIABLES.iter().find(|name| env.untracked(name).is_some()) {
        return Err(Reason::Variable((*name).to_owned()));
    }
    if let Some(option) = NOT_UNDERSTOOD.iter().find(|option| arguments.has(option)) {
        return refuse(option);
    }
    // nvcc may forward the others to the host compiler.
    let is_unknown = |word: &&str| word.starts_with('-') && !tool_options::suits_host(word);
    if let Some(word) = arguments.other_words().find(is_unknown) {
        return refuse(word);
    }
    // The dry run is made without it, so nvcc could not object to it there.
    let threads = Vec::from_iter(arguments.values(THREADS));
    let is_count = |value: &str| value.parse::<u16>().is_ok() && value == threads[0];
    if let Some(value) = threads.iter().find(|value| !is_count(value)) {
        return refuse(&format!("-t{value}"));
    }
    for tool in &DEVICE_TOOLS {
        let given = arguments.values(tool.option).flat_map(split_list);
        let lists = given.chain(tool.variable.and_then(|name| env.get(name)));
        if let Some(word) = lists.flat_map(|list| split_words(&list)).find(|word| !tool.takes(word))
        {
            return refuse(&format!("{} {word}", tool.option));
        }
    }
    Ok(())
}

fn depfile_style(arguments: &Arguments) -> Result<Option<Style>, Reason> {
    let has_all = arguments.has("--generate-dependencies-with-compile");
    match (has_all, arguments.has("--generate-nonsystem-dependencies-with-compile")) {
        (false, false) => return Ok(None),
        (true, true) => return Err(Reason::Option("-MD with -MMD".into())),
        _ => {}
    }
    let last = |option| match arguments.values(option).last() {
        // nvcc reads these differently on its command line, in a variable and in a file.
        Some(value) if value.contains(['"', '\\']) => {
            Err(Reason::Option(format!("{option} {value}")))
        }
        value => Ok(value.map(str::to_owned)),
    };
    Ok(Some(Style {
        has_system_headers: has_all,
        has_empty_rules: arguments.has("--generate-dependency-targets"),
        target: last("--dependency-target-name")?.or(last("--output-file")?),
        folder: last("--output-directory")?,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(line: &str) -> Result<(), Reason> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("k.cu", ""),
            ("k.o", ""),
            ("k.cpp", ""),
            ("keep.rsp", "-O3 --keep"),
            ("i.rsp", "-I\"a b\""),
        ] {
            std::fs::write(root.path().join(name), text).unwrap();
        }
        let env = Env::from_pairs::<&str, &str>([]);
        let words = shlex::split(line).unwrap().into_iter().map(Into::into).collect();
        Call::of(&Arguments::read(words, root.path(), &env), root.path(), &env).map(drop)
    }

    #[test]
    fn what_build_tools_pass_is_understood() {
        for line in [
            "-ccbin=c++ -Xcompiler -O0 -G -Xcompiler -gdwarf-4 -m64 -o x.o -c --device-c k.cu",
            "-gencode=arch=compute_80,code=sm_80 --ptx --default-stream per-thread \
             --output-directory out --expt-relaxed-constexpr -std=c++17 -O3 --threads=2 k.cu",
            "-forward-unknown-to-host-compiler --options-file i.rsp -isystem=/x -fPIC -Wall \
             --generate-code=arch=compute_90,code=[sm_90] -use_fast_math -extended-lambda \
             -compress-mode=size -MD -MT x.o -MF x.o.d -x cu -c k.cu -o x.o",
            "--generate-dependencies-with-compile --dependency-output x.o.d -isystem /x -c k.cu \
             --compiler-options \"'-fPIC'\" --ptxas-options=-v,-O3 -Xcudafe --diag_suppress=20012 \
             -Xfatbin -compress-all -lcuda -lineinfo",
        ] {
            assert_eq!(judge(line), Ok(()), "{line}");
        }
    }

    #[test]
    fn a_call_that_may_do_more_than_compile_is_not() {
        let option = |name: &str| Reason::Option(name.into());
        for (line, reason) in [
            ("k.cu", Reason::Links),
            ("-lib k.o", option("--lib")),
            ("-c k.cu -optf keep.rsp", option("--keep")),
            ("-c k.cu -time=t.csv", option("-time=t.csv")),
            ("-c k.cu -t2 -t3", option("-t3")),
            ("-c k.cu -MF", option("-MF")),
            ("-c -x cu -", option("-")),
            ("-c k.cu -Xptxas=-v,-o=x", option("--ptxas-options -o=x")),
            ("-c k.cu -Xcudafe --xref=x", option("-Xcudafe --xref=x")),
            ("-c k.o", Reason::Input("k.o".into())),
            ("-c k.cu k.cpp", Reason::Input("k.cpp".into())),
            ("-c -x c++ k.cu", Reason::Input("k.cu".into())),
            ("-c gone.cu", Reason::Input("gone.cu".into())),
        ] {
            assert_eq!(judge(line), Err(reason), "{line}");
        }
    }
}
