//! nvcc's command lines. Both engines start from the same one.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::alias::plain_name;
use super::{Job, Nvcc, options_file};
use crate::arch::{Arch, CudaVersion, ImageKind};
use crate::error::{Error, Result};
use crate::plan::flags::Flag;
use crate::plan::{Context, GroupPlan, ModulePlan, Options, Product};
use crate::sys::digest::Digest;
use crate::sys::platform::Platform;
use crate::toolkit::host::CompilerKind;

/// The releases whose Thrust and CUB need `host-cccl.h` in a C++ file.
const CCCL_MISTAKES_HOST_FILES: Range<CudaVersion> =
    CudaVersion::new(13, 0)..CudaVersion::new(13, 5);

impl Nvcc<'_> {
    /// The source as nvcc gets it, and the arguments. Each path is in a form that nvcc can carry.
    /// `epilogue` is C++ that is compiled after the source's own text.
    pub fn compile_args(&self, job: &Job<'_>, epilogue: &str) -> Result<(String, Vec<String>)> {
        let Context { toolkit, platform, root, .. } = self.context;
        let module = job.module;
        let options = job.module.options();
        let has_device_code = job.product != Product::HostObject;
        let (mut source, link) = self.aliases.source(root, &module.source)?;
        let parent = module.source.parent().unwrap_or(Path::new(""));
        // Each folder that the compiler reads from, as it sees it and as the user knows it.
        let mut folders = Vec::new();

        let mut args = vec![String::from(match job.product {
            Product::Fatbin => "-fatbin",
            Product::Ptx(_) => "-ptx",
            Product::Cubin(_) => "-cubin",
            Product::Object | Product::HostObject => "-c",
        })];
        if has_device_code {
            args.push("-x=cu".into());
            if options.rdc {
                args.push("-rdc=true".into());
            }
        }
        args.extend(gencode(&job.images()));
        if !has_device_code && module.targets.is_empty() {
            args.extend(gencode(&Vec::from_iter(module.host_targets.images())));
        }
        for real in options.include_folders() {
            folders.push((self.aliases.folder(root, real)?, real.as_path()));
        }
        let mut seen_parent = link.clone().unwrap_or(parent.to_owned());
        if !epilogue.is_empty() {
            // nvcc can put text only before a source, so it gets a file that includes the source.
            let whole: PathBuf = root.join(&source).components().collect();
            if link.is_none() {
                seen_parent = whole.parent().unwrap_or(root).to_owned();
            }
            let name = format!("instances-of-{}.cu", plain_name(&module.stem));
            let text = format!("#include \"{}\"\n{epilogue}", whole.display());
            source = self.aliases.file(&name, &text)?;
        }
        folders.push((seen_parent, parent));
        let includes = options.include.iter().cloned().map(Flag::Include);
        let defines = options.defines.iter().cloned().map(Flag::Define);
        for flag in includes.chain(defines) {
            args.push(self.quote(&flag)?);
        }
        if !has_device_code && CCCL_MISTAKES_HOST_FILES.contains(&toolkit.release()) {
            // It comes before any header that the user's flags force in.
            let text = include_str!("../../templates/host-cccl.h");
            let header = self.aliases.file("host-cccl.h", text)?;
            args.extend(["-include".to_owned(), header.display().to_string()]);
        }
        args.extend(self.common_args(options)?);

        if has_device_code {
            args.extend(self.stable_name_args(job));
        }
        let highest = module.targets.archs().last().copied().or(job.product.arch());
        if let Some(highest) = highest.filter(|_| !options.arch_defines.is_empty()) {
            let header = self.aliases.file("arch-defines.h", &arch_header(options, highest))?;
            args.extend(["-include".to_owned(), header.display().to_string()]);
        }
        if self.context.host.kind == CompilerKind::Gcc {
            // Otherwise the depfile names a link's target, and a changed link goes unnoticed.
            args.push(host_flag("-fno-canonical-system-headers", platform)?);
        }
        if !platform.is_msvc() {
            args.extend(self.prefix_maps(folders, options)?);
        }
        let source = source.display().to_string();
        args.push(source.clone());
        Ok((source, self.shortened(args)?))
    }

    /// What makes a command long is its folders and defines, so those go to a file.
    pub(super) fn shortened(&self, args: Vec<String>) -> Result<Vec<String>> {
        let is_movable = |arg: &str| {
            let has_its_value = |flag| arg.strip_prefix(flag).is_some_and(|rest| !rest.is_empty());
            ["-I", "-D"].into_iter().any(has_its_value)
        };
        let save = |text: &str| self.aliases.file("options.txt", text);
        options_file::shorten(args, self.context.platform, is_movable, save)
    }

    /// A word that tells a source from all others in a program, and is the same on every machine.
    pub fn unique_word(&self, group: &GroupPlan, module: &ModulePlan) -> String {
        Digest::of_all([self.package, &group.name, &module.stem]).short().to_string()
    }

    /// Internal symbols hash the source's path, and a random number if nothing is external. These
    /// flags make both the same on every machine.
    fn stable_name_args(&self, job: &Job<'_>) -> Vec<String> {
        let name = [self.package, &job.group.name, &job.module.stem].map(plain_name).join("/");
        let mut args = Vec::new();
        for tool in ["cicc", "cudafe"] {
            args.push(format!("-X{tool}=--orig_src_path_name={name}.cu"));
        }
        if self.context.toolkit.grammar.knows("--frandom-seed") {
            args.push(format!("--frandom-seed={name}"));
        }
        args
    }

    /// What compiles and device links have in common.
    pub(super) fn common_args(&self, options: &Options) -> Result<Vec<String>> {
        // The list was chosen on purpose, so nvcc's reminder about old targets is only noise.
        let mut args = vec!["-Wno-deprecated-gpu-targets".to_owned()];
        for flag in options.host_flags.iter().cloned().map(Flag::Host).chain(options.flags.clone())
        {
            args.push(self.quote(&flag)?);
        }
        if !self.context.host.is_named_to_nvcc {
            args.extend(["-ccbin".to_owned(), self.host.display().to_string()]);
        }
        // Otherwise nvcc runs vcvars64.bat, which is slow, and sets up Visual Studio's default
        // toolset even where an older one was chosen.
        if self.context.host.kind == CompilerKind::Msvc && !self.msvc_folders().is_empty() {
            args.push("--use-local-env".into());
        }
        for folder in self.context.toolkit.extra_include_dirs() {
            args.push(format!(
                "-isystem={}",
                self.aliases.folder(self.context.root, &folder)?.display()
            ));
        }
        Ok(args)
    }

    fn quote(&self, flag: &Flag) -> Result<String> {
        let Context { root, platform, .. } = self.context;
        Ok(match flag {
            Flag::Define(define) if platform.is_msvc() => self.define_for_msvc(define)?,
            Flag::Define(define) => define_flag(define),
            Flag::Undefine(name) => format!("-U{name}"),
            Flag::Include(folder) => format!("-I{}", self.aliases.folder(root, folder)?.display()),
            Flag::Host(flag) => host_flag(flag, platform)?,
            Flag::Other(flag) => flag.clone(),
        })
    }

    /// nvcc and cmd.exe would each read quotes, backslashes, `%` and `&` in a value, and no escaping
    /// suits both. So such a define is made by a header.
    fn define_for_msvc(&self, define: &str) -> Result<String> {
        if define.chars().all(|c| c.is_ascii_alphanumeric() || "_=+-*/.:() ".contains(c)) {
            return Ok(format!("-D{define}"));
        }
        let header = self.aliases.file("define.h", &define_line(define))?;
        Ok(format!("--pre-include={}", header.display()))
    }

    /// Flags that keep `__FILE__`, which every assert holds, from depending on where things are.
    fn prefix_maps(
        &self,
        folders: Vec<(PathBuf, &Path)>,
        options: &Options,
    ) -> Result<Vec<String>> {
        let Context { toolkit, platform, root, .. } = self.context;
        let generated = |real: &Path| {
            Some(Path::new("out").join(root.join(real).strip_prefix(self.generated?).ok()?))
        };
        let pinned = |real: &Path| {
            options
                .pinned
                .iter()
                .find_map(|(top, name)| Some(Path::new(name).join(real.strip_prefix(top).ok()?)))
        };
        let renamed = folders.into_iter().filter_map(|(seen, real)| {
            let shown = generated(real)
                .or_else(|| pinned(real))
                .or((seen != real).then(|| real.to_owned()))?;
            Some((seen, shown))
        });
        let flag = |(seen, shown): (PathBuf, PathBuf)| {
            let shown = shown.join("").display().to_string().replace('=', "_");
            host_flag(&format!("-fmacro-prefix-map={}/={shown}", seen.display()), platform)
        };
        let toolkit = (self.aliases.folder(root, toolkit.root())?, "cuda".into());
        [toolkit].into_iter().chain(renamed).map(flag).collect()
    }
}

