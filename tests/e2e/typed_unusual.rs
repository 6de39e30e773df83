//! Valid but unusual C++: its binding is right, or is left out with a warning that says why.

use crate::support::*;

const CONSTANTS: &str =
    r#"["kBlock", "kWarp", "kSame", "::kOwn", "WID*", "NOT_*", "S", "E_*", "bytes<double>"]"#;

#[test]
fn device_code_keeps_its_meaning() {
    let sandbox = Sandbox::new("typed-device");
    let main = include_str!("../data/typed/unusual/device.rs.in");
    // nvcc gives the front end that flag when it compiles for Linux on Arm.
    let metadata = format!(
        "archs = \"80 90\"\ntyped = true\n\
        [kernels.kernels]\nsources = \"kernels\"\nconstants = {CONSTANTS}\n\
        [kernels.arm]\nsources = \"text.cu\"\nflags = \"-Xcicc=--unsigned_chars\"\n\
        constants = [\"HIGH\", \"ARCH*\"]\nfamilies.text.with.T = \"char\""
    );
    sandbox.package(&metadata, "").write(
        "text.cu",
        "#define ARCH __CUDA_ARCH__\nconstexpr char HIGH = char(200);\n\
        template <class T> __global__ void text(const char *, T *) {}",
    );
    sandbox.write("src/main.rs", main);
    sandbox.write("kernels/device.cu", include_str!("../data/typed/unusual/device.cu"));
    sandbox.set("GPU_BUILD_ARCHS", "compute_80").cargo(&["run"]).ok().says(&[
        "lasting _Z4tileILi1ELi64EEvPi",
        "`left::kWarp`, which is 1 (i32), and `right::kWarp`, which is 2 (i32)",
        "lacks WIDTH: `WIDTH` is redefined: it is `8`, then `16`",
        "lacks NOT_ONE: it is not one expression",
        "lacks NOT_FIXED: its value depends on where",
        "lacks NOT_WHOLE: it is not a constant number or string",
        "lacks ARCH: its value differs between targets",
        "lack the arguments of lowered",
        "16 bytes and its code generator 24",
        "`ByTarget` is opaque: it differs between targets",
    ]);

    // No item has a name that two want, and rustc leads to their own.
    let contested = "fn wrong() { let _: args::Tile164; constants::kBlock; constants::kWarp; \
        constants::WIDTH; kernels::Device::SCALE_FLOAT; }";
    sandbox.write("src/main.rs", format!("{main}{contested}")).cargo(&["build"]).exits(101).says(
        &[
            "tile_1_64_h1ee153f8 as Tile164",
            "detail_kBlock as kBlock",
            "self::kBlock_h",
            "left_kWarp as kWarp",
            "cannot find value `WIDTH`",
            "associated constant `SCALE_FLOAT_H",
        ],
    );
}

#[test]
fn a_killed_front_end_is_an_error_and_is_not_cached() {
    let sandbox = Sandbox::new("typed-killed");
    // nvcc finds cicc from its own place, so this is a toolkit of links with a real copy of nvcc.
    let real = toolkit("13.0");
    let root = real.root().display();
    let copy = format!(
        "cp -as '{root}' kit && rm kit/bin/nvcc kit/nvvm/bin/cicc && cp '{root}/bin/nvcc' kit/bin"
    );
    sandbox.run("sh", &["-c", &copy]).ok();
    let armed = sandbox.write("armed", "").path("armed");
    let cicc = format!(
        "for word; do case $word in *.cup|*.ii)\n\
         [ -e {armed:?} ] && grep -qs gpu_build_function_ \"$word\" && kill -9 $$;; esac; done\n\
         exec '{root}/nvvm/bin/cicc' \"$@\""
    );
    sandbox.script("kit/nvvm/bin/cicc", &cicc);
    let main = "fn main() { println!(\"got {}\", unsafe { kernels::ffi::seven() }); }";
    sandbox.package("archs = \"compute_80\"\ntyped = true\noutput = \"static-lib\"", main);
    sandbox.write("kernels/k.cu", "extern \"C\" int seven() { return 7; }");
    sandbox.set("NVCC", sandbox.path("kit/bin/nvcc"));
    sandbox.cargo(&["run"]).exits(101).says(&["types of kernels/k.cu cannot be read", "killed"]);
    std::fs::remove_file(armed).unwrap();
    sandbox.cargo(&["run"]).ok().says(&["got 7"]);
}
