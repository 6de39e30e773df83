//! Records are written and read back, with PTX that no toolkit made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::observe::header_name;
use super::record::{StoredKernels, StoredModule};
use super::stage::{Built, Places};
use super::{Package, Recipient, Records, Toolkits};
use crate::interface::Interfaces;
use crate::nvcc::group_inputs::Inputs;
use crate::plan::tests::Fixture;
use crate::settings::{Settings, manifest};
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::sys::text::join;

const KEYS: &str = "prebuilt = 'prebuilt'\narchs = '80 90'\noutput = 'ptx'\n";

fn settings(keys: &str) -> Settings {
    manifest::parse(&format!("[package.metadata.gpu-build]\n{keys}")).unwrap()
}

fn package<'a>(fixture: &'a Fixture, settings: &'a Settings) -> Package<'a> {
    Package {
        keys: &settings.package,
        root: fixture.folder.path(),
        generated: None,
        env: &fixture.env,
    }
}

fn path(fixture: &Fixture, name: &str) -> PathBuf {
    fixture.folder.path().join(name)
}

/// A package whose one source is prebuilt for compute_80 and compute_90.
fn prebuilt() -> Fixture {
    let fixture = Fixture::new("13.0.88", "x86_64-unknown-linux-gnu", &[]);
    fs::write(path(&fixture, "src/k.cu"), "int a;\nint b;\n").unwrap();
    let folder = path(&fixture, "prebuilt");
    let mut files = BTreeSet::new();
    for arch in [80, 90] {
        let name = format!("k.compute_{arch}.ptx");
        let ptx = format!(".version 9.0\n.target sm_{arch}\n.address_size 64\n");
        write_if_changed(&folder.join("kernels").join(&name), ptx).unwrap();
        files.insert(name);
    }
    let modules = BTreeMap::from([("k".to_owned(), StoredModule::new(files, &BTreeMap::new()))]);
    let settings = settings(KEYS);
    let built = Built {
        group: &settings.groups(fixture.folder.path(), &fixture.env).unwrap()[0],
        plan: &fixture.plan(KEYS).unwrap().groups[0],
        inputs: &Inputs { named: ["src/k.cu".into()].into(), ..Inputs::default() },
        kernels: Some(StoredKernels { checked_with_cuobjdump: false, modules }),
        archive: None,
        interfaces: &Interfaces::new(),
    };
    let places = Places { staged: &folder, folder: &folder, uploads: &folder };
    built
        .record(&package(&fixture, &settings), &fixture.context(), &fixture.platform, &places)
        .unwrap();
    fixture
}

/// The images that a build with these keys gets from the folder, or why it gets none.
fn served(fixture: &Fixture, keys: &str) -> String {
    let settings = settings(keys);
    let groups = settings.groups(fixture.folder.path(), &fixture.env).unwrap();
    let records = Records::open(&package(fixture, &settings), &groups, None).unwrap();
    let mut plan = fixture.plan(keys).unwrap();
    let toolkits = &Toolkits::new(&fixture.env, None);
    let target = &fixture.platform;
    let recipient =
        Recipient { env: &fixture.env, target, host: target, toolkits, cannot_compile: false };
    match records.serve(&mut plan.groups[0], &plan.selection, &recipient) {
        Ok(served) => {
            let images = served.modules[0].iter().flat_map(|file| file.inventory.targets());
            join(images.map(|(kind, arch)| arch.image(kind)), " ")
        }
        Err(miss) => miss.refusal.reason,
    }
}

#[test]
fn each_target_gets_the_nearest_file_that_runs_on_it() {
    let mut fixture = prebuilt();
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
    for (archs, expected) in [
        ("86", "compute_80"),
        ("90", "compute_90"),
        ("120", "compute_90"),
        ("75", "the target compute_75 is missing"),
        ("90a", "the target compute_90a is missing"),
    ] {
        fixture.env = Env::from_pairs([("GPU_BUILD_ARCHS", archs)]);
        let answer = served(&fixture, KEYS);
        assert_eq!(answer.split(" (from").next(), Some(expected));
    }
}

