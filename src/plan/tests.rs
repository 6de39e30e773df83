use std::path::Path;

use super::targets::Lists;
use super::*;
use crate::settings::conditions::Fallbacks;
use crate::settings::{Settings, manifest};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::text::join;
use crate::toolkit::Toolkit;
use crate::toolkit::host::{CompilerKind, HostCompiler};

/// A package with `src/k.cu`, and a toolkit and compiler that exist only as data.
pub(crate) struct Fixture {
    pub folder: tempfile::TempDir,
    pub toolkit: Toolkit,
    pub host: HostCompiler,
    pub platform: Platform,
    pub env: Env,
}

impl Fixture {
    pub fn new(version: &str, triple: &str, variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("src")).unwrap();
        std::fs::write(folder.path().join("src/k.cu"), "").unwrap();
        let options =
            if version.starts_with("12.2") { "" } else { "--compress-mode --frandom-seed " };
        Self {
            folder,
            toolkit: Toolkit::described(version, "75 80 86 89 90 90a 100 100f 103 120", options),
            host: HostCompiler {
                path: "/vs/cl.exe".into(),
                kind: CompilerKind::Msvc,
                major: None,
                note: None,
                is_named_to_nvcc: false,
                flags: Vec::new(),
                env: Vec::new(),
            },
            platform: Platform::new(triple),
            env: Env::from_pairs(variables.iter().copied()),
        }
    }

    pub fn context(&self) -> Context<'_> {
        let Self { toolkit, host, platform, env, .. } = self;
        Context { toolkit, host, platform, env, root: self.folder.path(), debug: false }
    }

    pub fn outline(&self, metadata: &str) -> Result<Outline> {
        let (config, groups) = self.settings(metadata)?;
        let catalog = &self.toolkit.catalog();
        let lists =
            Lists { catalog, env: &self.env, tegra: false, debug: false, variables_win: true };
        let fallbacks = Fallbacks::IfNeeded(&Covered::new());
        Outline::new(&config.package, &groups, Work::Kernels, fallbacks, self.folder.path(), &lists)
    }

    /// The first group, as it is compiled.
    pub fn plan(&self, metadata: &str) -> Result<GroupPlan> {
        let (config, groups) = self.settings(metadata)?;
        let outline = self.outline(metadata)?.groups.remove(0);
        outline.check_platform(&self.platform)?;
        let typings = vec![None; outline.modules.len()];
        let (headers, context) = (BTreeMap::new(), self.context());
        GroupPlan::for_nvcc(outline, typings, &config.package, &groups[0], &headers, &context)
    }

    fn settings(&self, metadata: &str) -> Result<(Settings, Vec<Group>)> {
        let config = manifest::parse(&format!("[package.metadata.gpu-build]\n{metadata}"))?;
        let groups = config.groups(self.folder.path(), &self.env)?;
        Ok((config, groups))
    }
}

const LINUX: &str = "x86_64-unknown-linux-gnu";

#[test]
fn an_unset_variable_is_an_error_in_every_kind_of_flag() {
    let fixture = Fixture::new("13.0.88", LINUX, &[]);
    for setting in [
        "defines = 'ID=${BUILD_ID}'",
        "arch-defines = { '80' = 'ID=${BUILD_ID}' }",
        "flags = '-DID=${BUILD_ID}'",
        "flags = '-Xcompiler=-DID=${BUILD_ID}'",
        "host-flags = '-DID=${BUILD_ID}'",
    ] {
        let error = fixture.plan(setting).unwrap_err().to_string();
        assert!(error.contains("BUILD_ID, which is not set"), "{setting}: {error}");
    }
    let plan = fixture.plan("defines = 'ID=$${BUILD_ID}'").unwrap();
    assert_eq!(plan.options().defines, ["ID=${BUILD_ID}"]);
}

#[test]
fn a_group_is_narrowed_and_never_widened() {
    for (outside, group, expected) in [
        ("", "archs = '90a'", "sm_90a"),
        ("90", "archs = '90a'", "sm_90a"),
        ("80 90 120", "archs = '90a'", "sm_90a"),
        ("86", "archs = '90a'", ""),
        ("103 120", "archs = '100f'", "sm_100f"),
        ("75 86", "archs = '80'", "sm_86 compute_86"),
        ("86 90", "archs = '80 90a'", "sm_86 sm_90a compute_86"),
        ("", "min-arch = 86", "sm_90 compute_90"),
        ("75 80 120", "min-arch = 80", "sm_80 sm_120 compute_80 compute_120"),
        ("8.0+PTX 9.0", "min-arch = 90", "sm_90"),
        ("75", "min-arch = 80", ""),
        ("", "min-toolkit = '13.1'", ""),
    ] {
        let fixture = Fixture::new("13.0.88", LINUX, &[("GPU_BUILD_ARCHS", outside)]);
        let plan = fixture
            .outline(&format!("archs = '80 90'\n[package.metadata.gpu-build.kernels.g]\n{group}"))
            .unwrap();
        assert_eq!(
            plan.groups[0].modules[0].targets.to_string(),
            expected,
            "{outside} with {group}"
        );
        assert_eq!(
            plan.warnings.iter().any(|warning| warning.contains("left out")),
            expected.is_empty()
        );
    }
}

