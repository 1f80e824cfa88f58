"""Drivers that are old, small or broken, played by tools/stand_in_driver.c over PoCL."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

PYTHON_PATH = Path(graphkiln.__file__).parents[1]
BUILD = PYTHON_PATH.parent

# Queries of clGetDeviceInfo.
THREADS, LARGEST, LOCAL, DRIVER = "0x1004", "0x1010", "0x1023", "0x102D"
NAME, MEMORY = "0x102B", "0x101F"
LITTLE_ENDIAN, AVAILABLE, HAS_COMPILER = "0x1026", "0x1027", "0x1028"
PROFILE, VERSION, C_VERSION = "0x102E", "0x102F", "0x103D"

CRASHES = {"SIGNAL": int(signal.SIGSEGV)}
KILLED = {"SIGNAL": int(signal.SIGKILL)}
MIB = 1 << 20


def ones(*shape):
    return np.ones(shape, np.float32)


def random(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


class System:
    """Two GPUs, or one. Each call is a new process, in which the first has the given `traits`."""

    def __init__(self, folder):
        self.model = folder / "model.onnx"
        self.model.write_bytes(models.add_relu([3, 4]))
        self.environment = os.environ | {
            "OPENCL_LAYERS": str(BUILD / "tests/libstand_in_driver.so"),
            "OCL_ICD_VENDORS": "pocl.icd",
            "POCL_DEVICES": "pthread",
            "CUDA_VISIBLE_DEVICES": "",
            "GRAPHKILN_CACHE_DIR": str(folder / "cache"),
            "PYTHONPATH": str(PYTHON_PATH),
        }

    def add_second_gpu(self):
        self.environment["POCL_DEVICES"] = "pthread pthread"

    def allow_self_test(self, seconds=600):
        self.environment["GRAPHKILN_SELF_TEST_SECONDS"] = str(seconds)

    def call(self, traits, *command, status=0):
        settings = {f"STAND_IN_{name}": str(value) for name, value in traits.items()}
        done = subprocess.run(
            command, env=self.environment | settings, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def devices(self, traits, *flags, status=0):
        return self.call(traits, BUILD / "graphkiln", "devices", *flags, status=status)

    def verify(self, traits, *flags, status=0):
        command = BUILD / "graphkiln", "verify", self.model, "--gpu", *flags
        return self.call(traits, *command, status=status)

    def refusal(self, traits, *flags):
        return self.verify(traits, *flags, status=1)

    def python(self, traits, script):
        return self.call(traits, sys.executable, "-c", script)


@pytest.fixture
def system(tmp_path):
    return System(tmp_path)


@pytest.mark.parametrize(
    ("traits", "reason"),
    [
        ({VERSION: "OpenCL 1.1 Mesa 22.3"}, 'its driver offers "OpenCL 1.1 Mesa 22.3", and 1.2'),
        ({C_VERSION: "OpenCL C 1.1"}, 'its driver offers "OpenCL C 1.1", and 1.2'),
        ({AVAILABLE: 0}, "its driver says that it is not available"),
        ({HAS_COMPILER: 0}, "its driver has no compiler"),
        ({LITTLE_ENDIAN: 0}, "it is big-endian"),
        ({PROFILE: "EMBEDDED_PROFILE"}, "it has no 64-bit integers"),
        ({LOCAL: ""}, "clGetDeviceInfo failed"),
    ],
)
def test_a_device_that_lacks_the_least_is_refused_and_passed_over(system, traits, reason):
    assert "no GPU was found: " in (refusal := system.refusal(traits))
    assert f"First is refused: {reason}" in refusal
    system.add_second_gpu()
    first, second = system.devices(traits).splitlines()
    assert f"refused: {reason}" in first
    assert "refused" not in second
    assert reason in system.refusal(traits, "--device", "0")
    system.verify(traits | CRASHES)


def test_a_processor_does_not_stand_in_for_a_refused_gpu(system):
    system.add_second_gpu()
    command = BUILD / "graphkiln", "verify", system.model, "--target", "opencl"
    traits = {"0x1000": 2}  # The first is a processor, so the second is the only GPU.
    system.call(traits | CRASHES, *command)
    system.allow_self_test()
    system.environment["POCL_EXTRA_BUILD_FLAGS"] = "-Dkernel=broken"
    refusal = system.call(traits, *command, status=1)
    assert "Second is refused: it failed the self-test (a kernel does not compile" in refusal
    assert "First" not in refusal
    assert "a kernel does not compile" in system.devices(traits)


def test_opencl_does_not_hide_that_nvrtc_is_missing(system):
    system.environment["LD_LIBRARY_PATH"] = str(BUILD / "tests/emulator")
    system.environment["EMULATED_ARCHITECTURE"] = "70"  # which needs an older NVRTC than it has
    if "NVRTC" not in system.devices({}):
        pytest.skip("NVRTC is installed")
    assert 'to a CUDA toolkit; to do without CUDA, use target "opencl"' in system.refusal({})


def test_weights_and_temporaries_are_spread_over_allocations(system):
    shape = [MIB // 4]
    nodes = [
        node("Mul", ["x", "u"], "a"),
        node("Add", ["a", "v"], "b"),
        node("Sub", ["b", "w"], "c"),
    ]
    ports = [tensor("x", shape)], [tensor(name, shape) for name in "abc"]
    weights = {name: random(*shape) + i for i, name in enumerate("uvw")}
    system.model.write_bytes(models.model(nodes, *ports, **weights))
    system.verify({LARGEST: MIB})
    system.verify({LARGEST: 5 * MIB // 2})
    refusal = system.refusal({LARGEST: MIB - 1})
    assert "a weight takes 1 MiB, and First allocates at most 0 MiB in one piece" in refusal


def test_a_tensor_beyond_the_largest_allocation_is_named(system):
    system.model.write_bytes(models.add_relu([3, MIB // 4]))
    refusal = system.refusal({LARGEST: 2 * MIB})
    assert "a tensor takes 3 MiB, and First allocates at most 2 MiB in one piece" in refusal
    assert "use a smaller batch" in refusal


def test_a_plan_is_made_again_for_a_kernel_that_has_too_many_threads(system):
    system.verify({"KERNEL_THREADS": 48})
    system.model.write_bytes(models.sum_over_given_axis())  # which is compiled in its first run
    assert "allows it 0" in system.refusal({"KERNEL_THREADS": 0}, "--fill0", "axis")
    system.verify({"KERNEL_THREADS": 64}, "--fill0", "axis")


def transformer_block():
    nodes = [
        node("MatMul", ["x", "w"], "q"),
        node("Transpose", ["x"], "k", perm=[0, 1, 3, 2]),
        node("MatMul", ["q", "k"], "scores"),
        node("Softmax", ["scores"], "weights"),
        node("MatMul", ["weights", "x"], "mixed"),
        node("LayerNormalization", ["mixed", "scale"], "y", axis=-2),
    ]
    ports = [tensor("x", [1, 2, 96, 32])], [tensor("y", None)]
    return models.model(nodes, *ports, w=random(32, 32) / 8, scale=ones(96, 32))


@pytest.mark.slow
@pytest.mark.parametrize(
    "traits",
    [
        {THREADS: 384},
        {THREADS: 64},
        {"KERNEL_THREADS": 64},
        {"KERNEL_THREADS": 96, THREADS: 384},
        {LOCAL: 4096},
        {LOCAL: 32768, "ADDED_LOCAL": 28672},
    ],
    ids=str,
)
def test_small_limits_give_right_results(system, traits):
    system.model.write_bytes(transformer_block())
    system.verify(traits)


def test_a_driver_need_not_call_back(system):
    system.verify({"SILENT": 1})


def test_a_crash_is_survived_and_remembered_for_that_driver(system):
    system.allow_self_test()
    crash = "it failed the self-test (a crash: Segmentation fault)"
    assert "refused" not in system.devices(CRASHES)
    assert f"First is refused: {crash}" in system.refusal(CRASHES)
    assert crash in system.devices({})
    assert crash in system.refusal(KILLED)
    assert "refused" not in system.devices({DRIVER: "newer"})
    aborts = {"SIGNAL": int(signal.SIGABRT)}
    assert "a crash: Aborted" in system.devices(aborts, "--check", status=1)
    assert "a crash: Aborted" in system.devices({})


@pytest.mark.parametrize(
    ("number", "reason"),
    [(signal.SIGKILL, "could not finish (Killed)"), (signal.SIGINT, "was interrupted")],
)
def test_a_test_that_was_cut_short_is_no_verdict(system, number, reason):
    system.allow_self_test()
    assert reason in system.refusal({"SIGNAL": int(number)})
    assert "refused" not in system.devices({})


@pytest.mark.slow
def test_a_lack_of_memory_is_no_verdict(system):
    system.allow_self_test()
    assert "could not finish (too little memory" in system.refusal({MEMORY: 64})
    assert "refused" not in system.devices({})


def test_each_of_two_like_cards_has_its_own_verdict(system):
    system.add_second_gpu()
    system.allow_self_test()
    system.refusal({NAME: "Second"} | CRASHES, "--device", "0")
    lines = system.devices({NAME: "Second"}).splitlines()
    assert [("Second" in line, "refused" in line) for line in lines] == [
        (True, True),
        (True, False),
    ]


def test_a_running_process_takes_the_verdict_of_a_later_check(system):
    script = f"""
