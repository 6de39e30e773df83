//! `contestants HELPER KIND OUT_DIR JOBS "ARCHS" "FLAGS" FILE…`; see bench.py.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if args == ["script"] {
        // As a build script: the variables that Cargo would set say where the package is.
        return Ok(gpu_build::try_run().map(drop)?);
    }
    let [helper, kind, out, jobs, archs, flags, files @ ..] = args.as_slice() else {
        return Err("too few arguments; bench.py calls this".into());
    };
    let (jobs, flags): (usize, Vec<&str>) = (jobs.parse()?, flags.split_whitespace().collect());
    match helper.as_str() {
        "gpu-build" => {
            let mut build = gpu_build::Build::new();
            build.archs(archs).files(files).flags(flags).output(kind.parse()?).jobs(jobs);
            build.incremental(std::env::var_os("INCREMENTAL").is_some());
            build.rdc(std::env::var_os("RDC").is_some());
            let report = build.try_compile_into("bench", out)?;
            let status = std::fs::read_to_string("/proc/self/status")?;
            let peak = status
                .split_whitespace()
                .skip_while(|word| *word != "VmHWM:")
                .nth(1)
                .unwrap_or("0");
            println!("{{\"peak_kb\": {peak}, \"report\": {}}}", serde_json::to_string(&report)?);
        }
        "cc" => {
            let target = "x86_64-unknown-linux-gnu";
            let mut build = cc::Build::new();
            build.cuda(true).cudart("none").target(target).host(target).opt_level(3).debug(false);
            build
                .warnings(false)
                .cargo_metadata(false)
                .out_dir(out)
                .files(files)
                .flags(flags)
                .try_compile("bench")?;
        }
        "cudaforge" => {
            // It takes one target; the others are among the flags.
            let first = archs.split(' ').next().unwrap_or_default();
            let build = cudaforge::KernelBuilder::new()
                .source_files(files)
                .compute_cap_arch(first)
                .args(flags);
            build
                .out_dir(out)
                .thread_percentage(1.0)
                .max_threads(jobs)
                .build_lib(format!("{out}/libbench.a"))?;
        }
        other => return Err(format!("unknown helper {other}").into()),
    }
    Ok(())
}
