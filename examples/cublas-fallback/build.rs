fn main() {
    gpu_build::run();
}
