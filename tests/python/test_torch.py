"""torch.compile(backend="graphkiln"), against eager PyTorch."""

import copy
import gc
import os
import subprocess
import sys
import tomllib
import weakref
from pathlib import Path

import numpy as np
import pytest

import graphkiln
from bench.models import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:graphkiln leaves")]


@pytest.fixture
def torch():
    import torch

    import graphkiln.torch  # noqa: F401 (it registers the backend)

    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def models(monkeypatch):
    """Those that were compiled from an export."""
    made, compile = [], graphkiln.compile

    def recording(source, **options):
        model = compile(source, **options)
        if not isinstance(source, graphkiln.Graph):
            made.append(model)
        return model

    monkeypatch.setattr(graphkiln, "compile", recording)
    return made


def matcher(torch, function, **options):
    compiled = torch.compile(function, backend="graphkiln", **options)

    def check(*args):
        got = compiled(*args)
        torch.testing.assert_close(got, function(*args), atol=1e-5, rtol=1e-4, check_stride=True)
        return got

    return check


def network(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True)).eval()


def test_weights_are_constants_that_follow_every_change(torch, models):
    net, x = network(torch), torch.randn(2, 3, 8, 8)
    check = matcher(torch, net, options={"threads": 1})

    def step():
        with torch.enable_grad():
            net(x).sum().backward()
        torch.optim.Adam(net.parameters(), 0.1, fused=True).step()

    lent = net[1].weight.detach().numpy()
    changes = [
        lambda: None,
        lambda: net.load_state_dict(network(torch).state_dict()),
        lambda: net[0].weight.data[1, 2, 0].add_(1),
        lambda: (net.train()(x), net.eval()),
        lambda: setattr(net[0].bias, "data", torch.ones(4)),
        step,
        lambda: lent.put(2, 3),
    ]
    for count, change in enumerate(changes, 1):
        change()
        for _ in range(25):
            check(x)
        net[0].weight.data_ptr()  # It might have written, but did not.
        check(x)
        assert len(models) == count and len(models[-1].inputs) == 1


def test_weights_that_keep_changing_become_inputs(torch, models):
    net, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    net.bias.data = torch.from_numpy(np.ones(3, np.float32))  # Memory that is not PyTorch's.
    check = matcher(torch, net)
    for _ in range(10):
        net.bias.data[2] += 1
        check(x)
    assert [len(model.inputs) for model in models] == [1, 1, 1, 2]


def test_state_that_a_module_replaces_becomes_an_input(torch, models):
    class Cell(torch.nn.Linear):
        def forward(self, x):
            self.state = super().forward(x + self.state).tanh()
            return self.state

    cell, x = Cell(4, 4), torch.randn(2, 4)
    cell.state = torch.zeros(2, 4)
    twin, compiled = copy.deepcopy(cell), torch.compile(cell, backend="graphkiln")
    torch.testing.assert_close([compiled(x) for _ in range(10)], [twin(x) for _ in range(10)])
    assert [len(model.inputs) for model in models] == [1, 1, 1, 2]


def test_each_instance_has_its_own_model_while_it_lives(torch, models):
    nets, x = [torch.nn.Linear(4, 3) for _ in range(5)], torch.randn(2, 4)
    check = matcher(torch, lambda net, x: net(x))
    for i in [*range(5)] * 2:
        check(nets[i], x)
    assert len(models) == 5
    last = weakref.ref(models.pop())
    nets.pop()
    gc.collect()
    assert last() is None


def test_lengths_vary_without_compiling(torch, models):
    import transformers as hf

    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 32}
    bert = hf.BertModel(hf.BertConfig(vocab_size=50, num_hidden_layers=1, **sizes)).eval()
    check = matcher(torch, lambda ids, mask: bert(ids, mask).to_tuple(), dynamic=True)
    for batch, length in (2, 9), (3, 33), (2, 5), (4, 64):
        mask = torch.arange(length) < torch.randint(2, length, (batch, 1))
        check(torch.randint(50, (batch, length)), mask.long())
    assert [model.compile_count for model in models] == [1]


