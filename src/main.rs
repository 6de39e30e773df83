//! `cargo gpu-build`.

fn main() -> std::process::ExitCode {
    gpu_build::cli::main()
}
