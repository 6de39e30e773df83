//! What a compile reads besides its source: where its headers may lie, and which tools shape it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dryrun::Transcript;
use super::inputs::forced_headers;
use super::preprocessor::Preprocessor;
use super::steps::runs_host_compiler;
use super::{Call, Job, Nvcc, dryrun};
use crate::engine::cause::Cause;
use crate::engine::graph::{Folder, HeaderSearch, Step};
use crate::engine::headers::HeaderScope;
use crate::settings::sources::is_host;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::files::{children, resolve};

/// Where one compile's inputs come from.
pub(crate) struct CompileInputs<'a> {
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
        step.depends_on.headers =
            Some(HeaderSearch { depfile, parse, texts, scope: Arc::clone(&self.scope) });
        if let Some(host) = self.host {
            step.depends_on.facts.push((Cause::HostCompiler, host));
        }
        if self.scope.hides_links {
            let real = self.scope.folders.iter().map(|folder| resolve(&self.root.join(folder)));
            let paths = Digest::of_all(real.map(|path| path.into_os_string().into_encoded_bytes()));
            step.depends_on.facts.push((Cause::HeaderCandidates, paths));
        }
    }
}

/// The first command of the host compiler.
pub(crate) fn host_command(transcript: &Transcript) -> Option<&Vec<String>> {
    transcript.commands.iter().find(|words| runs_host_compiler(words))
}

/// `command` is the host compiler's, or else nvcc's. `toolkit` has the folders whose headers are
/// the toolkit's.
pub(crate) fn header_scope(
    source: &str,
    command: &[String],
    preprocessor: Option<&Preprocessor>,
    toolkit: Vec<PathBuf>,
    env: &Env,
) -> HeaderScope {
    let mut macros = String::new();
    let joined = command.iter().filter_map(|word| word.strip_prefix("-D"));
    for define in joined.chain(dryrun::values(command, "-D")) {
        macros += &format!("#define {}\n", define.replacen('=', " ", 1));
    }
    macros.extend(preprocessor.map(|preprocessor| preprocessor.macros.as_str()));
    HeaderScope {
        source: source.to_owned(),
        folders: preprocessor.map(|preprocessor| preprocessor.search.clone()).unwrap_or_default(),
        forced: forced_headers(command).map(str::to_owned).collect(),
        macros,
        system: toolkit
            .into_iter()
            .chain(["/usr/include", "/usr/lib"].map(PathBuf::from))
            .collect(),
        clock_is_fixed: env.get("SOURCE_DATE_EPOCH").is_some(),
        hides_links: false,
        leaves_no_text: is_host(source.as_ref()),
    }
}

impl Nvcc<'_> {
    pub fn compile_inputs(&self, job: &Job<'_>, source: &str, call: &Call) -> CompileInputs<'_> {
        let root = self.context.root;
        let transcript = dryrun::parse(&call.dry_run).unwrap_or_default();
        let host_command = host_command(&transcript);
        let preprocessor =
            host_command.and_then(|words| self.preprocessors.ask(words, source, root));
        let command = host_command.unwrap_or(&call.args);
        let system = self.system_folders();
        let mut scope =
            header_scope(source, command, preprocessor.as_ref(), system, self.context.env);
        if preprocessor.is_none() {
            scope.folders = self.known_include_path(job);
        }
        let libdevice = match transcript.variable("NVVMIR_LIBRARY_DIR") {
            Some(folder) => PathBuf::from(folder),
            None => self.context.toolkit.root().join("nvvm/libdevice"),
        };
        CompileInputs {
            root,
            scope: Arc::new(scope),
            host: preprocessor.map(|preprocessor| preprocessor.identity),
            libdevice: children(&libdevice),
        }
    }

    /// The include path, as far as it is known if the host compiler cannot list it, as MSVC cannot.
    fn known_include_path(&self, job: &Job<'_>) -> Vec<String> {
        let mut folders = Vec::new();
        for folder in job.module.options().include_folders() {
            folders.extend(self.aliases.folder(self.context.root, folder));
        }
        folders.extend(self.msvc_folders());
        folders.iter().map(|folder| self.one_spelling(&folder.display().to_string())).collect()
    }

    /// Where cl.exe looks last: the folders that cc found for it, or else a developer prompt's.
    pub(super) fn msvc_folders(&self) -> Vec<PathBuf> {
        if !self.context.platform.is_msvc() {
            return Vec::new();
        }
        let found = self.context.host.env.iter().find(|(name, _)| name == "INCLUDE");
        let mut folders = match found {
            Some((_, list)) => std::env::split_paths(list).collect(),
            None => self.context.env.paths("INCLUDE"),
        };
        folders.retain(|folder| !folder.as_os_str().is_empty());
        folders
    }

    /// The folders whose headers are the toolkit's or Microsoft's.
    fn system_folders(&self) -> Vec<PathBuf> {
        let toolkit = self.context.toolkit;
        let above_bin = self.program.ancestors().nth(2);
        let mut folders = Vec::new();
        // The root itself may be a whole conda environment, with the user's libraries in it.
        for root in above_bin.into_iter().chain([toolkit.root()]) {
            folders.extend([root.join("bin"), root.join("targets")]);
        }
        folders.extend(toolkit.include_dir());
        // `INCLUDE` may name the user's libraries too, whose folders have none of these names.
        let is_microsofts = |folder: &PathBuf| {
            folder.iter().any(|part| ["MSVC", "Windows Kits"].iter().any(|name| part == *name))
        };
        folders.extend(self.msvc_folders().into_iter().filter(is_microsofts));
        folders
    }
}
