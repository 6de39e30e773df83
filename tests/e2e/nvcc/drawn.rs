//! Draws nvcc command lines, valid and not, and compares our nvcc with the real one. `tests/matrix`
//! runs it too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::*;

/// Each pass reads other headers. The names in the anonymous namespace hold the module id, and the
/// unused variable draws a warning.
const SOURCE: &str = "#include \"own.h\"\n#include <system.h>\n\
    #if __CUDA_ARCH__ >= 900\n#include \"in c/late#.h\"\n#elif !defined __CUDA_ARCH__\n\
    #include \"host.h\"\n#endif\n#ifndef V\n#define V 1\n#endif\n\
    namespace { __device__ char file[] = __FILE__; __global__ void hidden(char *p) { *p = file[*p]; } }\n\
    __global__ void NAME(float *p) { int unused; p[0] = p[1] / p[2] + V + OWN; }\n\
    void *NAME_address() { return (void *)hidden; }\n";

const FILES: [(&str, &str); 10] = [
    ("inc/own.h", "#pragma once\n#define OWN 2\n#line 1 \"renamed.h\"\n"),
    ("inc/host.h", ""),
    ("inc/in c/late#.h", ""),
    ("sys/system.h", "#include <own.h>\n"),
    ("forced.h", "#define V 9\n"),
    ("host.cpp", "#include \"own.h\"\nconst char *host() { return __FILE__; }\n"),
    ("broken.cu", "#include \"own.h\"\n__global__ void broken() { nothing; }\n"),
    ("bad-ptx.cu", "__global__ void bad() { asm(\"nothing;\"); }\n"),
    ("flags.rsp", "-DV=4\r\n--use_fast_math -I\"in c\"\n"),
    ("out/old.o", "old"),
];

const PHASES: &[&str] = &["-fatbin", "--fatbin", "-fatbin -rdc=true", "-cubin", "-ptx", "--ptx"];
const OBJECT_PHASES: &[&str] = &["-c", "--compile", "-dc", "--device-c -c", "-c -rdc true"];
const SOURCES: &[&str] =
    &["a.cu", "a.cu", "./sub/../a.cu", "'sub/b c.cu'", "-x cu sub/d.inc", "a.cu 'sub/b c.cu'"];
const ONE_TARGET: &[&str] = &[
    "",
    "-arch=sm_80",
    "-arch sm_90a",
    "--gpu-architecture=compute_80 --gpu-code=sm_86",
    "-gencode arch=compute_90,code=sm_90",
    "-arch=native",
];
const TARGETS: &[&str] = &[
    "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=sm_86",
    "--generate-code=arch=compute_89,code=[compute_89,sm_89] -gencode arch=compute_80,code=sm_80",
    "-gencode arch=compute_90,code=compute_90 -gencode 'arch=compute_75,code=\"sm_75,sm_80\"'",
    "-arch=compute_80 -code=sm_80,sm_89,compute_80",
    "-gencode arch=compute_100f,code=sm_100",
];
const OUTPUTS: &[&str] = &[
    "",
    "",
    "-o out/old.o",
    "--output-file=made",
    "-o 'out/x y.z'",
    "-odir out",
    "-odir out/ -o p",
];
const DEPFILES: &[&str] = &[
    "",
    "",
    "-MD",
    "-MMD -MP",
    "-MD -MT 'the target' -MF out/deps",
    "--generate-dependencies-with-compile --dependency-output made.d",
];
const FLAGS: &[&str] = &[
    "-O3",
    "-DV=3",
    "-D 'V=(1 + 2)' -UX",
    "-include forced.h",
    "--use_fast_math",
    "-std=c++17 --expt-relaxed-constexpr -extended-lambda",
    "--default-stream per-thread",
    "-lineinfo",
    "-G",
    "-g",
    "-w",
    "-Xptxas -v",
    "--ptxas-options=--verbose,-O1",
    "-maxrregcount 32",
    "-Xcompiler -fPIC,-Wall",
    "-Xcudafe --diag_suppress=177",
    "-Xfatbin -compress-all",
    "-forward-unknown-to-host-compiler -fPIC -pthread",
    "-ccbin g++",
    "-ccbin=/usr/bin",
    "--options-file flags.rsp",
    "-t 2",
    "--threads=0",
    "-lcuda",
];
/// These are wrong, or are for the real nvcc.
const ODD: &[&str] = &[
    "broken.cu",
    "bad-ptx.cu",
    "gone.cu",
    "host.cpp",
    "-o gone/x",
    "-o /dev/null",
    "-o a.cu",
    "-odir gone",
    "-MD -MF gone/x.d",
    "-MF x.d",
    "-arch=sm_1",
    "-arch=all-major",
    "-dlto",
    "-fatbin",
    "-E",
    "-M",
    "--keep",
    "-t x",
    "-fPIC",
    "-Werror all-warnings",
    "-Xcompiler -fstack-usage",
    "-Xcompiler -no-such-flag",
    "-Xptxas --version",
    "-include gone.h",
    "-optf gone.rsp",
    "'-DV=$((1+1))'",
    "-ccbin gone",
];
const APPENDED: &[&str] = &["", "", "", "", "-DV=5", "--threads 2", "-arch=sm_86"];

