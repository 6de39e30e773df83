//! Runs the real command, Cargo and toolkits in a folder of the test's own.

#![allow(dead_code, reason = "each test program uses a part of it")]

#[cfg(unix)]
mod lazy;
mod light;
mod machine;
#[cfg(unix)]
mod our_nvcc;
mod runtime;
pub mod segments;
mod target_folder;
#[cfg(unix)]
mod unix;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

pub use machine::*;
use serde_json::Value;

pub const BIN: &str = env!("CARGO_BIN_EXE_cargo-gpu-build");
pub const REPO: &str = env!("CARGO_MANIFEST_DIR");
pub const K: &str = "extern \"C\" __global__ void k(float *p) { *p = 1; }\n";
pub const USE: &str = "extern \"C\" __global__ void k(int *p) { *p = V; }\n";
pub const HOPPER: &str =
    "extern \"C\" __global__ void h() { asm volatile(\"wgmma.fence.sync.aligned;\"); }\n";
pub const INCLUDE: &str = "include!(concat!(env!(\"OUT_DIR\"), \"/gpu_build.rs\"));\n";

/// A build script that takes any build for a release. `--release` would compile the library again.
pub const AS_RELEASE: &str =
    "fn main() { std::env::set_var(\"PROFILE\", \"release\"); gpu_build::run(); }";

/// With these, nvcc reads only the macros such as `__global__`, and a small file compiles five times
/// as fast. There is then no `threadIdx`, and no host code can be made.
pub const NO_CUDA_HEADERS: &str =
    "-D__CUDA_RUNTIME_H__ -D__CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__ -include crt/host_defines.h";

/// For any one command. It is there to name a hang, and measures nothing.
const TIME_LIMIT: Duration = Duration::from_secs(900);

pub struct Sandbox {
    pub name: String,
    /// Holds the project, its cache and its temporary folder.
    pub top: PathBuf,
    pub dir: PathBuf,
    env: Mutex<BTreeMap<String, Option<OsString>>>,
}

impl Sandbox {
    /// An empty project outside the checkout, with CUDA 13.0 and an empty cache.
    pub fn new(name: &str) -> Self {
        let mut checkout = DefaultHasher::new();
        REPO.hash(&mut checkout);
        // The same path on every run, so that the shared target folder does not grow.
        let top = std::env::temp_dir()
            .join(format!("gpu-build-test-{:x}-{name}", checkout.finish() as u32));
        let _ = fs::remove_dir_all(&top);
        let sandbox =
            Self { name: name.to_owned(), dir: top.join("project"), top, env: Mutex::default() };
        for folder in ["project", "tmp"] {
            fs::create_dir_all(sandbox.top.join(folder)).unwrap();
        }
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let is_ours = |name: &String| {
            ["GPU_BUILD_", "CUDA", "NVCC", "CXX", "CONDA_", "VIRTUAL_", "RUSTC_WRAPPER", "DOCS_RS"]
                .iter()
                .any(|p| name.starts_with(p))
        };
        sandbox.env.lock().unwrap().extend(inherited.filter(is_ours).map(|name| (name, None)));
        let top = sandbox.top.clone();
        sandbox.set("GPU_BUILD_HOME", home()).set("GPU_BUILD_CACHE", top.join("cache"));
        sandbox
            .set(if cfg!(windows) { "TMP" } else { "TMPDIR" }, top.join("tmp"))
            .set("CARGO_TERM_COLOR", "never")
            .set("CARGO_NET_OFFLINE", "true");
        sandbox.set("CARGO_TARGET_DIR", target_folder::shared());
        sandbox.set("CARGO_PROFILE_DEV_DEBUG", "0").cuda("13.0");
        // It slows the library's first compile, so it is only for those who ask.
        sandbox
            .set("CARGO_INCREMENTAL", std::env::var_os("CARGO_INCREMENTAL").unwrap_or("0".into()));
        sandbox
    }

    /// The same, for tests that can do with [`NO_CUDA_HEADERS`].
    pub fn without_cuda_headers(name: &str) -> Self {
        let sandbox = Self::new(name);
        sandbox.set("NVCC_PREPEND_FLAGS", NO_CUDA_HEADERS);
        sandbox
    }

    pub fn cuda(&self, release: &str) -> &Self {
        self.set("NVCC", toolkit(release).nvcc)
    }

