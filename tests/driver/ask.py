#!/usr/bin/env python3
"""Loads each fatbin, launches its kernel `k`, and prints what it wrote or the driver's error."""

import ctypes
import sys
from pathlib import Path

cuda: ctypes.CDLL = ctypes.CDLL("libcuda.so.1")


def check(status: int) -> None:
    if status:
        sys.exit(f"CUDA error {status}")


def ask(image: bytes) -> str:
    module, kernel, buffer, value = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64(), ctypes.c_int()
    if error := cuda.cuModuleLoadData(ctypes.byref(module), image) or cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"k"):
        return f"error {error}"
    check(cuda.cuMemAlloc_v2(ctypes.byref(buffer), 4))
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(buffer))
    check(cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None))
    check(cuda.cuMemcpyDtoH_v2(ctypes.byref(value), buffer, 4))
    return f"ran {value.value}"


def main() -> None:
    context = ctypes.c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))
    for file in sys.argv[1:]:
        print(Path(file).stem, ask(Path(file).read_bytes()))


if __name__ == "__main__":
    main()
