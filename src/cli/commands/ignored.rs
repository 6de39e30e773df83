//! Finds settings in places where no build script reads them.

use cargo_metadata::Metadata;
use serde_json::Value;

use crate::cli::render;
use crate::error::Result;
use crate::settings::{self, workspace::TABLE_NAMES};
use crate::sys::text::join;

/// Keys that an application can set for all its dependencies, and the variables that do so.
const VARIABLES: [(&str, &str); 2] =
    [("archs", "GPU_BUILD_ARCHS"), ("toolkit", "GPU_BUILD_TOOLKIT")];

pub fn check(workspace: &Metadata) -> Result<()> {
    if TABLE_NAMES.iter().any(|name| workspace.workspace_metadata.get(name).is_some()) {
        return Err(settings::workspace::refusal().into());
    }
    let unread = workspace.packages.iter().filter(|package| {
        !package.targets.iter().any(|target| target.is_custom_build())
            || !package.dependencies.iter().any(|dependency| dependency.name == "gpu-build")
    });
    for package in unread {
        let line = |(key, variable): &(&str, &str)| {
            let value = package.metadata["gpu-build"].get(key)?;
            Some(format!("{variable} = {}", Value::from(text(value))))
        };
        let lines = join(VARIABLES.iter().filter_map(line), "\n");
        if !lines.is_empty() {
            render::warning(format!(
                "[package.metadata.gpu-build] of {}, which builds no kernels, is ignored: each \
                 crate reads only its own. To set this for every crate, put these lines in \
                 .cargo/config.toml:\n[env]\n{lines}",
                package.name
            ));
        }
    }
    Ok(())
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => join(items.iter().map(text), "; "),
        other => other.to_string(),
    }
}
