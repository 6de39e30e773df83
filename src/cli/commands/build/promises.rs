//! What only the build command knows of a final file: its `min-driver`, and how Cargo runs it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cargo_metadata::{DependencyKind, Metadata};

use crate::cli::judge::Judged;
use crate::device::compat::Driver;
use crate::error::Error;
use crate::pipeline::report::Report;
use crate::program::When;
use crate::program::needs::Source;
use crate::sys::files::resolve;
use crate::sys::text::join;

/// An error if the `min-driver` of `package` is too old for one of its files.
pub fn check_min_driver(
    package: &str,
    file: &Judged,
    reports: &[Report],
    workspace: &Metadata,
) -> Option<Error> {
    let driver = min_driver(package, reports, workspace, &mut BTreeSet::new())?;
    let need = file.unmet_by(driver)?;
    let message = format!(
        "`min-driver` is {driver}, but {} needs driver {}, for {}",
        file.name, need.driver, need.cause
    );
    Some(Error::verify(message).help(format!("raise `min-driver`, or {}", need.remedy(driver))))
}

/// The package's own, or else the newest among the workspace's packages that it links.
fn min_driver<'a>(
    package: &'a str,
    reports: &[Report],
    workspace: &'a Metadata,
    seen: &mut BTreeSet<&'a str>,
) -> Option<Driver> {
    let member = workspace.packages.iter().find(|member| *member.name == package)?;
    if !seen.insert(package) {
        return None;
    }
    let own = reports.iter().filter(|report| report.package.as_deref() == Some(package));
    own.filter_map(|report| report.min_driver).max().or_else(|| {
        let linked = member.dependencies.iter().filter(|one| one.kind == DependencyKind::Normal);
        linked.filter_map(|one| min_driver(&one.name, reports, workspace, seen)).max()
    })
}

/// Says where this machine has each library that does not ship, among the linker's `folders`.
pub fn explain_direct_run(file: &mut Judged, folders: &[PathBuf]) {
    for (name, library) in file.needs.iter_mut().flat_map(|needs| &mut needs.libraries) {
        let has_it = |folder: &Path| folder.join(name).is_file();
        let is_found = library.run_path.iter().any(|folder| has_it(folder.as_ref()));
        if library.source == Source::Machine
            && library.when != When::Maybe
            && !is_found
            && let Some(folder) = folders.iter().find(|folder| has_it(folder))
        {
            // Ours holds only a link, under a name that changes with the build.
            let real = resolve(&folder.join(name));
            let folder = real.parent().filter(|real| has_it(real)).unwrap_or(folder).display();
            let advice = format!("to run it here without Cargo, set LD_LIBRARY_PATH={folder}");
            library.remark = Some(join(library.remark.iter().chain([&advice]), "; "));
        }
    }
}