/// An explicit `-gencode` for every image.
pub(crate) fn gencode(images: &[(ImageKind, Arch)]) -> impl Iterator<Item = String> {
    images
        .iter()
        .map(|&(kind, arch)| format!("-gencode=arch=compute_{arch},code={}", arch.image(kind)))
}

/// nvcc removes one layer of backslashes and splits at commas; a shell then reads the rest inside
/// double quotes.
fn define_flag(define: &str) -> String {
    let escape = |c: char| match c {
        ',' | '"' => format!("\\{c}"),
        '\\' => r"\\\\".to_owned(),
        '$' | '`' => format!("\\\\{c}"),
        _ => c.to_string(),
    };
    format!("-D{}", define.chars().map(escape).collect::<String>())
}

/// nvcc pastes an `-Xcompiler` value into the shell command as it is, after its own unescaping.
pub(super) fn host_flag(flag: &str, platform: &Platform) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.:+@".contains(c);
    let quoted = match flag.chars().find(|&c| !is_plain(c)) {
        None => flag.to_owned(),
        Some(c) if platform.is_msvc() => {
            let message = format!(
                "the host flag {flag:?} contains {c:?}, which nvcc cannot carry on Windows"
            );
            return Err(Error::config(message)
                .help("give each flag as its own item, and use `include` and `defines`"));
        }
        Some(_) => format!("'{}'", flag.replace('\'', r"'\''")),
    };
    Ok(format!(
        "-Xcompiler={}",
        quoted.replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\"")
    ))
}

