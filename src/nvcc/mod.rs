//! Turns a plan's compiles into graphs of steps, by asking nvcc what it would do.

pub(crate) mod alias;
pub mod depfile;
pub(crate) mod diagnostics;
pub mod dryrun;
mod graph;
mod invocation;
pub(crate) mod kernels;
mod link;
pub(crate) mod lower;
mod passes;
mod search;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use self::alias::{Aliases, plain_name};
use crate::arch::{Arch, ImageKind};
use crate::engine::graph::{Graph, Label};
use crate::error::Result;
use crate::plan::{Context, GroupPlan, ModulePlan, Product};
use crate::sys::digest::Digest;
use crate::sys::files::children;
use crate::sys::text::choice;
use crate::toolkit::host::Family;

/// Variables whose effect shows in nvcc's dry run.
const SEEN_IN_DRY_RUN: [&str; 11] = [
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "PTXAS_FLAGS",
    "CUDAFE_FLAGS",
    "NVVM_FLAGS",
    "OCG_FLAGS",
    "NVLINK_FLAGS",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "LIBRARIES",
    "NVCC_CCBIN",
];
/// Variables that the tools read for themselves.
const READ_BY_TOOLS: [&str; 11] = [
    "NV_NVVM_VERSION",
    "LIBNVVM_NVVM_VERSION",
    "SOURCE_DATE_EPOCH",
    "GCC_EXEC_PREFIX",
    "COMPILER_PATH",
    "CCC_OVERRIDE_OPTIONS",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "C_INCLUDE_PATH",
    "INCLUDE",
    "CL",
];

/// Who runs nvcc's steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    /// We do, as one graph.
    Graph,
    /// nvcc does, one file at a time: the reference.
    Nvcc,
}

impl Engine {
    pub fn from_env(env: &crate::sys::env::Env) -> Result<Self> {
        let chosen = env
            .get("GPU_BUILD_ENGINE")
            .map(|name| choice(&name, &[("graph", Self::Graph), ("nvcc", Self::Nvcc)]));
        chosen.unwrap_or(Ok(Self::Graph)).map_err(|error| error.within("GPU_BUILD_ENGINE"))
    }
}

/// One call of nvcc on one source.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub group: &'a GroupPlan,
    pub module: &'a ModulePlan,
    pub product: Product,
}

impl Job<'_> {
    /// The images that its product must hold.
    pub fn images(&self) -> Vec<(ImageKind, Arch)> {
        let targets = &self.module.targets;
        match self.product {
            Product::Ptx(arch) => vec![(ImageKind::Ptx, arch)],
            Product::Cubin(arch) => vec![(ImageKind::Cubin, arch)],
            // The link makes the cubins. The PTX keeps later GPUs working, and names the kernels.
            Product::Object if self.module.options.lto => {
                let lto = targets.cubin.iter().map(|&arch| (ImageKind::Lto, arch));
                lto.chain(targets.archs().into_iter().map(|arch| (ImageKind::Ptx, arch))).collect()
            }
            _ => targets.images().collect(),
        }
    }
}

/// nvcc, set up for one build.
pub(crate) struct Nvcc<'a> {
    context: &'a Context<'a>,
    aliases: &'a Aliases,
    engine: Engine,
    program: PathBuf,
    host: PathBuf,
    env: Vec<(OsString, OsString)>,
    variables: Digest,
    /// The package's name and version, which stand in for its folder in symbol names.
    package: &'a str,
    /// The folder of generated sources, whose path must not reach the output.
    generated: Option<&'a Path>,
    prober: search::Prober,
    /// Each file that went to plain nvcc though the graph engine was asked for, and why.
    pub fallbacks: Mutex<Vec<(String, String)>>,
    /// nvcc's own warnings.
    pub remarks: Mutex<Vec<String>>,
}

impl<'a> Nvcc<'a> {
    pub fn new(
        context: &'a Context<'a>,
        aliases: &'a Aliases,
        engine: Engine,
        package: &'a str,
        generated: Option<&'a Path>,
    ) -> Result<Self> {
        SEEN_IN_DRY_RUN.iter().for_each(|name| context.env.track(name));
        Ok(Self {
            context,
            aliases,
            engine,
            program: aliases.program(&context.toolkit.nvcc)?,
            host: aliases.program(&context.host.path)?,
            env: context.host.env.clone(),
            variables: Digest::of_all(
                READ_BY_TOOLS.map(|name| context.env.get(name).unwrap_or_default()),
            ),
            package,
            generated,
            prober: search::Prober::default(),
            fallbacks: Mutex::default(),
            remarks: Mutex::default(),
        })
    }

