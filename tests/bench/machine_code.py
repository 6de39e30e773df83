"""Compares the machine code of two static libraries that have the same sources."""

import re
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench import CORES, run

SECTION: struct.Struct = struct.Struct("<I20xQQ24x")


@dataclass(frozen=True)
class Kernel:
    cubin: Path
    symbol: str
    code: bytes

    def name(self) -> str:
        """Without the hashes of its file's path."""
        return re.sub(r"(?<=_)[0-9a-f]{8}", "", self.symbol)

    def instructions(self) -> list[str]:
        """Without the padding, and without the slots through which it reaches strings."""
        listing = run(["cuobjdump", "-sass", "-fun", self.symbol, self.cubin], self.cubin.parent)
        found = re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?);", listing, re.MULTILINE)
        return [re.sub(r"c\[0x4\]\[\w+\]", "slot", one).strip() for one in found if not one.startswith("NOP")]


def kernels_of(cubin: Path) -> list[Kernel]:
    data = cubin.read_bytes()
    table, count, names_at = struct.unpack_from("<40xQ12xHH", data)
    sections = list(SECTION.iter_unpack(data[table:table + count * SECTION.size]))
    names = sections[names_at][1]
    kernels = []
    for name_at, start, size in sections:
        name = data[names + name_at:data.index(b"\0", names + name_at)].decode()
        if name.startswith(".text."):
            kernels.append(Kernel(cubin, name.removeprefix(".text."), data[start:start + size]))
    return kernels


def kernels(library: Path, folder: Path) -> dict[tuple[int, str], Kernel]:
    """By the numbers of their cubins, and by their names."""
    folder.mkdir()
    listed = run(["cuobjdump", "-xelf", "all", library], folder)
    cubins = [kernels_of(folder / name) for name in re.findall(r": (\S+\.cubin)$", listed, re.MULTILINE)]
    # The libraries have their members in different orders.
    cubins.sort(key=lambda cubin: sorted(kernel.name() for kernel in cubin))
    return {(number, kernel.name()): kernel for number, cubin in enumerate(cubins) for kernel in cubin}


def compare(whole: Path, parts: Path, folder: Path) -> None:
    expected, found = kernels(whole, folder / "whole"), kernels(parts, folder / "parts")
    if expected.keys() != found.keys():
        raise SystemExit(f"the libraries have different kernels, such as {min(expected.keys() ^ found.keys())}")
    differing = [key for key in expected if expected[key].code != found[key].code]
    with ThreadPoolExecutor(CORES) as pool:
        listings = list(pool.map(lambda key: (expected[key].instructions(), found[key].instructions()), differing))
    changed = [(key, len(old), len(new)) for key, (old, new) in zip(differing, listings) if old != new]
    same = len(expected) - len(changed)
    print(f"{same} of {len(expected)} ({same / len(expected):.2%}) are the same; {len(differing) - len(changed)} of those differ in the slots of strings")
    for (_, symbol), old, new in changed:
        if new > old * 1.05:
            print(f"over 5% longer: {symbol}: {old} -> {new} instructions")
    if changed:
        ratios = [new / old for _, old, new in changed]
        print(f"the others have {min(ratios):.3f} to {max(ratios):.3f} times nvcc's instructions", flush=True)
