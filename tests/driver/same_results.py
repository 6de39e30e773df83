#!/usr/bin/env python3
"""For each line STEM of its input, runs STEM.whole and STEM.parts, and says whether their results agree.

Each is a fatbin or a shared library. Every kernel takes one array of floats. They run in the order
of their names, on one thread. A library also has `host_value()`, the addresses of some `kernels`,
and `launch(array)`, which starts one of them through the CUDA runtime.
"""

import argparse
import ctypes
import struct
import sys
from pathlib import Path

DYNAMIC_SHARED_BYTES: int = 1024
START: bytes = struct.pack("256f", *(index % 11 + 0.5 for index in range(256)))


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        raise RuntimeError(f"{name} gave {status}")


class Gpu:
    def __init__(self) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.array = ctypes.c_uint64()
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)
        self.call("cuMemAlloc_v2", ctypes.byref(self.array), ctypes.c_size_t(len(START)))

    def call(self, name: str, *arguments: object) -> None:
        call(self.driver, name, *arguments)

    def kernels(self, module: ctypes.c_void_p) -> dict[bytes, ctypes.c_void_p]:
        count = ctypes.c_uint()
        self.call("cuModuleGetFunctionCount", ctypes.byref(count), module)
        handles = (ctypes.c_void_p * count.value)()
        self.call("cuModuleEnumerateFunctions", handles, count, module)
        found = {}
        for handle in map(ctypes.c_void_p, handles):
            name = ctypes.c_char_p()
            self.call("cuFuncLoad", handle)
            self.call("cuFuncGetName", ctypes.byref(name), handle)
            found[name.value or b""] = handle
        return found

    def values(self) -> bytes:
        values = ctypes.create_string_buffer(len(START))
        self.call("cuMemcpyDtoH_v2", values, self.array, ctypes.c_size_t(len(START)))
        return values.raw

    def run_module(self, module: ctypes.c_void_p) -> list[object]:
        """Each kernel's name, and the array after it."""
        self.call("cuMemcpyHtoD_v2", self.array, START, ctypes.c_size_t(len(START)))
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(self.array))
        after: list[object] = []
        for name, kernel in sorted(self.kernels(module).items()):
            self.call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, DYNAMIC_SHARED_BYTES, None, arguments, None)
            after.append((name, self.values()))
        if self.values() == START:
            raise RuntimeError("no kernel wrote anything")
        return after

    def run_fatbin(self, fatbin: bytes) -> list[object]:
        module = ctypes.c_void_p()
        self.call("cuModuleLoadData", ctypes.byref(module), fatbin)
        after = self.run_module(module)
        self.call("cuModuleUnload", module)
        return after

    def run_library(self, library: ctypes.CDLL) -> list[object]:
        function, module = ctypes.c_void_p(), ctypes.c_void_p()
        call(library, "cudaGetFuncBySymbol", ctypes.byref(function), ctypes.c_void_p.in_dll(library, "kernels"))
        self.call("cuFuncGetModule", ctypes.byref(module), function)
        after = self.run_module(module)
        library.launch(self.array)
        call(library, "cudaGetLastError")
        return [*after, self.values()]


def results(path: Path, gpu: Gpu | None) -> list[object]:
    content = path.read_bytes()
    if not content.startswith(b"\x7fELF"):
        return gpu.run_fatbin(content) if gpu else []
    library = ctypes.CDLL(str(path.resolve()))
    library.host_value.restype = ctypes.c_double
    return [library.host_value(), *(gpu.run_library(library) if gpu else [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-only", action="store_true", help="run no kernel")
    args = parser.parse_args()
    gpu = None if args.host_only else Gpu()
    for line in sys.stdin:
        whole, parts = (results(Path(f"{line.strip()}.{way}"), gpu) for way in ["whole", "parts"])
        print("agree" if whole == parts else "differ", flush=True)


if __name__ == "__main__":
    main()
