//! Which functions of its `lazy-libs` a group's objects use.

use std::collections::BTreeMap;
use std::path::Path;

use super::prepare::{Planned, Supply};
use super::request::Goal;
use super::symbols;
use super::verified::Verified;
use crate::error::{Error, IoContext, Result};
use crate::host_object::Linkage;
use crate::host_object::shared_library::{Export, SharedLibrary};
use crate::host_object::stubs::LazyLibrary;
use crate::plan::lazy::{self, Found};
use crate::plan::link::Search;
use crate::plan::system_libraries::{STANDARD_LIBRARIES, path_of};
use crate::plan::{Context, GroupPlan};
use crate::settings::Group;
use crate::sys::files::{children, file_name};
use crate::sys::text::{after_each, join};

const DRIVER: &str = "libcuda.so.1";

/// Symbols that no object defines, and no library has been found for yet.
type Undefined<'a> = BTreeMap<&'a str, Linkage>;

impl Planned<'_> {
    /// Fails if a group could have no stubs. It is quick, so it can come before the compile.
    pub fn check_lazy_libraries(&self) -> Result<()> {
        for (group, (plan, supply)) in self.request.groups.iter().zip(self.groups()) {
            for name in group.keys.lazy_libs.iter().filter(|_| plan.is_built()) {
                lazy::check_platform(self.request.target).map_err(|error| group.fault(error))?;
                if let (Supply::Compile, Some(places)) = (supply, self.library_search()) {
                    lazy::find(name, &places).map_err(|error| group.fault(error))?;
                }
            }
        }
        Ok(())
    }
}

