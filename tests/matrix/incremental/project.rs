//! A random project, and the ways to build it and to compare those builds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::across::{ACROSS, SHARED_BEHIND_EXPORT};
use super::everyday::{Everyday, USES};
use super::features::{Expect, Feature, File, compose, kernel_name, use_few_headers};
use super::ordinary::ORDINARY;
use super::traps::TRAPS;
use crate::support::segments::segments;
use crate::support::*;

/// What a shared library shows. Two that are loaded together then share nothing.
const VERSION_SCRIPT: &str = "{ global: kernels; launch; host_value; local: *; };";

pub struct Project {
    pub sandbox: Sandbox,
    features: Vec<&'static Feature>,
    pub has_trap: bool,
    file: File,
    kernels: Vec<String>,
    is_library: bool,
    pub has_rdc: bool,
    archs: &'static str,
}

/// The files that a build made.
type Products = BTreeMap<PathBuf, Vec<u8>>;

impl Project {
    /// The first projects are one of each kind. The costly kinds then come less often.
    pub fn draw(sandbox: Sandbox, number: usize, random: &mut fastrand::Rng) -> Self {
        let has_rdc = matches!(number % 8, 1 | 3 | 5);
        let is_library = matches!(number % 8, 2 | 3);
        // Half of the files have only features whose machine code can be compared.
        let must_keep_code = random.bool();
        let fits = |feature: &&Feature| !must_keep_code || feature.expect != Expect::SameResults;
        let count = random.usize(2..5);
        let mut features = random.choose_multiple(ORDINARY.iter().filter(fits), count);
        let mut traps = Vec::from_iter(TRAPS.iter().filter(fits));
        if has_rdc {
            let count = random.usize(1..4);
            features.extend(random.choose_multiple(ACROSS.iter().filter(fits), count));
            traps.push(&SHARED_BEHIND_EXPORT);
        }
        let has_trap = random.u8(..5) == 0;
        features.extend(random.choice(traps).filter(|_| has_trap));
        features.push(&USES);
        random.shuffle(&mut features);
        if number % 64 == 9 || number % 64 == 12 {
            sandbox.set("NVCC_PREPEND_FLAGS", "-include cassert -include cstdio");
        } else {
            use_few_headers(&sandbox);
        }
        let count = random.usize(6..10);
        let file = compose(&features, count, || random.u8(..3) > 0);
        file.write(&sandbox);
        Self {
            file,
            kernels: (0..count).map(kernel_name).collect(),
            // Only cubins are compared. In PTX, a shared variable that one kernel uses moves into it.
            archs: if random.u8(..12) == 0 { "80-real 90-real" } else { "90-real" },
            sandbox,
            features,
            has_trap,
            is_library,
            has_rdc,
        }
    }

    pub fn write(&self, code: &Everyday) {
        self.sandbox.write("common.cuh", code.header());
        self.sandbox.write("k.cu", code.source(&self.file.source, &self.kernels));
    }

    /// Builds into `folder`, and returns what `--explain` says.
    pub fn build(&self, folder: &str, more: &[&str]) -> String {
        let mut args = vec!["compile", "k.cu", "--explain", "--out-dir", folder];
        args.extend(["--arch", self.archs].iter().chain(more));
        if self.has_rdc {
            args.extend(["--rdc", "other.cu"]);
        }
        if self.is_library {
            args.push("--output=static-lib");
        }
        args.extend(["--", "-isystem=library", "-std=c++20", "-w"]);
        self.sandbox.cli(&args).ok().stderr
    }

    fn products(&self, folder: &str) -> Products {
        snapshot(&self.sandbox.path(folder))
    }

    fn product(&self, folder: &str) -> String {
        let [file] = &files(&self.sandbox.path(folder))[..] else { panic!("{folder}") };
        file.display().to_string()
    }

    /// Builds with the cache and without it, and returns what `--explain` says of the second.
    pub fn compare_with_clean(&self) -> String {
        self.build("cached", &["--incremental"]);
        self.sandbox.set("GPU_BUILD_CACHE", "off");
        let explained = self.build("parts", &["--incremental"]);
        self.sandbox.set("GPU_BUILD_CACHE", self.sandbox.top.join("cache"));
        assert!(self.products("cached") == self.products("parts"), "the cached build is stale");
        explained
    }

    pub fn compare_with_whole(&self, is_split: bool) {
        self.build("whole", &[]);
        let products = ["whole", "parts"].map(|way| self.product(way));
        if self.features.iter().all(|feature| feature.expect == Expect::SameCode) {
            self.sandbox
                .cli(&["diff", &products[0], &products[1]])
                .ok()
                .says(&["No kernel changed"]);
        }
        // The device link and the host's stages have bytes of their own.
        if self.has_rdc || self.is_library {
            return;
        }
        assert!(is_split || self.products("whole") == self.products("parts"));
        let [whole, parts] = products.map(|product| {
            let folder = format!("{product}.images");
            self.sandbox.cli(&["inspect", &product, "--extract", &folder]).ok();
            let cubins = files(folder.as_ref());
            let all =
                Vec::from_iter(cubins.iter().map(|cubin| segments(&self.sandbox.read(cubin))));
            std::fs::remove_dir_all(folder).unwrap();
            all
        });
        assert_eq!(parts, whole);
    }

    /// Leaves what was built `way` at `to`, as a fatbin or a shared library.
    pub fn keep(&self, way: &str, to: &Path) {
        let product = self.product(way);
        if !self.is_library {
            std::fs::copy(product, to).unwrap();
            return;
        }
        let lib_dir = toolkit("13.0").lib_dir();
        let [folder, path] =
            ["-L", "-Wl,-rpath,"].map(|flag| format!("{flag}{}", lib_dir.display()));
        let mut args = vec!["-shared", "-o", to.to_str().unwrap(), "-Wl,--version-script=shown"];
        args.extend(["-Wl,--whole-archive", &product, "-Wl,--no-whole-archive", "-Wl,-z,defs"]);
        args.extend([&folder, &path, "-lcudadevrt", "-l:libcudart.so.13"]);
        self.sandbox.write("shown", VERSION_SCRIPT).run(program("g++"), &args).ok();
    }
}
