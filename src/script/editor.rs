//! Entries for `compile_commands.json`. They are clang's commands, since clangd cannot read nvcc's.

use std::path::Path;

use serde_json::{Value, json};

use crate::error::Result;
use crate::pipeline::{Goal, Request};
use crate::plan::flags::Flag;
use crate::plan::{Context, GroupPlan, ModulePlan};
use crate::prebuilt::Policy;
use crate::settings::sources::is_host;
use crate::sys::files::write_if_changed;

/// Stand-ins for headers that clang's CUDA wrapper includes and that not every toolkit has, and
/// for what nvcc has built in.
const STAND_INS: [(&str, &str); 3] = [
    ("curand_mtgp32_kernel.h", ""),
    ("texture_fetch_functions.h", ""),
    ("gpu-build-editor.h", include_str!("../../templates/editor.h")),
];

/// Writes the stand-ins to the folder `support`.
pub(super) fn entries<'a>(
    groups: impl Iterator<Item = &'a GroupPlan>,
    context: &Context<'_>,
    support: &Path,
) -> Result<Vec<Value>> {
    for (name, text) in STAND_INS {
        write_if_changed(&support.join(name), text)?;
    }
    let modules = groups.flat_map(|group| &group.modules);
    Ok(modules.map(|module| entry(module, context, support)).collect())
}

/// The entries of all groups. A build works out no options for those that are prebuilt.
pub(super) fn entries_as_if_compiled(request: Request<'_>, support: &Path) -> Result<Vec<Value>> {
    let planned = Request { goal: Goal::Build(Policy::Off), ..request }.plan()?;
    match planned.context() {
        Some(context) => entries(planned.plan.groups.iter(), &context, support),
        None => Ok(Vec::new()),
    }
}

fn entry(module: &ModulePlan, context: &Context<'_>, support: &Path) -> Value {
    // The wrapper is named outright, since clang recognises neither the wheel nor the conda layout.
    const CUDA: &str = "-x cuda --cuda-host-only -nocudainc -nocudalib --no-cuda-version-check \
                        -include __clang_cuda_runtime_wrapper.h -Wno-unknown-cuda-version \
                        -include gpu-build-editor.h -Xclang -fcuda-allow-variadic-functions";
    // A source that is left out still gets CUDA's own headers.
    let options = module.options.clone().unwrap_or_default();
    let root = context.root;
    let standard =
        options.other_flags().find_map(|f| f.trim_start_matches('-').strip_prefix("std="));
    let mut args = vec!["clang++".to_owned(), format!("-std={}", standard.unwrap_or("c++17"))];
    if !is_host(&module.source) {
        args.extend(CUDA.split(' ').chain(options.rdc.then_some("-fgpu-rdc")).map(String::from));
    }
    args.extend(
        options.include_folders().map(|folder| format!("-I{}", root.join(folder).display())),
    );
    let toolkit = context.toolkit.include_dir().into_iter().flat_map(|dir| [dir.join("cccl"), dir]);
    let system = toolkit.chain([support.to_owned()]).filter(|folder| folder.is_dir());
    args.extend(system.map(|folder| format!("-isystem{}", folder.display())));
    args.extend(options.defines.iter().map(|define| format!("-D{define}")));
    args.extend(options.flags.iter().filter_map(|flag| match flag {
        Flag::Define(define) => Some(format!("-D{define}")),
        Flag::Undefine(name) => Some(format!("-U{name}")),
        _ => None,
    }));
    let file = root.join(&module.source).display().to_string();
    args.extend(["-c".to_owned(), file.clone()]);
    json!({ "directory": root.display().to_string(), "file": file, "arguments": args })
}
