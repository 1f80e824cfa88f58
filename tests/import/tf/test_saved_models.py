"""SavedModels: their signatures and variables."""

import shutil

import numpy as np
import pytest

import graphkiln

from .cases import assert_same, rand, tf

v1 = tf.compat.v1
X, WEIGHTS, TABLE = rand(2, 3), rand(3, 4), rand(2000, 4)
IDS = np.int32([1999, 7])
INDEX, SHARD = "variables/variables.index", "variables/variables.data-00000-of-00001"


def signature(function, **specs):
    return tf.function(function, autograph=False).get_concrete_function(**specs)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    module = tf.Module()
    module.table, module.weights = tf.Variable(TABLE), tf.Variable(WEIGHTS)
    module.calls = tf.Variable(0.0)

    def serve(features, ids):
        product = features @ module.weights
        return {"y10": product + tf.gather(module.table, ids), "y2": product}

    def count(features):
        module.calls.assign_add(1.0)
        return features * module.calls

    def repeat(features):
        body = lambda i, x: (i + 1, x @ module.weights[:, :3])  # noqa: E731
        return tf.while_loop(lambda i, _: i < 2, body, (0, features))[1]

    features, ids = tf.TensorSpec([None, 3]), tf.TensorSpec([None], tf.int32)
    signatures = {
        "serving_default": signature(serve, features=features, ids=ids),
        "count": signature(count, features=features),
        "repeat": signature(repeat, features=features),
    }
    folder = tmp_path_factory.mktemp("saved")
    tf.saved_model.save(module, folder, signatures)
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


@pytest.mark.parametrize("file", ["", "saved_model.pb"])
def test_the_default_signature(check, copy, file):
    model = graphkiln.compile(copy / file, target=check.target)
    shutil.rmtree(copy)
    results = model.run({"features": X, "ids": IDS})
    assert list(results) == ["y2", "y10"]
    assert_same(results, [X @ WEIGHTS, X @ WEIGHTS + TABLE[IDS]])


def test_another_signature_with_a_variable_in_a_loop(check, saved):
    model = graphkiln.compile(saved, target=check.target, signature="repeat")
    assert_same(model.run({"features": X}), [X @ WEIGHTS[:, :3] @ WEIGHTS[:, :3]])


def test_a_saved_model_holds_the_variables_and_the_signature(copy, tmp_path):
    model = graphkiln.compile(copy, signature="repeat")
    shutil.rmtree(copy)
    model.save(tmp_path / "m.kiln")
    want = X @ WEIGHTS[:, :3] @ WEIGHTS[:, :3]
    [got] = graphkiln.load(tmp_path / "m.kiln").run({"features": X}).values()
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_a_cut_takes_the_names_of_the_signature(saved):
    model = graphkiln.compile(saved, target="ref", inputs=["ids", "features"], outputs=["y2"])
    assert_same(model.run({"features": X, "ids": IDS}), [X @ WEIGHTS])


@pytest.mark.parametrize(
    ("name", "message"),
    [("serve", 'choose one of "count", "repeat", "serving_default"'), ("count", "changing a var")],
)
def test_signatures_that_are_refused(saved, name, message):
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(saved, signature=name)


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_1_with_two_shards(tmp_path, use_resource):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        y = x = v1.placeholder(tf.float32, [None, 3])
        for device in range(2):
            with tf.device(f"/cpu:{device}"):
                y = y @ v1.Variable(rand(3, 3, seed=device), use_resource=use_resource)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "old"), {"x": x}, {"y": y})
        wanted = session.run([y], {x: X})
    assert (tmp_path / "old/variables/variables.data-00001-of-00002").exists()
    assert_same(graphkiln.compile(tmp_path / "old", target="ref").run({"x": X}), wanted)


@pytest.mark.parametrize(
    ("file", "message"),
    [("saved_model.pb", "folder without a saved_model.pb"), (INDEX, "missing"), (SHARD, SHARD)],
)
def test_a_missing_file(copy, file, message):
    (copy / file).unlink()
    with pytest.raises(graphkiln.Error, match=message):
        graphkiln.compile(copy)


@pytest.mark.parametrize("file", ["saved_model.pb", INDEX, SHARD])
def test_a_file_that_is_cut_short(copy, file):
    (copy / file).write_bytes((copy / file).read_bytes()[:100])
    with pytest.raises(graphkiln.Error, match="cut short"):
        graphkiln.compile(copy)


@pytest.mark.parametrize("file", ["saved_model.pb", INDEX, SHARD])
def test_a_file_that_was_not_fetched(copy, file):
    (copy / file).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(graphkiln.Error, match="Git LFS pointer"):
        graphkiln.compile(copy)


def test_a_damaged_index_is_refused_or_does_no_harm(copy):
    whole, refusals = (copy / INDEX).read_bytes(), []
    for place in range(len(whole)):
        (copy / INDEX).write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        try:
            model = graphkiln.compile(copy, target="ref")
        except graphkiln.Error as error:
            refusals.append(str(error))
        else:
            results = model.run({"features": X, "ids": IDS})
            assert_same(results, [X @ WEIGHTS, X @ WEIGHTS + TABLE[IDS]])
    assert len(refusals) > len(whole) / 2
    assert [text for text in refusals if "internal error" in text or "variables" not in text] == []


def test_bytes_have_no_variables(saved):
    with pytest.raises(graphkiln.Error, match="whole SavedModel folder"):
        graphkiln.compile((saved / "saved_model.pb").read_bytes())
