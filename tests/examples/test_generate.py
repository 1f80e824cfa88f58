import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from tokenizers import Tokenizer, decoders, models

from examples import generate

END = 256  # The tokens below it are bytes.
WIDTH = 8
CONTEXT = 48
RANDOM = np.random.default_rng(0)
EMBEDDING = RANDOM.standard_normal((END + 1, WIDTH), np.float32)
QUERY = RANDOM.standard_normal((WIDTH, WIDTH), np.float32)
HEAD = RANDOM.standard_normal((WIDTH, END + 1), np.float32)
# Added to the logits at each position. This one allows only capital letters.
LETTERS = np.full((CONTEXT, END + 1), -1e3, np.float32)
LETTERS[:, ord("A") : ord("Z") + 1] = RANDOM.standard_normal((CONTEXT, 26))

DECODER = """
<ir_version: 10, opset_import: ["": 21]>
decoder (int64[1, n] input_ids, int64[1, n] position_ids,
         float[1, 1, p, 8] past_key_0, float[1, 1, p, 8] past_value_0)
     => (float[1, n, 257] logits, float[1, 1, t, 8] key_0, float[1, 1, t, 8] value_0)
     <int64[1] heads = {1}> {
    x = Gather(embedding, input_ids)
    k = Unsqueeze(x, heads)
    v = Neg(k)
    key_0 = Concat<axis = 2>(past_key_0, k)
    value_0 = Concat<axis = 2>(past_value_0, v)
    q = MatMul(k, query)
    keys = Transpose<perm = [0, 1, 3, 2]>(key_0)
    scores = MatMul(q, keys)
    weights = Softmax(scores)
    mixed = MatMul(weights, value_0)
    y = Squeeze(mixed, heads)
    plain = MatMul(y, head)
    added = Gather(bias, position_ids)
    logits = Add(plain, added)
}
"""
CONFIG = {
    "context_length": CONTEXT,
    "eos_token_id": [END],
    "decoder": {
        "num_hidden_layers": 1,
        "num_key_value_heads": 1,
        "head_size": WIDTH,
        "inputs": {"past_key_names": "past_key_%d", "past_value_names": "past_value_%d"},
        "outputs": {"present_key_names": "key_%d", "present_value_names": "value_%d"},
    },
}


def write_model(folder, bias):
    model = onnx.parser.parse_model(DECODER)
    weights = {"embedding": EMBEDDING, "query": QUERY, "head": HEAD, "bias": bias}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, folder / "model.onnx")


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path, LETTERS)
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(END)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = decoders.ByteFallback()
    tokenizer.add_special_tokens(["<end>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": CONFIG}))
    return tmp_path


@pytest.fixture
def say(folder, capsys):
    def run(*arguments):
        generate.main([str(folder), *arguments])
        return capsys.readouterr().out.removesuffix("\n")

    return run


def expected(prompt, count):
    """Greedy decoding in numpy, which keeps no cache."""
    text = bytearray(prompt.encode())
    for _ in range(count):
        x = EMBEDDING[list(text)].astype(np.float64)
        weights = np.exp(x @ (x[-1] @ QUERY))
        text.append((-(weights / weights.sum()) @ x @ HEAD + LETTERS[len(text) - 1]).argmax())
    return text.decode().removeprefix(prompt)


def test_greedy_text_is_that_of_numpy(say):
    assert say("Hello", "--max-tokens", "20") == expected("Hello", 20)
    assert expected("Hello", 20) != expected("Jumbo", 20), "the past must matter"


def test_stops_at_the_end_of_the_context(say):
    assert say("Hello") == expected("Hello", CONTEXT - 5)


def test_characters_of_several_tokens_come_whole_until_the_end_of_text(folder, say):
    text = "né 日本 🔥!"
    tokens = [*text.encode(), END]
    bias = LETTERS.copy()
    bias[range(len(tokens)), tokens] = 1e3
    write_model(folder, bias)
    assert say(">") == text
    assert say(">", "--max-tokens", "8") == "né 日"


@pytest.mark.parametrize("is_separate", [False, True])
def test_applies_the_chat_template(folder, say, is_separate):
    pytest.importorskip("jinja2")
    template = "{{ bos_token }}{{ messages[0].content }}{{ '=' if add_generation_prompt }}"
    settings = {"bos_token": "^"} | ({} if is_separate else {"chat_template": template})
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if is_separate:
        (folder / "chat_template.jinja").write_text(template)
    assert say("Hi", "--max-tokens", "9") == expected("^Hi=", 9)
    assert say("Hi", "--max-tokens", "9", "--raw") == expected("Hi", 9)


def test_a_seed_repeats_a_sample(say):
    first, again, other = (say("Hi", "--temperature", "5", "--seed", seed) for seed in "112")
    assert first == again != other


def test_samples_follow_the_softmax():
    logits, random = np.log([1, 9, 36]), np.random.default_rng(0)
    counts = np.bincount([generate.choose(logits, 2, random) for _ in range(5000)])
    np.testing.assert_allclose(counts / 5000, [0.1, 0.3, 0.6], atol=0.03)


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "genai_config.json"])
def test_names_a_damaged_or_missing_file(folder, say, name):
    (folder / name).write_text("<html>")
    with pytest.raises(SystemExit, match=f"error: .*{name}"):
        say("Hi")
    (folder / name).unlink()
    with pytest.raises(SystemExit, match=f"has no {name}"):
        say("Hi")


def test_refuses_another_kind_of_model(folder, say):
    (folder / "genai_config.json").write_text(json.dumps({"model": {"context_length": 9}}))
    with pytest.raises(SystemExit, match="lacks 'decoder'"):
        say("Hi")


@pytest.mark.parametrize("length", [0, CONTEXT])
def test_refuses_a_prompt_that_does_not_fit(say, length):
    with pytest.raises(SystemExit, match=f"the prompt has {length} tokens"):
        say("x" * length)