/// A header that gives each pass the defines of its target. The host pass counts as the highest
/// target, as it does for nvcc's own launch stubs.
fn arch_header(options: &Options, highest: Arch) -> String {
    let host = highest.number() * 10;
    let mut text = format!(
        "#ifdef __CUDA_ARCH__\n#define GPU_BUILD_ARCH __CUDA_ARCH__\n#else\n#define \
         GPU_BUILD_ARCH {host}\n#endif\n"
    );
    for (range, define) in &options.arch_defines {
        text +=
            &format!("#if {}\n{}#endif\n", range.condition("GPU_BUILD_ARCH"), define_line(define));
    }
    text + "#undef GPU_BUILD_ARCH\n"
}

/// The comment keeps a backslash at the value's end from continuing the line.
fn define_line(define: &str) -> String {
    let (name, value) = define.split_once('=').unwrap_or((define, "1"));
    format!("#define {name} {value} /**/\n")
}

/// The name of a product in its temporary folder.
pub(super) fn product_file(product: Product, platform: &Platform) -> &'static str {
    match product {
        Product::Fatbin => "out.fatbin",
        Product::Ptx(_) => "out.ptx",
        Product::Cubin(_) => "out.cubin",
        _ if platform.is_msvc() => "out.obj",
        _ => "out.o",
    }
}
