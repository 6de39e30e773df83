//! Hands our static libraries to the linker.

use std::fs;
use std::path::Path;

use super::cargo::Directives;
use crate::error::{IoContext, Result};
use crate::pipeline::{BuildOutput, Request, namespace};
use crate::plan::link::archive_name;
use crate::sys::files::write_if_changed;

/// `folder` holds the libraries of `output`.
///
/// rustc unpacks the whole archives of all crates into one folder, where two versions of a package
/// would overwrite each other's. So each is linked by a second name, which has the version in it.
pub(super) fn link(
    request: &Request<'_>,
    output: &BuildOutput,
    folder: &Path,
    directives: &mut Directives,
) -> Result<()> {
    let libraries = Vec::from_iter(output.groups.iter().flat_map(|group| &group.library));
    let Some(first) = libraries.first() else { return Ok(()) };
    let links = folder.join(".link");
    fs::create_dir_all(&links).cannot("create", &links)?;
    let word = namespace::word(request);
    let is_whole = request.package.keep_unused != Some(false);
    for library in &libraries {
        let name = format!("{library}_{word}");
        let file = folder.join(archive_name(library, request.target));
        let link = links.join(archive_name(&name, request.target));
        // It may be a link to the file that this build has replaced.
        let _ = fs::remove_file(&link);
        // Some file systems have no hard links.
        if fs::hard_link(&file, &link).is_err() {
            fs::copy(&file, &link).cannot("create", &link)?;
        }
        directives.archive(&links, &name, is_whole);
    }
    if let Some(claims) = &output.claims {
        let name = format!("{first}_{word}_claims");
        write_if_changed(&links.join(archive_name(&name, request.target)), claims)?;
        directives.archive(&links, &name, true);
    }
    if !request.package.export_include.is_empty() {
        directives.add(namespace::LIBRARIES_KEY, folder.display());
    }
    Ok(())
}
