fn main() {
    #[cfg(feature = "from-source")]
    gpu_build::run();
    #[cfg(all(feature = "cuda", not(feature = "from-source")))]
    gpu_build_prebuilt::run();
}
