"""Compares the machine code of two static libraries that have the same sources."""

import re
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from bench import CORES, run

SECTION: struct.Struct = struct.Struct("<I20xQQ24x")


class Verdict(Enum):
    SAME = "have the same bytes"
    STRINGS = "differ only in the slots of strings"
    PRINTF = "differ also in the slot of printf, which follows the strings in their table"
    OTHER = "differ otherwise"


@dataclass(frozen=True)
class Kernel:
    symbol: str
    code: bytes


@dataclass(frozen=True)
class Cubin:
    file: Path
    # By their symbols without the hashes of their file's path.
    kernels: dict[str, Kernel]

    def instructions(self, names: list[str]) -> list[list[str]]:
        """For each of these kernels, without the padding."""
        listing = run(["cuobjdump", "-sass", self.file], self.file.parent)
        found = {}
        for function in listing.split("Function : ")[1:]:
            lines = re.findall(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", function, re.MULTILINE)
            found[function.split()[0]] = [line for line in lines if not line.startswith("NOP")]
        return [found[self.kernels[name].symbol] for name in names]


def read_cubin(file: Path) -> Cubin:
    data = file.read_bytes()
    table, count, names_at = struct.unpack_from("<40xQ12xHH", data)
    sections = list(SECTION.iter_unpack(data[table:table + count * SECTION.size]))
    names = sections[names_at][1]
    kernels = {}
    for name_at, start, size in sections:
        name = data[names + name_at:data.index(b"\0", names + name_at)].decode()
        if name.startswith(".text."):
            symbol = name.removeprefix(".text.")
            kernels[re.sub(r"(?<=_)[0-9a-f]{8}", "", symbol)] = Kernel(symbol, data[start:start + size])
    return Cubin(file, kernels)


def cubins(library: Path, folder: Path) -> list[Cubin]:
    """Sorted by their kernels, since the libraries have their members in different orders."""
    folder.mkdir()
    listed = run(["cuobjdump", "-xelf", "all", library], folder)
    found = [read_cubin(folder / name) for name in re.findall(r": (\S+\.cubin)$", listed, re.MULTILINE)]
    return sorted(found, key=lambda cubin: sorted(cubin.kernels))


def without_slots(instructions: list[str]) -> list[str]:
    """Bank 4 is the table of addresses."""
    return [re.sub(r"c\[0x4\]\[(0x\w+|RZ)\]", "slot", one) for one in instructions]


def without_slots_in_registers(instructions: list[str]) -> list[str]:
    """A call of the driver moves its slot into a register, and reads `c[0x4][R0]`."""
    result = without_slots(instructions)
    last_move: dict[str, int] = {}
    for at, one in enumerate(instructions):
        if move := re.fullmatch(r"MOV (R\d+), 0x\w+", one):
            last_move[move[1]] = at
        elif (read := re.search(r"c\[0x4\]\[(R\d+)\]", one)) and read[1] in last_move:
            result[last_move[read[1]]] = f"MOV {read[1]}, slot"
    return result


def judge(whole: Cubin, parts: Cubin) -> list[Verdict]:
    if whole.kernels.keys() != parts.kernels.keys():
        raise SystemExit(f"the libraries have different kernels, such as {min(whole.kernels.keys() ^ parts.kernels.keys())}")
    differing = [name for name, kernel in whole.kernels.items() if kernel.code != parts.kernels[name].code]
    verdicts = [Verdict.SAME] * (len(whole.kernels) - len(differing))
    if not differing:
        return verdicts
    for name, old, new in zip(differing, whole.instructions(differing), parts.instructions(differing)):
        if without_slots(old) == without_slots(new):
            verdicts.append(Verdict.STRINGS)
        elif without_slots_in_registers(old) == without_slots_in_registers(new):
            verdicts.append(Verdict.PRINTF)
        else:
            verdicts.append(Verdict.OTHER)
            print(f"{name}: {len(old)} -> {len(new)} instructions ({len(new) / len(old) - 1:+.1%})")
    return verdicts


def compare(whole: Path, parts: Path, folder: Path) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        expected, found = pool.map(cubins, [whole, parts], [folder / "whole", folder / "parts"])
        if len(expected) != len(found):
            raise SystemExit(f"the libraries have {len(expected)} and {len(found)} cubins")
        counts = Counter(verdict for verdicts in pool.map(judge, expected, found) for verdict in verdicts)
    for verdict in Verdict:
        print(f"{counts[verdict]} of {counts.total()} kernels ({counts[verdict] / counts.total():.2%}) {verdict.value}", flush=True)
