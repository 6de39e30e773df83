//! Turns nvcc's commands into steps, with edges from the files that they name.

use std::path::{Path, PathBuf};

use super::dryrun::{Transcript, unknown};
use super::{depfile, passes};
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::{Discovery, Graph, Label, Step};

/// The programs that nvcc drives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tool {
    Preprocessor,
    /// The device front end and optimiser.
    Cicc,
    Ptxas,
    Fatbinary,
    /// The host front end.
    Cudafe,
    HostCompiler,
    /// nvcc itself, for a whole file.
    Nvcc,
    /// nvcc itself, for a device link.
    Link,
}

impl Tool {
    pub fn of(words: &[String]) -> Option<Self> {
        let has = |flag: &str| words.iter().any(|word| word == flag);
        match Path::new(words.first()?).file_name()?.to_str()? {
            "cicc" => Some(Self::Cicc),
            "ptxas" => Some(Self::Ptxas),
            "fatbinary" => Some(Self::Fatbinary),
            "cudafe++" => Some(Self::Cudafe),
            _ if has("-E") && has("-D__NVCC__") => Some(Self::Preprocessor),
            _ if has("-c") && has("-x") => Some(Self::HostCompiler),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Preprocessor => "preprocess",
            Self::Cicc => "cicc",
            Self::Ptxas => "ptxas",
            Self::Fatbinary => "fatbinary",
            Self::Cudafe => "cudafe++",
            Self::HostCompiler => "host-compile",
            Self::Nvcc => "nvcc",
            Self::Link => "device-link",
        }
    }

    /// Roughly milliseconds, from the size of the source: the only hint before a first build.
    pub fn cost(self, source_size: u64) -> u64 {
        match self {
            Self::Preprocessor => 100,
            Self::Fatbinary => 20,
            Self::Cicc | Self::Nvcc | Self::Link => 500 + source_size / 5,
            Self::Ptxas | Self::Cudafe | Self::HostCompiler => 200 + source_size / 15,
        }
    }
}

/// What all steps of one compile have in common.
#[derive(Clone)]
pub(super) struct Basis {
    /// Holds the label, the environment, and the facts and files that every step depends on.
    pub step: Step,
    pub discovery: Discovery,
    pub host_facts: Vec<(&'static str, crate::sys::digest::Digest)>,
    pub libdevice: Vec<PathBuf>,
    pub source_size: u64,
    /// Whether host code is compiled, which includes a stub that cicc writes.
    pub has_host_code: bool,
}

impl Basis {
    pub fn step(&self, tool: Tool, target: Option<String>) -> Step {
        let label = Label { action: tool.name(), target, ..self.step.label.clone() };
        Step { label, cost: tool.cost(self.source_size), ..self.step.clone() }
    }
}

/// Adds a step for each command, or says why it cannot.
pub(super) fn add(
    graph: &mut Graph,
    transcript: &Transcript,
    basis: &Basis,
    root: &Path,
) -> Result<(), String> {
    let prefix = graph.prefix();
    for words in transcript.commands.iter().filter(|words| words[0] != "rm") {
        let fault = || unknown(&words.join(" "));
        let tool = Tool::of(words).ok_or_else(fault)?;
        // From 9.0 on, `-ptx` has ptxas parse the result; `check-ptx` decides on a full check.
        if tool == Tool::Ptxas && value(words, "-o").is_none() {
            continue;
        }
        let program = match words[0].contains('/') {
            true => root.join(&words[0]),
            false => which::which_in(&words[0], transcript.variable("PATH"), root)
                .map_err(|_| fault())?,
        };
        let args = tidy(tool, &words[1..]);
        let mut step = Step { program, ..basis.step(tool, target(tool, &args)) };
        let named = |option: &str| {
            value(&args, option).and_then(|path| path.strip_prefix(&prefix)).map(str::to_owned)
        };

        let (mut made, mut unused) = (vec!["-o"], Vec::new());
        match tool {
            Tool::Cicc => {
                made.push("-olto");
                unused.extend(["--gen_c_file_name", "--gen_device_file_name"]);
                (if basis.has_host_code { &mut made } else { &mut unused })
                    .push("--stub_file_name");
                step.tools.clone_from(&basis.libdevice);
            }
            Tool::Cudafe => made = vec!["--gen_c_file_name"],
            Tool::Fatbinary => made = vec!["--create", "--embedded-fatbin"],
            _ => {}
        }
        if args.iter().any(|arg| arg == passes::MAKE_ID) {
            // With `-ptx` there is no generated C, and the id is not written.
            let is_written = named("--gen_c_file_name").is_some();
            (if is_written { &mut made } else { &mut unused }).push(passes::ID_FILE);
        }
        step.outputs = made.into_iter().filter_map(named).collect();
        let unused: Vec<String> = unused.into_iter().filter_map(named).collect();
        let mentioned = args.iter().filter_map(|arg| Some(arg.split_once(&prefix)?.1.to_owned()));
        step.inputs = mentioned
            .filter(|file| !step.outputs.contains(file) && !unused.contains(file))
            .collect();
        if tool == Tool::HostCompiler {
            step.inputs.extend(included_files(graph));
        }
        let is_made = |file: &String| graph.producer(file).is_some();
        if step.outputs.is_empty()
            || step.outputs.iter().any(is_made)
            || !step.inputs.iter().all(is_made)
        {
            return Err(fault());
        }

        // Debug information names the files.
        let has_debug_info = args.iter().any(|arg| arg == "-g");
        step.nameless =
            matches!(tool, Tool::Preprocessor | Tool::Cicc | Tool::Ptxas) && !has_debug_info;
        step.transient = tool == Tool::Preprocessor;
        step.files = named_files(&args, &prefix, root);
        step.portable =
            matches!(tool, Tool::Cicc | Tool::Ptxas) && !graph.located && step.files.is_empty();
        step.args = args;
        if matches!(tool, Tool::Preprocessor | Tool::HostCompiler) {
            let depfile = format!("{}.d", step.outputs[0]);
            step.args.extend(
                ["-MD", "-MT", "out", "-MF", &format!("{prefix}{depfile}")].map(String::from),
            );
            step.discovery = Some(Discovery {
                depfile,
                parse: depfile::from_compiler,
                ..basis.discovery.clone()
            });
            step.facts.extend(basis.host_facts.iter().copied());
            step.volatile_if = (tool == Tool::HostCompiler).then_some(".incbin");
        }
        graph.steps.push(step);
    }
    Ok(())
}

/// The value of `option`, given as the next word or after `=`.
pub(super) fn value<'a>(args: &'a [String], option: &str) -> Option<&'a str> {
    args.iter().enumerate().find_map(|(index, arg)| match arg.strip_prefix(option)? {
        "" => args.get(index + 1).map(String::as_str),
        rest => rest.strip_prefix('='),
    })
}

