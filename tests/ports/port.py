#!/usr/bin/env python3
"""Builds other people's CUDA code with gpu-build. It takes minutes, so CI does not run it."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

HERE: Path = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))
from published import REPOSITORY, copy_crate  # noqa: E402

import xn  # noqa: E402

WORK: Path = HERE / "target"
ONE_LINE: str = "fn main() {\n    gpu_build::run();\n}\n"


def swap(folder: Path, script: str, metadata: str, drop: list[str], archs: str = "80 90") -> None:
    """Swaps the build script and the build dependencies in `drop` for gpu-build."""
    manifest = (folder / "Cargo.toml").read_text()
    for name in drop:
        manifest = re.sub(rf"\[build-dependencies\.{name}\]\n(.+\n)*", "", manifest).replace(f'    "dep:{name}",\n', "")
    manifest += f'\n[workspace]\n[build-dependencies.gpu-build]\npath = "{REPOSITORY}"\ndefault-features = false\n'
    (folder / "Cargo.toml").write_text(f'{manifest}\n[package.metadata.gpu-build]\narchs = "{archs}"\n{metadata}')
    (folder / "build.rs").write_text(script)
    (folder / "Cargo.lock").unlink(missing_ok=True)


def build(folder: Path, script: str, metadata: str, drop: list[str], *flags: str) -> None:
    swap(folder, script, metadata, drop)
    command = ["cargo", "run", "-q", "--", "--manifest-path", folder / "Cargo.toml", "--target-dir", WORK / "build"]
    subprocess.run([*command, "--gpu", "A100", "H100", "--deny-jit", *flags], cwd=REPOSITORY, check=True)


def without_rust(folder: Path) -> Path:
    """Drops a crate's Rust code and what that depends on. Its build script and features stay."""
    manifest = (folder / "Cargo.toml").read_text()
    manifest = re.sub(r"\[((dev-)?dependencies\.|target\.|\[test).*\n(.+\n)*", "", manifest)
    manifest = re.sub(r'"(dep:(?!cudaforge)[\w-]+|[\w-]+/[\w-]+)",?', "", manifest)
    (folder / "Cargo.toml").write_text(manifest)
    (folder / "Cargo.lock").unlink(missing_ok=True)
    (folder / "src/lib.rs").write_text("")
    return folder


def script_result(folder: Path, *flags: str, **env: str) -> tuple[set[str], set[str]]:
    """Builds and links a crate. Returns the symbols that its static libraries export, and its `cfg`s."""
    # Its test program is what shows that the libraries link.
    command = ["cargo", "build", "--lib", "--tests", "--message-format=json", "--target-dir", WORK / "build", *flags]
    lines = subprocess.check_output(command, cwd=folder, env={**os.environ, **env}, text=True).splitlines()
    script = [m for m in map(json.loads, lines) if m["reason"] == "build-script-executed"][-1]
    names = [name.split("=")[-1] for name in script["linked_libs"]]
    archives = [file for name in names for file in Path(script["out_dir"]).rglob(f"lib{name}.a")]
    listed = "".join(subprocess.check_output(["nm", "-g", "--defined-only", file], text=True) for file in archives)
    # An anonymous namespace is named by a hash of its file's path.
    symbols = {re.sub("_GLOBAL__N__[0-9a-f]{8}", "", line.split()[2]) for line in listed.splitlines() if len(line.split()) == 3}
    # gpu-build's own additions. Each symbol with its suffix is there under its plain name too.
    symbols = {symbol for symbol in symbols if ".gpu_build_" not in symbol and not symbol.endswith(".is_defined_by_two_crates")}
    return symbols, {cfg for cfg in script["cfgs"] if not cfg.startswith("gpu_group")}


def cutlass_headers() -> Path:
    wheel = WORK / "cutlass-wheel"
    if not wheel.exists():
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", wheel, "nvidia-cutlass==4.2.0.0"], check=True)
    return wheel / "cutlass_library/source"


