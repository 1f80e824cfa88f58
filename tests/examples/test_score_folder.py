import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

import graphkiln

EXAMPLE = Path(__file__).parents[2] / "examples" / "score_folder.py"
SHAPES = {
    "circle": ("ellipse", [30, 40, 170, 180]),
    "square": ("rectangle", [50, 40, 160, 150]),
    "triangle": ("polygon", [100, 30, 170, 150, 30, 150]),
}
ON_A_LOCAL_CLUSTER = """
import ray, runpy, sys
ray.init("local", num_cpus=4, include_dashboard=False, object_store_memory=2**28)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def offline():
    """An environment in which Ray talks only to itself."""
    # Not tmp_path, which is too long for the paths of Ray's sockets.
    with tempfile.TemporaryDirectory() as home:
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this means loopback only.
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHONPATH": str(Path(graphkiln.__file__).parents[1]),
        }


@pytest.mark.slow
def test_two_workers_score_each_picture_once(tmp_path, offline):
    for shape, (tool, points) in SHAPES.items():
        for number in range(50):
            picture = Image.new("L", (200, 200), 200 + number)
            getattr(ImageDraw.Draw(picture), tool)(points, fill=30)
            picture.save(tmp_path / f"{shape}-{number}.png")

    command = [sys.executable, "-c", ON_A_LOCAL_CLUSTER, EXAMPLE, tmp_path, "--workers", "2"]
    result = subprocess.run(command, env=offline, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    scored = re.findall(r"/(\w+)-(\d+)\.png: (\w+) \(", result.stdout)
    assert sorted(scored) == sorted((shape, str(n), shape) for shape in SHAPES for n in range(50))


@pytest.mark.slow
def test_a_picture_is_turned_by_its_exif_orientation(tmp_path):
    from examples import score_folder

    pixels, exif = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(pixels)).save(path := tmp_path / "phone.png", exif=exif)
    row = score_folder.decode({"path": str(path), "bytes": path.read_bytes()})
    np.testing.assert_array_equal(row["image"], pixels)