#[test]
#[cfg(unix)]
fn only_the_hosted_files_that_a_build_needs_are_downloaded() {
    use super::record::Record;
    use crate::sys::files::children;

    let mut fixture = prebuilt();
    let folder = path(&fixture, "prebuilt");
    let uploads = path(&fixture, "uploads");
    let mut record = Record::read(&folder, "kernels").unwrap();
    record.host(&folder.join("kernels"), &uploads).unwrap();
    record.write(&folder, "kernels").unwrap();
    assert_eq!(children(&folder.join("kernels")), [] as [PathBuf; 0]);

    let home = path(&fixture, "home");
    let keys = format!("{KEYS}prebuilt-url = 'file://{}'", uploads.display());
    let downloads = || {
        children(&home.join("prebuilt")).iter().filter(|file| file.extension().is_none()).count()
    };
    for (archs, expected, count) in
        [("75", "the target compute_75 is missing", 0), ("86", "compute_80", 1)]
    {
        fixture.env = Env::from_pairs([
            ("GPU_BUILD_ARCHS", archs.into()),
            ("GPU_BUILD_HOME", home.clone().into_os_string()),
            ("PATH", std::env::var_os("PATH").unwrap()),
        ]);
        assert_eq!(served(&fixture, &keys).split(" (from").next(), Some(expected));
        assert_eq!(downloads(), count);
    }
}

#[test]
fn an_edit_is_noticed_and_line_ends_are_not() {
    let fixture = prebuilt();
    fs::write(path(&fixture, "src/k.cu"), "\u{feff}int a;\r\nint b;\r\n").unwrap();
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
    fs::write(path(&fixture, "src/k.cu"), "int a;\n").unwrap();
    assert_eq!(served(&fixture, KEYS), "src/k.cu has changed");
}

#[test]
fn only_settings_that_decide_the_bytes_count() {
    let mut fixture = prebuilt();
    assert_eq!(served(&fixture, &format!("{KEYS}defines = ['A']")), "`defines` now has A");
    assert_eq!(served(&fixture, &format!("{KEYS}check-ptx = false")), "compute_80 compute_90");
    fixture.env = Env::from_pairs([("NVCC_APPEND_FLAGS", "-ccbin g++ --compiler-bindir=/x")]);
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
    fixture.env = Env::from_pairs([("NVCC_APPEND_FLAGS", "-ccbin=g++ -G")]);
    assert_eq!(served(&fixture, KEYS), "`NVCC_APPEND_FLAGS` now has -G");
}

#[test]
fn damage_and_newer_formats_are_named() {
    let fixture = prebuilt();
    fs::write(path(&fixture, "prebuilt/kernels/k.compute_90.ptx"), "").unwrap();
    assert_eq!(served(&fixture, KEYS), "prebuilt/kernels/k.compute_90.ptx is damaged");
    fs::write(path(&fixture, "prebuilt/kernels.gpu-build.json"), r#"{"format": 99}"#).unwrap();
    assert_eq!(
        served(&fixture, KEYS),
        "prebuilt/kernels.gpu-build.json has format 99, which needs a newer gpu-build"
    );
}

#[test]
#[cfg(unix)]
fn a_headers_name_does_not_say_where_it_lies() {
    let searched = BTreeSet::from(["/cuda/include".to_owned(), "/cuda/include/cccl".to_owned()]);
    for (path, expected) in [
        ("include/a.h", "include/a.h"),
        ("/cuda/include/cccl/cub/a.h", "cccl/cub/a.h"),
        ("/home/user/a/b/c/d.h", "a/b/c/d.h"),
    ] {
        assert_eq!(header_name(Path::new(path), &searched), expected);
    }
}
