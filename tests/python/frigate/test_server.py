import ctypes
import importlib
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from onnx import TensorProto

import graphkiln
from graphkiln.frigate import _deadline, _detector, _models
from graphkiln.frigate.__main__ import parse
from tests import small_models as models
from tests.small_models import node, tensor

PICTURE = np.full((1, 3, 32, 64), 0.75, np.float32)
RUN = {"shape": [1, 3, 32, 64], "dtype": "float32", "model_type": "yolonas"}
LOADED = {"model_saved": True, "model_loaded": True}
UNKNOWN = {"model_available": False, "model_loaded": False}


def detector(label, shape=PICTURE.shape, dtype=np.float32, unit=1):
    """A YOLO-NAS that sees one box of class `label`, with the brightest pixel for its score."""
    nodes = [
        node("Cast", ["x"], "pixels", to=TensorProto.FLOAT),
        node("ReduceMax", ["pixels"], "brightest", keepdims=0),
        node("Mul", ["brightest", "place"], "score"),
        node("Add", ["score", "box"], "y"),
    ]
    place, box = np.float32([[0, 0, 0, 0, 0, unit, 0]]), np.float32([[0, 16, 4, 32, 24, 0, label]])
    ports = [tensor("x", shape, dtype)], [tensor("y", [1, 7])]
    return models.model(nodes, *ports, place=place, box=box)


def row(label, score=0.75):
    return [label, score, 0.125, 0.25, 0.75, 0.5]


def ready(site, model, name="model.onnx"):
    client = site.client()
    assert client.offer(name) == UNKNOWN
    assert client.upload(model, name) == LOADED
    return client


def test_clients_keep_their_own_models_under_one_name(running):
    first, second = ready(running, detector(1)), ready(running, detector(2))
    first.send_picture(PICTURE)
    rows = second.detect(PICTURE - 0.25)
    assert rows[0].tolist() == row(2, 0.5)
    assert not rows[1:].any()
    assert np.frombuffer(first.receive()[1], np.float32)[:6].tolist() == row(1)
    assert first.offer() == {"model_available": True, "model_loaded": True}
    assert first.offer("another.onnx") == UNKNOWN


def test_a_name_is_no_path(running):
    path = running.path.with_name("model.onnx")
    ready(running, detector(1), str(path))
    assert not path.exists()
    path.write_bytes(detector(1))
    assert running.client().offer(str(path)) == UNKNOWN


def test_bytes_with_channels_last_and_varying_sizes(running):
    client = ready(running, detector(3, ["n", "h", "w", 3], np.uint8, unit=1 / 256))
    assert client.detect(np.full((1, 32, 64, 3), 192, np.uint8))[0].tolist() == row(3)


def test_a_tflite_ssd(running):
    lite = importlib.import_module("tests.import.tflite.cases")
    graph = lite.new_graph()
    pixels = lite.Quantized(np.full((1, 32, 64, 3), 192, np.uint8), 1 / 256)
    real = graph.op("DEQUANTIZE", graph.input(pixels))
    colours = graph.op("MEAN", real, lite.i32(1, 2), options="Reducer")
    scores = graph.op("MUL", colours, np.float32([[[0, 0, 1]]]), options="Mul")
    operands = np.zeros((1, 1, 4), np.float32), scores, np.float32([[0.4375, 0.375, 0.625, 0.25]])
    fields = {f"{axis}_scale": 1.0 for axis in "yxhw"} | {"num_classes": 2, "max_detections": 3}
    fields |= {"max_classes_per_detection": 1, "nms_score_threshold": 0, "nms_iou_threshold": 0.5}
    graph.give(
        graph.op("TFLite_Detection_PostProcess", *operands, gives=[np.float32] * 4, **fields)
    )
    rows = ready(running, graph.serialize(), "model.tflite").detect(pixels.values, "ssd")
    np.testing.assert_array_equal(rows[:2], [row(1), [0] * 6])


