from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper

from bench import attention
from bench.decode import catalogue
from bench.decode.engines import PLAIN, Export, Settings
from bench.decode.measure import forced_logits, race, relative_rms, speedup
from bench.engines import OnnxRuntime
from bench.worker import EngineError

# It chooses the sum of all tokens so far, the last one's position and the mask's length, modulo 50.
SUMMING = """
<ir_version: 10, opset_import: ["": 21]>
summing (int64[1, n] input_ids, int64[1, n] position_ids, int64[1, t] attention_mask,
         float[1, 1, p, 1] past_key_values_0)
     => (float[1, n, 50] logits, float[1, 1, t, 1] present_0)
        <int64[2] axes = {1, 3}, int64 size = {50}, float[2] off_on = {0, 1}> {
    tokens = Cast<to = 1>(input_ids)
    new = Unsqueeze(tokens, axes)
    present_0 = Concat<axis = 2>(past_key_values_0, new)
    total = ReduceSum<keepdims = 0>(present_0)
    whole = Cast<to = 7>(total)
    length = ReduceSum<keepdims = 0>(attention_mask)
    both = Add(whole, length)
    all = Add(both, position_ids)
    chosen = Mod(all, size)
    logits = OneHot(chosen, size, off_on)
}
"""
PROMPT = [3, 14, 15, 9, 26]


def continuation(count):
    tokens = list(PROMPT)
    for _ in range(count):
        tokens.append((sum(tokens) + 2 * len(tokens) - 1) % 50)
    return tokens[len(PROMPT) :]


@pytest.fixture
def export(tmp_path):
    onnx.save(onnx.parser.parse_model(SUMMING), tmp_path / "model.onnx")
    return catalogue.describe(tmp_path / "model.onnx", {})


@pytest.mark.parametrize("restart", [False, True])
def test_rounds_restart_or_continue_the_sequence(export, restart):
    entrants = {name: partial(create, export, Settings(1, 20)) for name, create in PLAIN.items()}
    timings = race(entrants, PROMPT, steps=3, rounds=2, restart=restart)
    for timing in timings.values():
        assert timing.tokens == continuation(4 if restart else 7)
        assert (len(timing.prompts_ms), len(timing.steps_ms)) == (2 if restart else 1, 2)
        assert timing.peak_mb > 10
    assert timings["graphkiln"].compile_count >= 1
    assert timings["onnxruntime"].compile_count is None


@pytest.mark.parametrize("create", PLAIN.values())
def test_forced_logits_start_a_new_sequence(export, create):
    decoder, want = create(export, Settings(1, 20)), continuation(4)
    for _ in range(2):
        assert forced_logits(decoder, PROMPT, want[:-1]).argmax(1).tolist() == want


def test_an_engine_that_refuses_its_model_is_named(tmp_path):
    create = partial(PLAIN["graphkiln"], Export(tmp_path / "missing.onnx"), Settings(1, 20))
    with pytest.raises(EngineError, match=r"graphkiln: .*missing\.onnx"):
        race({"graphkiln": create}, PROMPT, steps=1, rounds=1, restart=True)


def test_only_the_accuracy_level_is_removed(tmp_path):
    node = helper.make_node("MatMulNBits", [], [], accuracy_level=4, bits=4)
    onnx.save(helper.make_model(helper.make_graph([node], "g", [], [])), tmp_path / "m.onnx")
    exact = onnx.load_from_string(catalogue.without_accuracy_levels(tmp_path / "m.onnx"))
    assert [attribute.name for attribute in exact.graph.node[0].attribute] == ["bits"]


def test_figures():
    assert speedup([1, 10, 2], [2, 30, 100]) == 3
    assert relative_rms(np.array([3.0, 5.0]), np.array([3.0, 4.0])) == pytest.approx(0.2)


@pytest.mark.parametrize("spelling", attention.SPELLINGS)
def test_each_spelling_is_attention(spelling, tmp_path):
    builder = attention.Builder(32)
    builder.save(attention.SPELLINGS[spelling](builder), tmp_path / "m.onnx")
    [got] = OnnxRuntime().load(tmp_path / "m.onnx", 1)(builder.inputs)
    q, k, v, got = (
        x if x.ndim == 4 else x.reshape(1, 32, 8, 64).swapaxes(1, 2)
        for x in (*(builder.inputs[name] for name in "qkv"), got)
    )
    weights = np.exp(q @ k.swapaxes(2, 3) / 8)
    if spelling.endswith(("causal", "gqa")):
        weights = np.tril(weights)
    if spelling.endswith("padded"):
        weights[..., 30:] = 0
    np.testing.assert_allclose(got, weights / weights.sum(3, keepdims=True) @ v, atol=1e-5)


def test_attention_prints_a_row_for_a_spelling(capsys, monkeypatch):
    monkeypatch.setenv(attention.MAX_ISA, "")  # So that it is restored.
    assert attention.main(["--spellings", "mha", "--tokens", "16", "--rounds", "1"]) == 0
    name, *_, difference = capsys.readouterr().out.splitlines()[-1].strip("| ").split("|")
    assert name.strip() == "mha"
    assert float(difference) < 1e-5
