//! Records are written and read back, with PTX that no toolkit made.

mod currency;
mod serving;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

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
        lazy: &[],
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

fn order_to_check(fixture: &Fixture) -> Order {
    let root = fixture.folder.path();
    Order {
        features_off: BTreeSet::new(),
        index: None,
        package: root.into(),
        check: true,
        types_only: false,
        takes_uploads: false,
        folder: root.into(),
    }
}

/// What `prebuild --check` finds.
fn checked(fixture: &Fixture, keys: &str) -> super::order::GroupStatus {
    let (root, settings) = (fixture.folder.path(), settings(keys));
    let order = order_to_check(fixture);
    let group = &settings.groups(root, &fixture.env).unwrap()[0];
    review::group(
        &order,
        &package(fixture, &settings),
        group,
        &root.join("prebuilt"),
        &mut Vec::new(),
    )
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
