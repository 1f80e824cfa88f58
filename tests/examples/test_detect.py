import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from examples import detect

# Grids of 8 x 12, 4 x 6 and 2 x 3 cells, which start at rows 0, 96 and 120.
HEIGHT, WIDTH, CELLS = 64, 96, 126


def rows_with(cells, classes=2):
    rows = np.zeros((CELLS, 5 + classes), np.float32)
    for index, values in cells.items():
        rows[index] = values
    return rows


def test_letterbox_keeps_the_aspect_and_pads_with_grey():
    pixels, scale = detect.letterbox(Image.new("RGB", (192, 64), (10, 20, 30)), HEIGHT, WIDTH)
    assert (pixels.shape, pixels.dtype, scale) == ((1, 3, HEIGHT, WIDTH), np.float32, 0.5)
    assert (pixels[0, :, :32].T == [30, 20, 10]).all()
    assert (pixels[0, :, 32:] == 114).all()


@pytest.mark.parametrize(
    ("index", "box"),
    [
        (2 * 12 + 5, [36, 14, 52, 22]),
        (96 + 1 * 6 + 4, [56, 12, 88, 28]),
        (120 + 1 * 3 + 0, [-16, 24, 48, 56]),
    ],
)
def test_decode_places_a_box_by_its_cell_and_stride(index, box):
    rows = rows_with({index: [0.5, 0.25, np.log(2), 0, 0.5, 0.2, 0.8]})
    boxes, scores = detect.decode_yolox(rows, HEIGHT, WIDTH)
    np.testing.assert_allclose(boxes[index], box, atol=1e-4)
    np.testing.assert_allclose(scores[index], [0.1, 0.4], rtol=1e-6)


def test_decode_refuses_another_kind_of_output():
    with pytest.raises(ValueError, match=r"gives \[84, 126\].*YOLOX gives \[126, 5 \+ classes\]"):
        detect.decode_yolox(np.zeros((84, CELLS), np.float32), HEIGHT, WIDTH)


def test_suppress_keeps_the_best_of_each_cluster():
    candidates = [
        ([0, 0, 10, 10], 0.8),  # Hidden by the next.
        ([2, 0, 12, 10], 0.9),
        ([-3, 0, 7, 10], 0.5),  # Overlaps much only with a box that is itself hidden.
        ([22, 20, 32, 30], 0.7),  # Apart along both axes: two negative sides make no overlap.
        ([50, 50, 60, 60], 0.3),  # Too weak.
    ]
    boxes, scores = (np.array(column, np.float32) for column in zip(*candidates, strict=True))
    assert detect.suppress(boxes, scores, 0.4, 0.45) == [1, 3, 2]
    assert detect.suppress(boxes, scores, 0.95, 0.45) == []


@pytest.fixture
def scene(tmp_path, monkeypatch):
    """A picture of twice the model's size, and a model that sees one thing whatever it is shown."""
    rows = rows_with({96 + 1 * 6 + 4: [0.5, 0.5, np.log(4), np.log(2), 1, 0.1, 0.9]})
    graph = helper.make_graph(
        [helper.make_node("Identity", ["rows"], ["output"])],
        "detector",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, *rows.shape])],
        [numpy_helper.from_array(rows[None], "rows")],
    )
    monkeypatch.chdir(tmp_path)
    opsets = [helper.make_opsetid("", 18)]
    onnx.save(helper.make_model_gen_version(graph, opset_imports=opsets), "model.onnx")
    Image.new("RGB", (2 * WIDTH, 2 * HEIGHT), "navy").save("picture.png")
    (tmp_path / "names.txt").write_text("cup\nkettle\n")
    return ["model.onnx", "picture.png"]


def test_boxes_are_scaled_clipped_printed_and_drawn(scene, capsys):
    detect.main([*scene, "--labels", "names.txt", "-o", "boxes.png"])
    assert capsys.readouterr().out.splitlines()[0] == "kettle 90% at (80, 16, 192, 80)"
    drawn = Image.open("boxes.png")
    assert drawn.getpixel((80, 70)) == drawn.getpixel((150, 80)) == (0, 255, 0)
    assert drawn.getpixel((150, 70)) == drawn.getpixel((70, 70)) == (0, 0, 128)


def test_names_must_match_the_classes(scene):
    with pytest.raises(SystemExit, match="2 classes, but there are 80 names"):
        detect.main(scene)


@pytest.mark.parametrize(
    "text", ["cup\nthé\n\n", "cup\nthé", "\ufeffcup\r\nthé\r\n \r\n", " cup \rthé\t\r"]
)
def test_names_as_editors_save_them(tmp_path, text):
    (tmp_path / "names.txt").write_bytes(text.encode())
    assert detect.read_labels(tmp_path / "names.txt") == ["cup", "thé"]


def test_names_in_another_encoding_are_refused(scene, tmp_path):
    (tmp_path / "names.txt").write_text("cup\nkettle\n", "utf-16")
    with pytest.raises(SystemExit, match=r"names\.txt is not UTF-8"):
        detect.main([*scene, "--labels", "names.txt"])
