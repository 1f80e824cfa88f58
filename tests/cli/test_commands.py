import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import graphkiln
from tests import small_models as models
from tests.small_models import node, tensor

DENSE = models.dense_layer(np.random.default_rng(0).normal(size=(64, 48)).astype(np.float32))


def test_run_summarises(program):
    np.save("x.npy", np.float32([[1, np.nan, 7], [-2, 7, 3]]))
    lines = program.printed("run", models.identity([2, 3]), "-i", "x.npy", "--top", "3", "-n", "4")
    assert lines.splitlines()[:4] == [
        "y: f32[2, 3], from -2 to 7, 1 NaN",
        "  [0, 2] = 7",
        "  [1, 1] = 7",
        "  [1, 2] = 3",
    ]
    assert re.search(r"latency: [\d.]+ ms, the median of 4 runs", lines)


def test_run_summarises_an_empty_output(program):
    assert program.printed("run", models.identity([0])).startswith("y: f32[0]\ncompile")


def test_params(program):
    flags = ["--input-shape", "a=batch,3", "--output-names", "sum,y"]
    assert program.printed("params", models.add_relu([1, 3], [3]), *flags).splitlines() == [
        "input  a: f32[batch, 3]",
        "input  b: f32[3]",
        "output sum: f32[batch, 3]",
        "output y: f32[batch, 3]",
    ]


def test_read_shows_each_stage(program):
    nodes = [node("Exp", ["x"], "a"), node("Exp", ["x"], "b"), node("Add", ["a", "b"], "y")]
    model = models.model(nodes, [tensor("x", [4])], [tensor("y", [4])])
    imported, simplified, fused = (
        program.printed("read", model, "--stage", stage) for stage in ["import", "simplify", "fuse"]
    )
    assert (imported.count("exp"), simplified.count("exp")) == (2, 1)
    assert "fused" in fused
    assert "fused" not in simplified
    assert program.printed("read", model, "--graphviz").startswith("digraph")


def test_read_takes_the_values_that_import_needs(program):
    np.save("axis.npy", np.int64([1]))
    flags = ["--stage", "import", "-i", "axis=axis.npy"]
    assert "f32[2, 1]" in program.printed("read", models.sum_over_given_axis(), *flags)


def test_perf_accounts_for_each_kernel(program):
    text = program.printed("perf", DENSE, "-n", "3")
    kinds, shares = (
        [float(x) for x in re.findall(r"([\d.]+)%", t)] for t in text.split("\n\n")[:2]
    )
    assert [sum(kinds), sum(shares)] == pytest.approx([100, 100], abs=0.5)
    assert re.search(r"% +[\d.]+  .*<- .*product_node", text)
    assert re.search(rf"{len(shares)} kernels?, 0 on the reference fallback", text)
    assert re.search(r"latency of 3 runs: .*p50 .*p99 ", text)


def test_perf_marks_fallbacks(program):
    text = program.printed("perf", DENSE, "-n", "1", "--target", "ref")
    assert re.search(r"\[fallback\] .*product_node", text)
    assert f"{len(re.findall('fallback].*<-', text))} on the reference fallback" in text


def test_perf_opens_with_kinds_and_the_largest_kernels(program):
    nodes = [models.node("MatMul", [f"x{i}", "w"], f"x{i + 1}") for i in range(12)]
    nodes.append(models.node("Softmax", ["x12"], "y"))
    ports = [models.tensor("x0", [8, 8])], [models.tensor("y", [8, 8])]
    chain = models.model(nodes, *ports, w=np.full((8, 8), 0.1, np.float32))

    kinds, largest = program.printed("perf", chain, "-n", "1").split("\n\n")[:2]
    assert re.search(r" 12  matmul$", kinds, re.MULTILINE)
    *rows, more = largest.splitlines()[1:]
    times = [float(row.split()[0]) for row in rows]
    assert (len(times), times) == (10, sorted(times, reverse=True))
    assert "--all" in more
    every = program.printed("perf", chain, "-n", "1", "--all")
    assert re.findall(r"<- x(\d+)_node", every) == [str(i + 1) for i in range(12)]


def test_perf_shows_a_device_s_transfers_and_steps_on_the_host(program):
    nodes = [models.node("Neg", ["x"], "flipped"), models.node("Unique", ["flipped"], "y")]
    model = models.model(nodes, [models.tensor("x", [9])], [models.tensor("y", ["count"])])
    text = program.printed("perf", model, "-n", "1", "--target", "opencl")
    assert re.search(r"upload  <- .*flipped_node", text)
    assert re.search(r"download  <- .*y_node", text)
    assert re.search(r"\[fallback\] unique  <- .*y_node", text)