    pub fn set(&self, name: &str, value: impl AsRef<OsStr>) -> &Self {
        self.env.lock().unwrap().insert(name.to_owned(), Some(value.as_ref().to_owned()));
        self
    }

    pub fn unset(&self, name: &str) -> &Self {
        self.env.lock().unwrap().insert(name.to_owned(), None);
        self
    }

    pub fn path_first(&self, folder: impl AsRef<Path>) -> &Self {
        let rest = self
            .env
            .lock()
            .unwrap()
            .get("PATH")
            .cloned()
            .flatten()
            .or(std::env::var_os("PATH"))
            .unwrap();
        self.set(
            "PATH",
            std::env::join_paths(
                std::iter::once(self.path(folder)).chain(std::env::split_paths(&rest)),
            )
            .unwrap(),
        )
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(&name))
            .unwrap_or_else(|cause| panic!("{}: {cause}", name.as_ref().display()))
    }

    pub fn text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&self.read(name)).into_owned()
    }

    pub fn replace(&self, name: &str, old: &str, new: &str) {
        assert!(self.text(name).contains(old), "{name} lacks {old}");
        self.write(name, self.text(name).replace(old, new));
    }

    /// A binary crate with a one-line build script.
    pub fn package(&self, metadata: &str, main: &str) -> &Self {
        self.member("", &self.name, "[workspace]", metadata)
            .write("src/main.rs", format!("{INCLUDE}{main}"))
    }

    /// Replaces the `metadata` of a `package`. Unlike another call of that, it recompiles no script.
    pub fn settings(&self, metadata: &str) -> &Self {
        const TABLE: &str = "[package.metadata.gpu-build]";
        let manifest = self.text("Cargo.toml");
        let metadata = metadata.replace("[kernels.", "[package.metadata.gpu-build.kernels.");
        let before = manifest.split_once(TABLE).unwrap().0;
        self.write("Cargo.toml", format!("{before}{TABLE}\n{metadata}\n"))
    }

    pub fn member(&self, folder: &str, name: &str, extra: &str, metadata: &str) -> &Self {
        let manifest = format!(
            "[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n{extra}\n\
             [build-dependencies]\ngpu-build = {{ path = {REPO:?}, default-features = false }}\n\
             [package.metadata.gpu-build]\n{}\n",
            metadata.replace("[kernels.", "[package.metadata.gpu-build.kernels."),
        );
        self.write(Path::new(folder).join("Cargo.toml"), manifest)
            .write(Path::new(folder).join("build.rs"), "fn main() { gpu_build::run(); }\n");
        self.write("Cargo.lock", fs::read(Path::new(REPO).join("Cargo.lock")).unwrap())
    }

    pub fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(&self.dir);
        for (name, value) in self.env.lock().unwrap().iter() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Ran {
        // A file that was saved this very instant is rightly not trusted to the cache.
        std::thread::sleep(Duration::from_millis(20));
        Ran::of(self.command(program, args))
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        self.run(our_command(), args)
    }

    pub fn cargo(&self, args: &[&str]) -> Ran {
        // Under Wine, the cargo that built the tests is not Windows' own.
        self.run(if cfg!(windows) { "cargo" } else { env!("CARGO") }, args)
    }

    /// `compile --json` into `out`.
    pub fn compile(&self, archs: &str, args: &[&str]) -> Ran {
        self.cli(&[&["compile", "--json", "--out-dir", "out", "--arch", archs], args].concat())
    }

    /// The build verb, with `--json`.
    pub fn build(&self) -> Ran {
        self.cli(&["--json"])
    }

    pub fn exe(&self) -> String {
        let target = self.env.lock().unwrap()["CARGO_TARGET_DIR"]
            .as_ref()
            .map_or(self.path("target"), PathBuf::from);
        target
            .join("debug")
            .join(&self.name)
            .with_extension(std::env::consts::EXE_EXTENSION)
            .display()
            .to_string()
    }

    /// The names of a file's images, by our reader, sorted.
    pub fn images(&self, file: &str) -> Vec<String> {
        let inventory = gpu_build::Inventory::read(self.path(file)).unwrap();
        let mut names: Vec<String> =
            inventory.modules.iter().flat_map(|m| &m.images).map(|image| image.name()).collect();
        names.sort();
        names
    }

    /// Every image of a file, unpacked, as one text.
    pub fn unpacked(&self, file: &str) -> String {
        let folder = self.top.join("unpacked");
        let _ = fs::remove_dir_all(&folder);
        self.cli(&["inspect", file, "--extract", folder.to_str().unwrap()]).ok();
        files(&folder)
            .iter()
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
            .collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = fs::remove_dir_all(&self.top);
        }
    }
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path()).collect()
}

