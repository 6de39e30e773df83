//! Compiles, device-links and verifies. All of it stays in the temporary folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::trials::Trials;
use super::verified::Verified;
use super::verify::{self, ImageTarget};
use crate::arch::{Arch, Gpu, ImageKind};
use crate::engine::schedule::Pool;
use crate::engine::{Engine, StepRecord};
use crate::error::Result;
use crate::interface::Interfaces;
use crate::introspect::{self, Instances};
use crate::nvcc::alias::Aliases;
use crate::nvcc::compile::{Remarks, product_path};
use crate::nvcc::group_inputs::Inputs;
use crate::nvcc::kernels::{self, KernelsByTarget};
use crate::nvcc::{Job, Nvcc};
use crate::parts;
use crate::plan::{Context, GroupPlan, ModulePlan, Product};
use crate::settings::Output;

/// A source with families, and the target that their templates are read for.
type Templated<'a> = (&'a GroupPlan, &'a ModulePlan, Arch);

#[derive(Default)]
pub(super) struct Compilation<'a> {
    pub files: Vec<Verified<'a>>,
    /// For each group whose types were read.
    pub interfaces: BTreeMap<String, Interfaces>,
    pub steps: Vec<StepRecord>,
    pub remarks: Vec<(&'a GroupPlan, &'a ModulePlan, Remarks)>,
}

impl Compilation<'_> {
    /// All that was read for the group of this name.
    pub fn inputs(&self, group: &str, aliases: &Aliases) -> Inputs {
        let steps =
            Vec::from_iter(self.steps.iter().filter(|record| record.step.label.group == group));
        let own_remarks = self.remarks.iter().filter(|(own, ..)| own.name == group);
        let named = own_remarks.flat_map(|(_, _, remarks)| &remarks.files);
        Inputs::new(&steps, named, aliases)
    }
}

pub(super) struct SourceCompiler<'a> {
    pub context: &'a Context<'a>,
    pub nvcc: &'a Nvcc<'a>,
    pub pool: &'a Pool,
    /// Each graph of steps gets a folder under this one.
    pub work: &'a Path,
    /// The GPUs for whose own targets the kernels are to be listed.
    pub required: &'a [Gpu],
}

/// A file that nvcc made, and that nothing has looked into yet.
struct Unverified<'a> {
    group: &'a GroupPlan,
    /// `None` for the result of a device link.
    module: Option<&'a ModulePlan>,
    product: Product,
    file: PathBuf,
    /// The images that it must hold.
    asked: Vec<ImageTarget>,
}

