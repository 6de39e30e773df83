//! Flags mean what they mean to nvcc.

use fastrand::Rng;

use crate::support::*;

/// Its PTX shows each macro's value, which `pick.h` was found, and how the code was optimised.
const SHOWS: &str = "#include <pick.h>\n#define TEXT(...) #__VA_ARGS__\n#define VALUE(x) TEXT(x)\n\
    __device__ char seen[] = VALUE((A|B|C|PICK|FORCED|__cplusplus));\n\
    extern \"C\" __global__ void k(float *p) { *p = p[1] * p[2] + p[3] / p[4]; }\n";

/// One option, as one or two arguments.
fn random_option(random: &mut Rng) -> Vec<String> {
    let list = |random: &mut Rng, items: &[&str]| {
        let chosen = (0..random.usize(1..4)).map(|_| items[random.usize(..items.len())]);
        Vec::from_iter(chosen).join(",")
    };
    let defines = ["A", "A=1", "B=2", "B=x+y", "C=3", r"C=4\,5", "A=\"p,q\""];
    let (short, long, value) = match random.u8(..11) {
        0..3 => ("-D", "--define-macro", list(random, &defines)),
        3 => ("-U", "--undefine-macro", list(random, &["A", "B", "C"])),
        4 => ("-I", "--include-path", list(random, &["one", "two", "three", "absent"])),
        5 => ("-isystem", "--system-include", list(random, &["one", "two", "three"])),
        6 => ("-include", "--pre-include", list(random, &["forced1.h", "forced2.h"])),
        7 => {
            ("-Xcompiler", "--compiler-options", list(random, &["-DA=7", "-UB", "-DC", "-Ithree"]))
        }
        8 => ("-optf", "--options-file", list(random, &["first.txt", "second.txt"])),
        9 => ("-rdc", "--relocatable-device-code", "false".into()),
        _ => {
            let plain =
                ["--use_fast_math", "-fmad=false", "--prec-div=false", "-std=c++20", "-t2", "-O2"];
            return vec![plain[random.usize(..plain.len())].into()];
        }
    };
    let name = if random.bool() { short } else { long };
    match random.u8(..3) {
        0 => vec![name.into(), value],
        1 if name.len() == 2 => vec![format!("{name}{value}")],
        _ => vec![format!("{name}={value}")],
    }
}

#[test]
fn random_flags_give_what_nvcc_gives_when_called_by_hand() {
    let (mut random, cases, seed) = property_test(12);
    let sandbox = Sandbox::new(&format!("random-flags-{seed}"));
    for (index, folder) in ["one", "two", "three", "last"].iter().enumerate() {
        sandbox.write(format!("{folder}/pick.h"), format!("#define PICK {index}"));
        sandbox.write(format!("forced{index}.h"), format!("#undef FORCED\n#define FORCED {index}"));
    }
    sandbox.write("first.txt", "-DA=8,B=9\r\n-I \"two\" -UC\r\n").write("k.cu", SHOWS);
    sandbox.write("second.txt", "-UA --options-file first.txt -DC=10");
    for case in 0..cases {
        let mut options = |most: usize| {
            Vec::from_iter((0..random.usize(..=most)).flat_map(|_| random_option(&mut random)))
        };
        let (flags, before, after) = (options(6), options(1), options(1));
        sandbox
            .set("NVCC_PREPEND_FLAGS", before.join(" "))
            .set("NVCC_APPEND_FLAGS", after.join(" "));
        let flags = Vec::from_iter(
            flags
                .iter()
                .map(String::as_str)
                .chain(["-isystem=last"])
                .chain(NO_CUDA_HEADERS.split(' ')),
        );
        let by_hand =
            [&["-ptx", "-arch=compute_80", "k.cu", "-o", "nvcc.ptx"], &flags[..]].concat();
        sandbox.run(toolkit("13.0").nvcc, &by_hand).ok();
        // Every third list is given as one string, as `flags = "…"` is.
        let line = flags.join(" ");
        let given =
            if case % 3 == 0 && !line.starts_with("-Xcompiler=") { vec![&*line] } else { flags };
        sandbox.compile("80", &[&["k.cu", "--output", "ptx", "--"], &given[..]].concat()).ok();
        assert!(
            sandbox.text("out/k.ptx") == sandbox.text("nvcc.ptx"),
            "seed {seed}, case {case}: {before:?} {given:?} {after:?}"
        );
    }
}

#[test]
fn flags_in_a_manifest_are_split_into_words_and_take_variables() {
    let sandbox = Sandbox::without_cuda_headers("manifest-flags");
    let metadata = "archs = \"80\"\ndefines = \"PAIR=a,b\"\nflags = \"-DA=1 -DB=${TWO} -DSHAPE=1,2 -std=${STANDARD}\"\n\
        [kernels.a]\nsources = \"a.cu\"\n[kernels.b]\nsources = \"b.cu\"";
    let check = "constexpr int shape[] = {SHAPE}, a = 3, b = 4, pair[] = {PAIR};\n\
        static_assert(A == 1 && B == 2 && shape[1] == 2 && pair[1] == 4 && __cplusplus > 202000);\n";
    sandbox
        .package(metadata, "fn main() {}")
        .write("a.cu", check)
        .write("b.cu", "static_assert(OWN);");
    sandbox.write(
        "build.rs",
        "fn main() { gpu_build::Build::new().file_flag(\"b.cu\", \"-DOWN\").run(); }",
    );
    sandbox.set("TWO", "2").build().exits(2).says(&["STANDARD, which is not set"]);
    sandbox.set("STANDARD", "c++20").build().ok().never_says("warning:");
}

#[test]
fn link_time_optimisation_gets_the_flags_for_ptxas() {
    let sandbox = Sandbox::new("lto-flags");
    let args = [
        "k.cu",
        "--lto",
        "--",
        "-Xptxas",
        "-O1,-warn-spills",
        "--split-compile=2",
        "-maxrregcount=32",
    ];
    sandbox.write("k.cu", K).compile("80", &args).ok();
    let cubin = sandbox.unpacked("out/kernels.fatbin");
    for recorded in ["-O1", "-warn-spills", "split-compile 2", "maxrregcount 32"] {
        assert!(cubin.replace("-O 1", "-O1").contains(recorded), "{recorded}");
    }
}