import os, subprocess, graphkiln
print(graphkiln.devices(check=True)[0].refusal)
os.environ["STAND_IN_SIGNAL"] = "{int(signal.SIGABRT)}"
subprocess.run(["{BUILD}/graphkiln", "devices", "--check"], capture_output=True)
print(graphkiln.devices()[0].refusal)
"""
    system.allow_self_test()
    first, later = system.python(CRASHES, script).splitlines()
    assert "Segmentation fault" in first
    assert "Aborted" in later


def test_a_providers_gpu_is_tried_again_after_a_test_that_was_cut_short(system):
    script = f"""
import os, graphkiln.onnxruntime as ort
for number in {int(signal.SIGKILL)}, {int(signal.SIGSEGV)}:
    os.environ["STAND_IN_SIGNAL"] = str(number)
    try:
        ort.InferenceSession("{system.model}", providers=["ROCMExecutionProvider"])
    except Exception as error:
        print(error)
"""
    system.allow_self_test()
    first, later = system.python({}, script).splitlines()
    assert "needs GPU 0, which is refused: its self-test could not finish (Killed)" in first
    assert "Segmentation fault" in later


def test_a_hang_is_ended(system):
    system.allow_self_test(seconds=1)
    assert "could not finish (it took over 1 s)" in system.refusal({"SIGNAL": int(signal.SIGSTOP)})


def test_a_failed_device_is_no_provider_even_without_a_cache_or_signals_of_children(system):
    script = """