/// The same command, in a form that is alike in every checkout.
fn tidy(tool: Tool, args: &[String]) -> Vec<String> {
    let mut args = args.to_vec();
    if matches!(tool, Tool::Cicc | Tool::Cudafe) {
        // nvcc gives the absolute path, and our replacement follows it.
        let is_replaced = args.iter().any(|arg| arg.starts_with("--orig_src_path_name="));
        if let Some(at) =
            args.iter().position(|arg| arg == "--orig_src_path_name").filter(|_| is_replaced)
        {
            args.drain(at..(at + 2).min(args.len()));
        }
    }
    // sccache looks for cicc's input right before `-o`.
    if let Some(at) = args
        .iter()
        .position(|arg| arg == "--simt-only")
        .filter(|&at| tool == Tool::Cicc && at > 0 && args[at - 1].ends_with(".ii"))
    {
        args.swap(at - 1, at);
    }
    args
}

fn target(tool: Tool, args: &[String]) -> Option<String> {
    match tool {
        Tool::Cicc | Tool::Ptxas => value(args, "-arch").map(str::to_owned),
        Tool::Preprocessor => {
            let has = |name: &str| args.iter().any(|arg| arg.starts_with(name));
            let Some(number) = value(args, "-D__CUDA_ARCH__") else {
                return Some("the host".into());
            };
            let suffix = match (
                has("-D__CUDA_ARCH_FEAT_") || has("-D__CUDA_ARCH_SPECIFIC__"),
                has("-D__CUDA_ARCH_FAMILY_SPECIFIC__"),
            ) {
                (true, _) => "a",
                (_, true) => "f",
                _ => "",
            };
            let arch: Arch = format!("{}{suffix}", number.strip_suffix('0')?).parse().ok()?;
            Some(arch.image(ImageKind::Ptx))
        }
        _ => None,
    }
}

/// What the generated host code includes from the folder: no command line names these.
fn included_files(graph: &Graph) -> Vec<String> {
    let of = |tool: Tool| graph.steps.iter().filter(move |step| step.label.action == tool.name());
    let stubs = of(Tool::Cudafe)
        .filter_map(|step| value(&step.args, "--stub_file_name"))
        .map(str::to_owned);
    stubs
        .chain(
            of(Tool::Fatbinary)
                .flat_map(|step| &step.outputs)
                .filter(|file| file.ends_with(".c"))
                .cloned(),
        )
        .collect()
}

/// The arguments that name a file outside the folder. Any flag may make a tool read one.
pub(crate) fn named_files(args: &[String], prefix: &str, root: &Path) -> Vec<PathBuf> {
    let is_label = |index: usize| index > 0 && args[index - 1].ends_with("_name");
    let values = args.iter().enumerate().filter(|&(index, arg)| {
        !is_label(index) && !arg.contains(prefix) && !arg.starts_with("-D")
    });
    let paths =
        values.flat_map(|(_, arg)| arg.split(',')).filter_map(|arg| arg.rsplit(['=', '@']).next());
    let named = paths.filter(|path| !path.starts_with('-')).map(PathBuf::from);
    named.chain(libraries(args)).filter(|path| root.join(path).is_file()).collect()
}

/// The archives that `-l` could find under `-L`, for a device link.
fn libraries(args: &[String]) -> Vec<PathBuf> {
    let values = |short: &str, long: &str| -> Vec<&str> {
        let value = |(index, arg): (usize, &'_ String)| match args[index]
            .strip_prefix(long)
            .or(args[index].strip_prefix(short))?
        {
            "" => args.get(index + 1).map(String::as_str),
            rest if arg.starts_with(long) => rest.strip_prefix('='),
            rest => Some(rest.trim_start_matches('=')),
        };
        args.iter().enumerate().filter_map(value).flat_map(|list| list.split(',')).collect()
    };
    let (folders, names) = (values("-L", "--library-path"), values("-l", "--library"));
    let files = names.iter().flat_map(|name| [format!("lib{name}.a"), format!("{name}.lib")]);
    files.flat_map(|file| folders.iter().map(move |folder| Path::new(folder).join(&file))).collect()
}