/// Compares about `quick` command lines on one toolkit.
pub fn compare_drawn_calls(release: &str, quick: usize) {
    let (mut random, cases, seed) = property_test(quick);
    random.seed(seed + u64::from(toolkit(release).release.minor));
    let sandbox = Sandbox::new(&format!("drawn-calls-{release}"));
    let real = toolkit(release).nvcc;
    sandbox.our_nvcc(&real);
    let mut served = 0;
    for case in 0..cases {
        let line = draw(&mut random, &sandbox);
        let outcome =
            compare(&sandbox, &real, &line, &format!("CUDA {release}, seed {seed}, case {case}"));
        served += usize::from(!outcome.starts_with("PassedOn"));
    }
    assert!(served * 4 >= cases, "only {served} of {cases} calls were not passed on");
}

/// Fails unless our nvcc does with `line` what the `real` one does. Returns the call's outcome.
pub fn compare(sandbox: &Sandbox, real: &Path, line: &str, case: &str) -> String {
    let context = format!("{case}: nvcc {line}");
    let words = shlex::split(line).unwrap();
    let words = Vec::from_iter(words.iter().map(String::as_str));
    lay_out(sandbox);
    let expected = observe(sandbox, || sandbox.run(real, &words));
    assert_same(&observe(sandbox, || sandbox.nvcc(line)), &expected, &context);
    let outcome = sandbox.last_outcome();
    println!("{context}\n  {outcome:.150}");
    if !outcome.starts_with("PassedOn") && !outcome.starts_with("Failed") {
        assert_same(&observe(sandbox, || sandbox.nvcc(line)), &expected, &context);
        assert!(sandbox.last_outcome().starts_with("Hit"), "{context}");
    }
    outcome
}

fn draw(random: &mut Rng, sandbox: &Sandbox) -> String {
    let pick = |random: &mut Rng, list: &[&'static str]| list[random.usize(..list.len())];
    // Host code needs CUDA's headers, and so takes five times as long.
    let is_object = random.usize(..4) == 0;
    sandbox.set("NVCC_PREPEND_FLAGS", if is_object { "" } else { NO_CUDA_HEADERS });
    let phase = pick(random, if is_object { OBJECT_PHASES } else { PHASES });
    let takes_several = is_object || phase.contains("fatbin");
    let targets = if takes_several && random.bool() { TARGETS } else { ONE_TARGET };
    let mut parts = vec![phase, "-Iinc -isystem sys"];
    parts.extend([SOURCES, targets, OUTPUTS, DEPFILES].map(|list| pick(random, list)));
    for _ in 0..random.usize(..4) {
        parts.push(pick(random, FLAGS));
    }
    if random.usize(..4) == 0 {
        parts.push(pick(random, ODD));
    }
    random.shuffle(&mut parts);
    sandbox.set("NVCC_APPEND_FLAGS", pick(random, APPENDED));
    parts.join(" ")
}

fn lay_out(sandbox: &Sandbox) {
    for (name, text) in FILES {
        sandbox.write(name, text);
    }
    for (name, kernel) in [("a.cu", "a"), ("sub/b c.cu", "b"), ("sub/d.inc", "d")] {
        sandbox.write(name, SOURCE.replace("NAME", kernel));
    }
}

/// The exit status, the two streams and each file that a call wrote, by name.
type Effects = BTreeMap<PathBuf, Vec<u8>>;

/// Runs a call, and undoes it. Files that it left alone keep their times, which line tables record.
fn observe(sandbox: &Sandbox, call: impl FnOnce() -> Ran) -> Effects {
    let before = snapshot(&sandbox.dir);
    let ran = call();
    let mut effects = snapshot(&sandbox.dir);
    effects.retain(|name, content| before.get(name) != Some(content));
    for (name, content) in &mut effects {
        *content = comparable(sandbox, name, std::mem::take(content));
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    for (name, content) in before.iter().filter(|(name, _)| !sandbox.path(name).exists()) {
        effects.entry(name.clone()).or_insert_with(|| b"removed".to_vec());
        sandbox.write(name, content);
    }
    // With threads, nvcc's order varies.
    let mut said = Vec::from_iter(ran.stderr.lines().filter(|line| is_repeatable(line)));
    said.sort_unstable();
    effects.insert("its exit status".into(), format!("{:?}", ran.code).into());
    effects.insert("its standard error".into(), said.join("\n").into());
    effects.insert("its standard output".into(), ran.stdout.into());
    effects
}

fn is_repeatable(line: &str) -> bool {
    !line.contains("Compile time") && !line.contains("tmpxft")
}

/// A file without what differs between two runs of nvcc: the names of temporary files.
fn comparable(sandbox: &Sandbox, name: &Path, content: Vec<u8>) -> Vec<u8> {
    let name = name.to_str().unwrap();
    let is_host_object = content.starts_with(b"\x7fELF") && content[18] != 190;
    let has_device_debug = gpu_build::Inventory::from_bytes(&content)
        .is_ok_and(|it| !it.modules.is_empty())
        && sandbox.unpacked(name).contains(".debug_info");
    if has_device_debug {
        let symbols = if is_host_object {
            sandbox.run("nm", &["-j", name]).ok().stdout
        } else {
            String::new()
        };
        format!("{symbols}{:?}", sandbox.images(name)).into()
    } else if is_host_object {
        sandbox.run("objcopy", &["--strip-debug", name]).ok();
        sandbox.read(name)
    } else {
        content
    }
}

#[track_caller]
fn assert_same(ours: &Effects, real: &Effects, context: &str) {
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(real.keys()), "{context}");
    for (name, content) in real {
        let text = |bytes| format!("{:.3000}", str::from_utf8(bytes).unwrap_or("(not text)"));
        let name_text = name.display();
        assert!(
            ours[name] == *content,
            "{context}\n{name_text} differs. Ours:\n{}\nThe real one:\n{}",
            text(&ours[name]),
            text(content)
        );
    }
}
