//! Rust's layouts of random structs equal those that nvcc's own programs have.

use fastrand::Rng;

use crate::support::*;

/// Types, each with the way to a number inside it.
const LEAVES: [(&str, &str); 16] = [
    ("char", ""),
    ("unsigned char", ""),
    ("short", ""),
    ("int", ""),
    ("long long", ""),
    ("float", ""),
    ("double", ""),
    ("size_t", ""),
    ("__int128", ""),
    ("float2", ".y"),
    ("float4", ".w"),
    ("int3", ".z"),
    ("uchar4", ".y"),
    ("double2", ".y"),
    ("Arr<short, 3>", ".v[2]"),
    ("ushort1", ".x"),
];
/// These have no number that both languages reach alike.
const OTHERS: [&str; 6] =
    ["bool", "__half", "__nv_bfloat162", "Small", "const int *", "long double"];

/// C++ definitions, and for each struct the ways to its fields' numbers; `None` for a field with none.
fn structs(random: &mut Rng, count: usize) -> (String, Vec<Vec<Option<String>>>) {
    let mut text =
        "#include <cstdio>\n#include <cstddef>\n#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n\
        enum class Small : char { A };\ntemplate <class T, int N> struct Arr { T v[N]; };\n"
            .to_owned();
    let mut all: Vec<Vec<Option<String>>> = Vec::new();
    for index in 0..count {
        let (is_union, pack) =
            (random.u8(..7) == 0, [None, None, None, Some(1), Some(2), Some(4)][random.usize(..6)]);
        let attribute = ["", "", "", "", "__align__(16)", "alignas(64)", "__attribute__((packed))"]
            [random.usize(..7)];
        let is_packed = pack.is_some() || attribute.contains("packed");
        let (mut body, mut fields) = (String::new(), Vec::new());
        for field in 0..random.usize(1..6) {
            // gcc does not pack a member that has constructors, and the device front end does.
            let (ty, mut way) = match random.u8(if attribute.contains("packed") { 3 } else { 0 }..8)
            {
                0 | 1 if index > 0 => {
                    let inner = random.usize(..index);
                    (format!("S{inner}"), all[inner][0].as_ref().map(|way| format!(".f0{way}")))
                }
                2 if !is_union => (OTHERS[random.usize(..OTHERS.len())].to_owned(), None),
                _ => random
                    .choice(LEAVES)
                    .map(|(ty, way)| (ty.to_owned(), Some(way.to_owned())))
                    .unwrap(),
            };
            let length =
                Some(random.usize(1..4)).filter(|_| random.u8(..4) == 0 && !ty.starts_with('S'));
            way = way.map(|way| {
                length.map_or(String::new(), |length| format!("[{}]", length - 1)) + &way
            });
            // Under `#pragma pack`, gcc and nvcc's device front end disagree about this and about `: 0`.
            let aligned = if random.u8(..9) == 0 && !ty.starts_with('S') && pack.is_none() {
                " __attribute__((aligned(32)))"
            } else {
                ""
            };
            // A packed field that Rust can have only as bytes is set by no number.
            let is_plain =
                !is_packed || (!attribute.contains("align") && way.as_deref() == Some(""));
            body += &format!(
                " {ty} f{field}{}{aligned};",
                length.map_or(String::new(), |length| format!("[{length}]"))
            );
            body += if random.u8(..12) == 0 && !is_union && !is_packed {
                " unsigned : 0; unsigned bits@ : 5;"
            } else {
                ""
            };
            body = body.replace('@', &field.to_string());
            fields.push(way.filter(|_| is_plain && !(is_union && field > 0)));
        }
        if is_packed && body.contains("aligned") {
            fields.fill(None);
        }
        let definition = format!(
            "{} {attribute} S{index} {{{body} }};",
            if is_union { "union" } else { "struct" }
        );
        text += &pack.map_or(format!("{definition}\n"), |pack| {
            format!("#pragma pack(push, {pack})\n{definition}\n#pragma pack(pop)\n")
        });
        all.push(fields);
    }
    (text, all)
}

