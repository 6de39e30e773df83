//! Makes the compilers' messages short, and adds the fix where we know it.

mod instructions;
mod removed;

use crate::arch::tables;
use crate::arch::{CudaVersion, PtxVersion};
use crate::error::Error;
use crate::sys::text::number_after;
use crate::toolkit::components::{Component, install_command};
use crate::toolkit::glibc::GlibcConflict;

/// Each distinct message in `logs`, once: every target's pass repeats them.
pub(crate) fn distinct<'a>(logs: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    for log in logs {
        for message in split(log) {
            if !messages.contains(&message) {
                messages.push(message);
            }
        }
    }
    messages
}

/// Whether cicc would have given all of `log` when stopped after its front end. Only those
/// messages quote a line of the source.
pub(crate) fn are_all_early(log: &str) -> bool {
    split(log).iter().all(|message| message.contains('\n'))
}

/// A message is an unindented line with the indented ones under it; gcc's context lines belong to
/// the message that follows them.
fn split(log: &str) -> Vec<String> {
    let mut messages: Vec<String> = Vec::new();
    // Whether the last line was one of gcc's context lines.
    let mut open = false;
    for line in log.lines() {
        if line.trim().is_empty()
            || line.starts_with("Remark: The warnings can be")
            || is_echo(line)
        {
            continue;
        }
        // `ptxas -v` prints lines that mean something only in their order.
        let is_detail =
            line.starts_with("ptxas info") && !line.contains("Compiling entry function");
        match messages.last_mut() {
            Some(last) if open || is_detail || line.starts_with([' ', '\t']) => {
                *last += &format!("\n{line}")
            }
            _ => messages.push(line.to_owned()),
        }
        open = line.ends_with([':', ','])
            && (line.starts_with("In file")
                || line.contains(": In ")
                || line.trim_start().starts_with("from "));
    }
    messages
}

/// On Windows, nvcc and cl.exe print the name of each input, on a line of its own.
fn is_echo(line: &str) -> bool {
    let extension =
        line.trim_end().rsplit_once('.').map_or("", |(_, extension)| extension).to_lowercase();
    ["cu", "c", "cc", "cpp", "cxx", "ii", "gpu", "obj"].contains(&&*extension)
        && !line.contains([':', '/', '\\'])
        && !line.starts_with([' ', '\t'])
}

/// Gives a failed step's error its diagnostics once, and the likely fix.
pub(crate) fn explain(
    error: Error,
    release: CudaVersion,
    restore: impl Fn(&str) -> String,
) -> Error {
    let text = restore(&distinct([error.diagnostics()].into_iter()).join("\n"));
    match advice(&text, release) {
        Some(advice) => error.help(advice),
        None => error,
    }
    .with_diagnostics(text)
}

fn advice(text: &str, release: CudaVersion) -> Option<String> {
    let says = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    let newer_ptx = number_after(text, "Unsupported .version")
        .and_then(|version| version.parse::<PtxVersion>().ok());
    Some(if let Some(version) = newer_ptx {
        let other = tables::release_for(version)
            .map_or("a newer release".into(), |r| format!("CUDA {}", r.version));
        format!(
            "the toolkit mixes releases: nvcc and ptxas are from CUDA {release}, but nvvm is from \
             {other}. Pin every part to one release, or run `cargo gpu-build toolkit install \
             {release}`"
        )
    } else if let Some(conflict) = GlibcConflict::in_diagnostics(text) {
        conflict.advice(release)
    } else if let Some(advice) = removed::advice(text).filter(|_| release.major >= 13) {
        advice
    } else if says(&["Unresolved extern function"]) {
        "a device function in another file needs separate compilation: set `rdc = true` for the \
         group"
            .into()
    } else if is_variable_defined_twice(text) {
        "without separate compilation, an `extern` declaration of a device variable defines it: set \
         `rdc = true` for the group"
            .into()
    } else if says(&["requires separate compilation mode"]) {
        "launching kernels from the device needs `rdc = true` for the group".into()
    } else if says(&["Undefined reference to"]) {
        "the device link covers one group: put the file that defines it in the same group".into()
    } else if let Some(advice) = instructions::advice(text) {
        advice
    } else if says(&[
        "unsupported GNU version",
        "unsupported clang version",
        "unsupported Microsoft Visual Studio version",
    ]) {
        format!(
            "CUDA {release} does not accept this host compiler: set NVCC_CCBIN to an older one, \
             or use a newer toolkit"
        )
    } else if says(&["\u{fffd}\u{fffd}"]) && says(&["unrecognized token"]) {
        "the file seems to be saved as UTF-16: save it as UTF-8".into()
    } else if let Some((header, component)) = missing_component(text) {
        format!(
            "{header} comes with {component}: run {}, and name it in the manifest's \
             `toolkit-components`. If you have it elsewhere, add its folder to `include`",
            install_command(&[component], release)
        )
    } else if says(&["No such file or directory", "file not found"]) && says(&["#include"]) {
        "if the header exists, add its folder to `include`".into()
    } else {
        return None;
    })
}

/// The headers that were not found, as gcc, clang and cl.exe report them.
fn missing_headers(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.contains("fatal error")).filter_map(|line| {
        let ends = [": No such file or directory", " file not found"];
        let (before, _) = ends.iter().find_map(|end| line.split_once(end))?;
        Some(before.rsplit(' ').next()?.trim_matches('\''))
    })
}

fn missing_component(text: &str) -> Option<(&str, Component)> {
    missing_headers(text).find_map(|header| Some((header, Component::of_header(header)?)))
}

/// nvcc's front end words a true redefinition otherwise, so in CUDA code the host compiler sees
/// only those that the front end has made.
fn is_variable_defined_twice(text: &str) -> bool {
    let is_about_cuda = text.contains(".cu:") || text.contains(".cuh:") || text.contains(".cu(");
    let is_on_device =
        ["__constant__", "__device__", "__managed__"].iter().any(|word| text.contains(word));
    text.contains("redefinition") && (is_about_cuda || is_on_device)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_header_names_its_component_whatever_the_compiler() {
        for text in [
            "k.cu:1:10: fatal error: curand_kernel.h: No such file or directory",
            "k.cu:1:10: fatal error: 'curand_kernel.h' file not found",
            "k.cu(1): fatal error C1083: Cannot open include file: 'curand_kernel.h': No such file \
             or directory",
        ] {
            let help = advice(text, CudaVersion::new(13, 0)).unwrap();
            assert!(help.contains("toolkit install --with curand 13.0"), "{help}");
        }
    }

    #[test]
    fn a_message_that_several_passes_print_is_kept_once() {
        let unused = "k.cu(2): warning #177-D: variable \"x\" was declared but never referenced\n    int \
             x;\n        ^";
        let nested =
            "In file included from k.cu:1:\nh.h:1:2: warning: #warning old\n    1 | #warning old";
        let logs = [
            format!(
                "k.cu\r\nk.compute_80.cudafe1.cpp\r\n{unused}\n\nRemark: The warnings can be \
                 suppressed\n"
            ),
            format!("{nested}\n{unused}\n{nested}\n"),
        ];
        assert_eq!(distinct(logs.iter().map(String::as_str)), [unused, nested]);
    }
}
