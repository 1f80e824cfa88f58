"""A flipped bit in a checkpoint is refused."""

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, rand, tf

TABLE = rand(600_000)  # more than is read at once
FOOTER_BYTES = 48  # which have no checksum


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module = tf.Module()
    module.table, module.scale = tf.Variable(TABLE), tf.Variable(np.float32(1.2345))
    serve = tf.function(lambda: module.table * module.scale, [], autograph=False)
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(module, folder, serve)
    return folder


def refuses_flips(path, places, message):
    whole = path.read_bytes()
    try:
        for place in places:
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(graphkiln.Error, match=message):
                graphkiln.compile(path.parents[1], target="ref")
    finally:
        path.write_bytes(whole)


def test_a_sound_checkpoint(saved):
    assert_same(graphkiln.compile(saved, target="ref").run({}), [TABLE * np.float32(1.2345)])


@pytest.mark.parametrize("elements", [TABLE[:4], TABLE[-4:], np.float32(1.2345)])
def test_a_flipped_bit_in_a_variable(saved, elements):
    shard = saved / "variables/variables.data-00000-of-00001"
    refuses_flips(shard, [shard.read_bytes().index(elements.tobytes())], f"{shard.name}.*checksum")


def test_a_flipped_bit_in_the_index(saved):
    index = saved / "variables/variables.index"
    refuses_flips(index, range(index.stat().st_size - FOOTER_BYTES), f"{index.name}.*checksum")
