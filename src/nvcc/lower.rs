//! Turns the commands of nvcc's dry run into steps, with edges from the files that they name.

use std::path::{Path, PathBuf};

use super::depfile;
use super::dryrun::{Transcript, WhyPlain, unknown, value};
use super::inputs::named_files;
use super::scope::CompileInputs;
use super::steps::{StepTemplate, Tool, ToolSteps};
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::{Folder, Step};

/// cicc's options for the module id, a hash that makes a file's internal symbols unique.
pub(crate) const MAKE_ID: &str = "--gen_module_id_file";
pub(crate) const ID_FILE: &str = "--module_id_file_name";

/// The front ends' options for the C that they write: for the host, the host's stub, and lowered code.
pub(crate) const HOST_FILE: &str = "--gen_c_file_name";
pub(crate) const STUB_FILE: &str = "--stub_file_name";
pub(crate) const LOWERED_FILE: &str = "--gen_device_file_name";

/// A step for each command, or why there is none.
pub(crate) fn lower(
    transcript: &Transcript,
    template: &StepTemplate,
    inputs: &CompileInputs<'_>,
    folder: &Folder,
) -> Result<ToolSteps, WhyPlain> {
    let has_host_code =
        transcript.commands.iter().any(|words| Tool::of(words) == Some(Tool::Cudafe));
    let mut steps = ToolSteps::new();
    for words in transcript.commands.iter().filter(|words| words[0] != "rm") {
        let fault = || unknown(&words.join(" "));
        let tool = Tool::of(words).ok_or_else(fault)?;
        let program = find_program(&words[0], transcript, inputs.root).ok_or_else(fault)?;
        let args = tidy(tool, &words[1..]);
        let mut step =
            Step { args: args.clone(), ..template.step(tool, program, target(tool, &args)) };
        set_files(&mut step, tool, has_host_code, folder);
        if tool == Tool::HostCompiler {
            step.inputs.extend(steps.iter().flat_map(included_by_host_code));
        }
        let is_made = |file: &String| steps.iter().any(|(_, step)| step.outputs.contains(file));
        let has_purpose = !step.outputs.is_empty() || is_syntax_check(tool, &step);
        if !has_purpose || step.outputs.iter().any(is_made) || !step.inputs.iter().all(is_made) {
            return Err(fault());
        }
        set_caching(&mut step, tool, inputs, folder);
        steps.push((tool, step));
    }
    Ok(steps)
}

/// From target 90 on, nvcc has ptxas parse the PTX that no cubin is made from.
pub(crate) fn is_syntax_check(tool: Tool, step: &Step) -> bool {
    tool == Tool::Ptxas && value(&step.args, "-o").is_none()
}

/// The program that the shell would run for a command's first word.
pub(crate) fn find_program(word: &str, transcript: &Transcript, root: &Path) -> Option<PathBuf> {
    if word.contains('/') {
        return Some(root.join(word));
    }
    which::which_in(word, transcript.variable("PATH"), root).ok()
}

/// Sorts the files of the folder that a step's arguments name into its inputs and its outputs.
fn set_files(step: &mut Step, tool: Tool, has_host_code: bool, folder: &Folder) {
    let prefix = folder.arg("");
    let named = |option: &str| Some(value(&step.args, option)?.strip_prefix(&prefix)?.to_owned());

    // The options that name its outputs, and those that name files which nothing reads.
    let mut made = match tool {
        Tool::Cicc => vec!["-o", "-olto"],
        Tool::Cudafe => vec![HOST_FILE],
        Tool::Fatbinary => vec!["--create", "--embedded-fatbin"],
        _ => vec!["-o"],
    };
    let mut unused = Vec::new();
    if tool == Tool::Cicc {
        unused.extend([HOST_FILE, LOWERED_FILE]);
        if has_host_code {
            made.push(STUB_FILE);
        } else {
            unused.push(STUB_FILE);
        }
    }
    if step.args.iter().any(|arg| arg == MAKE_ID) {
        // With `-ptx` there is no generated C, and the id is not written.
        if named(HOST_FILE).is_some() {
            made.push(ID_FILE);
        } else {
            unused.push(ID_FILE);
        }
    }

    let outputs = Vec::from_iter(made.into_iter().filter_map(named));
    let unused = Vec::from_iter(unused.into_iter().filter_map(named));
    let all = step.args.iter().filter_map(|arg| Some(arg.split_once(&prefix)?.1.to_owned()));
    step.inputs = all.filter(|file| !outputs.contains(file) && !unused.contains(file)).collect();
    step.outputs = outputs;
}