impl SourceCompiler<'_> {
    /// Makes every file of these groups, and reads their types.
    pub fn run<'a>(
        &self,
        groups: &[&'a GroupPlan],
        engine: &mut Engine<'_>,
    ) -> Result<Compilation<'a>> {
        let mut compiled = Compilation::default();
        let instances = self.instances(groups, engine, &mut compiled)?;
        let mut files = self.compile_sources(groups, &instances, engine, &mut compiled)?;
        let linked = self.link(groups, &files, engine, &mut compiled)?;
        files.extend(linked);
        compiled.files = self.pool.map(&files, |_, file| self.verify(file))?;
        let Self { nvcc, work, required, .. } = *self;
        Trials { nvcc, engine, work, instances: &instances, steps: &mut compiled.steps }
            .run(&mut compiled.files, required)?;
        Ok(compiled)
    }

    /// Types are read in the same run of the engine, so that both kinds of work fill the cores.
    fn compile_sources<'a>(
        &self,
        groups: &[&'a GroupPlan],
        instances: &BTreeMap<(&str, &str), Instances>,
        engine: &mut Engine<'_>,
        compiled: &mut Compilation<'a>,
    ) -> Result<Vec<Unverified<'a>>> {
        let none = Instances::default();
        let mut compiles = Vec::new();
        let mut typings = Vec::new();
        for &group in groups {
            for module in &group.modules {
                if !module.compiles.is_empty() {
                    compiles.push((group, module, None));
                }
                if let Some(typing) = &module.typing {
                    typings.push((group, module, Some(typing)));
                }
            }
        }
        let graphs = [compiles, typings].concat();

        let nvcc = self.nvcc;
        let folder = |index: usize| self.work.join(index.to_string());
        let large_tools = self.context.toolkit.tools(&["cicc", "ptxas"]);
        let results = engine.run(&graphs, &large_tools, |index, &(group, module, typing)| {
            let instances = instances.get(&(&*group.name, &*module.stem)).unwrap_or(&none);
            if let Some(typing) = typing {
                return introspect::graph(nvcc, group, module, typing, instances, folder(index));
            }
            let (compile, remarks) = nvcc.compile(group, module, &instances.code, folder(index))?;
            let graph = if module.options().incremental {
                parts::graph(compile, &instances.templates())?
            } else {
                compile.whole()
            };
            Ok((graph, remarks))
        });
        let results =
            results.map_err(|error| introspect::name_instances(error, instances.values()))?;

        let mut files = Vec::new();
        for (index, (finished, remarks)) in results.into_iter().enumerate() {
            let (group, module, typing) = graphs[index];
            if typing.is_some() {
                let interfaces = compiled.interfaces.entry(group.name.clone()).or_default();
                interfaces.insert(module.stem.clone(), introspect::load(&finished.product)?);
            } else {
                for &product in &module.compiles {
                    let job = Job { group, module, product };
                    let file = folder(index).join(product_path(&job, self.context.platform));
                    files.push(Unverified {
                        group,
                        module: Some(module),
                        product,
                        file,
                        asked: job.images(),
                    });
                }
            }
            compiled.steps.extend(finished.steps);
            compiled.remarks.push((group, module, remarks));
        }
        Ok(files)
    }

    /// What their families add to sources, by group and stem. That takes each template's
    /// parameters, so those are read before anything is compiled.
    fn instances<'a>(
        &self,
        groups: &[&'a GroupPlan],
        engine: &mut Engine<'_>,
        compiled: &mut Compilation<'a>,
    ) -> Result<BTreeMap<(&'a str, &'a str), Instances>> {
        let mut sources = Vec::new();
        for &group in groups {
            for module in group.modules.iter().filter(|module| !module.families.is_empty()) {
                let built =
                    module.targets.archs().last().filter(|_| !module.compiles.is_empty()).copied();
                let arch = module.typing.as_ref().map(|typing| typing.highest).or(built);
                sources.extend(arch.map(|arch| (group, module, arch)));
            }
        }
        let each = self.read_templates(&sources, "templates", engine, compiled)?;

        // A macro in a default may have another value on each target.
        let mut others = Vec::new();
        for (&(group, module, read), instances) in sources.iter().zip(&each) {
            let mut archs = module.targets.archs();
            archs.extend(module.typing.iter().flat_map(|typing| &typing.targets).map(|one| one.0));
            archs.retain(|&arch| instances.copies_head && arch != read);
            others.extend(archs.into_iter().map(|arch| (group, module, arch)));
        }
        let key = |&(group, module, _): &Templated<'a>| (&*group.name, &*module.stem);
        let all = BTreeMap::from_iter(sources.iter().map(key).zip(each));
        let again = self.read_templates(&others, "other-templates", engine, compiled)?;
        for (source @ (_, module, arch), instances) in others.iter().zip(again) {
            let same = all[&key(source)].check_same(&instances, *arch);
            same.map_err(|error| error.within(module.source.display()))?;
        }
        Ok(all)
    }

    fn read_templates<'a>(
        &self,
        sources: &[Templated<'a>],
        folder: &str,
        engine: &mut Engine<'_>,
        compiled: &mut Compilation<'a>,
    ) -> Result<Vec<Instances>> {
        let results = engine.run(sources, &[], |index, &(group, module, arch)| {
            let job = Job { group, module, product: Product::Ptx(arch) };
            let folder = self.work.join(format!("{folder}-{index}"));
            Ok((introspect::templates_graph(self.nvcc, &job, arch, folder)?, ()))
        })?;
        let mut all = Vec::new();
        for (&(group, module, _), (finished, ())) in sources.iter().zip(results) {
            let unique = self.nvcc.unique_word(group, module);
            all.push(introspect::instances(&finished.product, module, &unique)?);
            compiled.steps.extend(finished.steps);
        }
        Ok(all)
    }

    /// Runs the device link of each group that has one, on its objects among `files`.
    fn link<'a>(
        &self,
        groups: &[&'a GroupPlan],
        files: &[Unverified<'a>],
        engine: &mut Engine<'_>,
        compiled: &mut Compilation<'a>,
    ) -> Result<Vec<Unverified<'a>>> {
        let links =
            Vec::from_iter(groups.iter().filter_map(|&group| Some((group, group.device_link()?))));
        let results = engine.run(&links, &[], |index, &(group, targets)| {
            let product =
                if group.output == Output::Fatbin { Product::Fatbin } else { Product::Object };
            let folder = self.work.join(format!("link-{index}"));
            let graph = self.nvcc.link(group, targets, &objects(group, files), product, folder)?;
            Ok((graph, product))
        })?;

        let mut linked = Vec::new();
        for ((group, targets), (finished, product)) in links.into_iter().zip(results) {
            // A device link makes no PTX.
            let asked = targets.images().filter(|(kind, _)| *kind == ImageKind::Cubin).collect();
            linked.push(Unverified { group, module: None, product, file: finished.product, asked });
            compiled.steps.extend(finished.steps);
        }
        Ok(linked)
    }

    fn verify<'a>(&self, made: &Unverified<'a>) -> Result<Verified<'a>> {
        let Unverified { group, module, product, .. } = *made;
        let Context { toolkit, env, .. } = *self.context;
        let name = Verified::name(group, module);
        let file = made.file.clone();
        let (inventory, checker) = verify::artifact(&file, &name, &made.asked, toolkit, env)?;
        let kernels = kernels::read(&file);
        let host_symbols =
            Verified::read_symbols(group, &file).map_err(|error| error.within(&name))?;
        Ok(Verified {
            group,
            module,
            name,
            product,
            file,
            kernels,
            unlisted_kernels: KernelsByTarget::new(),
            inventory,
            checker,
            host_symbols,
        })
    }
}

/// The inputs of a group's device link, each with the stem of its source.
fn objects<'a>(group: &GroupPlan, files: &'a [Unverified<'_>]) -> Vec<(&'a str, &'a Path)> {
    let mut objects = Vec::new();
    for made in files {
        let is_input = made.group.name == group.name && made.product == Product::Object;
        if is_input && let Some(module) = made.module {
            objects.push((module.stem.as_str(), made.file.as_path()));
        }
    }
    objects
}