def mistralrs_quant() -> None:
    """Compares the port with the crate's own script: with and without `cuda`, above and below 8.0."""
    own, port = (without_rust(copy_crate("mistralrs-quant", "0.8.1", WORK / name)) for name in ["quant-own", "quant"])
    (own / "Cargo.toml").write_text((own / "Cargo.toml").read_text() + "\n[workspace]\n")
    swap(port, (HERE / "mistralrs-quant/build.rs.in").read_text(), (HERE / "mistralrs-quant/metadata.toml").read_text(), ["cudaforge"], "native")
    listed = subprocess.check_output(["cargo", "run", "-q", "--", "toolkit", "list", "--json"], cwd=REPOSITORY)
    nvcc = Path(json.loads(listed)["toolkits"][0]["nvcc"])
    for capability, flags in [("80", []), ("80", ["--features=cuda"]), ("75", ["--features=nccl,ring"])]:
        if capability == "75":
            # These kernels compile for 7.5 under neither script.
            for folder in [own, port]:
                shutil.rmtree(folder / "kernels/afq")
        env = {"CUDA_COMPUTE_CAP": capability, "CUDA_NVCC_FLAGS": "-fPIE", "PATH": f"{nvcc.parent}:{os.environ['PATH']}"}
        theirs, ours = (script_result(folder, *flags, **env) for folder in [own, port])
        if theirs != ours:
            sys.exit(f"These differ: {[a ^ b for a, b in zip(theirs, ours)]}")
        print(f"{capability} {flags}: the same {len(ours[0])} symbols and {len(ours[1])} cfgs", flush=True)


def declarations(text: str) -> dict[str, list[str]]:
    """The parameters' and result's types of each function that Rust text declares."""
    text = re.sub(r"//.*", "", text)
    found = re.findall(r"fn (?:r#)?(\w+)\s*\((?!&)([^{};]*?)\)\s*(?:->\s*([^;{]+))?;", text)
    bare = {"c_char": "i8", "c_int": "i32", "c_uint": "u32", "c_long": "i64", "c_float": "f32", "f16": "__half", "bf16": "__nv_bfloat16", "F8E4M3": "__nv_fp8_e4m3", "CUstream": "*mut CUstream_st"}

    def tidy(kind: str) -> str:
        return " ".join(bare.get(word, word) for word in re.sub(r"(\w*::)+", "", kind).split())

    return {name: [tidy(one.split(":", 1)[1]) for one in parameters.split(",") if ":" in one] + [tidy(result or "()")] for name, parameters, result in found}


def quant_types() -> None:
    """Holds the typed bindings of mistralrs-quant against its hand-written ones, with their macros expanded."""
    folder = copy_crate("mistralrs-quant", "0.8.1", WORK / "quant-typed")
    files = sorted((folder / "src").rglob("*ffi.rs"))
    modules = "".join(f'#[path = "{file}"] mod ffi{index};\n' for index, file in enumerate(files))
    swap(without_rust(folder), ONE_LINE, "typed = true\n" + (HERE / "mistralrs-quant/metadata.toml").read_text(), ["cudaforge"], "80")
    (folder / "Cargo.toml").write_text((folder / "Cargo.toml").read_text() + '\n[dependencies]\npaste = "1"\n')
    (folder / "src/lib.rs").write_text('include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));\n')
    symbols, _ = script_result(folder, "--features=cuda")
    generated = expanded(folder)
    ours, kernels = declarations(generated), set(re.findall(r'Kernel \{\s*name:\s*"(\w+)"', generated))
    (folder / "src/lib.rs").write_text(modules)
    theirs = declarations(expanded(folder))
    unbound = sorted(symbol for symbol in symbols - ours.keys() - kernels if re.fullmatch(r"[^_]\w*", symbol))
    print(f"{len(ours)} generated, {len(theirs)} written by hand. Exported with no binding: {unbound}")
    print(f"Only by hand: {sorted(theirs.keys() - ours.keys())}\nOnly generated: {sorted(ours.keys() - theirs.keys())}")
    differences: dict[str, list[str]] = {}
    for name in sorted(ours.keys() & theirs.keys()):
        pairs = zip(theirs[name], ours[name]) if len(ours[name]) == len(theirs[name]) else [(f"{len(theirs[name]) - 1} parameters", f"{len(ours[name]) - 1}")]
        for pair in {f"{written} is {generated}" for written, generated in pairs if written != generated}:
            differences.setdefault(pair, []).append(name)
    for pair, names in sorted(differences.items()):
        print(f"{pair}: {len(names)}: {' '.join(names)}")


