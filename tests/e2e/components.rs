//! The key `toolkit-components`. `tests/matrix/libraries.rs` installs some.

use crate::support::*;

#[test]
fn a_build_that_lacks_a_component_says_how_to_get_it() {
    let sandbox = Sandbox::without_cuda_headers("components");
    let groups = "[kernels.k]\nsources = 'k.cu'\n\
                  [kernels.off]\nsources = 'k.cu'\nmin-arch = 90\ntoolkit-components = 'cufft'";
    let settings = |names: &str| format!("archs = '80'\ntoolkit-components = {names}\n{groups}");
    sandbox.package(&settings("['nvtx', 'cuRAND']"), "fn main() {}").write("k.cu", K);
    sandbox.cli(&[]).exits(2).says(&["toolkit install --with curand,nvtx 13.0"]);

    // As on a cluster, where modules supply them.
    sandbox.write("module/libcurand.so", "").write("module/nvtx3/nvToolsExt.h", "");
    sandbox.set("LIBRARY_PATH", sandbox.path("module")).set("CPATH", sandbox.path("module"));
    sandbox.cli(&[]).ok();
    sandbox.settings(&settings("'rand'")).cli(&[]).exits(2).says(&["Cargo.toml:", "`curand`"]);
}