/// The files under `folder`, by name, with their content.
pub fn snapshot(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    files(folder)
        .into_iter()
        .map(|path| (path.strip_prefix(folder).unwrap().to_owned(), fs::read(path).unwrap()))
        .collect()
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        let name = format!("{command:?}");
        let (sender, receiver) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(command.output()));
        let ended = receiver.recv_timeout(TIME_LIMIT).unwrap_or_else(|_| panic!("{name} hangs"));
        let output = ended.unwrap_or_else(|cause| panic!("{name}: {cause}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.all().contains(part), "expected {part:?} in:\n{}", self.all());
        }
        self
    }

    #[track_caller]
    pub fn never_says(self, part: &str) -> Self {
        assert!(!self.all().contains(part), "unexpected {part:?} in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|cause| panic!("{cause}:\n{}", self.all()))
    }

    /// The steps with this outcome, as "tool source target", sorted.
    #[track_caller]
    pub fn steps(&self, outcome: &str) -> Vec<String> {
        assert_eq!(self.code, Some(0), "\n{}", self.all());
        let json = self.json();
        let builds =
            json["builds"].as_array().unwrap().iter().filter(|build| build["fresh"] == false);
        let steps = builds
            .flat_map(|build| build["steps"].as_array().unwrap())
            .filter(|step| step["outcome"] == outcome);
        let name = |step: &Value| {
            ["tool", "source", "target"]
                .iter()
                .filter_map(|key| step[key].as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        let mut names: Vec<String> = steps.map(name).collect();
        names.sort();
        names
    }

    /// What one tool ran on, as "source target".
    #[track_caller]
    pub fn ran(&self, tool: &str) -> Vec<String> {
        self.steps("ran")
            .iter()
            .filter_map(|step| step.strip_prefix(&format!("{tool} ")))
            .map(str::to_owned)
            .collect()
    }

    /// Whether Cargo ran no build script.
    #[track_caller]
    pub fn is_fresh(&self) -> bool {
        assert_eq!(self.code, Some(0), "\n{}", self.all());
        self.json()["builds"].as_array().unwrap().iter().all(|build| build["fresh"] == true)
    }
}

pub const NONE: [&str; 0] = [];

/// A kind (1 PTX, 2 cubin), a target, a version, flags and a payload.
pub type Entry<'a> = (u16, u32, (u16, u16), u64, &'a [u8]);

/// A fatbin that no toolkit here could make.
pub fn made_fatbin(entries: &[Entry<'_>], expanded: u64) -> Vec<u8> {
    let mut body = Vec::new();
    for &(kind, arch, (major, minor), flags, payload) in entries {
        let mut header = [0u8; 64];
        let mut put = |at: usize, bytes: &[u8]| header[at..at + bytes.len()].copy_from_slice(bytes);
        put(0, &kind.to_le_bytes());
        put(2, &[1, 1, 64]);
        put(8, &(payload.len() as u64).to_le_bytes());
        put(16, &(payload.len() as u32).to_le_bytes());
        put(24, &[minor.to_le_bytes(), major.to_le_bytes()].concat());
        put(28, &arch.to_le_bytes());
        put(40, &flags.to_le_bytes());
        put(56, &expanded.to_le_bytes());
        body.extend(header.iter().chain(payload));
    }
    [b"\x50\xed\x55\xba\x01\x00\x10\x00".as_slice(), &(body.len() as u64).to_le_bytes(), &body]
        .concat()
}

/// The rows of a tab-separated table, without its comments.
pub fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split('\t').collect())
}

/// The random numbers, the number of cases and the seed of a property test. `TEST_CASES` and
/// `TEST_SEED` replace the defaults, for a long run.
pub fn property_test(quick: usize) -> (fastrand::Rng, usize, u64) {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seed = number("TEST_SEED").unwrap_or(1);
    (fastrand::Rng::with_seed(seed), number("TEST_CASES").map_or(quick, |n| n as usize), seed)
}
