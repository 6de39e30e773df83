//! Each case is a group's keys, a line `---`, and a `types.json` as prebuilt folders store it.
//! Its expected file has the warnings, and then the generated Rust or the error.

use super::{Placement, Places};
use crate::interface::{Interfaces, warnings};
use crate::pipeline::install::GroupOutput;
use crate::settings::manifest;
use crate::sys::env::Env;
use crate::sys::files::write_if_changed;
use crate::testing::check_cases;

fn generate(case: &str, feature: &str) -> String {
    let (manifest, types) = case.split_once("\n---\n").unwrap();
    let interfaces: Interfaces = serde_json::from_str(types).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    for stem in interfaces.keys() {
        write_if_changed(&root.join(format!("{stem}.cu")), "").unwrap();
    }
    let head = "[package.metadata.gpu-build.kernels.math]\nsources = '*.cu'";
    let mut settings = manifest::parse(&format!("{head}\n{manifest}")).unwrap();
    settings.features.enabled.insert(feature.into());
    let group = settings.groups(root, &Env::current()).unwrap().remove(0);

    let warnings = warnings::all(&group.name, &interfaces, &group.keys.constants);
    let mut text = String::from_iter(warnings.iter().map(|line| format!("// warning: {line}\n")));
    let output = GroupOutput { interfaces, ..GroupOutput::default() };
    let out_dir = &root.join("out");
    let places = Places { root, out_dir, placement: Placement::Section, store: None };
    match super::group(&group, &output, false, &places) {
        Ok(rust) => text += &without_launch_module(&rust),
        Err(error) => text += &format!("{error}\n"),
    }
    text
}

/// That module is fixed text.
fn without_launch_module(rust: &str) -> String {
    let Some((before, rest)) = rust.split_once("    pub mod launch {\n") else {
        return rust.into();
    };
    format!("{before}    pub mod launch {{}}\n{}", rest.split_once("\n    }\n").unwrap().1)
}

#[test]
fn stored_types_give_the_expected_rust() {
    check_cases("bindings", |case| generate(case, ""));
}

#[test]
fn a_group_that_is_off_names_no_crate_that_is_off() {
    let case = include_str!("../../tests/data/unit/bindings/family-with-cudarc.in");
    for (on, names_them) in [("", false), ("weak", false), ("cudarc", false), ("other", true)] {
        let manifest = "features = 'cuda'
            [dependencies]
            cudarc.optional = true
            half.optional = true
            [features]
            cuda = ['cudarc', 'dep:half']
            weak = ['cudarc?/std', 'dep:half']
            other = ['cudarc/std', 'dep:half']
            ---";
        let case = case.replace("\r\n", "\n").replace("---", &manifest.replace("    ", ""));
        let rust = generate(&case, on);
        assert!(rust.contains("pub struct PoolFloatMax"), "{rust}");
        assert_eq!([rust.contains("cudarc::"), rust.contains("half::")], [names_them; 2], "{on}");
    }
}
