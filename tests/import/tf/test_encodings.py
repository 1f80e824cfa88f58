"""What other writers than today's TensorFlow may do: reorder fields, and compress an index."""

import shutil
import struct

import onnx
import pytest
from google.protobuf.internal.decoder import _DecodeVarint as read_varint
from google.protobuf.internal.encoder import _VarintBytes as varint
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import graphkiln

from ..onnx.cases import one_node
from .cases import assert_same, build, rand, tf

X, WEIGHTS = rand(2, 3), rand(3, 4)
FOOTER_BYTES = 48


def backwards(message):
    """Serialises `message` with the fields of every message in it from the last to the first."""
    encoded = b""
    for field, value in reversed(message.ListFields()):
        if field.message_type is None or field.message_type.GetOptions().map_entry:
            if field.message_type is None or not field.message_type.fields[1].message_type:
                encoded += type(message)(**{field.name: value}).SerializeToString()
                continue
            parts = [framed(2, backwards(v)) + key_of(k) for k, v in value.items()]
        else:
            parts = map(backwards, [value] if hasattr(value, "ListFields") else value)
        encoded += b"".join(framed(field.number, part) for part in parts)
    return encoded


def framed(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def key_of(key):
    return framed(1, key.encode()) if isinstance(key, str) else b"\x08" + varint(key)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    module, folder = tf.Module(), tmp_path_factory.mktemp("saved")
    module.weights = tf.Variable(WEIGHTS)
    serve = tf.function(lambda x: x @ module.weights, [tf.TensorSpec([None, 3])], autograph=False)
    tf.saved_model.save(module, folder, serve)
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_a_saved_model_backwards(saved):
    file = saved / "saved_model.pb"
    file.write_bytes(backwards(SavedModel.FromString(file.read_bytes())))
    assert_same(graphkiln.compile(saved, "ref").run({"x": X}), [X @ WEIGHTS])


def test_a_graph_backwards():
    graph = build(tf.function(lambda x: x @ WEIGHTS, autograph=False), [X], [[None, 3]]).graph
    model = graphkiln.compile(backwards(graph.as_graph_def()), "ref")
    assert_same(model.run({"x0": X}), [X @ WEIGHTS])
    with graph.as_default(), pytest.raises(graphkiln.Error, match=r"\.meta file"):
        graphkiln.compile(backwards(tf.compat.v1.train.export_meta_graph()))


def test_an_onnx_model_backwards():
    model, feed = one_node("Gemm", [X, WEIGHTS], symbolic=False, alpha=2.0)
    onnx.helper.set_model_props(model, {"k": "1234"})
    assert_same(graphkiln.compile(backwards(model), "ref").run(feed), [2 * X @ WEIGHTS])


def test_an_onnx_model_that_starts_like_another_file():
    model, feed = one_node("MatMul", [X, WEIGHTS], symbolic=False)
    contents = framed(6, b'about {"a": 1}') + model.SerializeToString()  # as safetensors do
    assert_same(graphkiln.compile(contents, "ref").run(feed), [X @ WEIGHTS])


def snappy(block):
    """Literals, and copies for bytes that repeat the one before."""
    elements = (
        b"\x02\x01\x00" if i > 0 and byte == block[i - 1] else bytes([0, byte])
        for i, byte in enumerate(block)
    )
    return varint(len(block)) + b"".join(elements)


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def compress_index(folder, compress=snappy, kind=1):
    """Writes the LevelDB table again. Its one block of data ends where that of metadata starts."""
    file, table = folder / "variables/variables.index", bytearray()
    old = file.read_bytes()

    def append(block):
        stored = compress(block) + bytes([kind])
        handle = varint(len(table)) + varint(len(stored) - 1)
        table.extend(stored + masked_crc32c(stored))
        return handle

    restarts = struct.pack("<II", 0, 1)
    data = append(old[: read_varint(old[-FOOTER_BYTES:], 0)[0] - 5])
    handles = append(restarts) + append(bytes([0, 1, len(data)]) + b"~" + data + restarts)
    file.write_bytes(table + handles.ljust(FOOTER_BYTES - 8, b"\0") + old[-8:])


def test_a_compressed_index(saved):
    compress_index(saved)
    assert_same(tf.saved_model.load(saved).signatures["serving_default"](x=X), [X @ WEIGHTS])
    assert_same(graphkiln.compile(saved, "ref").run({"x": X}), [X @ WEIGHTS])


@pytest.mark.parametrize(
    ("compress", "kind", "message"),
    [
        (lambda block: snappy(block)[:-1], 1, "damaged"),
        (lambda _: varint(2**32 - 1) + b"\0a", 1, "damaged"),
        (snappy, 2, "not with Snappy"),
    ],
)
def test_a_badly_compressed_index(saved, compress, kind, message):
    compress_index(saved, compress, kind)
    with pytest.raises(graphkiln.Error, match=f"variables.index.*{message}"):
        graphkiln.compile(saved)
