import re

import numpy as np
import pytest
from PIL import Image, ImageDraw

import graphkiln
from examples import classify


def test_names_the_sample_and_gives_its_latency(capsys):
    classify.classify(classify.HERE / "star.png")
    prediction, timing = capsys.readouterr().out.splitlines()
    assert prediction.startswith("star.png: star (9")
    assert re.search(r"latency \d+\.\d+ ms", timing)


@pytest.mark.parametrize(
    ("shape", "tool", "points"),
    [
        ("circle", "ellipse", [30, 40, 170, 180]),
        ("square", "rectangle", [50, 40, 160, 150]),
        ("triangle", "polygon", [100, 30, 170, 150, 30, 150]),
    ],
)
def test_names_shapes_drawn_another_way(shape, tool, points, tmp_path, capsys):
    picture = Image.new("L", (200, 200), 230)
    getattr(ImageDraw.Draw(picture), tool)(points, fill=30)
    picture.save(tmp_path / "grey.png")
    classify.classify(tmp_path / "grey.png")
    assert capsys.readouterr().out.startswith(f"grey.png: {shape} (")


def test_a_picture_is_turned_by_its_exif_orientation(tmp_path, monkeypatch):
    seen, run = [], graphkiln.Model.run
    monkeypatch.setattr(graphkiln.Model, "run", lambda self, x: seen.append(x) or run(self, x))
    upright, exif = Image.open(classify.HERE / "star.png").convert("RGB"), Image.Exif()
    exif[0x112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.png", exif=exif)
    classify.classify(tmp_path / "phone.png")
    classify.classify(classify.HERE / "star.png")
    np.testing.assert_array_equal(seen[0]["image"], seen[-1]["image"])
