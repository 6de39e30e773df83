//! Records are written and read back, with PTX that no toolkit made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::observe::header_name;
use super::order::Order;
use super::record::{Record, StoredKernels, StoredModule};
use super::stage::{Built, Places};
use super::{Compiling, Machine, Package, Records, choose, review};
use crate::engine::reads::Reads;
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
    prebuilt_from("int a;\nint b;\n", KEYS)
}

fn prebuilt_from(source: &str, keys: &str) -> Fixture {
    let fixture = Fixture::new("13.0.88", "x86_64-unknown-linux-gnu", &[]);
    fs::write(path(&fixture, "src/k.cu"), source).unwrap();
    fs::write(path(&fixture, "Cargo.toml"), keys).unwrap();
    record(&fixture, keys, None).unwrap();
    fixture
}

/// `began` is when the compilers are to have started.
fn record(fixture: &Fixture, keys: &str, began: Option<SystemTime>) -> crate::Result<Vec<String>> {
    let folder = path(fixture, "prebuilt");
    let mut files = BTreeSet::new();
    for arch in [80, 90] {
        let name = format!("k.compute_{arch}.ptx");
        let ptx = format!(".version 9.0\n.target sm_{arch}\n.address_size 64\n");
        write_if_changed(&folder.join("kernels").join(&name), ptx).unwrap();
        files.insert(name);
    }
    let modules = BTreeMap::from([("k".to_owned(), StoredModule::new(files, &BTreeMap::new()))]);
    let settings = settings(keys);
    let plan = &fixture.plan(keys).unwrap();
    let folders = &plan.options().include;
    let own = ["src/k.cu", "second/v.h"].into_iter().filter(|file| path(fixture, file).exists());
    let read = own.chain(["/usr/include/stdlib.h"]);
    let built = Built {
        group: &settings.groups(fixture.folder.path(), &fixture.env).unwrap()[0],
        plan,
        inputs: &Inputs {
            reads: vec![Reads::new(read.map(String::from), "src/k.cu")],
            searched: folders.iter().map(|folder| folder.display().to_string()).collect(),
            began,
            ..Inputs::default()
        },
        kernels: Some(StoredKernels { checked_with_cuobjdump: false, modules }),
        archive: None,
        interfaces: &Interfaces::new(),
    };
    let places = Places { staged: &folder, folder: &folder, uploads: &folder };
    built.record(&package(fixture, &settings), &fixture.context(), &fixture.platform, &places)
}

