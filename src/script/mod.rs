//! A build inside a build script: the manifest going in; bindings and Cargo's lines coming out.

pub mod builder;
pub mod cargo;
mod editor;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::bindings::{self, Built};
use crate::build::json::Json;
use crate::build::report::Report;
use crate::build::{Controls, Done, Request};
use crate::device::fatbin::Image;
use crate::engine::Progress;
use crate::engine::headers::{HeaderTracker, Reads};
use crate::error::{Error, Result};
use crate::nvcc::inputs::named_files;
use crate::plan::{self, Context, Plan, link};
use crate::script::cargo::{Directives, Script};
use crate::script::watch::Watch;
use crate::settings::{Config, manifest};
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::sync::Locked;
use crate::sys::text::join;
use crate::toolkit::installed;

/// Our folder inside `OUT_DIR`.
pub const FOLDER: &str = "gpu-build";
/// A list of reports, one for each build in the script.
pub const REPORT_FILE: &str = "reports.json";
/// The entries for the script's sources.
pub const COMMANDS_FILE: &str = "compile_commands.json";
/// Names a file to which a script appends its progress, for `cargo gpu-build`.
pub const PROGRESS_VARIABLE: &str = "GPU_BUILD_PROGRESS_FILE";
/// Set for rustc by a script that wrote a report. Without it, one in `OUT_DIR` is a leftover.
pub const REPORT_VARIABLE: &str = "GPU_BUILD_HAS_REPORT";
/// The line in the progress file which says that the settings, not the sources, are at fault.
pub const USAGE_FAULT: &str = "usage";

/// What this script has built so far. It may build several times, and has one set of files.
#[derive(Default)]
struct Accumulated {
    groups: BTreeMap<String, String>,
    reports: Vec<String>,
    commands: Vec<Json>,
    images: Vec<Image>,
}

static SO_FAR: Mutex<Option<Accumulated>> = Mutex::new(None);

/// Builds the manifest's groups with `overlay` on top; if `overlay` has a group, only that one.
pub(crate) fn run(overlay: &Config, controls: &Controls) -> Result<Report> {
    let env = &Env::current();
    build(overlay, controls, env).inspect_err(|error| {
        if let Some(mut file) = progress_file(env).filter(|_| error.is_usage()) {
            let _ = writeln!(file, "{USAGE_FAULT}");
        }
    })
}

fn build(overlay: &Config, controls: &Controls, env: &Env) -> Result<Report> {
    let script = &Script::from_env(env)?;
    let mut config = manifest::read(&script.root.join("Cargo.toml"))?;
    if !overlay.groups.is_empty() {
        config.groups.retain(|name, _| overlay.groups.contains_key(name));
    }
    let config = &config.with(overlay);
    let listings = &plan::list(config, &script.root, env)?;
    if let Some(twice) = listings.iter().find(|l| {
        SO_FAR.locked().as_ref().is_some_and(|so_far| so_far.groups.contains_key(&l.name))
    }) {
        return Err(Error::config(format!("the group `{}` is built twice", twice.name))
            .help("give each call to `compile` its own name"));
    }
    let controls = &Controls {
        progress: controls.progress.clone().or_else(|| progress(env, &script.name)),
        ..controls.clone()
    };
    let out_dir = &script.out_dir.join(FOLDER);
    let earlier = &SO_FAR.locked().get_or_insert_default().images.clone();
    let request = Request {
        config,
        listings,
        env,
        root: &script.root,
        platform: &script.platform,
        out_dir,
        script: Some(script),
        controls,
        earlier,
    };

    let mut output = Output {
        request: &request,
        script,
        directives: Directives::default(),
        watch: Watch::default(),
        commands: Vec::new(),
    };
    output.watch.files.insert("Cargo.toml".into());
    for listing in listings {
        output.watch.files.extend(listing.sources.files.iter().cloned());
        output.watch.source_folders.extend(listing.sources.folders.iter().cloned());
    }
    output.export_includes()?;
    if env.switch("GPU_BUILD_SKIP")? | env.get("DOCS_RS").is_some() {
        listings.iter().for_each(|listing| output.directives.group(&listing.name, true));
        let warnings = vec!["CUDA kernels were not compiled, since GPU_BUILD_SKIP or DOCS_RS is set: this build only type-checks".into()];
        return output.finish(
            bindings::info(None),
            None,
            Report { warnings, ..Report::default() },
            &[],
        );
    }

    let (toolkit, host, nvcc_platform) = crate::build::tools(&request)?;
    let context = Context {
        toolkit: &toolkit,
        host: &host,
        platform: &script.platform,
        env,
        root: &script.root,
        debug: script.debug,
        outside_list: true,
    };
    let plan = plan::plan(config, listings, &context)?;
    // A missing library is reported before the long part.
    let built = listings.iter().zip(&plan.groups).filter(|(_, group)| group.is_built());
    let libraries: Vec<Vec<link::Library>> = built
        .map(|(listing, group)| link::libraries(&listing.settings, group, &context))
        .collect::<Result<_>>()?;
    let done =
        crate::build::build(&request, &Context { platform: &nvcc_platform, ..context }, &plan)?;

    done.archives.iter().for_each(|name| output.directives.archive(out_dir, name));
    libraries
        .iter()
        .flatten()
        .try_for_each(|library| output.directives.library(library, &out_dir.join(".lib")))?;
    output.describe(&plan, &context, &done)?;
    output.finish(
        bindings::info(Some((toolkit.release(), &plan.selection.targets))),
        Some(&done.built),
        done.report,
        &done.reads,
    )
}

/// What a script hands to Cargo and to the crate, as it is gathered.
struct Output<'a> {
    request: &'a Request<'a>,
    script: &'a Script,
    directives: Directives,
    watch: Watch,
    commands: Vec<Json>,
}