def expanded(folder: Path) -> str:
    # Expanding needs no imports to resolve, so rustc's errors about those do not matter.
    command = ["cargo", "rustc", "--lib", "--features=cuda", "--target-dir", WORK / "build", "--", "-Zunpretty=expanded"]
    cfgs = [f"--cfg=has_{name}_kernels" for name in ["marlin", "blockwise_fp8", "scalar_fp8", "vector_fp8", "mxfp4", "mxfp4_wmma"]]
    return subprocess.run([*command, *cfgs], cwd=folder, env={**os.environ, "RUSTC_BOOTSTRAP": "mistralrs_quant"}, capture_output=True, text=True).stdout


def candle_types() -> None:
    """Checks that every kernel of candle's 11 modules gets a launch method, and that they compile."""
    folder = copy_crate("candle-kernels", "0.11.1", WORK / "candle-typed")
    metadata = 'flags = "--expt-relaxed-constexpr -std=c++17"\ntyped = "cudarc"\nkernels.all = { sources = "src/*.cu", exclude = "mmvq_gguf.cu" }\n'
    swap(folder, ONE_LINE, metadata, ["cudaforge"], "90")
    manifest, cudarc = folder / "Cargo.toml", (REPOSITORY / "templates/init/fatbin/dependencies.toml").read_text()
    manifest.write_text(manifest.read_text().replace("[dependencies]\n", f"[dependencies]\n{cudarc}"))
    (folder / "src/lib.rs").write_text('include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));\n')
    built = subprocess.check_output(["cargo", "run", "-q", "--", "--json", "--manifest-path", folder / "Cargo.toml", "--target-dir", WORK / "build"], cwd=REPOSITORY)
    text = (Path(json.loads(built)["builds"][0]["artifacts"][0]["path"]).parents[2] / "gpu_build.rs").read_text()
    kernels, methods = set(re.findall(r'Kernel \{\s*name: "(\w+)"', text)), set(re.findall(r"pub unsafe fn (\w+)", text))
    print(f"{len(kernels)} kernels. With no launch method: {sorted(kernels - methods)}")


def xn_families() -> None:
    """Turns the look-ups of xn's kernels by name into look-ups in families, and checks the crate."""
    folder = copy_crate("xn", "0.2.13", WORK / "xn")
    swap(folder, xn.SCRIPT, xn.METADATA, ["bindgen_cuda"], "80")
    # With these features, cudarc needs no toolkit of its own.
    xn.replace(folder / "Cargo.toml", '"cuda-version-from-build-system",\n    "dynamic-linking"', '"cuda-13000",\n    "dynamic-loading"')
    converted, total = xn.port(folder)
    subprocess.run(["cargo", "check", "--lib", "--features=cuda", "--target-dir", WORK / "build"], cwd=folder, check=True)
    print(f"{converted} of {total} look-ups use families")


def flash_attn() -> None:
    """Two of its 53 files, against CUTLASS in a local repository; then offline, with that gone."""
    folder = without_rust(copy_crate("candle-flash-attn", "0.11.1", WORK / "flash-attn"))
    for file in (folder / "kernels").glob("*.cu"):
        if file.name not in ["flash_fwd_hdim32_fp16_sm80.cu", "flash_fwd_hdim32_bf16_causal_sm80.cu"]:
            file.unlink()
    with tempfile.TemporaryDirectory() as remote:
        shutil.copytree(cutlass_headers() / "include", Path(remote, "include"))
        for line in ["init -q", "add .", "-c user.name=port -c user.email=port@example.org commit -qm CUTLASS", "rev-parse HEAD"]:
            rev = subprocess.check_output(["git", *line.split()], cwd=remote, text=True).strip()
        metadata = (HERE / "candle-flash-attn/metadata.toml").read_text()
        metadata = re.sub("[0-9a-f]{40}", rev, metadata.replace("https://github.com/NVIDIA/cutlass", remote))
        swap(folder, (HERE / "candle-flash-attn/build.rs.in").read_text(), metadata, ["cudaforge", "anyhow"], "80")
        first, _ = script_result(folder)
    with tempfile.TemporaryDirectory() as cache:
        again, _ = script_result(folder, "--offline", "--features=cudnn", CANDLE_FLASH_ATTN_BUILD_DIR=cache)
        if first != again or not any("run_mha_fwd_" in symbol for symbol in first) or not os.listdir(cache):
            sys.exit("The offline build differs, or did not use its own cache.")
    print(f"The same {len(first)} symbols, online and offline")


