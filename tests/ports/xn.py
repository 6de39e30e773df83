"""Rewrites the CUDA backend of xn 0.2.13, so that it finds its kernels through families."""

import re
from pathlib import Path

SCRIPT: str = """fn main() {
    println!("cargo::rustc-check-cfg=cfg(xn_kai)");
    gpu_build::run();
}
"""
METADATA: str = """
[package.metadata.gpu-build.kernels.gpu]
sources = ["cuda-kernels"]
features = ["cuda"]
output = "ptx"
check-ptx = false
flags = ["--extended-lambda"]
typed = "cudarc"
types = { __half = "half::f16", __nv_bfloat16 = "half::bf16" }
suffixes = { f32 = "float", f16 = "__half", bf16 = "__nv_bfloat16", i64 = "int64_t", u8 = "uint8_t" }
"""
SOURCES: list[str] = ["Arithmetic", "Broadcast", "Conv", "Fattn", "Fill", "Fp8", "Indexing", "Layout", "Reduce", "Rope"]
OPERATIONS: dict[str, str] = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Maximum": "max", "Minimum": "min"}

# A look-up, from the statement that makes its name to the launch.
LOOK_UP: re.Pattern[str] = re.compile(
    r"(?:let (?:kname|\(kname, alpha\)) = (?P<name>[^;]*);\s*)?"
    r'let func = (?P<device>[\w.]+)\.get_func\((?:&kname|"(?P<literal>\w+)"), PTXModule::(?P<source>\w+)\)\?;'
    r"(?P<between>.*?)"
    r"let mut \w+ = (?P<stream>[\w.()]+)\.launch_builder\(&func\);"
    r"(?P<arguments>.*?)"
    r"unsafe \{ \w+\.launch\(cfg\) \}\?;",
    re.S,
)
BUFFER: re.Pattern[str] = re.compile(r"&mut .*|src|&(.*\.data|.*\.scales|\w+_slice|\w+_dev|col|result)")


def argument(text: str, family: str) -> str:
    """What a launch takes for something that was pushed onto cudarc's builder."""
    is_fp8 = "fp8" in family and text in ["&mut out", "&self.data"] and not ("dequant" in family and text == "&mut out")
    if is_fp8 or family == "fattn" and BUFFER.fullmatch(text):
        # xn keeps fp8 as bytes, and checks the type for `fattn` when it runs.
        return f"gpu::launch::Cast({text})"
    if text == "&null_scale_ub":
        return "gpu::launch::Null"
    if text == "&scale" and "segmented" in family:
        return "&mut scale"
    if BUFFER.fullmatch(text) or text == "&scale" and "fp8" in family:
        return text
    value = text.removeprefix("&")
    # Some counts are a `usize` in Rust and 32 bits in the kernel, or differ in their sign.
    return value if value in ["elem", "scale", "add", "range", "lo", "eps"] else f"{value} as _"


def convert(found: re.Match[str]) -> str:
    kernels = f"{found['device']}.kernels.{found['source'].lower()}"
    name = found["name"] or ""
    generics = "T"
    if found["literal"]:
        family, suffix = found["literal"].rsplit("_", 1)
        generics = suffix if suffix == "f32" else f"half::{suffix}"
    else:
        family = re.search(r'"([^"]+)"', name)[1]
        if family == "cast_{}_{}":
            family, generics = "cast", "T, U"
        family = re.sub(r"_\{(suffix)?\}$", "", family)
    pushed = re.findall(r"\.arg\((&.*|src)\);", found["arguments"])
    arguments = ", ".join([f"&{found['stream']}", "cfg", *(argument(text, family) for text in pushed)])

    def look_up(family: str) -> str:
        return f"{kernels}.{family}::<{generics}>()?"

    arms = re.findall(r'(\w+Op::\w+(?: \{ alpha \})?) => \(?kernel_name::<T>\("(\w+)"\)', name)
    if "op_name" in name:
        arms = [(f"BinaryOp::{variant}", family.replace("{}", word)) for variant, word in OPERATIONS.items()]
    cases = []
    for pattern, one in arms:
        # `elu` alone has a further parameter, so its arm launches it.
        own_launch = f"{{ unsafe {{ {look_up(one)}.launch({arguments}, alpha) }}?; return Ok(()); }}"
        cases.append(f"{pattern} => {own_launch if 'alpha' in pattern else look_up(one)},")
    choice = f"match op {{ {' '.join(cases)} }}" if cases else look_up(family)
    return f"{found['between']}let instance = {choice};\nunsafe {{ instance.launch({arguments}) }}?;"


def replace(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    if old not in text:
        raise SystemExit(f"{file} lacks {old!r}")
    file.write_text(text.replace(old, new, 1))


def port(folder: Path) -> tuple[int, int]:
    """Returns how many look-ups now use a family, and how many there were."""
    backend = folder / "src/cuda_backend"
    converted = 0
    total = 0
    for file in [backend / "mod.rs", backend / "quantization.rs"]:
        text = file.read_text()
        total += text.count(".get_func(")
        text, count = LOOK_UP.subn(convert, text)
        converted += count
        file.write_text(text)

    fields = "".join(f"pub {source.lower()}: gpu::{source}, " for source in SOURCES)
    loads = "".join(f"{source.lower()}: gpu::{source}::load(context)?, " for source in SOURCES)
    texts = "".join(f"pub const {source.upper()}: &str = gpu::{source.upper()}.ptx();\n" for source in SOURCES)
    (backend / "kernels.rs").write_text(f"""include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));
{texts}
pub struct Kernels {{ {fields}}}

impl Kernels {{
    pub fn load(context: &std::sync::Arc<cudarc::driver::CudaContext>) -> crate::Result<Self> {{
        Ok(Self {{ {loads}}})
    }}
}}

impl From<gpu::launch::Error> for crate::Error {{
    fn from(error: gpu::launch::Error) -> Self {{
        Self::msg(error.to_string())
    }}
}}
""")
    replace(backend / "mod.rs", "mod kernels;", "pub mod kernels;\nuse kernels::gpu;")
    replace(backend / "mod.rs", "    modules: Mutex<ModuleCache>,", "    modules: Mutex<ModuleCache>,\n    kernels: kernels::Kernels,")
    replace(backend / "mod.rs", "DeviceInner {\n            cuda,", "DeviceInner {\n            kernels: kernels::Kernels::load(&cuda)?,\n            cuda,")
    replace(backend / "quantization.rs", "use super::{", "use super::{gpu, ")
    replace(backend / "quantization.rs", "let scale: CudaSlice<f32> = device", "let mut scale: CudaSlice<f32> = device")
    replace(folder / "src/dtype.rs", "+ cudarc::driver::DeviceRepr", "+ cudarc::driver::DeviceRepr + crate::cuda_backend::kernels::gpu::Element")
    return converted, total
