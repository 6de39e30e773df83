"""The everyday edits that edits.py makes to each project."""

import re
from dataclasses import dataclass
from pathlib import Path

COMMENT: str = "// A comment that moves every later line.\n"
HELPER: str = "static __device__ __forceinline__ float added_helper(float x) {\n    return x * x + 1.0f;\n}\n"
KERNEL: str = 'extern "C" __global__ void added_kernel(float * x) {\n    x[threadIdx.x] *= 2.0f;\n}\n'
DEVICE_LINE: str = "if (clock() == 1) __trap();"
HOST_LINE: str = "{ volatile int added = 1; (void) added; }"


@dataclass(frozen=True)
class Edit:
    name: str
    file: str
    pattern: str
    replacement: str
    # If it is set, the pattern is replaced throughout that function, and not just once.
    within: str = ""

    def apply(self, text: str) -> str:
        if self.within:
            function = re.search(rf"\b{self.within}\(.*?\n\}}", text, re.DOTALL)
            edited = text.replace(function[0], re.sub(self.pattern, self.replacement, function[0])) if function else text
        else:
            edited = re.sub(self.pattern, self.replacement, text, count=1)
        if edited == text:
            raise RuntimeError(f"{self.file} has no place for {self.name}")
        return edited


@dataclass(frozen=True)
class Undo:
    """Takes back the edit before it."""

    name: str
    file: str


class Editor:
    def __init__(self, folder: Path) -> None:
        self.folder, self.before = folder, ""

    def make(self, edit: Edit | Undo) -> None:
        file = self.folder / edit.file
        text = file.read_text()
        file.write_text(self.before if isinstance(edit, Undo) else edit.apply(text))
        self.before = text


def before(name: str, file: str, place: str, text: str) -> Edit:
    return Edit(name, file, re.escape(place), rf"{text}\g<0>")


def at_end(name: str, file: str, text: str) -> Edit:
    return Edit(name, file, r"\Z", f"\n{text}")


def in_body(name: str, file: str, function: str, line: str) -> Edit:
    return Edit(name, file, rf"\b{function}\([^{{;]*\{{", rf"\g<0>\n    {line}")


GGML: list[Edit | Undo] = [
    before("A comment that moves lines", "common.cuh", "#define STRINGIZE_IMPL", COMMENT),
    before("An unused helper", "common.cuh", "#define STRINGIZE_IMPL", HELPER),
    before("A new field", "common.cuh", "    int curr_stream_no = 0;", "    int added_field = 0;\n"),
    Edit("A changed constant", "common.cuh", "GGML_CUDA_MAX_STREAMS 8", "GGML_CUDA_MAX_STREAMS 4"),
    before("An inline host function's body", "common.cuh", "        return streams[device][stream];", f"        {HOST_LINE}\n"),
    Edit("A renamed local", "vecdotq.cuh", r"\bsumf_d\b", "scaled_sum", within="vec_dot_q4_K_q8_1_impl_vmmq"),
    in_body("A device helper's body", "vecdotq.cuh", "vec_dot_q4_K_q8_1_impl_vmmq", DEVICE_LINE),
    Undo("Its undo", "vecdotq.cuh"),
    at_end("A new kernel", "softmax.cu", KERNEL),
    in_body("A kernel's body", "softmax.cu", "soft_max_back_f32", DEVICE_LINE),
    in_body("A host function's body", "softmax.cu", "ggml_cuda_op_soft_max", HOST_LINE),
]

CANDLE: list[Edit | Undo] = [
    before("A comment that moves lines", "cuda_utils.cuh", '#include "compatibility.cuh"', COMMENT),
    before("An unused helper", "cuda_utils.cuh", "// TODO: This is often used", HELPER),
    Edit("A renamed local", "cuda_utils.cuh", r"\bacc\b", "product", within="is_contiguous"),
    in_body("A helper that most kernels call", "cuda_utils.cuh", "get_strided_index", DEVICE_LINE),
    Undo("Its undo", "cuda_utils.cuh"),
    at_end("A new kernel", "quantized.cu", KERNEL),
    Edit("A new field", "quantized.cu", r"\} block_q6_K;\nstatic_assert\(sizeof\(block_q6_K\) ==", r"    half added_field;\n\g<0> 2 +"),
    Edit("A changed constant", "quantized.cu", "K_QUANTS_PER_ITERATION 2", "K_QUANTS_PER_ITERATION 1"),
    in_body("A device helper's body", "quantized.cu", "vec_dot_q4_K_q8_1_impl_vmmq", DEVICE_LINE),
    in_body("A kernel's body", "quantized.cu", "quantize_q8_1", DEVICE_LINE),
    in_body("A host function's body", "mmvq_gguf.cu", "launch_mmvq_gguf_quantize_q8_1_f32", HOST_LINE),
]

PROVER: str = "src/logup_zerocheck/logup_round0.cu"
OPENVM: list[Edit | Undo] = [
    before("A comment that moves lines", "include/dag_entry.cuh", "namespace symbolic_dag", COMMENT),
    before("An unused helper", "include/dag_entry.cuh", "namespace symbolic_dag", HELPER),
    Edit("A new field", "include/dag_entry.cuh", r"    uint32_t ntt_idx;.*\n", r"\g<0>    uint32_t added_field = 0;\n"),
    in_body("A kernel's body", PROVER, "logup_r0_ntt_eval_interactions_coset_parallel_kernel", DEVICE_LINE),
    Undo("Its undo", PROVER),
    in_body("The heaviest kernel's body", PROVER, "logup_r0_ntt_eval_interactions_kernel", DEVICE_LINE),
    Edit("A renamed local", PROVER, r"\bx_vals\b", "x_values", within="acc_interactions"),
    at_end("A new kernel", PROVER, KERNEL),
    Edit("A changed constant", PROVER, "COSET_PARALLEL_THRESHOLD = 32768", "COSET_PARALLEL_THRESHOLD = 16384"),
    in_body("A host function's body", PROVER, "use_coset_parallel_mode", HOST_LINE),
]
