//! `exec` and `env`, which on Windows supply NVIDIA's own nvcc.

use crate::support::*;

#[test]
fn other_tools_find_the_toolkit() {
    let sandbox = Sandbox::new("exec");
    sandbox.cli(&["exec", "nvcc", "--version"]).ok().says(&["release 13.0"]);
    sandbox.cli(&["exec", "cmd", "/c", "exit 37"]).exits(37);
    let variables = sandbox.cli(&["env", "--json"]).ok().json();
    let holds = |name: &str, file: &str| {
        std::env::split_paths(variables[name].as_str().unwrap()).any(|it| it.join(file).is_file())
    };
    assert!(holds("CUDA_PATH", "include/cuda.h"));
    assert!(holds("PATH", "cudart64_13.dll"));
    assert!(holds("LIB", "cuda.lib"));
    sandbox.cli(&["env"]).ok().says(&["$env:CUDA_PATH = '"]);
}
