//! What a build for the prebuilt folder may be asked, and the record that is written after it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::download::Server;
use super::fingerprint::Fingerprint;
use super::library::{self, Needs};
use super::library_platform::LibraryPlatform;
use super::observe::{check_unchanged, observed, platform_warning};
use super::order::Order;
use super::package::Package;
use super::paths::{Spelling, texts_with_paths};
use super::private::{hidden, mentioned_folders};
use super::record::{Record, StoredKernels, StoredLibrary, TYPES_FILE};
use super::toolset::Toolset;
use super::variants;
use crate::arch::CudaVersion;
use crate::error::{Error, IoContext, Result};
use crate::host_object::stubs::LazyLibrary;
use crate::interface::Interfaces;
use crate::nvcc::group_inputs::Inputs;
use crate::plan::flags::Flag;
use crate::plan::{Context, GroupPlan};
use crate::settings::layer::{Layer, List};
use crate::settings::pinned::Pinned;
use crate::settings::variables::literal;
use crate::settings::{Compress, Group, Output};
use crate::sys::files::{file_name, write_if_changed};
use crate::sys::platform::Platform;

/// Refuses what would make kernels that suit only this machine.
pub(crate) fn check_portable(package: &Package<'_>, groups: &[Group]) -> Result<()> {
    for name in groups.iter().flat_map(|group| group.keys.headers.keys()) {
        let variable = Pinned::variable(name);
        if package.env.get(&variable).is_some() {
            let message = format!(
                "{variable} is set, and its folder may not hold the commit that the record would \
                 name"
            );
            return Err(Error::config(message).help("unset it"));
        }
    }
    if package.keys.archs.as_ref().is_some_and(|list| list.wants_native()) {
        let message = "`archs` has `native`, which means nothing on other people's machines";
        return Err(
            Error::config(message).help("name the targets, and keep `native` for `dev-archs`")
        );
    }
    Ok(())
}

/// Refuses host code that only this machine's processor is sure to run.
pub(crate) fn check_host_code(plan: &GroupPlan) -> Result<()> {
    for options in plan.module_options() {
        let in_flags = options.flags.iter().filter_map(|flag| match flag {
            Flag::Host(word) => Some(word),
            _ => None,
        });
        let mut words = options.host_flags.iter().chain(in_flags);
        let is_native =
            |word: &&String| word.contains("-march=native") || word.contains("-mcpu=native");
        if let Some(word) = words.find(is_native) {
            let message = format!(
                "the group `{}` has {word}, whose code may not run on other people's machines",
                plan.name
            );
            return Err(Error::config(message).help("remove it from the flags and from CXXFLAGS"));
        }
    }
    Ok(())
}

/// Fails if the files for `prebuilt-url` would have nowhere to go.
pub(crate) fn check_upload(package: &Package<'_>, order: &Order) -> Result<()> {
    let Some(url) = &package.keys.prebuilt_url else { return Ok(()) };
    Server::parse(url).map_err(|error| Error::from(error).within("`prebuilt-url`"))?;
    if order.takes_uploads || order.check || order.types_only {
        return Ok(());
    }
    Err(Error::config("with `prebuilt-url`, the kernels are kept outside the package")
        .help("add `--upload-dir DIR`, and upload what it then holds"))
}

/// Copies the variants of the record `name` and their files from `folder` to `staged`, so that they
/// stay as they are.
pub(crate) fn keep(name: &str, folder: &Path, staged: &Path) -> Result<()> {
    let mut files = Vec::new();
    for name in variants::names(folder, name) {
        files.push(Record::path(Path::new(""), &name));
        if let Ok(record) = Record::read(folder, &name) {
            files.extend(record.file_names().map(|file| Path::new(&name).join(file)));
        }
    }
    for file in files {
        let from = folder.join(&file);
        if from.exists() {
            write_if_changed(&staged.join(&file), fs::read(&from).cannot("read", &from)?)?;
        }
    }
    Ok(())
}

/// A build only leaves out a group that needs a newer toolkit, but the folder must have them all.
pub(crate) fn check_toolkit(groups: &[Group], release: CudaVersion) -> Result<()> {
    for group in groups {
        if let Some(needed) = group.keys.min_toolkit
            && needed > release
        {
            let error = Error::toolkit(format!("it needs CUDA {needed}, and this is {release}"));
            return Err(group.fault(error.help("prebuild with a newer toolkit")));
        }
    }
    Ok(())
}

/// The group as it is built for the folder, where size counts.
pub(crate) fn compressed(group: &Group) -> Group {
    let mut group = group.clone();
    if matches!(group.output, Output::Fatbin | Output::StaticLib) {
        group.keys.compress.get_or_insert(Compress::Auto);
    }
    group
}

/// The group with host flags that keep this machine's folders out of its code.
pub(crate) fn without_own_paths(package: &Package<'_>, group: &Group, host: &Platform) -> Group {
    let mut group = group.clone();
    if host.is_msvc() {
        return group;
    }
    // These follow `CXXFLAGS`, and come before the package's own flags.
    let mut flags = Vec::new();
    if group.output == Output::StaticLib {
        flags.extend(["-g0", "-fno-record-gcc-switches"].map(String::from));
    }
    // Every assert holds `__FILE__`. The last map that fits wins, and that is the innermost folder's.
    for folder in mentioned_folders(package, &texts_with_paths(&group, Spelling::Current)) {
        let shown = folder.display().to_string();
        if folder.is_dir() && !shown.contains(|c: char| c == '=' || c.is_control()) {
            flags.push(format!("-fmacro-prefix-map={shown}/="));
        }
    }
    let mut host_flags = List::default();
    for flag in flags {
        host_flags.layer(&literal(&flag).into());
    }
    group.keys.host_flags = host_flags.with(&group.keys.host_flags);
    group
}

