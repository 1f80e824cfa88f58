from xml.etree import ElementTree

import onnx
import onnx.parser
import pytest

from bench.chart import chart
from bench.measure import Comparison, Timing
from bench.peak import model_gflop
from bench.report import Report


def saved(tmp_path, batch):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 18]>
        test (float[{batch}, 4, 5, 5] x, float[6, 2, 3, 3] w, float[3, 7] m) => (float y) {{
            c = Conv<group = 2>(x, w)
            p = MatMul(c, m)
            y = ReduceSum<keepdims = 0>(p)
        }}""")
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def comparison(threads):
    timings = {name: Timing("1", 0, 0, 0, [ms]) for name, ms in (("ours", 10), ("theirs", 15))}
    return Comparison("a<b", threads, timings)


def test_work_is_counted_from_the_shapes(tmp_path):
    products = 6 * 3 * 3 * (2 * 3 * 3) + 6 * 3 * 7 * 3
    assert model_gflop(saved(tmp_path, 1)) == pytest.approx(2 * products / 1e9)
    assert model_gflop(saved(tmp_path, "n")) is None


def test_share_of_the_peak_counts_every_thread():
    report = Report("cpu", 1, [comparison(2)], core_peak_gflops=100, gflop={"a<b": 1.0})
    assert "| 50% |" in " ".join(report.markdown().split())


def test_a_bar_is_as_long_as_its_ratio():
    picture = ElementTree.fromstring(chart({1: [comparison(1)]}))
    *_, bar, parity = (shape.attrib for shape in picture if shape.tag.endswith("rect"))
    assert int(bar["width"]) == 1.5 * (int(parity["x"]) - int(bar["x"]))
    assert {"a<b", "1.50x"} <= {shape.text for shape in picture}