def test_a_missing_device_is_refused(program):
    flags = "--target", "opencl", "--device", "99"
    assert "there is no device 99" in program.refusal("run", DENSE, *flags)


def test_verify_allows_rounding_unless_told_not_to(program):
    assert program.printed("verify", DENSE).startswith("y: agrees")
    result = program.call("verify", DENSE, "--tolerance", "0")
    assert result.returncode == 1
    assert result.stdout.startswith("y: DIFFERS")


def test_bisect_names_the_kernel_that_rounds_otherwise(program):
    assert "depart" not in program.printed("verify", DENSE, "--bisect")
    result = program.call("verify", DENSE, "--tolerance", "0", "--bisect")
    assert result.returncode == 1
    culprit = 'kernel 1 of 1 (matmul, max), from nodes "product_node" (MatMul, opset 18), "y_node"'
    assert f"first to depart from ref: {culprit}" in result.stdout


def test_bisect_names_the_rewrite_that_rounds_otherwise(program):
    nodes = [models.node("Mul", ["x", "c"], "a"), models.node("Mul", ["a", "c"], "y")]
    ports = [models.tensor("x", [999])], [models.tensor("y", [999])]
    model = models.model(nodes, *ports, c=np.float32([0.3]))
    result = program.call("verify", model, "--tolerance", "0", "--bisect")
    assert 'from ref: rewrite 1 of 1 (mul to mul), from node "y_node" (Mul' in result.stdout


def test_verify_takes_nan_and_infinity_as_equal_to_themselves(program):
    np.save("x.npy", np.float32([np.nan, np.inf, 0]))
    assert "agrees" in program.printed("verify", models.identity([3]), "-i", "x.npy")


def test_the_page_of_operators_is_current(program):
    page = Path(__file__).parents[2] / "docs" / "operators.md"
    advice = "run `graphkiln ops --markdown > docs/operators.md`"
    assert page.read_text() == program.call_with("ops", "--markdown").stdout, advice


def test_sequences(program):
    text = "(seq(float[n]) s) => (seq(float[?]) y) { y = Identity(s) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> test {text}')
    np.save("a.npy", np.float32([1, 2]))
    np.save("b.npy", np.float32([3]))
    outputs = program.outputs(model.SerializeToString(), "-i", "s=a.npy", "-i", "s=b.npy")
    assert {name: y.tolist() for name, y in outputs.items()} == {"y.0": [1, 2], "y.1": [3]}
    assert "s: sequence of f32[n]" in program.printed("params", model.SerializeToString())


def test_devices(program):
    result = program.call_with("devices")
    assert result.returncode == 0
    assert ("no devices" in result.stderr) == (not graphkiln.devices())
    for line, device in zip(result.stdout.splitlines(), graphkiln.devices(), strict=True):
        assert line.startswith(f"{device.target} {device.number}: {device.name}, ")


def test_ops(program):
    listed = set(program.call_with("ops").stdout.splitlines())
    assert {"Conv", "Hardmax", "Where", "tensorflow.Conv2D"} <= listed


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("run", ["--target", "tpu"], "no target"),
        ("run", ["--threads", "0"], "threads must be"),
        ("run", ["--threads", "many"], "--threads"),
        ("run", ["--frobnicate"], "--frobnicate"),
        ("run", ["-o", "no/folder.npz"], "no/folder.npz: cannot write"),
        ("perf", ["-n", "0"], "--iterations"),
        ("read", ["--stage", "last"], 'no stage "last"'),
        ("verify", ["--tolerance", "nan"], "--tolerance"),
        ("walk", [], 'no command "walk"; `graphkiln help` lists them'),
        ("pref", [], 'did you mean "perf"?'),
    ],
)
def test_bad_command_lines(program, command, flags, message):
    assert message in program.refusal(command, DENSE, *flags)


@pytest.mark.parametrize("command", ["run", "read", "params", "perf", "verify"])
def test_a_damaged_model_is_named(program, command):
    assert program.refusal(command, DENSE[:1000]).startswith("model.onnx: ")


def test_help_succeeds_and_no_command_fails(program):
    assert program.call_with("run", "--help").returncode == 0
    assert program.call_with().returncode == 1
    for words in [], ["perf"]:
        asked = program.call_with("help", *words)
        assert (asked.returncode, asked.stdout) == (0, program.call_with(*words, "--help").stdout)
