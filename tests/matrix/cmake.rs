//! CMake under `exec`.

use std::path::PathBuf;

use crate::support::*;

const PROJECT: &str = "cmake_minimum_required(VERSION 3.18)
project(both CXX)
find_package(CUDAToolkit REQUIRED)
enable_language(CUDA)
add_executable(kernel kernel.cu)
set_target_properties(kernel PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RUNTIME_LIBRARY Shared)
target_link_libraries(kernel CUDA::cudart)
add_executable(driver driver.cpp)
target_link_libraries(driver CUDA::cuda_driver CUDA::cudart)
";

fn builds_and_runs(sandbox: &Sandbox, cmake: PathBuf, runtime: &str) {
    let kernel = "#include <cstdio>\n__global__ void k() {}\n\
                  int main() { int v; cudaRuntimeGetVersion(&v); printf(\"runtime %d\", v); }";
    sandbox.own_home().write("CMakeLists.txt", PROJECT).write("kernel.cu", kernel);
    sandbox.write("driver.cpp", "#include <cuda.h>\nint main() { return cuInit(0); }");
    let cmake = cmake.to_str().unwrap();
    sandbox.cli(&["exec", "--arch", "86", cmake, "-S.", "-Bout"]).ok().never_says("Warning");
    sandbox.cli(&["exec", cmake, "--build", "out"]).ok();
    assert!(sandbox.images("out/kernel").contains(&"sm_86".to_owned()));

    // The programs, and the tree, work outside too.
    sandbox.run(sandbox.path("out/kernel"), &[]).ok().says(&[runtime]);
    sandbox.run("readelf", &["-d", "out/driver"]).says(&["libcuda.so.1"]).never_says("stubs");
    sandbox.write("kernel.cu", kernel.replace("runtime %d", "edited %d"));
    sandbox.run(cmake, &["--build", "out", "--target", "kernel.o"]).ok();
    assert!(sandbox.text("out/CMakeFiles/kernel.dir/kernel.cu.o").contains("edited"));
}

#[test]
fn the_systems_cmake_takes_wheels_that_are_not_ours() {
    let sandbox = Sandbox::new("cmake-wheels");
    sandbox.set("NVCC", sandbox.wheels_in("venv").join("bin/nvcc"));
    builds_and_runs(&sandbox, program("cmake"), "runtime 13000");
}

#[test]
fn cmake_4_takes_condas_layout() {
    let sandbox = Sandbox::new("cmake-conda");
    builds_and_runs(sandbox.cuda("12.9"), crate::tool("cmake/bin/cmake"), "runtime 12090");
    sandbox.exec("ls $CUDA_HOME/lib64").ok().says(&["libcudart.so.12"]).never_says("libstdc++");
}
