//! What a build for the prebuilt folder may be asked, and the record that is written after it.

use std::path::Path;

use super::fingerprint::Fingerprint;
use super::observe::{observed, platform_warning};
use super::package::Package;
use super::record::{Record, StoredKernels, TYPES_FILE};
use crate::arch::CudaVersion;
use crate::error::{Error, Result};
use crate::interface::Interfaces;
use crate::nvcc::group_inputs::Inputs;
use crate::plan::{Context, GroupPlan};
use crate::settings::pinned::Pinned;
use crate::settings::{Compress, Group, Output};
use crate::sys::files::write_if_changed;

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
    if group.output == Output::Fatbin {
        group.keys.compress.get_or_insert(Compress::Auto);
    }
    group
}

/// One group, whose files have been built into its own folder under the staged one.
pub(crate) struct Built<'a> {
    /// As the package has it, since users' builds compare the record with that.
    pub group: &'a Group,
    pub plan: &'a GroupPlan,
    pub inputs: &'a Inputs,
    /// `None` if only its types were read.
    pub kernels: Option<StoredKernels>,
    pub interfaces: &'a Interfaces,
}

impl Built<'_> {
    /// Adds its types and its record to `staged`, which is to become `folder`. Returns a warning.
    pub fn record(
        self,
        package: &Package<'_>,
        context: &Context<'_>,
        staged: &Path,
        folder: &Path,
    ) -> Result<Option<String>> {
        let group = self.group;
        let seen = observed(self.inputs, self.plan, context, package.generated)
            .map_err(|error| group.fault(error))?;
        let warning = platform_warning(&group.name, &seen, package.root);
        let fingerprint = Fingerprint::new(package, group, seen, folder)?;

        let own = staged.join(&group.name);
        if group.is_typed() {
            let json = serde_json::to_vec(self.interfaces)
                .map_err(|cause| Error::io(cause.to_string()))?;
            write_if_changed(&own.join(TYPES_FILE), json)?;
        }
        Record::new(context.toolkit, self.kernels, &own, fingerprint)?
            .write(staged, &group.name)?;
        Ok(warning)
    }
}
