//! Advice for code that uses what CUDA 13 removed from the runtime's API, CUB and Thrust.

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

/// Each removed member of a namespace, and what to use in its place.
const MEMBERS: [(&str, &str, &str); 33] = [
    ("cub", "Max", "cuda::maximum<>"),
    ("cub", "Min", "cuda::minimum<>"),
    ("cub", "Sum", "cuda::std::plus<>"),
    ("cub", "Difference", "cuda::std::minus<>"),
    ("cub", "Division", "cuda::std::divides<>"),
    ("cub", "Equality", "cuda::std::equal_to<>"),
    ("cub", "Inequality", "cuda::std::not_equal_to<>"),
    ("cub", "ConstantInputIterator", "thrust::constant_iterator"),
    ("cub", "CountingInputIterator", "thrust::counting_iterator"),
    ("cub", "DiscardOutputIterator", "thrust::discard_iterator"),
    ("cub", "TransformInputIterator", "thrust::transform_iterator"),
    ("cub", "CTA_SYNC", "__syncthreads"),
    ("cub", "WARP_SYNC", "__syncwarp"),
    ("cub", "WARP_ALL", "__all_sync"),
    ("cub", "WARP_ANY", "__any_sync"),
    ("cub", "WARP_BALLOT", "__ballot_sync"),
    ("cub", "SHFL_IDX_SYNC", "__shfl_sync"),
    ("cub", "LaneId", "cuda::ptx::get_sreg_laneid"),
    ("cub", "WarpId", "cuda::ptx::get_sreg_warpid"),
    ("cub", "LaneMaskLt", "cuda::ptx::get_sreg_lanemask_lt"),
    ("cub", "Int2Type", "cuda::std::integral_constant"),
    ("cub", "FpLimits", "cuda::std::numeric_limits"),
    ("cub", "Swap", "cuda::std::swap"),
    ("cub", "DivideAndRoundUp", "cuda::ceil_div"),
    ("cub", "GridBarrier", "cooperative groups"),
    ("cub", "DeviceSpmv", "cuSPARSE"),
    ("cub", "Mutex", "std::mutex"),
    ("thrust", "identity", "cuda::std::identity"),
    ("thrust", "not1", "cuda::std::not_fn"),
    ("thrust", "not2", "cuda::std::not_fn"),
    ("thrust", "optional", "cuda::std::optional"),
    ("thrust", "unary_function", "no base class"),
    ("thrust", "binary_function", "no base class"),
];

/// How the names of removed headers start, and what to include in their place.
const HEADERS: [(&str, &str); 11] = [
    ("cub/iterator/constant_input_iterator.", "thrust/iterator/constant_iterator.h"),
    ("cub/iterator/counting_input_iterator.", "thrust/iterator/counting_iterator.h"),
    ("cub/iterator/discard_output_iterator.", "thrust/iterator/discard_iterator.h"),
    ("cub/iterator/transform_input_iterator.", "thrust/iterator/transform_iterator.h"),
    ("cub/grid/grid_barrier.", "cooperative_groups.h"),
    ("cub/device/device_spmv.", "cusparse.h"),
    ("cub/host/mutex.", "<mutex>"),
    ("thrust/async/", "the policy thrust::cuda::par_nosync"),
    ("thrust/limits.", "cuda/std/limits"),
    ("thrust/optional.", "cuda/std/optional"),
    ("nvToolsExt.", "nvtx3/nvToolsExt.h"),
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
    for (namespace, name, replacement) in MEMBERS {
        if errors.iter().any(|line| lacks_member(line, namespace, name)) {
            removed.push(format!("{namespace}::{name} (use {replacement})"));
        }
    }
    for header in super::missing_headers(text) {
        if let Some((_, replacement)) = HEADERS.iter().find(|(start, _)| header.starts_with(start))
        {
            removed.push(format!("{header} (use {replacement})"));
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

/// `cub::DeviceReduce::Max` is still there, so the error must be about the namespace itself.
fn lacks_member(error: &str, namespace: &str, name: &str) -> bool {
    let signs = ["has no member", "is not a member of", "no member named", "in namespace"];
    let names_a_class = error.contains("class \"") || error.contains("struct \"");
    signs.iter().any(|sign| error.contains(sign))
        && !names_a_class
        && has_word(error, namespace)
        && has_word(error, name)
}

fn has_word(line: &str, word: &str) -> bool {
    line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|other| other == word)
}