impl Output<'_> {
    fn export_includes(&mut self) -> Result<()> {
        let Request { config, env, root, .. } = *self.request;
        if config.export_include.is_empty() {
            return Ok(());
        }
        if !self.script.has_links_key {
            return Err(Error::config("`export-include` needs a `links` key").help(
                "add `links = \"NAME\"` to [package]; dependants then get DEP_NAME_INCLUDE",
            ));
        }
        let folders = plan::include_dirs(config.export_include.iter(), root, env)?;
        let list = std::env::join_paths(folders.iter().map(|folder| root.join(folder)));
        let list = list.map_err(|cause| {
            Error::config(format!("`export-include`: {cause}")).help("rename the folder")
        })?;
        self.directives.add("include", list.to_string_lossy());
        Ok(())
    }

    /// Records the facts of a finished build, and all that it depended on.
    fn describe(&mut self, plan: &Plan, context: &Context<'_>, done: &Done) -> Result<()> {
        plan.groups.iter().for_each(|group| self.directives.group(&group.name, group.is_built()));
        self.directives.add("archs", &plan.selection.targets);
        self.directives.add("toolkit_version", context.toolkit.release());
        self.directives.add("toolkit_root", context.toolkit.root().display());

        let watch = &mut self.watch;
        watch
            .files
            .extend(context.toolkit.witnesses().into_iter().chain([context.host.path.clone()]));
        watch.written.extend(
            crate::engine::store::Store::shared(context.env)?
                .map(|store| store.location().to_owned()),
        );
        // `update-alternatives` may turn the compiler's link to an older file; its folder shows that.
        let link = std::fs::read_link(&context.host.path).unwrap_or_default();
        watch.files.extend(
            link.parent()
                .filter(|folder| *folder == Path::new("/etc/alternatives"))
                .map(Path::to_owned),
        );
        if crate::toolkit::discover::named(context.env).is_none() {
            watch
                .expected
                .extend(installed::folder(context.env).map(|folder| installed::stamp(&folder)));
        }
        let (mut named, mut folders) = (Vec::new(), Vec::new());
        for module in plan.groups.iter().flat_map(|group| &group.modules) {
            let flags = [module.options.flags.as_slice(), &module.options.host_flags].concat();
            named.extend(named_files(&flags, "\0", context.root));
            folders.extend_from_slice(&module.options.include);
            folders.extend(module.source.parent().map(Path::to_owned));
        }
        watch.files.extend(named);
        watch.header_folders.extend(folders);
        let shared: BTreeSet<&str> = done.reads.iter().map(|reads| &*reads.shared).collect();
        let local = done.reads.iter().flat_map(|reads| &reads.local).map(Path::new);
        watch.header_folders.extend(local.clone().filter_map(Path::parent).map(Path::to_owned));
        let system: BTreeSet<&str> = shared.into_iter().flat_map(str::lines).collect();
        watch.files.extend(local.chain(system.into_iter().map(Path::new)).map(Path::to_owned));

        let support = self.request.out_dir.join(".editor");
        editor::STAND_INS
            .iter()
            .try_for_each(|(name, text)| write_if_changed(&support.join(name), text))?;
        self.commands = editor::entries(plan, context, &support);
        Ok(())
    }

    fn finish(
        mut self,
        info: String,
        built: Option<&[Vec<Built>]>,
        mut report: Report,
        reads: &[Reads],
    ) -> Result<Report> {
        let Request { config, listings, env, root, out_dir, .. } = *self.request;
        report.package = Some(self.script.name.clone());
        let links = out_dir.join(format!(".expected-{}", listings[0].name));
        report.warnings.extend(self.watch.tell(&mut self.directives, self.script, &links, || {
            HeaderTracker::new(root).first_names(reads)
        }));
        report.warnings.iter().for_each(|warning| self.directives.warn(warning));

        let mut so_far = SO_FAR.locked();
        let so_far = so_far.get_or_insert_default();
        for (index, listing) in listings.iter().enumerate() {
            let text = bindings::group(
                listing,
                built.map(|built| built[index].as_slice()),
                self.script,
                config.link_section != Some(false),
            );
            so_far.groups.insert(listing.name.clone(), text);
        }
        for module in report.artifacts.iter().flat_map(|artifact| &artifact.inventory.modules) {
            so_far.images.extend_from_slice(&module.images);
        }
        so_far.reports.push(report.to_json());
        so_far.commands.append(&mut self.commands);
        write_if_changed(
            &self.script.out_dir.join("gpu_build.rs"),
            info + &join(so_far.groups.values(), ""),
        )?;
        write_if_changed(
            &out_dir.join(COMMANDS_FILE),
            Json::List(so_far.commands.clone()).to_string(),
        )?;
        // Its time tells `cargo gpu-build` that the script ran.
        let _ = std::fs::remove_file(out_dir.join(REPORT_FILE));
        write_if_changed(&out_dir.join(REPORT_FILE), format!("[{}]", so_far.reports.join(",")))?;
        self.directives.add("rustc-env", format!("{REPORT_VARIABLE}=1"));
        self.directives.print(env);
        Ok(report)
    }
}

/// Cargo holds a script's output back until it ends, so progress goes through a file.
fn progress_file(env: &Env) -> Option<File> {
    File::options().append(true).open(env.untracked(PROGRESS_VARIABLE)?).ok()
}

fn progress(env: &Env, package: &str) -> Option<Arc<Progress>> {
    let (file, package) = (progress_file(env)?, package.to_owned());
    Some(Arc::new(move |done, total, step: &str| {
        _ = (&file).write_all(format!("{done}\t{total}\t{package}: {step}\n").as_bytes())
    }))
}
