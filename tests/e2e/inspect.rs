//! Reading device code out of files.

use crate::support::*;

#[test]
fn kernels_have_the_resources_that_cuobjdump_reports() {
    let sandbox = Sandbox::new("resources");
    let source = "template <class T> __global__ void scale(T *p, int n, double by) {\n__shared__ T tile[33]; T local[20];\n\
        for (int i = 0; i < 20; i++) local[i] = p[i];\ntile[threadIdx.x] = local[n]; __syncthreads(); *p = tile[n] * by; }\n\
        template __global__ void scale<float>(float *, int, double);\nstruct Big { char bytes[5000]; };\n\
        extern \"C\" __global__ void f(Big big, char *out) { *out = big.bytes[threadIdx.x]; }";
    sandbox.write("k.cu", source).compile("80 90a 100f", &["k.cu", "--compress", "size"]).ok();
    let json = sandbox
        .cli(&["inspect", "out/k.fatbin", "--kernels", "--json", "--extract", "images"])
        .ok()
        .json();
    for image in json["modules"][0]["images"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|image| image["kind"] == "cubin")
    {
        let file = format!("images/k.sm_{}.cubin", image["arch"].as_str().unwrap());
        let [scale, f] = image["kernels"].as_array().unwrap().as_slice() else { panic!("{image}") };
        assert_eq!(
            (&image["compression"], &scale["demangled"], &f["demangled"]),
            (&"zstd".into(), &"void scale<float>(float*, int, double)".into(), &"f".into())
        );
        assert_eq!(
            (&scale["parameters"], &f["parameters"]),
            (&serde_json::json!([8, 4, 8]), &serde_json::json!([5000, 8]))
        );
        let usage = format!(
            "REG:{} STACK:{} SHARED:{} ",
            scale["registers"], scale["stack"], scale["shared"]
        );
        sandbox
            .run(toolkit("13.0").tool("cuobjdump").unwrap(), &["-res-usage", &file])
            .ok()
            .says(&[&usage]);
        assert_eq!(sandbox.images(&file), [format!("sm_{}", image["arch"].as_str().unwrap())]);
    }
    assert_eq!(sandbox.images("images/k.compute_80.ptx"), ["compute_80"]);
    assert_eq!(files(&sandbox.path("images")).len(), 4);
    assert_eq!(json["dynamic_parallelism"], false);
}

#[test]
fn fatbins_are_found_in_any_container() {
    let sandbox = Sandbox::without_cuda_headers("containers");
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    sandbox.write("main.rs", "pub static ODD: &[u8] = include_bytes!(\"out/k.fatbin\");\nfn main() { println!(\"{:?}\", std::hint::black_box(ODD)); }");
    for kind in ["bin", "rlib"] {
        sandbox.run("rustc", &["main.rs", "--crate-type", kind, "-o", kind]).ok();
        assert_eq!(sandbox.images(kind), ["compute_80", "sm_80"], "{kind}");
    }
    sandbox.run("objcopy", &["-I", "binary", "-O", "pe-x86-64", "out/k.fatbin", "coff.obj"]).ok();
    sandbox.run("objcopy", &["-O", "pei-x86-64", "bin", "program.exe"]).ok();
    for file in ["coff.obj", "program.exe"] {
        assert_eq!(sandbox.images(file), ["compute_80", "sm_80"], "{file}");
    }
    // At every distance from the edge of the reader's window.
    let fatbin = sandbox.read("out/k.fatbin");
    for padding in 1..1400 {
        let bytes = [vec![0x50; padding], fatbin.clone()].concat();
        assert_eq!(
            gpu_build::Inventory::from_bytes(&bytes).unwrap().modules[0].offset,
            padding as u64
        );
    }
    // The member's name must not lead out of the folder.
    let header = format!(
        "!<arch>\n{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n",
        "#1/12",
        0,
        0,
        0,
        644,
        fatbin.len() + 12
    );
    sandbox
        .write("evil.a", [header.as_bytes(), b"../../evil.o", &fatbin].concat())
        .cli(&["inspect", "evil.a", "--extract", "deep/er"])
        .ok();
    assert_eq!(
        files(&sandbox.path("deep")),
        ["evil.compute_80.ptx", "evil.sm_80.cubin"].map(|name| sandbox.path("deep/er").join(name))
    );
}