/// nvcc writes absolute paths into line tables, and has no flag to map them.
fn line_table_warning(plan: &GroupPlan) -> Option<String> {
    const FLAGS: [&str; 6] =
        ["-lineinfo", "--generate-line-info", "-G", "--device-debug", "-g", "--debug"];
    let mut flags = plan.module_options().flat_map(|options| options.other_flags());
    let flag = flags.find(|flag| FLAGS.contains(flag))?;
    Some(format!(
        "the group `{}` is compiled with {flag}, so its files hold this machine's absolute paths",
        plan.name
    ))
}

/// One group, whose device code has been built into its own folder under the staged one.
pub(crate) struct Built<'a> {
    /// As the package has it, since users' builds compare the record with that.
    pub group: &'a Group,
    pub plan: &'a GroupPlan,
    pub inputs: &'a Inputs,
    /// `None` if only its types were read.
    pub kernels: Option<StoredKernels>,
    /// Set if the kernels are a static library. It may lie anywhere.
    pub archive: Option<&'a Path>,
    pub lazy: &'a [LazyLibrary],
    pub interfaces: &'a Interfaces,
}

/// Where a record and its files go.
pub(crate) struct Places<'a> {
    pub staged: &'a Path,
    /// The package's prebuilt folder, which `staged` is to become.
    pub folder: &'a Path,
    /// For the files that belong at `prebuilt-url`.
    pub uploads: &'a Path,
}

impl Built<'_> {
    /// Adds its types and its record to the staged folder. `host` is this machine. Returns warnings.
    pub fn record(
        mut self,
        package: &Package<'_>,
        context: &Context<'_>,
        host: &Platform,
        places: &Places<'_>,
    ) -> Result<Vec<String>> {
        let group = self.group;
        let seen = observed(self.inputs, self.plan, context, package.generated)
            .map_err(|error| group.fault(error))?;
        if let Some(began) = self.inputs.began {
            check_unchanged(&seen, package.root, began)?;
        }
        let conditions = seen.conditions(package, group, &context.platform.for_nvcc(host).triple);
        let mut name = group.name.clone();
        let mut warnings =
            Vec::from_iter(self.kernels.as_ref().and_then(|_| line_table_warning(self.plan)));
        let mut library = None;
        if group.output == Output::StaticLib && self.kernels.is_some() {
            name = LibraryPlatform::of(context.platform).record_name(&group.name);
            library = self.store_archive(&name, context, host, places.staged, &mut warnings)?;
            if library.is_none() && self.archive.is_some() {
                self.kernels = None;
            }
        } else if self.kernels.is_some() && package.keys.prebuilt_any_platform != Some(true) {
            warnings.extend(platform_warning(&group.name, &conditions));
        }
        let fingerprint = Fingerprint::new(package, group, &seen, places.folder)?;

        let own = places.staged.join(&name);
        if group.is_typed() {
            let json = serde_json::to_vec(self.interfaces)
                .map_err(|cause| Error::io(cause.to_string()))?;
            write_if_changed(&own.join(TYPES_FILE), json)?;
        }
        let mut record = Record::new(context.toolkit, self.kernels, &own, fingerprint, conditions)?;
        record.library = library;
        if package.keys.prebuilt_url.is_some() {
            record.host(&own, places.uploads)?;
        }
        record.write(places.staged, &name)?;
        Ok(warnings)
    }

    /// `None` if the archive may not be stored. A group that was left out has none, and no members.
    fn store_archive(
        &self,
        name: &str,
        context: &Context<'_>,
        host: &Platform,
        staged: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Option<StoredLibrary>> {
        let Context { platform, env, host: compiler, .. } = *context;
        let mut library = StoredLibrary {
            archive: String::new(),
            members: BTreeMap::new(),
            host_flags: library::host_flags(platform, host, env)
                .iter()
                .map(|it| hidden(it))
                .collect(),
            needs: Default::default(),
            toolset: Toolset::of(&compiler.path),
            lazy: self.lazy.to_vec(),
        };
        let Some(path) = self.archive else { return Ok(Some(library)) };
        let archive = fs::read(path).cannot("read", path)?;
        if library::has_device_runtime(&archive) {
            return Ok(None);
        }
        if !platform.is_msvc() {
            let needs = Needs::of(&archive, &compiler.path, &compiler.flags)
                .map_err(|error| self.group.fault(error))?;
            warnings.extend(needs.warning(name));
            library.needs = needs.names();
        }
        for module in self.plan.modules.iter().filter(|module| !module.compiles.is_empty()) {
            library.members.insert(module.stem.clone(), module.targets.images().collect());
        }
        library.archive = file_name(path).to_owned();
        write_if_changed(&staged.join(name).join(&library.archive), archive)?;
        Ok(Some(library))
    }
}