def test_a_tflite_model_of_integers_throughout(running):
    lite = importlib.import_module("tests.import.tflite.cases")
    graph = lite.new_graph()
    pixels = graph.input(lite.Quantized(PICTURE.astype(np.int8), 1 / 256, -128))
    real = graph.op("DEQUANTIZE", pixels)
    brightest = graph.op("REDUCE_MAX", real, lite.i32(0, 1, 2, 3), options="Reducer")
    score = graph.op("MUL", brightest, np.float32([[0, 0, 0, 0, 0, 1, 0]]), options="Mul")
    rows = graph.op("ADD", score, np.float32([[0, 16, 4, 32, 24, 0, 2]]), options="Add")
    graph.give(graph.op("QUANTIZE", rows, gives=lite.Quantized(np.uint8, 0.25, 5)))
    np.testing.assert_array_equal(ready(running, graph.serialize()).detect(PICTURE)[0], row(2))


def test_dfine_is_given_the_height_and_width(running):
    nodes = [
        node("Identity", ["label"], "labels"),
        node("Cast", ["orig_target_sizes"], "sizes", to=TensorProto.FLOAT),
        node("MatMul", ["sizes", "shares"], "boxes"),
        node("Identity", ["score"], "scores"),
    ]
    model = models.model(
        nodes,
        [tensor("images", PICTURE.shape, np.float16), tensor("orig_target_sizes", [1, 2], "int64")],
        [tensor("labels", None, np.int64), tensor("boxes", None), tensor("scores", None)],
        label=np.int64([[7]]),
        shares=np.float32([[[0, 0.125, 0, 0.75], [0.25, 0, 0.5, 0]]]),
        score=np.float32([[0.75]]),
    )
    assert ready(running, model).detect(PICTURE, "dfine")[0].tolist() == row(7)


@pytest.mark.parametrize(
    ("header", "frames", "message"),
    [
        (b"", [], "not JSON"),
        (b"\xff\xfe{", [], "not JSON"),
        pytest.param(b" " * 5000, [], "at most 4096 bytes", id="long"),
        ([1], [], "not a JSON object"),
        (RUN, [], "one more frame, not 0"),
        (RUN, [b"abc"], "takes 24576 bytes, but the frame has 3"),
        (RUN | {"dtype": "object"}, None, "dtype is 'object'"),
        (RUN | {"shape": [-1, 3, 32, 64]}, None, "give four sizes"),
        (RUN | {"shape": 5}, None, "give four sizes"),
        (RUN | {"shape": [1, 32, 64, 3]}, None, "must be f32[1, 3, 32, 64]"),
        (RUN | {"shape": [1, 3, 64, 128], "dtype": "uint8"}, None, "change input_dtype"),
        (RUN | {"model_type": "detr"}, None, "use one of ssd, yologeneric"),
        (RUN | {"model_type": "rfdetr"}, None, "the model gives [1, 7]"),
    ],
)
def test_a_bad_request_gets_no_rows_and_a_reason(running, header, frames, message):
    client = ready(running, detector(1))
    reply, rows = client.ask(header, *([PICTURE.tobytes()] if frames is None else frames))
    assert message in reply["error"]
    assert (reply["shape"], rows) == ([20, 6], bytes(480))
    assert client.detect(PICTURE)[0].tolist() == row(1)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (b"<html>", "HTML"),
        (models.identity([4]), "one picture of rank 4"),
        (models.identity([1, 3, 8, 8]), "gives [1, 3, 8, 8], which fits no model_type"),
        (bytes(2**20 + 1), "--max-upload-mb"),
    ],
    ids=["page", "no detector", "no decoder", "large"],
)
def test_a_bad_upload_is_refused_and_leaves_no_model(running, model, message):
    client = ready(running, detector(1))
    reply = client.upload(model)
    assert (reply["model_saved"], reply["model_loaded"]) == (False, False)
    assert message in reply["error"]
    assert client.offer() == UNKNOWN


def test_a_far_too_large_upload_ends_only_its_connection(running):
    client = running.client()
    monitor = client.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    client.send({"model_data": True, "model_name": "large"}, bytes(3 * 2**20))
    assert monitor.poll(60_000)
    assert running.client().offer() == UNKNOWN


def test_a_request_without_a_delimiter_is_answered(running):
    assert running.client(zmq.DEALER).offer() == UNKNOWN


