//! The keys of kernel families, and the names that they generate.

use crate::support::*;

const METADATA: &str = r#"archs = "80"
    types = { Own = "crate::Mine" }
    [kernels.math]
    sources = "k.cu"
    typed = true
    suffixes = { f32 = "float", own = "Own" }
    bind = "relu_*"
    opaque = "Hidden"
    [kernels.math.families."ns::pool"]
    source = "k.cu"
    with = { T = ["float", "Own"], N = [1, 2], MODE = "Max" }
    except = [{ T = "float", N = 2 }]
    shared-memory = "N * sizeof(T)""#;

const SOURCE: &str = r#"struct Own { int x; }; struct Hidden { int y; }; enum class Mode { Max };
    namespace ns { template <class T, int N, Mode MODE> __global__ void pool(T *, Hidden) {} }
    extern "C" __global__ void relu_f32(float *) {}
    extern "C" __global__ void relu_own(Own *) {}"#;

const MAIN: &str = r#"#[derive(Clone, Copy)]
    #[repr(C)]
    struct Mine(i32);
    fn find<T: math::Element>(n: i32) -> Result<gpu_info::Kernel, math::launch::Error> {
        math::K::ns_pool::<T>(n, math::types::Mode::Max)
    }
    fn main() -> Result<(), Box<dyn std::error::Error>> {
        assert_eq!(find::<Mine>(2)?.name(), math::K::NS_POOL_OWN_2_MAX.name());
        assert!(matches!(find::<f32>(2), Err(math::launch::Error::NoInstance(_))));
        assert_eq!(math::K::relu::<Mine>()?.name(), "relu_own");
        assert_eq!(math::args::k::NsPoolOwn2Max::SHARED_MEMORY, 8);
        println!("all is as released");
        Ok(())
    }"#;

#[test]
fn a_crate_with_families_builds_and_runs() {
    let sandbox = Sandbox::new("released-families");
    sandbox.package(METADATA, MAIN).write("k.cu", SOURCE);
    sandbox.cargo(&["run", "-q"]).ok().says(&["all is as released"]);
}