    /// The steps that make `job`'s product, which is the graph's first, in `folder`.
    pub fn compile(&self, job: &Job<'_>, folder: PathBuf) -> Result<Graph> {
        let (source, args) = self.compile_args(job)?;
        let target = match job.product {
            Product::Ptx(arch) | Product::Cubin(arch) => Some(arch.to_string()),
            _ => None,
        };
        let label = Label {
            group: job.group.name.clone(),
            subject: job.module.source.display().to_string(),
            action: "",
            target,
        };
        self.compile_graph(job, label, &source, args, folder)
    }

    /// The source as nvcc gets it, and the arguments.
    fn compile_args(&self, job: &Job<'_>) -> Result<(String, Vec<String>)> {
        let Context { toolkit, platform, root, .. } = *self.context;
        let (module, options) = (job.module, &*job.module.options);
        let (source, link) = self.aliases.source(root, &module.source)?;
        let include: Vec<PathBuf> = options
            .include
            .iter()
            .map(|folder| self.aliases.folder(root, folder))
            .collect::<Result<_>>()?;
        let mut extra = vec!["-ccbin".to_owned(), self.host.display().to_string()];

        if job.product != Product::HostObject {
            // Internal symbols hash the source's path, and a random number if nothing is external.
            let name = [self.package, &job.group.name, &module.stem].map(plain_name).join("/");
            extra.extend(
                ["-Xcicc", "-Xcudafe"].map(|tool| format!("{tool}=--orig_src_path_name={name}.cu")),
            );
            extra.extend(toolkit.knows("--frandom-seed").then(|| format!("--frandom-seed={name}")));
        }
        if let Some(&highest) =
            module.targets.archs().last().filter(|_| !options.arch_defines.is_empty())
        {
            let header =
                self.aliases.file("arch-defines.h", &invocation::arch_header(options, highest))?;
            extra.extend(["-include".to_owned(), header.display().to_string()]);
        }
        if self.context.host.family == Family::Gcc {
            // Otherwise its depfile names a link's target, and a turned link goes unnoticed.
            extra.push(invocation::host_flag("-fno-canonical-system-headers", platform)?);
        }
        if !platform.is_msvc() {
            // `__FILE__`, which every assert holds, must not depend on where things are.
            let mut places =
                vec![(self.aliases.folder(root, toolkit.root())?, PathBuf::from("cuda"))];
            let parent = module.source.parent().unwrap_or(Path::new(""));
            let used = include.iter().zip(options.include.iter().map(PathBuf::as_path));
            let used: Vec<(&Path, &Path)> = used
                .map(|(seen, real)| (seen.as_path(), real))
                .chain([(link.as_deref().unwrap_or(parent), parent)])
                .collect();
            for (seen, real) in used {
                let generated = self.generated.and_then(|out| {
                    Some(Path::new("out").join(root.join(real).strip_prefix(out).ok()?))
                });
                places.extend(
                    generated
                        .or((seen != real).then(|| real.to_owned()))
                        .map(|shown| (seen.to_owned(), shown)),
                );
            }
            for (seen, shown) in places {
                let shown = shown.join("").display().to_string().replace('=', "_");
                extra.push(invocation::host_flag(
                    &format!("-fmacro-prefix-map={}/={shown}", seen.display()),
                    platform,
                )?);
            }
        }
        let (source, include) = (
            source.display().to_string(),
            Vec::from_iter(include.iter().map(|folder| folder.display().to_string())),
        );
        let compile = invocation::Compile {
            product: job.product,
            images: &job.images(),
            options,
            include: &include,
            extra: &extra,
            source: &source,
        };
        Ok((source.clone(), compile.args(platform)?))
    }

    /// The large programs, which the first steps will want hashed.
    pub fn heavy_tools(&self) -> Vec<PathBuf> {
        ["cicc", "ptxas"].iter().filter_map(|name| self.context.toolkit.tool(name)).collect()
    }

    fn libdevice(&self, folder: Option<&str>) -> Vec<PathBuf> {
        children(
            &folder
                .map_or_else(|| self.context.toolkit.root().join("nvvm/libdevice"), PathBuf::from),
        )
    }

    /// The environment of a step in `folder`; tools put their own temporary files beside it.
    fn step_env(
        &self,
        folder: &Path,
        set_by_nvcc: &[(String, String)],
    ) -> Arc<Vec<(OsString, OsString)>> {
        let temp = ("TMPDIR".into(), folder.parent().unwrap_or(folder).into());
        let set = set_by_nvcc.iter().map(|(name, value)| (name.into(), value.into()));
        Arc::new(self.env.iter().cloned().chain(set).chain([temp]).collect())
    }
}
