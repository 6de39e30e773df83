//! Tells the files that a record covers from those of the toolkit and the system.

use std::path::{Path, PathBuf};

use super::private::SEARCH_VARIABLES;
use super::system_headers;
use crate::plan::flags::Flag;
use crate::plan::{Context, GroupPlan, Options};
use crate::sys::files::resolve;
use crate::toolkit::grammar::{split_list, split_words};

/// The last two are those of Debian's cross compilers.
const SYSTEM: [&str; 5] = [
    "/usr/include",
    "/usr/lib",
    "/usr/local/include",
    "/usr/aarch64-linux-gnu",
    "/usr/x86_64-linux-gnu",
];
/// The folders beside its `bin` in which a compiler keeps its own files.
const COMPILER_PARTS: [&str; 5] = ["bin", "include", "lib", "lib64", "libexec"];
const NVCC_OPTIONS: [&str; 3] = ["--include-path", "--system-include", "--pre-include"];
const HOST_OPTIONS: [&str; 6] = ["-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros"];

/// Whose a file is, which decides how a record covers it.
#[derive(Debug, PartialEq)]
pub(super) enum Owner {
    /// The package's, or in a folder that its settings name: by its hash.
    Package,
    /// By the repository's commit.
    Pinned,
    /// Another library's header among the system's, with its name there: by its hash, if present.
    ThirdParty(String),
    /// The toolkit's, the host compiler's or the C and C++ libraries': not at all.
    Toolchain,
}

/// Either kind of folder may lie inside the other, and the innermost decides.
pub(crate) struct Ownership {
    root: PathBuf,
    /// Those of the toolkit, the host compiler, the system and pinned headers.
    fixed: Vec<PathBuf>,
    /// The package's own, and those that its settings name.
    named: Vec<PathBuf>,
    pinned: Vec<PathBuf>,
    toolkit_headers: Vec<PathBuf>,
    /// Where other libraries put their headers among the system's.
    shared: Vec<PathBuf>,
}

impl Ownership {
    /// `searched` is the whole include path, and `generated` the folder of generated sources.
    pub fn new<'a>(
        plan: &GroupPlan,
        context: &Context<'_>,
        searched: impl Iterator<Item = &'a String>,
        generated: Option<&Path>,
    ) -> Self {
        let Context { root, toolkit, .. } = *context;
        let real = |path: &Path| comparable(&root.join(path));
        let pinned = plan.options.iter().flat_map(|options| &options.pinned);
        let pinned = Vec::from_iter(pinned.map(|(top, _)| real(top)));
        let mut toolkit_headers = Vec::new();
        for folder in toolkit.include_dir().into_iter().chain(toolkit.extra_include_dirs()) {
            toolkit_headers.extend([real(&folder.join("cccl")), real(&folder)]);
        }

        let mut named = vec![root.to_owned()];
        named.extend(generated.map(Path::to_owned));
        for module in &plan.modules {
            named.extend(module.source.parent().map(Path::to_owned));
        }
        named.extend(plan.module_options().flat_map(|options| named_paths(options, context)));
        let mut named = Vec::from_iter(named.iter().map(|path| real(path)));
        // The record has the toolkit's version and the pinned commits, which stand for these.
        named.retain(|path| {
            !toolkit_headers.contains(path) && !pinned.iter().any(|top| path.starts_with(top))
        });
        named.sort();
        named.dedup();

        let mut fixed = Vec::from_iter(SYSTEM.iter().map(|folder| real(folder.as_ref())));
        let mut shared =
            Vec::from_iter(system_headers::folders(context.env).iter().map(|it| real(it)));
        let compiler = comparable(&context.host.path);
        if let Some(prefix) = compiler.ancestors().nth(2).filter(|path| path.iter().count() > 2) {
            shared.push(prefix.join("include"));
            fixed.extend(COMPILER_PARTS.map(|part| prefix.join(part)));
            let searched = searched.map(|folder| real(folder.as_ref()));
            fixed.extend(searched.filter(|folder| folder.starts_with(prefix)));
        }
        if context.platform.is_msvc() {
            fixed.extend(microsoft_folders(context).iter().map(|folder| real(folder)));
        }
        fixed.push(real(toolkit.root()));
        fixed.extend(toolkit_headers.iter().chain(&pinned).cloned());
        Self { root: root.to_owned(), fixed, named, pinned, toolkit_headers, shared }
    }

    /// A relative path starts at the package.
    pub(super) fn owner(&self, path: &Path) -> Owner {
        let path = comparable(&self.root.join(path));
        let depth = |folders: &[PathBuf]| {
            let around = folders.iter().filter(|folder| path.starts_with(folder));
            around.map(|folder| folder.iter().count()).max()
        };
        if depth(&self.fixed) <= depth(&self.named) {
            return Owner::Package;
        }
        if depth(&self.pinned).is_some() {
            return Owner::Pinned;
        }
        let name = self.shared.iter().find_map(|folder| system_headers::name(&path, folder));
        let name = name.filter(|_| depth(&self.toolkit_headers).is_none());
        name.map_or(Owner::Toolchain, Owner::ThirdParty)
    }

    /// The toolkit's include folders.
    pub(super) fn toolkit_headers(&self) -> &[PathBuf] {
        &self.toolkit_headers
    }
}

/// One spelling for each place. cl.exe may change the letter case of a path that it reports.
fn comparable(path: &Path) -> PathBuf {
    let path = resolve(path);
    if cfg!(windows) { path.as_os_str().to_ascii_lowercase().into() } else { path }
}

/// The headers of Visual Studio and the Windows SDK, which cl.exe finds through `INCLUDE`.
fn microsoft_folders(context: &Context<'_>) -> Vec<PathBuf> {
    let set_for_it = context.host.env.iter().filter(|(name, _)| name == "INCLUDE");
    let mut folders = context.env.paths("INCLUDE");
    folders.extend(set_for_it.flat_map(|(_, list)| std::env::split_paths(list)));
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// The include folders and forced headers of the keys, the flags and the tools' variables.
fn named_paths(options: &Options, context: &Context<'_>) -> Vec<PathBuf> {
    let Context { root, env, toolkit, .. } = *context;
    let mut paths = Vec::from_iter(options.include_folders().cloned());
    paths.extend(SEARCH_VARIABLES.iter().flat_map(|name| env.paths(name)));

    let mut host_words = options.host_flags.clone();
    for flag in &options.flags {
        if let Flag::Host(word) = flag {
            host_words.push(word.clone());
        }
    }
    for name in ["INCLUDES", "SYSTEM_INCLUDES"] {
        host_words.extend(split_words(&env.get(name).unwrap_or_default()));
    }
    let own = toolkit.grammar.parse(&Vec::from_iter(options.other_flags().map(String::from)));
    for argument in toolkit.grammar.effective(&own.unwrap_or_default(), root, env) {
        let items = split_list(argument.value.as_deref().unwrap_or_default());
        if argument.is("--compiler-options") {
            host_words.extend(items.iter().flat_map(|item| split_words(item)));
        } else if NVCC_OPTIONS.iter().any(|option| argument.is(option)) {
            paths.extend(items.iter().map(|item| PathBuf::from(item.trim_matches('"'))));
        }
    }

    let mut words = host_words.iter().map(|word| word.trim_matches('"'));
    while let Some(word) = words.next() {
        match HOST_OPTIONS.iter().find_map(|option| word.strip_prefix(option)) {
            Some("") => paths.extend(words.next().map(PathBuf::from)),
            Some(joined) => paths.push(joined.trim_start().trim_matches('"').into()),
            None => {}
        }
    }
    paths
}