import signal, graphkiln.onnxruntime as ort
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
print(*ort.get_available_providers())
"""
    assert "MIGraphXExecutionProvider" in system.python(CRASHES, script)
    system.allow_self_test()
    system.environment["GRAPHKILN_CACHE_DIR"] = str(system.model / "no folder")
    assert system.python(CRASHES, script) == "CPUExecutionProvider\n"


def test_a_good_device_passes_once_and_is_chosen_over_one_that_crashes(system):
    system.add_second_gpu()
    system.allow_self_test()
    system.verify(CRASHES)
    system.environment["POCL_EXTRA_BUILD_FLAGS"] = "-Dkernel=broken"  # which a new test would meet
    script = "import graphkiln; print([bool(d.refusal) for d in graphkiln.devices()])"
    assert system.python({}, script) == "[True, False]\n"
    providers = "import graphkiln.onnxruntime as ort; print(len(ort.get_ep_devices()))"
    assert system.python({}, providers) == "3\n"  # two names for the second, and the processor


@pytest.mark.slow
def test_a_wrong_result_is_found_and_a_new_check_clears_it(system):
    system.allow_self_test()
    refusal = system.refusal({"READS": "tanh(", "AS": "sin("})
    assert "it failed the self-test (wrong results from gather in f32)" in refusal
    assert system.devices({}, "--check").endswith(", passed\n")
    system.verify({})
