//! Picks an older MSVC toolset where Visual Studio's default is too new for the toolkit.
//!
//! Toolsets lie side by side, in `VC/Tools/MSVC/14.NN.build`, and `_MSC_VER` is then 19NN.

use std::path::Path;

use super::Toolkit;
use super::host::{Family, HostCompiler, limit};
use crate::sys::files::{children, file_name};
use crate::sys::text::number_after;

/// `default`, or the newest toolset beside it that the toolkit takes. nvcc refuses the rest itself.
pub(super) fn fit(default: HostCompiler, toolkit: &Toolkit) -> HostCompiler {
    limit(toolkit, Family::Msvc).and_then(|limit| older(&default, limit)).unwrap_or(default)
}

fn older(default: &HostCompiler, limit: u32) -> Option<HostCompiler> {
    let version = |toolset: &Path| {
        Some(
            1900 + number_after(file_name(toolset), "14.")?
                .split('.')
                .next()?
                .parse::<u32>()
                .ok()?,
        )
    };
    let is_toolset =
        |folder: &&Path| folder.parent().is_some_and(|parent| parent.ends_with("MSVC"));
    let current = default.path.ancestors().find(is_toolset).filter(|t| version(t) > Some(limit))?;
    let program = default.path.strip_prefix(current).ok()?;
    let fits = |toolset: &Path| {
        version(toolset).is_some_and(|v| v <= limit) && toolset.join(program).is_file()
    };
    let chosen = children(current.parent()?).into_iter().rfind(|toolset| fits(toolset))?;
    // PATH, INCLUDE and LIB name the toolset too.
    let old = file_name(current);
    let new = file_name(&chosen);
    let moved = |(name, value): &(_, std::ffi::OsString)| {
        (Clone::clone(name), value.to_string_lossy().replace(old, new).into())
    };
    Some(HostCompiler {
        path: chosen.join(program),
        env: default.env.iter().map(moved).collect(),
        note: Some(format!("MSVC {old} is too new for this toolkit; using {new} instead")),
        ..default.clone()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::Fixture;

    #[test]
    fn visual_studio_2026_falls_back_to_an_installed_older_toolset() {
        let fixture = Fixture::new("13.0.88", "x86_64-pc-windows-msvc", &[]);
        let toolset = |name: &str| fixture.folder.path().join("VC/Tools/MSVC").join(name);
        let cl = |name: &str| toolset(name).join("bin/Hostx64/x64/cl.exe");
        for name in ["14.29.30133", "14.44.35207", "14.50.35717"] {
            crate::sys::files::write_if_changed(&cl(name), "").unwrap();
        }
        let include = |name: &str| vec![("INCLUDE".into(), toolset(name).join("include").into())];
        let default = HostCompiler {
            path: cl("14.50.35717"),
            env: include("14.50.35717"),
            ..fixture.host.clone()
        };
        let chosen = fit(default.clone(), &crate::testing::toolkit());
        assert_eq!((chosen.path, chosen.env), (cl("14.44.35207"), include("14.44.35207")));
        assert!(older(&default, 1959).is_none());
    }
}
