//! Signals, kills and a full disk.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

/// Keeps cicc busy for minutes.
pub const SLOW: &str = "template <int N> __device__ __forceinline__ float f(float x) { return f<N - 1>(sinf(x)) * f<N - 1>(cosf(x)); }\n\
    template <> __device__ __forceinline__ float f<0>(float x) { return x; }\nextern \"C\" __global__ void k(float *p) { *p = f<16>(*p); }\n";

/// The names of the live processes in a process group.
fn members(group: u32) -> Vec<String> {
    let member = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        (fields[2] == group.to_string() && fields[0] != "Z").then(|| name.to_owned())
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(member).collect()
}

pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let came = (0..12_000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        condition()
    });
    assert!(came, "{what}");
}

pub fn signal(id: i32, signal: i32) {
    // SAFETY: the id is that of a child of this test, or of its own process group.
    unsafe { libc::kill(id, signal) };
}

#[test]
fn a_signal_stops_every_child_and_leaves_no_temporary_file() {
    let sandbox = Sandbox::new("ctrl-c");
    sandbox.package("archs = \"80 90\"", "fn main() {}").write("src/k.cu", SLOW);
    let compile = ["compile", "src/k.cu", "--arch", "80 90", "--out-dir", "out"];
    // A terminal signals the whole group; a supervisor only the process.
    for (args, engine, whole_group, number) in [
        (&compile[..], "graph", true, libc::SIGINT),
        (&compile[..], "graph", false, libc::SIGTERM),
        (&compile[..], "nvcc", false, libc::SIGINT),
        (&[][..], "graph", true, libc::SIGINT),
        (&[][..], "graph", false, libc::SIGTERM),
    ] {
        let mut command = sandbox.set("GPU_BUILD_ENGINE", engine).command(BIN, args);
        // SAFETY: `signal` is async-signal-safe. A background shell leaves SIGINT ignored.
        unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
        let mut child = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
        let id = child.id();
        wait_until("cicc never started", || members(id).contains(&"cicc".to_owned()));
        signal(if whole_group { -(id as i32) } else { id as i32 }, number);
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        wait_until("a child lives on", || members(id).is_empty());
        assert_eq!(files(&sandbox.top.join("tmp")), [] as [&Path; 0], "{args:?} {engine}");
        let scripts = fs::read_dir(Path::new(&sandbox.exe()).with_file_name("build"));
        let own = (scripts.into_iter().flatten().flatten())
            .filter(|entry| entry.file_name().to_string_lossy().starts_with("ctrl-c-"))
            .flat_map(|entry| files(&entry.path()));
        assert_eq!(own.filter(|file| file.to_string_lossy().contains("gpu-build-tmp")).count(), 0);
    }
}

#[test]
fn after_a_kill_at_a_random_moment_the_next_build_equals_a_clean_one() {
    let sandbox = Sandbox::new("killed");
    sandbox.write("k.cu", K);
    let args = ["compile", "k.cu", "--arch", "80", "--out-dir", "out"];
    let start = std::time::Instant::now();
    sandbox.cli(&args).ok();
    let (span, clean) = (start.elapsed(), sandbox.read("out/k.fatbin"));
    let (mut random, rounds, seed) = property_test(12);
    for round in 0..rounds {
        fs::remove_dir_all(sandbox.top.join("cache")).unwrap();
        fs::remove_dir_all(sandbox.path("out")).unwrap();
        let mut child =
            sandbox.command(BIN, &args).process_group(0).stdout(Stdio::null()).spawn().unwrap();
        // Most writes come at the end, so more of the moments do too.
        std::thread::sleep(span.mul_f64(random.f64().sqrt()));
        signal(-(child.id() as i32), libc::SIGKILL);
        child.wait().unwrap();
        sandbox.cli(&args).ok();
        assert!(sandbox.read("out/k.fatbin") == clean, "seed {seed}, round {round}");
        assert_eq!(files(&sandbox.top.join("tmp")), [] as [&Path; 0], "seed {seed}, round {round}");
    }
}
