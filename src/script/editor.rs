//! Entries for `compile_commands.json`. They are clang's commands, since clangd cannot read nvcc's.

use std::path::Path;

use crate::build::json::Json;
use crate::plan::{Context, ModulePlan, Plan};
use crate::settings::sources::is_host;

/// Stand-ins for headers that clang's CUDA wrapper includes and that not every toolkit has. Not
/// knowing the toolkit's version, clang turns `<<<>>>` into a call that CUDA 10 removed.
pub(super) const STAND_INS: [(&str, &str); 3] = [
    ("curand_mtgp32_kernel.h", ""),
    ("texture_fetch_functions.h", ""),
    (
        "gpu-build-launch.h",
        "extern \"C\" cudaError_t cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);\n",
    ),
];

/// `support` is a folder that holds the stand-ins.
pub(super) fn entries(plan: &Plan, context: &Context<'_>, support: &Path) -> Vec<Json> {
    let modules = plan.groups.iter().flat_map(|group| &group.modules);
    modules.map(|module| entry(module, context, support)).collect()
}

fn entry(module: &ModulePlan, context: &Context<'_>, support: &Path) -> Json {
    let (options, file) = (&module.options, context.root.join(&module.source));
    let mut args = vec!["clang++".to_owned()];
    let standard = options
        .flags
        .iter()
        .find_map(|flag| flag.strip_prefix("-std=").or(flag.strip_prefix("--std=")));
    args.push(format!("-std={}", standard.unwrap_or("c++17")));
    if !is_host(&file) {
        // The wrapper is named outright, since clang recognises neither the wheel nor the conda layout.
        args.extend(
            [
                "-x",
                "cuda",
                "--cuda-host-only",
                "-nocudainc",
                "-nocudalib",
                "--no-cuda-version-check",
            ]
            .map(String::from),
        );
        args.extend(
            ["-include", "__clang_cuda_runtime_wrapper.h", "-Wno-unknown-cuda-version"]
                .map(String::from),
        );
        args.extend(["-include", "gpu-build-launch.h"].map(String::from));
        args.extend(options.rdc.then(|| "-fgpu-rdc".to_owned()));
    }
    args.extend(
        options.include.iter().map(|folder| format!("-I{}", context.root.join(folder).display())),
    );
    let toolkit =
        context.toolkit.include_dir().into_iter().flat_map(|folder| [folder.join("cccl"), folder]);
    args.extend(
        toolkit
            .chain([support.to_owned()])
            .filter(|folder| folder.is_dir())
            .map(|folder| format!("-isystem{}", folder.display())),
    );
    args.extend(options.defines.iter().map(|define| format!("-D{define}")));
    args.extend(["-c".to_owned(), file.display().to_string()]);
    Json::Object(vec![
        ("directory", Json::text(context.root.display())),
        ("file", Json::text(file.display())),
        ("arguments", Json::texts(args)),
    ])
}