/// One for each of the group's `lazy-libs`. `files` are those of all groups.
pub(super) fn libraries(
    planned: &Planned<'_>,
    (group, plan): (&Group, &GroupPlan),
    files: &[Verified<'_>],
) -> Result<Vec<LazyLibrary>> {
    if group.keys.lazy_libs.is_empty() {
        return Ok(Vec::new());
    }
    let mut undefined = symbols::undefined(files.iter().filter(|file| file.is_in(plan)));
    // The prebuilt folder holds groups that no program has together.
    if planned.request.goal != Goal::Prebuild {
        let in_package = symbols::undefined(files);
        undefined.retain(|name, _| in_package.contains_key(name));
    }
    if let Some(stored) = planned.stored(&group.name).and_then(|served| served.library.as_ref()) {
        // The record is for all of the group's sources, and features may leave some out.
        let mut libraries = stored.lazy.clone();
        for library in &mut libraries {
            library.functions.retain(|name, _| undefined.contains_key(name.as_str()));
        }
        return Ok(libraries);
    }
    let context = planned.context().expect("a group that is not stored was compiled");
    remove_standard_symbols(&mut undefined, &context)?;
    let places = Search::of_toolkit(&context);
    let mut libraries = Vec::new();
    for name in group.keys.lazy_libs.iter() {
        let library = match lazy::find(name, &places)? {
            Found::Driver => driver(&undefined, context.toolkit.include_dir().as_deref())?,
            Found::InFolder(file) | Found::OfSystem(file) => SharedLibrary::read(&file)?,
        };
        libraries.push(take_functions(library, &mut undefined)?);
    }
    Ok(libraries)
}

/// A library may export its own copy of `operator new`, which must not make that a lazy function.
fn remove_standard_symbols(undefined: &mut Undefined<'_>, context: &Context<'_>) -> Result<()> {
    let find = |name| path_of(name, &context.host.path, &context.host.flags);
    for file in STANDARD_LIBRARIES.into_iter().filter_map(find).filter(|file| file.is_file()) {
        for export in SharedLibrary::read(&file)?.exports {
            undefined.remove(export.name.as_str());
        }
    }
    Ok(())
}

/// Removes from `undefined` what `library` defines.
fn take_functions(library: SharedLibrary, undefined: &mut Undefined<'_>) -> Result<LazyLibrary> {
    let SharedLibrary { soname, exports, .. } = library;
    let mut functions = BTreeMap::new();
    let mut refused = Vec::new();
    for export in exports.into_iter().filter(|export| export.is_default) {
        let Export { name, version, is_plain_function, .. } = export;
        match undefined.remove(name.as_str()) {
            None => {}
            Some(_) if !is_plain_function => {
                refused.push(format!("`{name}`, which is no plain function"))
            }
            Some(Linkage::Optional) => {
                refused.push(format!(
                    "`{name}` as a weak symbol, which a stub would never leave null"
                ));
            }
            Some(_) => _ = functions.insert(name, version),
        }
    }
    if refused.is_empty() {
        return Ok(LazyLibrary { soname, functions });
    }
    let message =
        format!("{soname} cannot be lazy, since the code uses {}", join(refused, ", and "));
    Err(Error::config(message)
        .help("move it from `lazy-libs` to `libs`, or get that symbol with `dlsym`"))
}

/// The driver's library, with those of `undefined` that the headers in `include` declare.
fn driver(undefined: &Undefined<'_>, include: Option<&Path>) -> Result<SharedLibrary> {
    let mut text = Vec::new();
    for file in include.map(children).unwrap_or_default() {
        // `cuda.h`, and its additions such as `cudaGL.h`. The runtime's are `cuda_…`.
        let rest = file_name(&file).strip_prefix("cuda").unwrap_or_default();
        if rest == ".h" || (rest.starts_with(char::is_uppercase) && !rest.contains("Typedefs")) {
            text.extend(std::fs::read(&file).cannot("read", &file)?);
        }
    }
    let export = |name: &&str| Export {
        name: name.to_string(),
        version: None,
        is_default: true,
        is_plain_function: true,
    };
    let declared = undefined.keys().filter(|name| is_driver_function(name, &text));
    let exports = declared.map(export).collect();
    Ok(SharedLibrary { soname: DRIVER.into(), needed: Vec::new(), exports })
}

fn is_driver_function(symbol: &str, headers: &[u8]) -> bool {
    // A macro adds these for `--default-stream per-thread`.
    let name = symbol.trim_end_matches("_ptds").trim_end_matches("_ptsz");
    let goes_on =
        |rest: &[u8]| rest.first().is_some_and(|&c| c.is_ascii_alphanumeric() || c == b'_');
    name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        && after_each(headers, name.as_bytes()).any(|rest| !goes_on(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drivers_functions_are_those_of_its_headers() {
        let own = "cuGLGetDevices_v2 cuInit cuLaunchKernel_ptsz cuMemAlloc_v2 cuMemcpyHtoD_v2_ptds";
        let others = "cuMem cuHelper cudaMalloc cublasCreate_v2 malloc";
        let names = own.split(' ').chain(others.split(' '));
        let mut undefined = Undefined::from_iter(names.map(|name| (name, Linkage::Undefined)));
        let library = driver(&undefined, crate::testing::toolkit().include_dir().as_deref());
        let library = take_functions(library.unwrap(), &mut undefined).unwrap();
        assert_eq!((&*library.soname, join(library.functions.keys(), " ")), (DRIVER, own.into()));
        assert_eq!(undefined.len(), 5);
    }

    #[test]
    fn only_a_plain_function_gets_a_stub_and_in_its_default_version() {
        let take = |name, linkage| {
            let export = |name: &str, version: &str, is_default, is_plain_function| Export {
                name: name.into(),
                version: Some(version.into()),
                is_default,
                is_plain_function,
            };
            let exports = vec![
                export("f", "OLD", false, true),
                export("f", "NEW", true, true),
                export("table", "NEW", true, false),
            ];
            let library = SharedLibrary { soname: "libx.so.1".into(), needed: Vec::new(), exports };
            let taken = take_functions(library, &mut Undefined::from([(name, linkage)]));
            taken.map_or_else(|error| error.message, |library| format!("{:?}", library.functions))
        };
        assert_eq!(take("f", Linkage::Undefined), r#"{"f": Some("NEW")}"#);
        assert!(take("f", Linkage::Optional).contains("uses `f` as a weak symbol"));
        let data =
            "libx.so.1 cannot be lazy, since the code uses `table`, which is no plain function";
        assert_eq!(take("table", Linkage::Undefined), data);
    }
}