def candle() -> None:
    folder = copy_crate("candle-kernels", "0.11.1", WORK / "candle-kernels")
    # The modules are now fatbins, so they are handed out as bytes.
    library = (folder / "src/lib.rs").read_text().replace("&'static str", "&'static [u8]").replace("ptx::$cst", "ptx::$cst.bytes()")
    library = re.sub(r"mod ptx \{.*?\n\}", 'include!(concat!(env!("OUT_DIR"), "/gpu_build.rs"));', library, count=1, flags=re.S)
    (folder / "src/lib.rs").write_text(library)
    metadata = """flags = ["--expt-relaxed-constexpr", "-std=c++17", "-O3"]

[package.metadata.gpu-build.kernels.ptx]
sources = ["src/*.cu"]
exclude = ["mmvq_gguf.cu"]

[package.metadata.gpu-build.kernels.moe]
sources = ["src/moe", "src/mmq_gguf", "src/mmvq_gguf.cu"]
exclude = ["moe_align.cu"]
output = "static-lib"
arch-defines = { "<80" = ["NO_BF16_KERNEL"] }
"""
    build(folder, ONE_LINE, metadata, ["cudaforge"])


def pasta() -> None:
    """pasta-msm, which uses sppark and cc. Its CPU half stays with cc."""
    folder = copy_crate("pasta-msm", "0.1.5", WORK / "pasta-msm")
    script = """fn main() {
    let includes = ["DEP_SEMOLINA_C_INCLUDE", "DEP_SPPARK_ROOT"].map(|name| std::env::var(name).unwrap());
    cc::Build::new().cpp(true).includes(includes).file("src/pippenger.cpp").compile("pasta_msm");
    println!("cargo:rerun-if-changed=src/pippenger.cpp");
    println!("cargo:rustc-cfg=feature=\\"cuda\\"");
    gpu_build::run();
}
"""
    metadata = """
[package.metadata.gpu-build.kernels.msm]
sources = ["cuda", "${DEP_SPPARK_ROOT}/util/all_gpus.cpp"]
output = "static-lib"
include = ["${DEP_SPPARK_ROOT}", "${DEP_SEMOLINA_C_INCLUDE}"]
defines = ["TAKE_RESPONSIBILITY_FOR_ERROR_MESSAGE"]
files."vesta.cu".defines = ["__MSM_SORT_DONT_IMPLEMENT__"]
"""
    build(folder, script, metadata, ["sppark", "which"], "--lib", "--tests")


def cutlass() -> None:
    """One GEMM, with CUTLASS's headers from NVIDIA's wheel."""
    folder = WORK / "gemm"
    os.environ["CUTLASS_DIR"] = str(cutlass_headers())
    (folder / "src").mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "gemm.cu", folder / "src")
    (folder / "Cargo.toml").write_text('[package]\nname = "gemm"\nedition = "2024"\n')
    (folder / "src/main.rs").write_text("""unsafe extern "C" {
    safe fn wrong_cells() -> i32;
}

fn main() {
    match wrong_cells() {
        -1 => println!("Nothing was launched."),
        wrong => println!("{wrong} cells differ from the CPU's."),
    }
}
""")
    metadata = 'output = "static-lib"\ninclude = ["${CUTLASS_DIR}/include"]\nflags = ["-std=c++17", "--expt-relaxed-constexpr"]\n'
    build(folder, ONE_LINE, metadata, [])
    subprocess.run([WORK / "build/debug/gemm"], check=True)


PORTS: dict[str, Callable[[], None]] = {
    "candle": candle,
    "pasta": pasta,
    "cutlass": cutlass,
    "mistralrs-quant": mistralrs_quant,
    "flash-attn": flash_attn,
    "quant-types": quant_types,
    "candle-types": candle_types,
    "xn": xn_families,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ports", nargs="+", choices=PORTS)
    for name in parser.parse_args().ports:
        PORTS[name]()
