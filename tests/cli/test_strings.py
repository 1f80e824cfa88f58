import numpy as np
import pytest

from tests import small_models as models
from tests.python.test_strings_and_maps import WORDS

STRINGS = np.array([["a", "", "größer"], ["日本語", "b\0c", "𐐀"]])


@pytest.mark.parametrize(
    "x", [STRINGS, np.asfortranarray(STRINGS), STRINGS.astype(">U9"), np.char.encode(STRINGS)]
)
def test_strings_in_files(program, x):
    np.save("x.npy", x)
    y = program.outputs(models.identity([2, 3], object), "-i", "x.npy")["y"]
    np.testing.assert_array_equal(y, STRINGS, strict=True)


def test_strings_and_maps_are_printed(program):
    np.save("x.npy", [["é"], ["\n"]])
    printed = program.printed("run", WORDS, "-i", "x.npy")
    assert 'twice: string[2, 1]\n  [0, 0] = "éé"\n  [1, 0] = "\\x0a\\x0a"\n' in printed
    assert 'scores.keys: string[2]\n  [0] = "no"\n' in printed
    assert "scores: map from string to f32[n, 2]" in program.printed("params", WORDS)
    assert "twice: agrees" in program.printed("verify", WORDS)


def test_an_array_of_objects(program):
    np.save("x.npy", STRINGS.astype(object))
    assert "astype(str)" in program.refusal("run", WORDS, "-i", "x.npy")


def test_strings_that_are_not_utf8_are_written_as_bytes(program):
    x = np.array([b"\xff\xfe", b"", "größer".encode()])
    np.save("x.npy", x)
    y = program.outputs(models.identity([3], object), "-i", "x.npy")["y"]
    np.testing.assert_array_equal(y, x, strict=True)


def test_quotes_and_backslashes_are_escaped(program):
    np.save("x.npy", ['"\\x0a\n'])
    printed = program.printed("run", models.identity([1], object), "-i", "x.npy")
    assert r'[0] = "\"\\x0a\x0a"' in printed
