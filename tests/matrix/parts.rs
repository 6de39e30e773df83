//! Files in parts have the machine code of nvcc's whole compile.

use std::collections::BTreeMap;

use crate::support::*;

/// Each image's and kernel's instructions, as cuobjdump shows them.
fn machine_code(sandbox: &Sandbox, release: &str) -> BTreeMap<(usize, String), Vec<String>> {
    let listed = sandbox
        .run(toolkit(release).tool("cuobjdump").unwrap(), &["-sass", "-res-usage", "out/k.fatbin"])
        .ok()
        .stdout;
    let mut all = BTreeMap::new();
    for (index, image) in listed.split("code for sm_").skip(1).enumerate() {
        for function in image.split("Function : ").skip(1) {
            let words = function
                .split_whitespace()
                .filter(|word| word.starts_with("0x") && word.len() == 18);
            all.insert(
                (index, function.lines().next().unwrap().to_owned()),
                words.map(String::from).collect(),
            );
        }
    }
    all
}

#[test]
fn at_least_99_percent_of_kernels_keep_their_code() {
    let sandbox = Sandbox::new("parts-code");
    // cuobjdump runs nvdisasm, which the conda packages leave out.
    sandbox
        .path_first(toolkit("13.0").root().join("bin"))
        .write("k.cu", include_str!("../data/parts.cu"));
    for release in crate::RELEASES {
        let (mut same, mut all) = (0, 0);
        for (archs, define) in
            [("80 90", "-DPLAIN"), (if release == "12.2" { "75" } else { "120" }, "-DSHARING")]
        {
            sandbox.cuda(release).compile(archs, &["k.cu", define]).ok();
            let whole = machine_code(&sandbox, release);
            let built = sandbox
                .compile(archs, &["k.cu", define, "--incremental", "--explain"])
                .never_says("compiled whole");
            let is_joined = built.json()["builds"][0]["steps"]
                .as_array()
                .unwrap()
                .iter()
                .all(|step| step["tool"] != "ptxas" || !step["part"].is_null());
            assert_eq!(is_joined, define == "-DPLAIN", "{release}");
            let parts = machine_code(&sandbox, release);
            assert!(whole.keys().eq(parts.keys()), "{release}");
            (same, all) = (
                same + whole.iter().filter(|(name, code)| parts[name] == **code).count(),
                all + whole.len(),
            );
        }
        println!("CUDA {release}: {same} of {all}");
        assert!(all > 70 && same * 100 >= all * 99, "{release}: {same} of {all}");
    }
}

#[test]
fn a_toolkit_header_that_asks_for_its_callers_line_gets_the_true_one() {
    let sandbox = Sandbox::new("parts-source-location");
    let source = "#include <cuda_runtime_api.h>\n#include <cuda/std/__exception/cuda_error.h>\n\n\
        __global__ void k() {}\n\
        int main() { __builtin_puts(cuda::cuda_error(cudaErrorInvalidValue, \"failed\").what()); }";
    let args = ["k.cu", "--output=static-lib", "--incremental"];
    sandbox.cuda("13.5").write("k.cu", source).compile("80", &args).ok();
    let runtime = toolkit("13.5").root().join("lib/libcudart_static.a");
    sandbox.run("c++", &["out/libkernels.a", runtime.to_str().unwrap(), "-ldl", "-lrt"]).ok();
    sandbox.run(sandbox.path("a.out"), &[]).ok().says(&["k.cu:5"]);

    // To include the header costs nothing.
    sandbox.write("k.cu", &source[..source.find("int main").unwrap()]);
    sandbox.compile("80", &[&args[..], &["--explain"]].concat()).ok().never_says(", since");
}
