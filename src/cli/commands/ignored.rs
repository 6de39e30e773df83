//! Warns of settings in places where no build script reads them.

use cargo_metadata::Metadata;
use serde_json::Value;

use crate::cli::render;
use crate::sys::text::join;

/// Keys that an application can set for all its dependencies, and the variables that do so.
const VARIABLES: [(&str, &str); 2] =
    [("archs", "GPU_BUILD_ARCHS"), ("toolkit", "GPU_BUILD_TOOLKIT")];

pub fn warn(workspace: &Metadata) {
    let unread = workspace.packages.iter().filter(|package| {
        !package.targets.iter().any(|target| target.is_custom_build())
            || !package.dependencies.iter().any(|dependency| dependency.name == "gpu-build")
    });
    let places = unread.map(|package| {
        (
            format!("[package.metadata.gpu-build] of {}, which builds no kernels,", package.name),
            &package.metadata,
        )
    });
    for (place, metadata) in
        places.chain([("[workspace.metadata.gpu-build]".into(), &workspace.workspace_metadata)])
    {
        let line = |(key, variable): &(&str, &str)| {
            Some(format!("{variable} = {}", Value::from(text(metadata["gpu-build"].get(key)?))))
        };
        let lines = join(VARIABLES.iter().filter_map(line), "\n");
        if !lines.is_empty() {
            render::warning(format!(
                "{place} is ignored: each crate reads only its own. To set this for every crate, \
                 put these lines in .cargo/config.toml:\n[env]\n{lines}"
            ));
        }
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => join(items.iter().map(text), "; "),
        other => other.to_string(),
    }
}