def test_python_numbers_go_in_and_out(torch, models):
    def function(x, n, scale):
        return x[1:].sin() * scale + n, x.shape[0] * 2 + n, None

    check = matcher(torch, function, dynamic=True)
    # The exporter assumes that an int is not negative, and a float is a constant.
    for rows, n, scale, count in (5, 3, 0.5, 1), (7, 4, 0.5, 1), (9, -6, 0.5, 2), (5, 3, 0.25, 3):
        assert type(check(torch.randn(rows + 1, 2)[1:], n, scale)[1]) is int
        assert len(models) == count


def test_outputs_alias_and_are_laid_out_as_in_eager_mode(torch, models):
    def function(x):
        y = x.t().exp()
        row = y[0]
        y += 1
        return x[1], y, row, y.split(2)[1], y.clone(), y.max(0)[1], y.bfloat16(), y.sum() > 0

    x, check = torch.randn(3, 4), matcher(torch, function)
    check(x)
    of_x, y, row, half, clone, *_ = check(x)
    x.zero_(), y.zero_()
    assert not (of_x.any() or row.any() or half.any()) and clone.all()
    assert len(models) == 1


@pytest.mark.parametrize(
    "reason, make",
    [
        ("in place", lambda torch: lambda x: x.mul_(2).sin()),
        ("in place", lambda torch: torch.nn.BatchNorm1d(4)),
        ("random", lambda torch: torch.nn.Dropout()),
        ("layout", lambda torch: lambda x: x.as_strided((2, 2), (1, 2)) + 1),
        ("No ONNX function", lambda torch: lambda x: torch.special.bessel_j0(x)),
    ],
)
def test_what_is_left_to_pytorch(torch, reason, make):
    def calls(function):
        torch.manual_seed(1)
        x = torch.randn(3, 4)
        return [function(x) for _ in range(3)], x

    ours, theirs = make(torch), make(torch)
    with pytest.warns(RuntimeWarning, match=reason) as caught:
        got = calls(torch.compile(ours, backend="graphkiln"))
    assert sum("graphkiln" in str(each.message) for each in caught) == 1
    torch.testing.assert_close(got, calls(theirs), atol=0, rtol=0)
    if isinstance(ours, torch.nn.Module):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_gradients_are_left_to_pytorch(torch, models):
    net, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    twin, compiled = copy.deepcopy(net), torch.compile(net, backend="graphkiln")
    with torch.inference_mode():
        torch.testing.assert_close(compiled(x), twin(x))
    with torch.enable_grad(), pytest.warns(RuntimeWarning, match="needs gradients"):
        (compiled(x).sum() + twin(x).sum()).backward()
    assert torch.equal(net.weight.grad, twin.weight.grad) and len(models) == 1


@pytest.mark.parametrize("way", ["embedding", "index_select", "gather"])
def test_a_bad_index_is_pytorchs_error(torch, way):
    table = torch.rand(5)
    function = (
        torch.nn.Embedding(5, 2)
        if way == "embedding"
        else lambda i: getattr(torch, way)(table, 0, i)
    )
    check = matcher(torch, function, mode="max-autotune")
    check(torch.tensor([1, 4]))
    for bad in (5, -1):
        with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
            torch.compile(function, backend="graphkiln", mode="max-autotune")(
                torch.tensor([1, bad])
            )
    check(torch.tensor([0, 2]))


@pytest.mark.parametrize("options, cause", [({"thread": 1}, "thread"), ({"target": "x"}, "target")])
def test_a_bad_option_is_an_error(torch, options, cause):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=cause):
        torch.compile(lambda x: x + 1, backend="graphkiln", options=options)(torch.ones(2))


def test_the_entry_point_registers_it(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["graphkiln"]
    metadata = tmp_path / "installed-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: installed\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[torch_dynamo_backends]\ngraphkiln = {target}\n")
    script = (
        "import torch; print(torch.compile(lambda x: x + 1, backend='graphkiln')(torch.ones(1)))"
    )
    path = os.pathsep.join([str(tmp_path), str(Path(graphkiln.__file__).parents[1])])
    command = [sys.executable, "-W", "error:graphkiln leaves", "-c", script]
    printed = subprocess.check_output(command, env={**os.environ, "PYTHONPATH": path}, text=True)
    assert printed == "tensor([2.])\n"
