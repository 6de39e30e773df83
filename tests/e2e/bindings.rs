//! The generated Rust.

use gpu_build::{Inventory, Outcome};

use crate::support::*;

#[test]
fn names_outputs_and_kernels_per_target() {
    let sandbox = Sandbox::new("bindings");
    let metadata = r#"archs = "75 80"
        [kernels.math]
        sources = ["kernels/**/*.cu"]
        exclude = ["skip_*.cu"]
        archs = "80"
        [kernels.type]
        sources = "gated.cu"
        [kernels.lone-cubins]
        sources = "gated.cu"
        output = "cubin"
        [kernels.text]
        sources = "gated.cu"
        output = "ptx""#;
    let main = r#"fn main() {
        let _ = [math::A_OP, math::B_OP, math::_2D_CONV, math::TYPE];
        assert_eq!(math::modules().len(), 4);
        assert_eq!(math::A_OP.bytes().as_ptr() as usize % 8, 0);
        assert_eq!((math::B_OP.source(), gpu_info::TOOLKIT_VERSION), ("kernels/b/op.cu", Some((13, 0))));
        assert_eq!(gpu_info::TARGETS, ["sm_75", "sm_80", "compute_80"]);
        let late = r#type::GATED.kernel("late").unwrap();
        assert!(r#type::GATED.supports(7, 5) && !late.supports(7, 5) && late.supports(8, 6) && late.supports(12, 0));
        assert_eq!(late.targets().collect::<Vec<_>>(), ["sm_80", "compute_80"]);
        assert!(lone_cubins::GATED.bytes().starts_with(b"\x7fELF") && lone_cubins::GATED.bytes_for(9, 0).is_none());
        assert_ne!(lone_cubins::GATED.bytes_for(8, 6), lone_cubins::GATED.bytes_for(7, 5));
        assert!(text::GATED.ptx().contains(".target sm_75") && !text::GATED.ptx().contains('\0'));
        assert!(text::GATED.bytes().ends_with(b"\0") && text::GATED.bytes_for(9, 0).unwrap().len() > text::GATED.bytes().len());
    }"#;
    sandbox.package(metadata, main).write("kernels/skip_me.cu", "not CUDA");
    for file in ["a/op.cu", "b/op.cu", "2d-conv.cu", "type.cu"] {
        sandbox.write(format!("kernels/{file}"), K);
    }
    sandbox.write(
        "gated.cu",
        format!("{K}#if __CUDA_ARCH__ >= 800\nextern \"C\" __global__ void late() {{}}\n#endif\n"),
    );
    sandbox
        .cli(&["--gpu", "A100"])
        .ok()
        .says(&["the kernel late exists only for 80", "bindings::text"])
        .never_says("warning");
    sandbox.run(sandbox.exe(), &[]).ok();
    sandbox.cli(&["build", "--gpu", "T4"]).ok().says(&["its image lacks late"]);
    sandbox.cli(&["--gpu", "T4", "--deny-missing"]).exits(1);
}

#[test]
fn supports_agrees_with_the_verdicts_on_every_gpu() {
    let sandbox = Sandbox::without_cuda_headers("supports");
    let lists = ["80-real;87-real", "90a 100f", "compute_86", "compute_120f sm_110"];
    let groups: String = lists
        .iter()
        .enumerate()
        .map(|(n, list)| format!("[kernels.g{n}]\nsources = \"src\"\narchs = \"{list}\"\n"))
        .collect();
    let gpus: Vec<(u32, u32)> = rows(include_str!("../../src/arch/data/capabilities.tsv"))
        .map(|row| row[0].parse::<gpu_build::Capability>().unwrap())
        .map(|capability| (capability.major, capability.minor))
        .chain([(14, 0)])
        .collect();
    let main = format!(
        "fn main() {{ for m in [g0::K, g1::K, g2::K, g3::K] {{ println!(\"{{:?}}\", {gpus:?}.map(|(a, b)| m.supports(a, b))); }} }}"
    );
    let built = sandbox.package(&groups, &main).write("src/k.cu", K).build().ok().json();
    let printed = sandbox.run(sandbox.exe(), &[]).ok().stdout;
    assert_eq!(printed.lines().count(), lists.len());
    for (artifact, line) in
        built["builds"][0]["artifacts"].as_array().unwrap().iter().zip(printed.lines())
    {
        let inventory = Inventory::read(artifact["path"].as_str().unwrap()).unwrap();
        let runs = |&(major, minor): &(u32, u32)| {
            inventory.verdict(&gpu_build::Capability::new(major, minor).into(), None).outcome
                != Outcome::Fails
        };
        assert_eq!(
            line,
            format!("{:?}", gpus.iter().map(runs).collect::<Vec<_>>()),
            "{}",
            artifact["group"]
        );
    }
}

#[test]
fn a_strict_no_std_library_can_include_them() {
    let sandbox = Sandbox::without_cuda_headers("no-std");
    sandbox
        .member("", "no-std", "[workspace]", "archs = \"80\"\nlink-section = false")
        .write("src/k.cu", K);
    sandbox.write("src/lib.rs", format!("//! Doc.\n#![no_std]\n#![forbid(unsafe_code)]\n#![deny(warnings, missing_docs, missing_debug_implementations)]\n{INCLUDE}"));
    sandbox
        .cli(&["--gpu", "A100"])
        .ok()
        .says(&["libno_std.rlib: headers read; not checked with cuobjdump"]);
}

#[test]
fn a_program_can_link_only_the_modules_that_it_uses() {
    let sandbox = Sandbox::without_cuda_headers("only-used");
    let main = "fn main() { println!(\"{:?}\", std::hint::black_box(kernels::K1.bytes()).len()); }";
    (0..3).for_each(|n| _ = sandbox.write(format!("kernels/k{n}.cu"), K));
    for (keep, modules) in [(true, 3), (false, 1)] {
        sandbox.package(&format!("archs = \"80-real\"\nkeep-unused = {keep}"), main).build().ok();
        assert_eq!(sandbox.images(&sandbox.exe()).len(), modules);
    }
}
