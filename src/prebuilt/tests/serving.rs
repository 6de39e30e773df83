//! Which files a current record gives to which machine.

use super::*;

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

#[test]
fn a_toolkit_of_an_older_major_release_is_preferred() {
    let mut fixture = prebuilt();
    fixture.toolkit = Fixture::new("12.2.140", "", &[]).toolkit;
    assert!(served(&fixture, KEYS).contains("need a newer driver than your CUDA 12.2 does"));
    fixture.toolkit = Fixture::new("13.5.1", "", &[]).toolkit;
    assert_eq!(served(&fixture, KEYS), "compute_80 compute_90");
}