#[test]
fn compression_suits_the_toolkit_and_the_driver() {
    for (version, settings, expected) in [
        ("12.9.86", "compress = true", "--compress-mode=size"),
        (
            "12.9.86",
            "compress = true\nmin-driver = 535",
            "--compress-mode=speed -Xfatbin=-compress-all",
        ),
        ("12.2.140", "compress = true", "-Xfatbin=-compress-all"),
        ("12.9.86", "compress = 'size'\nmin-driver = 535", "needs driver R550"),
        ("12.2.140", "compress = 'size'", "CUDA 12.2 lacks"),
    ] {
        let plan = Fixture::new(version, LINUX, &[]).plan(settings);
        let outcome = plan
            .map_or_else(|error| error.to_string(), |plan| join(plan.options().other_flags(), " "));
        assert!(outcome.contains(expected), "{outcome}");
    }
}

#[test]
fn host_code_is_refused_where_cuda_has_none() {
    for (triple, why) in [
        ("i686-unknown-linux-gnu", "32-bit"),
        ("armv7-unknown-linux-gnueabihf", "32-bit"),
        ("aarch64-apple-darwin", "macOS"),
        ("x86_64-pc-windows-gnu", "Microsoft's compiler"),
    ] {
        let fixture = Fixture::new("13.0.88", triple, &[]);
        let message = fixture.plan("output = 'static-lib'").unwrap_err().to_string();
        assert!(message.contains(triple) && message.contains(why), "{message}");
        assert!(fixture.plan("").unwrap().is_built());
    }
}

#[test]
fn msvc_follows_the_c_runtime_and_gets_the_new_preprocessor() {
    for (version, crt_static, expected) in [
        ("13.0.88", false, "/MD"),
        ("13.0.88", true, "/MT"),
        ("13.2.86", false, "/MD /Zc:preprocessor"),
    ] {
        let mut fixture = Fixture::new(version, "x86_64-pc-windows-msvc", &[]);
        fixture.platform.crt_static = crt_static;
        assert_eq!(
            fixture.plan("output = 'static-lib'").unwrap().options().host_flags.join(" "),
            expected
        );
    }
}

#[test]
fn libraries_are_found_in_each_layout() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    std::fs::create_dir(at("stubs")).unwrap();
    for file in [
        "libcudart.so.13",
        "libcudart.so.13.0.96",
        "libcudart_static.a",
        "stubs/libcuda.so",
        "cudart_static.lib",
        "cuda.lib",
    ] {
        std::fs::write(at(file), "").unwrap();
    }
    let find = |name: &str, msvc: bool| link::locate(name, &[folder.path().to_owned()], msvc);
    let named = |name: &str, folder: &Path| {
        Some(link::Library::Named { name: name.into(), folder: folder.into() })
    };
    assert_eq!(find("cudart", false), Some(link::Library::Shared(at("libcudart.so.13"))));
    assert_eq!(find("cuda", false), named("cuda", &at("stubs")));
    assert_eq!(find("cudart_static", false), named("cudart_static", folder.path()));
    assert_eq!(find("cuda", true), named("cuda", folder.path()));
    assert_eq!(find("cudart", true), None);
}

#[test]
fn a_wrong_feature_or_fallback_is_named() {
    let fixture = Fixture::new("13.0.88", LINUX, &[]);
    for (a, b, says) in [
        ("features = 'fsat'", "", ["group `a`", "`fsat`", "did you mean `fast`"]),
        ("files.'k.cu'.features = 'qq'", "", ["group `a`", "`qq`", "[features]"]),
        ("fallback-for = 'c'", "", ["group `a`", "`c`", "no such group"]),
        ("fallback-for = 'a'", "", ["circle", "`a` -> `a`", "first choice"]),
        (
            "fallback-for = 'b'",
            "fallback-for = 'a'",
            ["circle", "`a` -> `b` -> `a`", "first choice"],
        ),
    ] {
        let group = |name| format!("[package.metadata.gpu-build.kernels.{name}]\nsources = 'src'");
        let manifest = format!("{}\n{a}\n{}\n{b}\n[features]\nfast = []", group("a"), group("b"));
        let error = fixture.plan(&manifest).unwrap_err();
        assert!(
            error.is_usage() && says.iter().all(|part| error.render().contains(part)),
            "{error}"
        );
    }
}

#[cfg(unix)]
#[test]
fn exclude_drops_what_it_names_and_no_more() {
    let outside = tempfile::tempdir().unwrap();
    let sdk = outside.path().join("tests/sdk");
    let fixture = Fixture::new("13.0.88", LINUX, &[("SDK", sdk.to_str().unwrap())]);
    let root = fixture.folder.path();
    let own = ["old/a.cu", "kernels/old/b.cu"].map(|file| root.join(file));
    for file in own.into_iter().chain(["c.cu", "tests/d.cu", "e.cu"].map(|file| sdk.join(file))) {
        crate::sys::files::write_if_changed(&file, "").unwrap();
    }
    std::os::unix::fs::symlink("nowhere", root.join("kernels/dead.cu")).unwrap();
    let plan = |more: &str| {
        fixture.plan(&format!(
            "kernels.all.sources = ['old', 'kernels', '${{SDK}}']\n\
             kernels.all.exclude = ['./old', 'test*', '${{SDK}}/e.cu'{more}]"
        ))
    };
    let error = plan("").unwrap_err();
    assert!(error.is_usage() && error.to_string().contains("kernels/dead.cu is a link to nothing"));
    let plan = plan(", 'dead.cu'").unwrap();
    let mut sources = Vec::from_iter(plan.modules.iter().map(|one| one.source.clone()));
    sources.sort();
    assert_eq!(sources, [sdk.join("c.cu"), "kernels/old/b.cu".into()]);
}