/// Says what else goes into a step's key, and how its outputs may be kept.
fn set_caching(step: &mut Step, tool: Tool, inputs: &CompileInputs<'_>, folder: &Folder) {
    let is_device_compiler = matches!(tool, Tool::Cicc | Tool::Ptxas);
    // Debug information names the files.
    let has_debug_information = step.args.iter().any(|arg| arg == "-g");
    step.caching.ignores_names =
        (is_device_compiler || tool == Tool::Preprocessor) && !has_debug_information;
    step.caching.transient = tool == Tool::Preprocessor;
    step.depends_on.files = named_files(&step.args, &folder.arg(""), inputs.root);
    step.caching.portable =
        is_device_compiler && !folder.records_location && step.depends_on.files.is_empty();
    if tool == Tool::Cicc {
        step.depends_on.tools.clone_from(&inputs.libdevice);
    }
    if matches!(tool, Tool::Preprocessor | Tool::HostCompiler) {
        let depfile = format!("{}.d", step.outputs[0]);
        let texts = step.outputs.clone();
        inputs.track_headers(step, folder, depfile, depfile::from_compiler, texts);
    }
}

/// The same command, in a form that is alike in every checkout.
fn tidy(tool: Tool, args: &[String]) -> Vec<String> {
    let position = |wanted: &str| args.iter().position(|arg| arg == wanted);
    let mut tidied = args.to_vec();
    // sccache looks for cicc's input right before `-o`.
    if let (Tool::Cicc, Some(at @ 1..)) = (tool, position("--simt-only"))
        && args[at - 1].ends_with(".ii")
    {
        tidied.swap(at - 1, at);
    }
    // nvcc gives the source's absolute path, and our replacement follows it.
    if let (Tool::Cicc | Tool::Cudafe, Some(at)) = (tool, position("--orig_src_path_name"))
        && args.iter().any(|arg| arg.starts_with("--orig_src_path_name="))
    {
        tidied.drain(at..(at + 2).min(args.len()));
    }
    tidied
}

fn target(tool: Tool, args: &[String]) -> Option<String> {
    let has = |name: &str| args.iter().any(|arg| arg.starts_with(name));
    match (tool, value(args, "-D__CUDA_ARCH__")) {
        (Tool::Cicc | Tool::Ptxas, _) => value(args, "-arch").map(str::to_owned),
        (Tool::Preprocessor, None) => Some("the host".into()),
        (Tool::Preprocessor, Some(number)) => {
            let is_specific = has("-D__CUDA_ARCH_FEAT_") || has("-D__CUDA_ARCH_SPECIFIC__");
            let family = if has("-D__CUDA_ARCH_FAMILY_SPECIFIC__") { "f" } else { "" };
            let suffix = if is_specific { "a" } else { family };
            let arch: Arch = format!("{}{suffix}", number.strip_suffix('0')?).parse().ok()?;
            Some(arch.image(ImageKind::Ptx))
        }
        _ => None,
    }
}

/// The generated files that host code includes on account of this step. No command names them.
fn included_by_host_code((tool, step): &(Tool, Step)) -> Option<String> {
    match tool {
        Tool::Cudafe => value(&step.args, STUB_FILE).map(str::to_owned),
        Tool::Fatbinary => step.outputs.iter().find(|file| file.ends_with(".c")).cloned(),
        _ => None,
    }
}
