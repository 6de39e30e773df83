#!/usr/bin/env python3
"""Runs each CASE.whole and CASE.parts fatbin of a folder on the GPU, and compares their results.

Every kernel takes one array of floats. They run in the order of their names, on one thread.
"""

import ctypes
import struct
import sys
from pathlib import Path

CUDA: ctypes.CDLL = ctypes.CDLL("libcuda.so.1")
DYNAMIC_SHARED_BYTES: int = 1024
START: bytes = struct.pack("256f", *(index % 11 + 0.5 for index in range(256)))


def call(name: str, *arguments: object) -> None:
    if status := getattr(CUDA, name)(*arguments):
        raise RuntimeError(f"{name} gave {status}")


def kernels(module: ctypes.c_void_p) -> dict[bytes, ctypes.c_void_p]:
    count = ctypes.c_uint()
    call("cuModuleGetFunctionCount", ctypes.byref(count), module)
    handles = (ctypes.c_void_p * count.value)()
    call("cuModuleEnumerateFunctions", handles, count, module)
    found = {}
    for handle in map(ctypes.c_void_p, handles):
        name = ctypes.c_char_p()
        call("cuFuncLoad", handle)
        call("cuFuncGetName", ctypes.byref(name), handle)
        found[name.value or b""] = handle
    return found


def results(fatbin: Path, array: ctypes.c_uint64) -> list[tuple[bytes, bytes]]:
    """Each kernel's name, and the array after it."""
    module = ctypes.c_void_p()
    call("cuModuleLoadData", ctypes.byref(module), fatbin.read_bytes())
    call("cuMemcpyHtoD_v2", array, START, ctypes.c_size_t(len(START)))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(array))
    after = []
    for name, kernel in sorted(kernels(module).items()):
        call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, DYNAMIC_SHARED_BYTES, None, arguments, None)
        values = ctypes.create_string_buffer(len(START))
        call("cuMemcpyDtoH_v2", values, array, ctypes.c_size_t(len(START)))
        after.append((name, values.raw))
    call("cuModuleUnload", module)
    return after


def main() -> int:
    context = ctypes.c_void_p()
    array = ctypes.c_uint64()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuMemAlloc_v2", ctypes.byref(array), ctypes.c_size_t(len(START)))
    cases = sorted(Path(sys.argv[1]).glob("*.whole"))
    agreeing = 0
    for whole in cases:
        try:
            expected = results(whole, array)
            agrees = expected[-1][1] != START and results(whole.with_suffix(".parts"), array) == expected
        except RuntimeError as error:
            # A fault in a kernel ends the context, so no later case could run.
            sys.exit(f"case {whole.stem}: {error}")
        agreeing += agrees
        if not agrees:
            print(f"case {whole.stem} differs")
    print(f"{agreeing} of {len(cases)} pairs agree")
    return int(agreeing != len(cases))


if __name__ == "__main__":
    sys.exit(main())