def test_a_model_is_reused_until_dropped_and_its_client_is_then_made_to_time_out(site):
    site.start("--max-models", "1")
    first = ready(site, detector(1))
    ready(site, detector(1), "copy.onnx")
    second = ready(site, detector(2))
    assert "has no model" in first.ask(RUN, PICTURE.tobytes())[0]["error"]
    first.send_picture(PICTURE)
    assert second.detect(PICTURE)[0].tolist() == row(2)
    assert not first.socket.poll(200)
    log = site.stop()
    assert (log.count("compiled model"), log.count("dropped model")) == (2, 1)


def test_frames_are_answered_while_another_model_compiles(running):
    first, second = ready(running, detector(1)), running.client()
    second.send({"model_data": True, "model_name": "new"}, detector(99))
    answered = 0
    while not second.socket.poll(10):
        assert first.detect(PICTURE)[0].tolist() == row(1)
        answered += 1
    assert second.receive() == (LOADED,)
    assert answered > 1


def test_a_known_model_waits_for_no_compilation(monkeypatch):
    store = _models.Models({}, most=2)
    known = store.load(memoryview(detector(1)))
    begun, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr(_models, "precompile", lambda *_: (begun.set(), may_end.wait(60)))
    with ThreadPoolExecutor() as pool:
        new = pool.submit(store.load, memoryview(detector(2)))
        begun.wait(60)
        assert store.load(memoryview(detector(1))) == known
        assert not new.done()
        may_end.set()
    assert store.find(new.result()).detect(PICTURE, "yolonas")[0].tolist() == row(2)


def test_a_slow_model_is_logged_with_what_to_set(monkeypatch, caplog):
    clock = SimpleNamespace(now=0, step=0)

    def monotonic():
        clock.now += clock.step
        return clock.now

    def logged(step, work):
        clock.step = step
        caplog.clear()
        work()
        return caplog.text

    for module in _deadline, _detector:
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=monotonic))
    slow = _detector.Detector(graphkiln.compile(detector(1)), _deadline.Deadline(200))
    assert logged(0.125, slow.warm_up) == ""
    assert re.search("warm-up took 375 ms.*request_timeout_ms: 800", logged(0.375, slow.warm_up))
    assert logged(0.25, lambda: slow.detect(PICTURE, "yolonas")) == ""
    clock.now += 60
    assert "a frame took 250 ms" in logged(0.25, lambda: slow.detect(PICTURE, "yolonas"))


def test_a_model_that_cannot_run_is_not_called_loaded():
    ports = [tensor("x", [1, 3, 4, 4], np.uint8)], [tensor("y", None)]
    nodes = [node("Cast", ["x"], "i", to=TensorProto.INT64), node("Add", ["i", "far"], "j")]
    nodes.append(node("Gather", ["table", "j"], "y"))
    model = models.model(nodes, *ports, far=np.array(9), table=np.float32([1, 2]))
    with pytest.raises(graphkiln.Error, match="y_node"):
        _models.Models({}, most=1).load(memoryview(model))


def test_neither_a_file_nor_a_live_socket_is_replaced(site, running):
    assert "another server" in running.refusal()
    site.path.parent.mkdir()
    site.path.write_text("precious")
    assert "not a socket" in site.refusal()
    assert site.path.read_text() == "precious"


def test_a_sigterm_that_does_not_interrupt_the_poll_stops_the_server(site):
    """One for another thread stands for one that comes just before the poll."""
    server = site.start().servers[-1]
    threads = set(os.listdir(f"/proc/{server.pid}/task"))
    site.client().offer()
    [worker] = set(os.listdir(f"/proc/{server.pid}/task")) - threads
    time.sleep(0.3)  # For the server to get back into its poll.
    assert ctypes.CDLL(None).tgkill(server.pid, int(worker), signal.SIGTERM) == 0
    assert server.wait(30) == 0


def test_a_bad_option_stops_the_server_at_once(site):
    assert site.refusal("--precision", "f8").startswith('error: there is no precision "f8"')


def test_the_default_endpoint_is_local_and_frigates_own():
    assert parse([]).endpoint == "ipc:///tmp/cache/zmq_detector"
