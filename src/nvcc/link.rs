//! The device link of a group with separate compilation.

use std::path::{Path, PathBuf};

use super::alias::plain_name;
use super::steps::{StepTemplate, Tool};
use super::{Nvcc, dryrun, invocation, options_file};
use crate::arch::{ImageKind, Targets};
use crate::engine::graph::{Graph, Program};
use crate::error::{Error, IoContext, Result};
use crate::plan::{Context, GroupPlan, Product};
use crate::sys::digest::Digest;
use crate::sys::files::{children, file_name, write_if_changed};
use crate::sys::template::fill;
use crate::sys::text::after_each;

impl Nvcc<'_> {
    /// The step that links a group's `objects` for `targets`, into an object or a loadable fatbin.
    pub fn link(
        &self,
        group: &GroupPlan,
        targets: &Targets,
        objects: &[(&str, &Path)],
        product: Product,
        folder: PathBuf,
    ) -> Result<Graph> {
        let Context { toolkit, platform, env, root, .. } = self.context;
        let mut args = vec!["-dlink".to_owned()];
        if product == Product::Fatbin {
            // No host code refers to these kernels, and the linker must keep them all the same.
            args.extend(["-fatbin", "-Xnvlink=--ignore-host-info"].map(String::from));
        }
        args.extend(invocation::gencode(&Vec::from_iter(
            targets.images().filter(|(kind, _)| *kind == ImageKind::Cubin),
        )));
        args.extend(self.shortened(self.common_args(group.options())?)?);
        let mut tools = Vec::new();
        // The 13.0 wheel's nvcc looks for cudadevrt in a folder that does not exist.
        for lib_dir in toolkit.lib_dirs(platform, env) {
            args.push(format!("-L{}", self.aliases.recorded_folder(root, &lib_dir)?.display()));
            tools.extend(["libcudadevrt.a", "cudadevrt.lib"].map(|name| lib_dir.join(name)));
        }
        let cudadevrt =
            tools.iter().find(|file| file.ends_with("libcudadevrt.a") && file.is_file());
        if let Some(cudadevrt) = cudadevrt.filter(|_| product == Product::Object) {
            args.extend(self.own_runtime(group, cudadevrt)?);
        }
        let mut graph = Graph::new(folder, invocation::product_file(product, platform));
        std::fs::create_dir_all(&graph.folder.path).cannot("create", &graph.folder.path)?;
        for (index, (stem, object)) in objects.iter().enumerate() {
            let extension = object.extension().unwrap_or_default().to_string_lossy();
            let name = format!("{index}-{}.{extension}", plain_name(stem));
            std::fs::copy(object, graph.folder.join(&name)).cannot("copy", object)?;
            args.push(graph.folder.arg(&name));
            graph.given.push(name);
        }
        let template = self.template(group, format!("group `{}`", group.name), &graph.folder);
        if group.options().lto {
            args.extend(self.lto_args(&args, &template, &graph)?);
        }
        let prefix = graph.folder.arg("");
        let list = graph.folder.join("objects.txt");
        let save = |text: &str| write_if_changed(&list, text).map(|()| list.clone());
        let is_object = |arg: &str| arg.starts_with(&prefix);
        let args = options_file::shorten(args, platform, is_object, save)?;
        let call = self.dry_run(args, &template, &graph)?;
        let mut step = self.whole(Tool::Link, None, &call, &template, &graph);
        // nvlink notes its command in the cubin, with the folders that nvcc finds beside itself.
        if let Some(top) = self.program.ancestors().nth(2)
            && let Ok(inside) = self.program.strip_prefix(top)
        {
            step.program = Program::External(self.aliases.recorded_folder(root, top)?.join(inside));
        }
        step.depends_on.tools.extend(tools.into_iter().chain(toolkit.tool("nvlink")));
        graph.steps.push(step);
        Ok(graph)
    }

    /// nvcc's `-dlto` has nvlink load libnvvm from a folder that the wheels lack, and its choice
    /// cannot be overridden. There, nvlink gets what `-dlto` would add, with a folder that exists.
    fn lto_args(
        &self,
        args: &[String],
        template: &StepTemplate,
        graph: &Graph,
    ) -> Result<Vec<String>> {
        let root = self.context.toolkit.root();
        let libraries = children(&root.join("lib"));
        let libnvvm = libraries.iter().find(|file| file_name(file).starts_with("libnvvm.so."));
        let Some(libnvvm) = libnvvm.filter(|_| !root.join("nvvm/lib64").exists()) else {
            return Ok(vec!["-dlto".into()]);
        };
        let nvvm = self.aliases.arrange(libnvvm, "lib64/libnvvm.so")?;
        let nvlink = |extra: &[String]| {
            let text = self.dry_run([args, extra].concat(), template, graph)?.dry_run;
            let mut commands = dryrun::command_lines(&text).filter_map(shlex::split);
            let words =
                commands.find(|words| words.first().is_some_and(|word| word.ends_with("nvlink")));
            words.ok_or_else(|| Error::compile("nvcc's dry run of the device link has no nvlink"))
        };
        let plain = nvlink(&[])?;
        let with_lto = nvlink(&["-dlto".into()])?;
        let mut plain = plain.iter().peekable();
        let added = with_lto.iter().filter(|word| plain.next_if_eq(word).is_none());
        let quote = |word: &String| {
            if word.starts_with("-nvvmpath") {
                format!("-Xnvlink=-nvvmpath=\\\"{}\\\"", nvvm.display())
            } else {
                format!("-Xnvlink=\\\"{}\\\"", word.trim().replace(',', "\\,"))
            }
        };
        Ok(added.map(quote).collect())
    }

    /// Flags that keep this group's use of cudadevrt apart from other libraries'.
    fn own_runtime(&self, group: &GroupPlan, cudadevrt: &Path) -> Result<Vec<String>> {
        const PREFIX: &str = "__cudaRegisterLinkedBinary_";
        let archive = std::fs::read(cudadevrt).cannot("read", cudadevrt)?;
        let id = after_each(&archive, PREFIX.as_bytes())
            .find_map(|rest| rest.split(|&byte| byte == 0).next());
        let Some(id) = id else { return Ok(Vec::new()) };
        let shared = format!("{PREFIX}{}", String::from_utf8_lossy(id));
        let own = format!("gpu_build_{}", Digest::of_all([self.package, &group.name]).short());
        let text = fill(
            include_str!("../../templates/device-runtime.h"),
            &[("shared", &shared), ("own", &own)],
        );
        let header = self.aliases.file("device-runtime.h", &text)?;
        ["-include", &header.to_string_lossy()]
            .iter()
            .map(|flag| invocation::host_flag(flag, self.context.platform))
            .collect()
    }
}
