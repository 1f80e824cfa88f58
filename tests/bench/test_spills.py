import pytest

from bench.spills import compilers
from bench.spills.__main__ import Checker, Kernel, report
from bench.spills.compilers import Compiler, ToolError, Usage
from bench.spills.devices import DEVICES, GCN, KIB, Device

ZE_INFO = """\x7fELF
kernels:
  - name:            run
    execution_env:
      grf_count:       128
      simd_size:       16
{}  - name:            Intel_Symbol_Table_Void_Program
    execution_env:
      simd_size:       8
"""
SCRATCH = """    per_thread_memory_buffers:
      - type:            scratch
        usage:           single_space
        size:            8192
"""


def test_reads_each_compilers_report():
    assert compilers.read_ze_info(ZE_INFO.format("")) == Usage(64, 0, 16)
    assert compilers.read_ze_info(ZE_INFO.format(SCRATCH)) == Usage(64, 8192, 16)
    amd = ".private_segment_fixed_size: 72\n.vgpr_count:     256\n.wavefront_size: 64"
    assert compilers.read_amdgcn(amd) == Usage(256, 72, 64)
    nvidia = "16 bytes stack frame, 12 bytes spill stores\nptxas info : Used 255 registers"
    assert compilers.read_ptxas(nvidia) == Usage(255, 16, 32)


@pytest.mark.parametrize("read", ["read_ze_info", "read_amdgcn", "read_ptxas"])
def test_a_report_in_another_form_is_no_pass(read):
    with pytest.raises(ToolError, match="report lacks"):
        getattr(compilers, read)("Build succeeded.")


@pytest.mark.parametrize(
    ("device", "threads", "local_bytes", "usage", "groups"),
    [
        ("gen9", 256, 0, Usage(128, 0, 8), 1),
        ("gen9", 64, 17 * KIB, Usage(64, 0, 16), 2),
        ("gfx90c", 256, 0, Usage(85, 0, 64), 2),
        ("gfx1030", 128, 40 * KIB, Usage(32, 0, 32), 3),
        ("sm_75", 256, 0, Usage(16, 0, 32), 4),
        ("sm_86", 128, 50 * KIB, Usage(32, 0, 32), 1),
        ("sm_90", 256, 0, Usage(129, 0, 32), 1),
    ],
)
def test_counts_the_groups_on_a_core(device, threads, local_bytes, usage, groups):
    assert DEVICES[device].core.groups(threads, local_bytes, usage) == groups


def test_compiles_once_for_each_compiler_and_names_faults(tmp_path, capsys):
    usages = {"fine": Usage(40, 0, 64), "spilling": Usage(64, 8, 64), "greedy": Usage(200, 0, 64)}
    compiled = []

    def check(version, *names):
        compiler = Compiler(lambda _, text: compiled.append(text) or usages[text], lambda: version)
        checker = Checker(Device(compiler, "gfx90c", GCN), tmp_path)
        return report("gfx90c", {"m": [checker.check(Kernel(n, n, 256, 0)) for n in names]})

    assert check("1", "fine")
    assert not check("1", "fine", "spilling")
    assert not check("2", "fine", "greedy")
    assert compiled == ["fine", "spilling", "fine", "greedy"]
    printed = capsys.readouterr().out
    assert "- m, spilling: spills 8 bytes" in printed
    assert "- m, greedy: a core holds 1 of its groups" in printed
