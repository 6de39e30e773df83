#!/usr/bin/env python3
"""Holds `inspect`'s occupancy against the driver's: occupancy.py CARGO_GPU_BUILD FILE…"""

import ctypes
import json
import subprocess
import sys
from typing import Any

cuda: ctypes.CDLL = ctypes.CDLL("libcuda.so.1")


def call(name: str, *args: Any) -> None:
    if error := getattr(cuda, name)(*args):
        sys.exit(f"{name} failed with {error}")


def main() -> None:
    context, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuDeviceComputeCapability", ctypes.byref(major), ctypes.byref(minor), 0)
    same, wrong = 0, 0
    for file in sys.argv[2:]:
        module, function = ctypes.c_void_p(), ctypes.c_void_p()
        call("cuModuleLoad", ctypes.byref(module), file.encode())
        images = json.loads(subprocess.check_output([sys.argv[1], "inspect", file, "--kernels", "--json"]))["modules"][0]["images"]
        for kernel in next(i for i in images if (i["kind"], i["arch"]) == ("cubin", f"{major.value}{minor.value}"))["kernels"]:
            call("cuModuleGetFunction", ctypes.byref(function), module, kernel["name"].encode())
            size, blocks, none = ctypes.c_int(kernel["max_threads"] or 0), ctypes.c_int(), ctypes.c_size_t(0)
            if not size.value:
                call("cuOccupancyMaxPotentialBlockSize", ctypes.byref(blocks), ctypes.byref(size), function, None, none, 0)
            call("cuOccupancyMaxActiveBlocksPerMultiprocessor", ctypes.byref(blocks), function, size, none)
            if (size.value, blocks.value) == (kernel["occupancy"]["block_size"], kernel["occupancy"]["blocks"]):
                same += 1
            else:
                wrong += 1
                print(kernel["name"], kernel["occupancy"], size.value, blocks.value)
    print(f"{same} kernels agree, {wrong} do not")
    sys.exit(wrong > 0 or same == 0)


if __name__ == "__main__":
    main()
