//! What a record holds, and when it is current.

use super::*;
use crate::error::ErrorKind;
use crate::prebuilt::stage::check_upload;

#[test]
fn an_edit_is_noticed_and_line_ends_are_not() {
    let fixture = prebuilt();
    fs::write(path(&fixture, "src/k.cu"), "\u{feff}int a;\r\nint b;\r\n").unwrap();
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
    fs::write(path(&fixture, "src/k.cu"), "int a;\n").unwrap();
    assert_eq!(served(&fixture, KEYS), "src/k.cu has changed");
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
        assert_eq!(crate::prebuilt::observe::header_name(path.as_ref(), &searched), expected);
    }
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

#[test]
fn hosted_files_need_a_place_to_go() {
    let fixture = prebuilt();
    let settings = settings(&format!("{KEYS}prebuilt-url = 'https://example.org/v1'"));
    let prebuild = Order { check: false, ..order_to_check(&fixture) };
    let error = check_upload(&package(&fixture, &settings), &prebuild).unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains("--upload-dir"));
}

#[test]
fn the_folder_must_lie_inside_the_package() {
    let fixture = prebuilt();
    for folder in ["..", ".", "a/../../b", "/tmp"] {
        let settings = settings(&format!("prebuilt = '{folder}'"));
        let error = package(&fixture, &settings).folder().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains("not a folder inside the package"), "{error}");
    }
}
