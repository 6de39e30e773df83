//! What `lazy-libs` may name, and which groups it applies to.

use super::group::Group;
use super::keys::GroupKeys;
use super::layer::{Layer, List};
use super::values::Output;
use crate::error::{Error, Result};

/// Leaves each group the lazy libraries that apply to it, each once. `shared` is what all started from.
pub(super) fn resolve(groups: &mut [Group], shared: &GroupKeys) -> Result<()> {
    let has_library = groups.iter().any(|group| group.output == Output::StaticLib);
    for group in groups {
        let names = std::mem::take(&mut group.keys.lazy_libs);
        let is_for_others = has_library && names.len() == shared.lazy_libs.len();
        if group.output != Output::StaticLib && is_for_others {
            continue;
        }
        let mut distinct = List::default();
        for name in names.iter() {
            check(name, group).map_err(|error| group.fault(error))?;
            if !distinct.contains(name) {
                distinct.layer(&name.clone().into());
            }
        }
        group.keys.lazy_libs = distinct;
    }
    Ok(())
}

fn check(name: &str, group: &Group) -> Result<()> {
    let (fault, help) = if group.output != Output::StaticLib {
        (
            "but the group has no host code that could call it",
            "set `output = \"static-lib\"`. Calls from Rust get no stub: make them from C++, or load \
             the library in Rust, as cudarc does",
        )
    } else if group.keys.libs.iter().any(|linked| linked == name) {
        ("and so has `libs`, with which the program cannot start without it", "remove it from one")
    } else if name == "cudart" {
        (
            "which the program calls before `main`, to register its kernels",
            "remove it. The default, `cudart = \"static\"`, needs no library to start",
        )
    } else if name.ends_with("_static") || ["cudadevrt", "culibos"].contains(&name) {
        ("which is a static library, and cannot be opened at run time", "move it to `libs`")
    } else {
        return Ok(());
    };
    Err(Error::config(format!("`lazy-libs` has `{name}`, {fault}")).help(help))
}

#[cfg(test)]
mod tests {
    use crate::settings::manifest;
    use crate::sys::env::Env;
    use crate::sys::files::write_if_changed;
    use crate::sys::text::join;

    /// Each group's lazy libraries, or the error.
    fn resolved(package: &str, device: &str, host: &str) -> String {
        let root = tempfile::tempdir().unwrap();
        write_if_changed(&root.path().join("k.cu"), "").unwrap();
        let table = "package.metadata.gpu-build";
        let text = format!(
            "[{table}]\n{package}\n[{table}.kernels.device]\nsources = 'k.cu'\n{device}\n\
             [{table}.kernels.host]\nsources = 'k.cu'\n{host}"
        );
        match manifest::parse(&text).unwrap().groups(root.path(), &Env::from_pairs([("", "")])) {
            Ok(groups) => join(groups.iter().map(|group| group.keys.lazy_libs.join(" ")), "|"),
            Err(error) => error.message,
        }
    }

    #[test]
    fn only_a_static_library_takes_them_and_only_shared_ones() {
        let host = |keys: &str| format!("output = 'static-lib'\n{keys}");
        let both = resolved("lazy-libs = 'cuda'", "", &host("lazy-libs = ['cublas', 'cuda']"));
        assert_eq!(both, "|cuda cublas");
        for (package, device, host, fault) in [
            ("lazy-libs = 'cuda'", "", String::new(), "no host code"),
            ("", "lazy-libs = 'cuda'", host(""), "group `device`: `lazy-libs` has `cuda`, but"),
            ("libs = 'cublas'", "", host("lazy-libs = 'cublas'"), "and so has `libs`"),
            ("", "", host("lazy-libs = 'cudart'"), "before `main`"),
            ("", "", host("lazy-libs = 'cublas_static'"), "is a static library"),
        ] {
            let message = resolved(package, device, &host);
            assert!(message.contains(fault), "{message}");
        }
    }
}
