//! Advice for code that uses what CUDA 13 removed from the runtime's API.

/// Each removed field of `cudaDeviceProp`, and the attribute that tells the same.
const PROPERTIES: [(&str, &str); 7] = [
    ("clockRate", "cudaDevAttrClockRate"),
    ("computeMode", "cudaDevAttrComputeMode"),
    ("deviceOverlap", "cudaDevAttrGpuOverlap"),
    ("kernelExecTimeoutEnabled", "cudaDevAttrKernelExecTimeout"),
    ("maxTexture1DLinear", "cudaDevAttrMaxTexture1DLinearWidth"),
    ("memoryClockRate", "cudaDevAttrMemoryClockRate"),
    ("singleToDoublePrecisionPerfRatio", "cudaDevAttrSingleToDoublePrecisionPerfRatio"),
];

/// Other removed names, and what to use in their place.
const OTHERS: [(&str, &str); 8] = [
    ("cudaThreadSynchronize", "cudaDeviceSynchronize"),
    ("cudaThreadExit", "cudaDeviceReset"),
    ("cudaThreadGetLimit", "cudaDeviceGetLimit"),
    ("cudaThreadSetLimit", "cudaDeviceSetLimit"),
    ("cudaThreadGetCacheConfig", "cudaDeviceGetCacheConfig"),
    ("cudaThreadSetCacheConfig", "cudaDeviceSetCacheConfig"),
    ("cudaLaunchCooperativeKernelMultiDevice", "cudaLaunchCooperativeKernel on each device"),
    ("cooperativeMultiDeviceLaunch", "cooperativeLaunch"),
];

pub(super) fn advice(text: &str) -> Option<String> {
    // Indented lines quote the source, where such a name may be the user's own.
    let errors = text.lines().filter(|line| line.contains("error") && !line.starts_with(' '));
    let errors = Vec::from_iter(errors);
    let is_named =
        |names: &[&str]| errors.iter().any(|line| names.iter().all(|name| has_word(line, name)));
    let mut removed = Vec::new();
    for (field, attribute) in PROPERTIES {
        if is_named(&["cudaDeviceProp", field]) {
            removed.push(format!(
                "cudaDeviceProp::{field} (use cudaDeviceGetAttribute with {attribute})"
            ));
        }
    }
    for (name, replacement) in OTHERS {
        if is_named(&[name]) {
            removed.push(format!("{name} (use {replacement})"));
        }
    }
    if removed.is_empty() {
        return None;
    }
    Some(format!(
        "CUDA 13 removed {}. To build the code as it is, run `cargo gpu-build toolkit install \
         12.9` and select it with `toolkit = \"~12.9\"` or GPU_BUILD_TOOLKIT=~12.9",
        removed.join(", ")
    ))
}

fn has_word(line: &str, word: &str) -> bool {
    line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|other| other == word)
}
