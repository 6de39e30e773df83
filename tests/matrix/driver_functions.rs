//! The table of the driver's functions, against the toolkits' headers.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use crate::support::*;

const TABLE: &str = "src/program/data/driver-functions.tsv";
const HEAD: &str = "\
# The CUDA release that first had each symbol of the driver. A function's second form is NAME_v2.
# Source: the version in each PFN_NAME_vVERSION of the toolkits' cuda*Typedefs.h.
# `UPDATE_EXPECTED=1 cargo test --test matrix driver_functions` rewrites it.
# release\tsymbols
";

/// Each function, with the `CUDA_VERSION` of each of its forms.
fn declared() -> BTreeMap<String, BTreeSet<u32>> {
    let mut functions: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
    for release in crate::RELEASES {
        let headers = files(&toolkit(release).lib_dir().with_file_name("include"));
        for header in headers.iter().filter(|path| path.to_str().unwrap().ends_with("Typedefs.h")) {
            for rest in fs::read_to_string(header).unwrap().split("*PFN_").skip(1) {
                // Those that end in `_ptsz` or `_ptds` are left out.
                if let Some((name, version)) = rest.split_once(')').unwrap().0.rsplit_once("_v")
                    && let Ok(version) = version.parse()
                {
                    functions.entry(name.to_owned()).or_default().insert(version);
                }
            }
        }
    }
    functions
}

#[test]
fn the_table_is_what_the_headers_say_and_has_all_that_the_stubs_export() {
    let mut by_release: BTreeMap<u32, Vec<String>> = BTreeMap::new();
    for (name, versions) in declared() {
        for (version, form) in versions.into_iter().zip(1..) {
            let symbol = if form == 1 { name.clone() } else { format!("{name}_v{form}") };
            by_release.entry(version).or_default().push(symbol);
        }
    }
    let mut table = HEAD.to_owned();
    for (version, symbols) in &by_release {
        for row in symbols.chunks(4) {
            table += &format!("{}.{}\t{}\n", version / 1000, version % 1000 / 10, row.join(" "));
        }
    }
    let path = Path::new(REPO).join(TABLE);
    if std::env::var_os("UPDATE_EXPECTED").is_some() {
        fs::write(&path, &table).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), table);

    // A stub has the symbols of its own release and no later ones, which checks the numbering.
    let sandbox = Sandbox::new("driver-functions");
    for (release, version) in [("12.2", 12020), ("12.9", 12090)] {
        let stub = toolkit(release).lib_dir().join("stubs/libcuda.so");
        let listed = sandbox.run("nm", &["-Dj", "--defined-only", stub.to_str().unwrap()]).ok();
        let known = Vec::from_iter(by_release.range(..=version).flat_map(|(_, symbols)| symbols));
        for symbol in listed.stdout.lines().filter(|symbol| !symbol.starts_with("cudbg")) {
            let plain = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
            assert!(known.iter().any(|one| *one == plain), "{release}: {symbol}");
        }
    }
}