/// The images that a build with these keys gets from the folder, or why it gets none.
fn served(fixture: &Fixture, keys: &str) -> String {
    let settings = settings(keys);
    let groups = settings.groups(fixture.folder.path(), &fixture.env).unwrap();
    let package = package(fixture, &settings);
    let records = Records::open(&package, &groups, None).unwrap();
    let plan = fixture.outline(keys).unwrap();
    let machine = Machine::survey(&fixture.env, &fixture.platform, &fixture.platform, None);
    let served = records.candidate(&package, &groups[0], &machine).and_then(|candidate| {
        let compiling = Compiling::Preferred(fixture.toolkit.release());
        let choice = choose(&candidate, &plan.groups[0], &plan.selection, compiling)?;
        candidate.serve(&choice, &plan.groups[0], &package)
    });
    match served {
        Ok(served) => {
            let images = served.modules[0].iter().flat_map(|file| file.inventory.targets());
            join(images.map(|(kind, arch)| arch.image(kind)), " ")
        }
        Err(reason) => reason.to_string(),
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

const WITH_HEADER: &str = "include = ['first', 'second']\ndefines = 'EDGE=${TILE:-1}'\n";

/// Its source includes `second/v.h`, and asks whether there is an `opt.h`.
fn prebuilt_with_header(keys: &str) -> Fixture {
    let fixture = Fixture::new("13.0.88", "x86_64-unknown-linux-gnu", &[]);
    let source = "#include \"v.h\"\n#if __has_include(<opt.h>)\n#endif";
    for (file, text) in
        [("src/k.cu", source), ("first/README", ""), ("second/v.h", "1"), ("Cargo.toml", keys)]
    {
        write_if_changed(&path(&fixture, file), text).unwrap();
    }
    record(&fixture, keys, None).unwrap();
    fixture
}

/// What `prebuild --check` finds.
fn checked(fixture: &Fixture, keys: &str) -> super::order::GroupStatus {
    let (root, settings) = (fixture.folder.path(), settings(keys));
    let order = Order {
        features_off: BTreeSet::new(),
        index: None,
        package: root.into(),
        check: true,
        types_only: false,
        takes_uploads: false,
        folder: root.into(),
    };
    let group = &settings.groups(root, &fixture.env).unwrap()[0];
    review::group(
        &order,
        &package(fixture, &settings),
        group,
        &root.join("prebuilt"),
        &mut Vec::new(),
    )
}

#[test]
fn a_build_and_a_check_name_each_file_that_differs() {
    let keys = format!("{KEYS}{WITH_HEADER}");
    let record = "prebuilt/kernels.gpu-build.json";
    type Edit = fn(&str) -> String;
    let edits: [(&str, Edit, &str); 8] = [
        ("second/v.h", |_| "2".into(), "second/v.h has changed"),
        ("first/v.h", |_| "2".into(), "first/v.h is new"),
        ("first/opt.h", |_| "".into(), "first/opt.h is new"),
        ("first/stdlib.h", |_| "".into(), "first/stdlib.h is new"),
        ("src/new.cu", |_| "".into(), "`sources` now has src/new.cu"),
        ("prebuilt/kernels/k.compute_80.ptx", |old| old.replace("64", "32"), "80.ptx is damaged"),
        (record, |old| old[..old.len() / 2].into(), "json is damaged"),
        (record, |old| old.replace("\"k\"", "\"j\""), "edited by hand"),
    ];
    for (file, edit, says) in edits {
        let fixture = prebuilt_with_header(&keys);
        let file = path(&fixture, file);
        fs::write(&file, edit(&fs::read_to_string(&file).unwrap_or_default())).unwrap();
        let reason = served(&fixture, &keys);
        assert!(reason.contains(says), "{reason}");
        assert_eq!(checked(&fixture, &keys).stale, Some(reason));
    }
}

#[test]
fn only_settings_and_variables_that_decide_the_bytes_count() {
    let keys = format!("{KEYS}{WITH_HEADER}");
    let mut fixture = prebuilt_with_header(&keys);
    let both = "compute_80 compute_90";
    for (changed, says) in [
        (format!("{keys}lineinfo = true"), "`lineinfo` now has true"),
        (format!("{keys}min-driver = 580"), "`min-driver` now has R580"),
        (keys.replace("'first', 'second'", "'second', 'first'"), "`include` has another order"),
        (format!("{keys}check-ptx = false"), both),
    ] {
        assert_eq!(served(&fixture, &changed), says);
    }
    for (name, value, says) in [
        ("TILE", "2", "`defines` has EDGE=2 in place of EDGE=1"),
        ("GPU_BUILD_LINEINFO", "1", "`GPU_BUILD_LINEINFO` now has 1"),
        ("NVCC_APPEND_FLAGS", "-ccbin=g++ -G", "`NVCC_APPEND_FLAGS` now has -G"),
        ("NVCC_PREPEND_FLAGS", "-ccbin g++ --compiler-bindir=/x", both),
        ("CUDA_COMPUTE_CAP", "75", "the target compute_75 is missing (from CUDA_COMPUTE_CAP)"),
        ("GPU_BUILD_TOOLKIT", "~12.9", "it was made by CUDA 13.0.88"),
    ] {
        fixture.env = Env::from_pairs([(name, value)]);
        let answer = served(&fixture, &keys);
        assert!(answer.starts_with(says), "{answer}");
        assert!(fixture.env.tracked().contains(&name.to_owned()), "Cargo must watch {name}");
    }
}

#[test]
#[cfg(unix)]
fn the_spellings_of_format_1_still_serve() {
    let outside = tempfile::tempdir().unwrap();
    let outside = outside.path().to_str().unwrap();
    let keys = format!("{KEYS}{WITH_HEADER}flags = ['-I', '{outside}', '-I{outside}']");
    let fixture = prebuilt_with_header(&keys);
    // The first records have `-I.` for a lone `-I`.
    for first in ["-I", "-I."] {
        rewrite_as_format_1(&fixture, |fingerprint| {
            fingerprint["settings"]["flags"] = [first, outside, &format!("-I{outside}")].into();
        });
        assert_eq!(served(&fixture, &keys), "compute_80 compute_90", "{first}");
    }
    // They may also lack a folder that lay near the host compiler.
    rewrite_as_format_1(&fixture, |fingerprint| {
        fingerprint["folders"] = ["first", "src"].into();
        fingerprint["present"] = ["src/k.cu"].into();
    });
    let status = checked(&fixture, &keys);
    assert_eq!(status.stale, None);
    assert!(status.warnings[0].contains("does not cover the headers in second"));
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
    // It is refused by its size alone, so it need hold nothing.
    let file = fs::File::create(path(&fixture, "prebuilt/kernels.gpu-build.json")).unwrap();
    file.set_len(60_000_000).unwrap();
    assert!(served(&fixture, KEYS).ends_with("is damaged: a record takes at most 16 MiB"));
}

#[test]
#[cfg(unix)]
fn a_headers_name_does_not_say_where_it_lies() {
    let searched = ["/cuda/include", "/cuda/include/cccl"].map(PathBuf::from);
    for (path, expected) in [
        ("include/a.h", "include/a.h"),
        ("/cuda/include/cccl/cub/a.h", "cccl/cub/a.h"),
        ("/home/user/a/b/c/d.h", "d.h"),
    ] {
        assert_eq!(header_name(Path::new(path), &searched), expected);
    }
}

#[test]
fn a_lower_target_is_refused_where_the_source_or_a_setting_tells_it_apart() {
    for (source, more) in [
        ("#if __CUDA_ARCH__ >= 890\n#endif", ""),
        ("#if __CUDA_ARCH__ >= ADA\n#endif", "defines = 'ADA=890'"),
        ("#if __CUDA_ARCH__ >= ADA\n#endif", "flags = '-DADA=890'"),
        ("", "arch-defines = { '>=89' = 'FP8' }"),
    ] {
        let keys = format!("{KEYS}{more}");
        let mut fixture = prebuilt_from(source, &keys);
        fixture.env = Env::from_pairs([("CUDA_COMPUTE_CAP", "86")]);
        assert_eq!(served(&fixture, &keys), "compute_80");
        fixture.env = Env::from_pairs([("CUDA_COMPUTE_CAP", "89")]);
        assert!(served(&fixture, &keys).contains("tell the two apart"), "{source} {more}");
    }
}

#[test]
fn another_platform_is_refused_where_a_macro_differs_unless_the_author_allows_it() {
    let mut fixture = prebuilt_from("\n#ifdef __aarch64__\n#endif", KEYS);
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
    fixture.platform.triple = "aarch64-unknown-linux-gnu".into();
    let allowed = format!("{KEYS}prebuilt-any-platform = true");
    for format in [2, 1] {
        assert!(served(&fixture, KEYS).starts_with("src/k.cu:2 uses __aarch64__"), "{format}");
        assert_eq!(served(&fixture, &allowed), "compute_80 compute_90");
        rewrite_as_format_1(&fixture, |_| {});
    }
}

/// `change` gets the record's fingerprint.
fn rewrite_as_format_1(fixture: &Fixture, change: impl Fn(&mut serde_json::Value)) {
    let folder = path(fixture, "prebuilt");
    let mut json = serde_json::to_value(Record::read(&folder, "kernels").unwrap()).unwrap();
    json["format"] = 1.into();
    json["conditions"].take();
    change(&mut json["fingerprint"]);
    serde_json::from_value::<Record>(json).unwrap().write(&folder, "kernels").unwrap();
}

#[test]
fn a_toolkit_of_an_older_major_release_is_preferred() {
    let mut fixture = prebuilt();
    fixture.toolkit = Fixture::new("12.2.140", "", &[]).toolkit;
    assert!(served(&fixture, KEYS).contains("need a newer driver than your CUDA 12.2 does"));
    fixture.toolkit = Fixture::new("13.5.1", "", &[]).toolkit;
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
}

#[test]
fn numbers_count_by_value() {
    let keys = |list: &str, memory: &str| {
        format!("{KEYS}families.k = {{ with = {{ N = [{list}] }}, shared-memory = {memory} }}")
    };
    let fixture = prebuilt_from("", &keys("0xff, 1_024, +5, 0o17, 0b11, -0, 1.50, 1e3", "0x100"));
    let packaged = keys("255, 1024, 5, 15, 3, 0, 1.5, 1000.0", "256");
    for format in [2, 1] {
        assert_eq!(served(&fixture, &packaged), "compute_80 compute_90", "{format}");
        assert!(served(&fixture, &packaged.replace("15", "17")).starts_with("`families` has"));
        let written =
            "k in  with N = [0xff; 1024; +5; 017; 0b11; -0; 1.50; 1e3] except  shared-memory 0x100";
        rewrite_as_format_1(&fixture, |it| it["settings"]["families"][0] = written.into());
    }
}

#[test]
fn a_variables_value_is_stored_as_a_hash_and_still_counts() {
    let keys = format!("{KEYS}defines = ['KEY=${{TOKEN}}', 'EDGE=${{TILE:-1}}']");
    let mut fixture = Fixture::new("13.0.88", "x86_64-unknown-linux-gnu", &[("TOKEN", "secret")]);
    fs::write(path(&fixture, "Cargo.toml"), &keys).unwrap();
    record(&fixture, &keys, None).unwrap();
    let text = fs::read_to_string(path(&fixture, "prebuilt/kernels.gpu-build.json")).unwrap();
    assert!(!text.contains("secret") && text.contains("EDGE=1"));
    assert_eq!(served(&fixture, &keys), "compute_80 compute_90");
    fixture.env = Env::from_pairs([("TOKEN", "other"), ("TILE", "2")]);
    assert_eq!(
        served(&fixture, &keys),
        "`defines` has KEY=other EDGE=2 in place of (a value stored as a hash) EDGE=1"
    );
}

#[test]
fn a_source_that_was_saved_during_the_compile_gets_no_record() {
    let error = record(&prebuilt(), KEYS, Some(SystemTime::UNIX_EPOCH)).unwrap_err();
    assert!(error.to_string().contains("src/k.cu changed while"), "{error}");
}

#[test]
fn a_git_lfs_pointer_is_named() {
    for file in ["prebuilt/kernels/k.compute_90.ptx", "prebuilt/kernels.gpu-build.json"] {
        let fixture = prebuilt();
        let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n";
        fs::write(path(&fixture, file), pointer).unwrap();
        assert!(served(&fixture, KEYS).starts_with(&format!("{file} is a Git LFS pointer")));
    }
}