#[test]
fn sections_and_long_names_are_found_in_a_huge_object() {
    let sandbox = Sandbox::without_cuda_headers("many-sections");
    sandbox.write("k.cu", K).compile("80", &["k.cu"]).ok();
    // Past 65,280 sections, their count and the index of their names leave the ELF header.
    let filler: String = (0..66_000).map(|n| format!(".section s{n}\n")).collect();
    let sections = ["__nv_relfatbin", ".nv_fatbin", ".rodata"]
        .map(|name| format!(".section {name}\n.incbin \"out/k.fatbin\"\n"));
    let object = "a-name-above-sixteen-bytes.o";
    sandbox.write("big.s", filler + &sections.concat()).run("as", &["big.s", "-o", object]).ok();
    sandbox.run("ar", &["rcs", "big.a", object]).ok();
    let modules = |file: &str| gpu_build::Inventory::read(sandbox.path(file)).unwrap().modules;
    let places = Vec::from_iter(modules(object).iter().map(|m| (m.relocatable, m.in_data)));
    assert_eq!(places, [(true, false), (false, false), (false, true)]);
    let first = &modules("big.a")[0];
    assert_eq!((first.member.as_deref(), first.relocatable), (Some(object), true));
}

#[test]
fn bad_files_are_refused_under_a_cap_on_memory_and_time() {
    let sandbox = Sandbox::new("bad-files");
    // A zstd frame of run-length blocks: 4 bytes for each 128 KiB.
    let bomb: Vec<u8> = [0x28, 0xb5, 0x2f, 0xfd, 0x00, 0x58]
        .into_iter()
        .chain([0x02, 0x00, 0x10, 0x00].repeat(100_000))
        .collect();
    let mut lying = made_fatbin(&[(2, 80, (1, 7), 0, b"12345678")], 0);
    lying[24..32].fill(0xff);
    let many = made_fatbin(&vec![(2, 80, (1, 7), 0, b"".as_slice()); 500_001], 0);
    for (bytes, says) in [
        (Vec::new(), "no CUDA device code"),
        (b"hello".to_vec(), "no CUDA device code"),
        (made_fatbin(&[(2, 80, (1, 7), 0, b"12345678")], 0)[..70].to_vec(), "cut short"),
        (lying, "offset 16"),
        (made_fatbin(&[(2, 80, (1, 7), 0x8000, &bomb)], 13_000_000_000), "over the limit"),
        (made_fatbin(&[(2, 80, (1, 7), 0x8000, &bomb)], 1000), "damaged"),
        (made_fatbin(&[(1, 80, (8, 0), 0x2000, b"\xff\xff\xff\xff")], 200_000_000), "damaged"),
        (many, "limit of 500000 images"),
        (
            b"!<arch>\n//              0           0     0     644     9999999999`\n".to_vec(),
            "archive is damaged",
        ),
    ] {
        let capped = "ulimit -v 400000; ulimit -t 20; exec \"$0\" inspect file --kernels";
        sandbox.write("file", bytes).run("sh", &["-c", capped, BIN]).exits(2).says(&[says]);
    }
    sandbox.cli(&["inspect", "/dev/null"]).exits(2).says(&["not a regular file"]);
    sandbox.cli(&["inspect", "absent"]).exits(2).says(&["absent"]);
}

#[test]
fn a_lone_image_that_is_cut_short_is_refused() {
    let sandbox = Sandbox::without_cuda_headers("cut-short");
    let source = format!(
        "{K}__device__ int table[] = {{1, 2}};\n__global__ void last() {{ asm(\"{{ }} // {{\"); }}"
    );
    for output in ["ptx", "cubin"] {
        for flags in [["-w"], ["-G"], ["-lineinfo"]] {
            let file = format!("out/k.{output}");
            sandbox
                .write("k.cu", &source)
                .compile("80", &["k.cu", "--output", output, "--", flags[0]])
                .ok();
            sandbox.cli(&["verify", &file, "--gpu", "A100"]).ok();
            let whole = sandbox.read(&file);
            for cut in [5, 40, whole.len() / 2] {
                sandbox.write("cut", &whole[..whole.len() - cut]);
                sandbox.cli(&["verify", "cut", "--gpu", "A100"]).exits(2).says(&["cut short"]);
            }
        }
    }
}

#[test]
fn folders_and_wheels_are_looked_into() {
    let sandbox = Sandbox::new("wheels");
    sandbox.write("k.cu", K).write("out/notes.txt", "").compile("80", &["k.cu"]).ok();
    sandbox.compile("90a", &["k.cu", "--output", "static-lib", "--compress", "size"]).ok();
    sandbox.run("python3", &["-m", "zipfile", "-c", "k.whl", "out"]).ok();
    for input in ["out", "k.whl"] {
        let json = sandbox.cli(&["inspect", input, "--kernels", "--json"]).ok().json();
        let modules = json["modules"].as_array().unwrap();
        assert!(
            modules.len() == 2
                && modules.iter().all(|m| m["images"][0]["kernels"][0]["name"] == "k")
        );
        sandbox.cli(&["verify", "--gpu", "H100", input]).ok();
        sandbox.cli(&["verify", input, "--gpu", "A100"]).exits(1).says(&["libkernels.a(k.o)"]);
    }
    sandbox
        .write("cut.whl", &sandbox.read("k.whl")[..900])
        .cli(&["inspect", "cut.whl"])
        .exits(2)
        .says(&["damaged zip"]);
}
