//! Finds what says which functions each of a group's `lazy-libs` has.

use std::path::PathBuf;

use super::link::{self, Library, Search};
use crate::error::{Error, Result};
use crate::sys::files::resolve;
use crate::sys::platform::Platform;

/// A lazy library, as the machine that builds has it.
#[derive(Debug, PartialEq)]
pub(crate) enum Found {
    /// The toolkit's headers declare its functions, so it takes neither a driver nor the stub.
    Driver,
    /// One that the program is to find in the same folder.
    InFolder(PathBuf),
    /// One of the system's, or a stub that stands for one.
    OfSystem(PathBuf),
}

/// Fails if the stubs cannot work on `platform`.
pub(crate) fn check_platform(platform: &Platform) -> Result<()> {
    let why = if platform.is_msvc() {
        "it is for Linux only"
    } else if !platform.triple.ends_with("-linux-gnu") {
        "NVIDIA's libraries need glibc"
    } else if platform.crt_static {
        "a program with `crt-static` cannot open shared libraries safely"
    } else {
        return Ok(());
    };
    Err(Error::config(format!("cannot use `lazy-libs` for {}: {why}", platform.triple)).help(
        "use `libs` there: a build script can choose between `Build::lib` and `Build::lazy_lib`",
    ))
}

pub(crate) fn find(name: &str, places: &Search<'_>) -> Result<Found> {
    if name == "cuda" {
        return Ok(Found::Driver);
    }
    let stubs = Vec::from_iter(places.folders.iter().map(|folder| folder.join("stubs")));
    let library = link::require(name, places);
    match library.or_else(|error| link::locate(name, &stubs, false).ok_or(error))? {
        Library::Shared(file) if file.parent().is_some_and(|folder| folder.ends_with("stubs")) => {
            Ok(Found::OfSystem(file))
        }
        Library::Shared(file) => Ok(Found::InFolder(file)),
        Library::System(_) => match link::known_to_linker(name, places) {
            Some(file) if file.extension().is_some_and(|ending| ending == "so") => {
                Ok(Found::OfSystem(resolve(&file)))
            }
            _ => Err(only_static(name)),
        },
        Library::Named { .. } => Err(only_static(name)),
    }
}

fn only_static(name: &str) -> Error {
    Error::config(format!("`lazy-libs` has `{name}`, of which there is only a static library"))
        .help("move it to `libs`, or name the shared one's folder in GPU_BUILD_LIB_DIRS")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::CudaVersion;
    use crate::sys::env::Env;
    use crate::sys::files::write_if_changed;

    #[test]
    fn only_a_dynamic_program_for_glibc_has_stubs() {
        for (triple, crt_static, is_refused) in [
            ("x86_64-unknown-linux-gnu", false, false),
            ("aarch64-unknown-linux-gnu", false, false),
            ("x86_64-unknown-linux-gnu", true, true),
            ("x86_64-unknown-linux-musl", false, true),
            ("x86_64-pc-windows-msvc", false, true),
        ] {
            let error = check_platform(&Platform { triple: triple.into(), crt_static }).err();
            let is_named =
                |error: Error| error.message.contains(&format!("`lazy-libs` for {triple}"));
            assert_eq!(error.is_some_and(is_named), is_refused, "{triple}");
        }
    }

    #[test]
    fn a_stub_is_read_but_never_offered_to_the_program() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join(name);
        for name in ["libcublas.so.13", "stubs/libcublas.so", "stubs/libcufft.so", "libcurand.a"] {
            write_if_changed(&file(name), "").unwrap();
        }
        let places = Search {
            folders: vec![folder.path().to_owned()],
            release: CudaVersion::new(13, 0),
            platform: &Platform::new("x86_64-unknown-linux-gnu"),
            env: &Env::from_pairs([("", "")]),
            compiler: None,
        };
        assert_eq!(find("cuda", &places).unwrap(), Found::Driver);
        assert_eq!(find("cublas", &places).unwrap(), Found::InFolder(file("libcublas.so.13")));
        assert_eq!(find("cufft", &places).unwrap(), Found::OfSystem(file("stubs/libcufft.so")));
        assert!(find("curand", &places).unwrap_err().message.contains("only a static library"));
        assert!(find("nvrtc", &places).unwrap_err().help.unwrap().contains("--with nvrtc"));
    }
}
