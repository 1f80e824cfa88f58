"""What a core of each GPU holds. These figures are kept apart from those that the kernels are
shaped by, so that they check them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil

from bench.spills.compilers import AMD, INTEL, NVIDIA, Compiler, Usage

KIB = 1024


def round_up(size: int, multiple: int) -> int:
    return ceil(size / multiple) * multiple


@dataclass(frozen=True)
class Core:
    simds: int
    subgroups: int  # the most on one SIMD
    registers: int | None  # of one lane of a SIMD, if its subgroups share them
    granule: int  # in which they are given out
    local_bytes: int
    local_taken: Callable[[int], int]  # by a group that asks for so many bytes
    max_groups: int = 16

    def groups(self, threads: int, local_bytes: int, usage: Usage) -> int:
        subgroups = self.subgroups
        if self.registers is not None:
            taken = round_up(max(usage.registers, 1), self.granule)
            subgroups = min(subgroups, self.registers // taken)
        return min(
            self.simds * subgroups // ceil(threads / usage.subgroup_width),
            self.local_bytes // max(self.local_taken(local_bytes), 1),
            self.max_groups,
        )


@dataclass(frozen=True)
class Device:
    compiler: Compiler
    target: str
    core: Core


GEN9 = Core(8, 7, None, 1, 64 * KIB, lambda size: 1 << max(size - 1, 0).bit_length())
XE_LP = replace(GEN9, simds=16, local_bytes=128 * KIB)
GCN = Core(4, 10, 256, 4, 64 * KIB, lambda size: round_up(size, 512))
RDNA = Core(4, 16, 1024, 16, 128 * KIB, lambda size: round_up(size, KIB), max_groups=32)
PASCAL = Core(4, 16, 512, 8, 96 * KIB, lambda size: round_up(size, 256), max_groups=32)
TURING = replace(PASCAL, subgroups=8, local_bytes=64 * KIB, max_groups=16)
AMPERE = Core(4, 12, 512, 8, 100 * KIB, lambda size: round_up(size, 128) + KIB)
HOPPER = replace(AMPERE, subgroups=16, local_bytes=228 * KIB, max_groups=32)

# tests/gpu/machines.h has the same names.
DEVICES = {
    "gen9": Device(INTEL, "skl", GEN9),
    "xe-lp": Device(INTEL, "tgllp", XE_LP),
    "gfx90c": Device(AMD, "gfx90c", GCN),
    "gfx1030": Device(AMD, "gfx1030", RDNA),
    "gfx1103": Device(AMD, "gfx1103", RDNA),
    "sm_61": Device(NVIDIA, "61", PASCAL),
    "sm_75": Device(NVIDIA, "75", TURING),
    "sm_86": Device(NVIDIA, "86", AMPERE),
    "sm_89": Device(NVIDIA, "89", replace(AMPERE, max_groups=24)),
    "sm_90": Device(NVIDIA, "90", HOPPER),
}
