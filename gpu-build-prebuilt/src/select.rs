//! Picks a build's output from the index, by its features, platform and targets.

use crate::env::Env;
use crate::error::{Error, Result};
use crate::index::Node;
use crate::targets::List;

/// What a build gets.
pub(crate) struct Choice<'a> {
    /// A position among the index's outputs.
    pub output: Node<'a>,
    /// Those that it asked for, such as `sm_80`. Empty if it gets no kernels.
    pub images: Vec<String>,
    pub warnings: Vec<String>,
}

/// Whether the user, or docs.rs, asks for a build without kernels.
pub(crate) fn is_skipped(env: &Env<'_>) -> Result<bool> {
    let is_for_docs = env.get("DOCS_RS").is_some();
    match env.get("GPU_BUILD_SKIP").map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("0" | "false" | "no" | "off") => Ok(is_for_docs),
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some(other) => {
            Err(Error::usage(format!("GPU_BUILD_SKIP is `{other}`")).help("set it to 1 or 0"))
        }
    }
}

/// The variant that was compiled with this build's features.
pub(crate) fn variant<'a>(index: Node<'a>, env: &Env<'_>) -> Result<Node<'a>> {
    by_features(index.get("variants"), env)
}

/// The part of a variant for the groups and files that this build's features turn on.
pub(crate) fn selection<'a>(variant: Node<'a>, env: &Env<'_>) -> Result<Node<'a>> {
    by_features(variant.get("selections"), env)
}

fn by_features<'a>(list: Node<'a>, env: &Env<'_>) -> Result<Node<'a>> {
    let enabled = env.untracked_text("CARGO_CFG_FEATURE").unwrap_or_default();
    let is_on = |name: &str| enabled.split(',').any(|feature| feature == name);
    for item in list.items() {
        if item.get("features").entries().iter().all(|(name, on)| is_on(name) == on.is_true()) {
            return Ok(item);
        }
    }
    Err(Error::new(format!("nothing is stored for the features [{enabled}]")))
}

pub(crate) fn placeholders(selection: Node<'_>) -> Choice<'_> {
    let mut warnings = Vec::new();
    if !selection.get("groups").items().is_empty() {
        let why = "CUDA kernels were left out, since GPU_BUILD_SKIP or DOCS_RS is set";
        warnings.push(format!("{why}: this build only type-checks"));
    }
    Choice { output: selection.get("skipped"), images: Vec::new(), warnings }
}

/// With `is_check`, the variables with which users choose do not count.
pub(crate) fn kernels<'a>(
    index: Node<'a>,
    variant: Node<'a>,
    selection: Node<'a>,
    env: &Env<'_>,
    is_check: bool,
) -> Result<Choice<'a>> {
    let groups = selection.get("groups").texts();
    if !is_check {
        check_policy(env, !groups.is_empty())?;
    }
    if groups.is_empty() {
        return Ok(placeholders(selection));
    }
    if let Some(refusal) = selection.get("refusal").text_if_set() {
        return Err(Error::new(refusal.to_owned())
            .help("its authors can have build.rs call `gpu_build::run()` alone"));
    }
    for name in groups {
        check_platform(name, variant.get("groups").get(name), env)?;
    }
    if !is_check && let Some(list) = List::from_env(env)? {
        let output = list.output(selection)?;
        let mut warnings = Vec::new();
        for image in list.demands() {
            for warning in selection.get("warnings").get(&image).texts() {
                warnings.push(warning.to_owned());
            }
        }
        let images = list.images(variant.get("targets"), &index.get("gpus").numbers());
        return Ok(Choice { output, images, warnings });
    }
    let is_debug = env.untracked_text("PROFILE").as_deref() == Some("debug");
    let own = selection.get(if is_debug { "debug" } else { "release" });
    if !own.is_set() {
        return Err(Error::new("the folder does not serve `dev-archs`".to_owned())
            .help("build with --release"));
    }
    let mut images = Vec::new();
    for image in own.get("images").texts() {
        images.push(image.to_owned());
    }
    Ok(Choice { output: own.get("output"), images, warnings: Vec::new() })
}

fn check_policy(env: &Env<'_>, has_kernels: bool) -> Result<()> {
    match env.get("GPU_BUILD_PREBUILT").map(|value| value.to_ascii_lowercase()).as_deref() {
        None | Some("auto" | "require") => Ok(()),
        Some("off") if !has_kernels => Ok(()),
        Some(other) => {
            Err(Error::usage(format!("GPU_BUILD_PREBUILT is `{other}`")).help("unset it"))
        }
    }
}

/// A group whose sources ask about the platform lists the platforms that give the same answers.
fn check_platform(name: &str, group: Node<'_>, env: &Env<'_>) -> Result<()> {
    let served = group.get("platforms");
    let kind = |triple: &str| {
        let system = ["android", "linux", "windows"].into_iter().find(|it| triple.contains(it))?;
        Some(format!("{} {system}", triple.split('-').next()?))
    };
    let target = env.untracked_text("TARGET").unwrap_or_default();
    // If CUDA has no host code for the target, nvcc compiles as for this machine.
    let has_host_code = target.ends_with("-linux-gnu") || target.ends_with("-windows-msvc");
    let host = env.untracked_text("HOST").filter(|_| !has_host_code).unwrap_or_default();
    for platform in [target, host] {
        // No kernel runs on any other system, so a build there only type-checks.
        let Some(own) = kind(&platform).filter(|_| served.is_set()) else { continue };
        if !served.texts().iter().any(|triple| kind(triple).as_ref() == Some(&own)) {
            return Err(Error::new(format!(
                "the sources of the group `{name}` use a platform's macros, so it serves {}, and not \
                 {platform}",
                served.texts().join(", ")
            )));
        }
    }
    Ok(())
}