/// A crate that prints its layouts, and with an argument has the GPU read back every number.
/// Returns what nvcc's own program prints.
fn write_crate(sandbox: &Sandbox, random: &mut Rng, count: usize, release: &str) -> String {
    let (definitions, all) = structs(random, count);
    let mut source = definitions.clone();
    let (mut cpp, mut rust, mut launches) = (String::new(), String::new(), String::new());
    for (index, fields) in all.iter().enumerate() {
        cpp += &format!("printf(\"S{index} %zu %zu\\n\", sizeof(S{index}), alignof(S{index}));\n");
        rust += &format!(
            "println!(\"S{index} {{}} {{}}\", size_of::<S{index}>(), align_of::<S{index}>());\n"
        );
        let (mut reads, mut writes, mut expected) =
            (String::new(), String::new(), vec![0; fields.len()]);
        for (field, way) in fields.iter().enumerate() {
            cpp += &format!("printf(\"%zu\\n\", offsetof(S{index}, f{field}));\n");
            rust += &format!("println!(\"{{}}\", std::mem::offset_of!(S{index}, f{field}));\n");
            let Some(way) = way else { continue };
            expected[field] = random.i32(1..100);
            reads += &format!(" out[{field}] = (int)s->f{field}{way};");
            writes += &format!(" s.f{field}{way} = {} as _;", expected[field]);
        }
        source += &format!(
            "extern \"C\" __global__ void read{index}(const S{index} *s, int *out) {{{reads} }}\n"
        );
        launches += &format!(
            "{{ let mut s = S{index}::default();{writes} let mut out = stream.alloc_zeros::<i32>({}).unwrap();\n\
             kernels.read{index}(&stream, config, &stream.clone_htod(&[s]).unwrap(), &mut out).unwrap();\n\
             assert_eq!(stream.clone_dtoh(&out).unwrap(), {expected:?}, \"S{index}\"); }}\n",
            fields.len()
        );
    }
    let main = format!(
        "#![allow(unused)]\n{INCLUDE}use kernels::types::*;\nfn main() {{\n{rust}\nif std::env::args().len() > 1 {{ unsafe {{\n\
         let context = cudarc::driver::CudaContext::new(0).unwrap();\n\
         let (stream, kernels) = (context.default_stream(), kernels::K::load(&context).unwrap());\n\
         let config = cudarc::driver::LaunchConfig {{ grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 }};\n\
         {launches} println!(\"all fields read back\"); }} }} }}"
    );
    let extra = format!(
        "[workspace]\n[dependencies]\n{}",
        include_str!("../../templates/init/fatbin/dependencies.toml")
    );
    sandbox
        .cuda(release)
        .member("", &sandbox.name, &extra, "archs = \"compute_80\"\ntyped = \"cudarc\"")
        .write("src/main.rs", main);
    sandbox
        .write("Cargo.lock", include_str!("../../examples/Cargo.lock"))
        .unset("CARGO_NET_OFFLINE");
    sandbox
        .write("print.cu", format!("{definitions}int main() {{\n{cpp}}}\n"))
        .write("kernels/k.cu", source);
    let libraries = format!("-L{}", toolkit(release).lib_dir().display());
    sandbox
        .run(toolkit(release).nvcc, &["-w", "-arch=sm_80", "print.cu", "-o", "print", &libraries])
        .ok();
    sandbox.run(sandbox.path("print"), &[]).ok().stdout
}

#[test]
fn random_structs_have_nvccs_layouts_on_every_toolkit() {
    let (mut random, count, seed) = property_test(60);
    let sandbox = Sandbox::new(&format!("layouts-{seed}"));
    for release in crate::RELEASES {
        let expected = write_crate(&sandbox, &mut random, count, release);
        assert_eq!(sandbox.cargo(&["run", "-q"]).ok().stdout, expected, "{release}, seed {seed}");
    }
}

#[test]
fn the_varied_source_gets_the_same_bindings_from_every_toolkit() {
    let sandbox = Sandbox::new("typed-toolkits");
    let metadata = "archs = \"80 90\"\n[kernels.all]\nsources = \"kernels\"\ntyped = true\nconstants = [\"TILE*\", \"THIRD\", \"LOW\", \"ns::H*\"]";
    sandbox.package(metadata, "").write("src/main.rs", include_str!("../data/typed/main.rs.in"));
    sandbox.write("kernels/kernel.cu", include_str!("../data/typed/kernel.cu"));
    // Types are read for both targets all the same.
    sandbox.set("GPU_BUILD_ARCHS", "compute_90");
    for release in &crate::RELEASES[1..] {
        sandbox.cuda(release).cargo(&["run"]).ok().says(&["[true, true, true, true, true]"]);
    }
}

#[test]
fn host_functions_are_declared_whatever_device_code_is_beside_them() {
    let sandbox = Sandbox::new("typed-ffi-toolkits");
    let main = "fn main() { unsafe { println!(\"{}\", kernels::ffi::first(&kernels::types::Job { n: 7u32 })) } }";
    sandbox
        .package("archs = \"compute_80\"\ntyped = true\noutput = \"static-lib\"\nflags = \"-std=c++17 --extended-lambda\"", main)
        .write("kernels/k.cu", include_str!("../data/typed/host.cu"));
    for release in ["12.2", "13.5"] {
        assert_eq!(sandbox.cuda(release).cargo(&["run", "-q"]).ok().stdout, "7\n", "{release}");
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 8.0 or later"]
fn a_kernel_reads_back_the_fields_that_rust_wrote() {
    let (mut random, count, seed) = property_test(60);
    let sandbox = Sandbox::new(&format!("layouts-gpu-{seed}"));
    write_crate(&sandbox, &mut random, count, "13.0");
    sandbox.cargo(&["run", "--", "gpu"]).ok().says(&["all fields read back"]);
}
