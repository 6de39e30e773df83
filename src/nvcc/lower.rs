//! Turns the commands of nvcc's dry run into steps, with edges from the files that they name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::depfile;
use super::dryrun::{Transcript, unknown, value};
use super::inputs::named_files;
use super::steps::{StepTemplate, Tool};
use crate::arch::{Arch, ImageKind};
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, HeaderSearch, Program, Step};
use crate::engine::headers::HeaderScope;
use crate::sys::digest::Digest;

/// cicc's options for the module id, a hash that makes a file's internal symbols unique.
pub(super) const MAKE_ID: &str = "--gen_module_id_file";
pub(super) const ID_FILE: &str = "--module_id_file_name";

/// Where one compile's inputs come from.
pub(super) struct CompileInputs<'a> {
    pub root: &'a Path,
    pub scope: Arc<HeaderScope>,
    /// A hash of the host compiler's version and macros, if it told us them.
    pub host: Option<Digest>,
    pub libdevice: Vec<PathBuf>,
}

impl CompileInputs<'_> {
    /// Has `step` list the headers that it reads in `depfile`, whose dialect `parse` reads.
    /// `texts` are the files in which its macros end up expanded.
    pub fn track_headers(
        &self,
        step: &mut Step,
        folder: &Folder,
        depfile: String,
        parse: fn(&str) -> Vec<String>,
        texts: Vec<String>,
    ) {
        step.args.extend(["-MD", "-MT", "out", "-MF", &folder.arg(&depfile)].map(String::from));
        step.headers = Some(HeaderSearch { depfile, parse, texts, scope: Arc::clone(&self.scope) });
        step.facts.extend(self.host.map(|host| (Cause::HostCompiler, host)));
    }
}

/// A step for each command, or why there is none.
pub(super) fn lower(
    transcript: &Transcript,
    template: &StepTemplate,
    inputs: &CompileInputs<'_>,
    folder: &Folder,
) -> Result<Vec<(Tool, Step)>, String> {
    let (prefix, root) = (folder.arg(""), inputs.root);
    let has_host_code =
        transcript.commands.iter().any(|words| Tool::of(words) == Some(Tool::Cudafe));
    let mut steps: Vec<(Tool, Step)> = Vec::new();
    for words in transcript.commands.iter().filter(|words| words[0] != "rm") {
        let fault = || unknown(&words.join(" "));
        let tool = Tool::of(words).ok_or_else(fault)?;
        // For sm_90 and later, `-ptx` has ptxas parse the result. `check-ptx` is our own such check.
        if tool == Tool::Ptxas && value(words, "-o").is_none() {
            continue;
        }
        let program = match words[0].contains('/') {
            true => root.join(&words[0]),
            false => which::which_in(&words[0], transcript.variable("PATH"), root)
                .map_err(|_| fault())?,
        };
        let args = tidy(tool, &words[1..]);
        let mut step = template.step(tool, Program::External(program), target(tool, &args));
        let named = |option: &str| Some(value(&args, option)?.strip_prefix(&prefix)?.to_owned());

        // The options that name its outputs, and those that name files which nothing reads.
        let (mut made, mut unused) = (vec!["-o"], Vec::new());
        match tool {
            Tool::Cicc => {
                made.push("-olto");
                unused.extend(["--gen_c_file_name", "--gen_device_file_name"]);
                (if has_host_code { &mut made } else { &mut unused }).push("--stub_file_name");
                step.tools.clone_from(&inputs.libdevice);
            }
            Tool::Cudafe => made = vec!["--gen_c_file_name"],
            Tool::Fatbinary => made = vec!["--create", "--embedded-fatbin"],
            _ => {}
        }
        if args.iter().any(|arg| arg == MAKE_ID) {
            // With `-ptx` there is no generated C, and the id is not written.
            let is_written = named("--gen_c_file_name").is_some();
            (if is_written { &mut made } else { &mut unused }).push(ID_FILE);
        }
        step.outputs = made.into_iter().filter_map(named).collect();
        let unused: Vec<String> = unused.into_iter().filter_map(named).collect();
        step.inputs
            .extend(args.iter().filter_map(|arg| Some(arg.split_once(&prefix)?.1.to_owned())));
        step.inputs.retain(|file| !step.outputs.contains(file) && !unused.contains(file));
        if tool == Tool::HostCompiler {
            step.inputs.extend(steps.iter().flat_map(included_by_host_code));
        }
        let is_made = |file: &String| steps.iter().any(|(_, step)| step.outputs.contains(file));
        let is_new = !step.outputs.is_empty() && !step.outputs.iter().any(is_made);
        if !is_new || !step.inputs.iter().all(is_made) {
            return Err(fault());
        }

        // Debug information names the files.
        step.ignores_names = matches!(tool, Tool::Preprocessor | Tool::Cicc | Tool::Ptxas)
            && !args.iter().any(|arg| arg == "-g");
        step.transient = tool == Tool::Preprocessor;
        step.files = named_files(&args, &prefix, root);
        step.portable = matches!(tool, Tool::Cicc | Tool::Ptxas)
            && !folder.records_location
            && step.files.is_empty();
        step.args = args;
        if matches!(tool, Tool::Preprocessor | Tool::HostCompiler) {
            let (depfile, texts) = (format!("{}.d", step.outputs[0]), step.outputs.clone());
            inputs.track_headers(&mut step, folder, depfile, depfile::from_compiler, texts);
        }
        steps.push((tool, step));
    }
    Ok(steps)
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
        Tool::Cudafe => value(&step.args, "--stub_file_name").map(str::to_owned),
        Tool::Fatbinary => step.outputs.iter().find(|file| file.ends_with(".c")).cloned(),
        _ => None,
    }
}
