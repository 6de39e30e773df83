//! Device code of the rarer kinds.

use super::*;

#[test]
fn an_image_of_an_unknown_kind_is_listed_with_a_doubt() {
    let sandbox = Sandbox::new("unknown-kind");
    sandbox
        .write("k", made_fatbin(&[(2, 80, (1, 7), 0, b""), (512, 90, (1, 0), 0, b"12345678")], 0));
    let json = sandbox.cli(&["inspect", "k", "--json"]).ok().says(&["unknown kind 512"]).json();
    let image = &json["modules"][0]["images"][1];
    assert_eq!([&image["kind"], &image["arch"]], ["unknown", "90"]);
    verify(&sandbox, "k --gpu A100").ok().says(&["doubt: an image of the unknown kind 512"]);
    verify(&sandbox, "k --gpu H100").exits(1).says(&["kind512_90", "doubt: an image"]);
}

#[test]
fn relocatable_cubins_with_variables_are_compared() {
    let sandbox = Sandbox::without_cuda_headers("rdc-variables");
    for (file, size) in [("old.cubin", 1024), ("new.cubin", 2048)] {
        let source = format!(
            "__device__ int big[100000];
             __global__ void k(int i) {{ __shared__ volatile float t[{size}]; t[i] = 1; big[i] = t[5]; }}"
        );
        let flags = ["-rdc=true", "-cubin", "-arch=sm_90", "k.cu", "-o", file];
        sandbox.write("k.cu", source).run(toolkit("13.0").nvcc, &flags).ok();
    }
    sandbox.cli(&["diff", "old.cubin", "new.cubin"]).ok().says(&["4096 B → 8192 B"]);
}
