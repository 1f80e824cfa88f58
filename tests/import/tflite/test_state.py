"""Recurrent layers, branches, loops, and the variables that a session carries."""

import numpy as np
import pytest

import graphkiln

from ..onnx.cases import rand
from .cases import RELU, TANH, Oracle, assert_close, i32, new_graph

BATCH, STEPS, FEATURES, CELLS = 2, 5, 3, 4


def check_runs(check, graph):
    """Each plain run starts afresh, and a session goes on as the interpreter does."""
    model = check(graph, graph.feed)
    session, oracle = model.session(), Oracle(graph.serialize())
    expected = [oracle.run(graph.feed) for _ in range(3)]
    assert not np.allclose(expected[0][0], expected[1][0]), "the state must matter"
    assert_close(session.run(graph.feed), expected[0])
    after_one = session.state()
    assert_close(session.run(graph.feed), expected[1])
    assert_close(model.run(graph.feed), expected[0])
    assert_close(session.run(graph.feed), expected[2])
    assert_close(model.session().run(graph.feed | after_one), expected[1])
    session.reset()
    assert_close(session.run(graph.feed), expected[0])


def lstm_weights(coupled=False, peepholes=False, width=CELLS, seed=0):
    def gates(*shape, count=4):
        each = [rand(*shape, seed=10 * seed + gate) for gate in range(count)]
        return [None if coupled else each[0], *each[1:]]

    return [
        *gates(CELLS, FEATURES),
        *gates(CELLS, width),
        *(gates(CELLS, count=3) if peepholes else [None] * 3),
        *gates(CELLS),
        *([rand(width, CELLS), rand(width)] if width != CELLS else [None] * 2),
    ]


def lstm_states(graph, width=CELLS):
    return [graph.variable(np.float32, BATCH, size) for size in (width, CELLS)]


@pytest.mark.parametrize(
    ("parts", "normalized", "fields"),
    [
        ({}, False, {}),
        ({"peepholes": True}, False, {"cell_clip": 0.5, "time_major": True}),
        ({"coupled": True, "peepholes": True, "width": 2}, False, {"proj_clip": 0.7}),
        ({"peepholes": True, "width": 2}, True, {}),
        ({"coupled": True}, True, {}),
    ],
)
def test_lstm(check, parts, normalized, fields):
    graph = new_graph()
    leading = (STEPS, BATCH) if fields.get("time_major") else (BATCH, STEPS)
    operands = [graph.input(rand(*leading, FEATURES)), *lstm_weights(**parts)]
    operands += lstm_states(graph, parts.get("width", CELLS))
    if normalized:
        gains = [rand(CELLS, seed=50 + gate) for gate in range(4)]
        operands += [None if parts.get("coupled") else gains[0], *gains[1:]]
    fields = fields | {"options": "UnidirectionalSequenceLSTM", "fused_activation_function": TANH}
    check_runs(check, graph.give(graph.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, **fields)))


def test_one_step_of_an_lstm(check):
    graph = new_graph()
    operands = [graph.input(rand(BATCH, FEATURES)), *lstm_weights(), *lstm_states(graph)]
    graph.give(graph.op("LSTM", *operands, options="LSTM", fused_activation_function=TANH))
    check_runs(check, graph)


@pytest.mark.parametrize("merged", [False, True])
def test_bidirectional_lstm(check, merged):
    graph = new_graph()
    operands = [graph.input(rand(STEPS, BATCH, FEATURES)), *lstm_weights(), *lstm_weights(seed=1)]
    operands += [*lstm_states(graph), *lstm_states(graph), *[None] * 9]
    fields = {"options": "BidirectionalSequenceLSTM", "fused_activation_function": TANH}
    fields |= {"merge_outputs": merged, "gives": [np.float32] * (2 - merged)}
    check_runs(check, graph.give(graph.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, **fields)))


def rnn_operands(graph, seed=0):
    weights = [rand(CELLS, size, seed=seed) for size in (FEATURES, CELLS)]
    return [*weights, rand(CELLS, seed=seed), graph.variable(np.float32, BATCH, CELLS)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RNN", "RNN"),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNN"),
        ("BIDIRECTIONAL_SEQUENCE_RNN", "BidirectionalSequenceRNN"),
    ],
)
def test_simple_rnn(check, name, options):
    graph = new_graph()
    x = rand(BATCH, FEATURES) if name == "RNN" else rand(BATCH, STEPS, FEATURES)
    operands, gives = [graph.input(x), *rnn_operands(graph)], [np.float32]
    if name.startswith("BI"):
        operands, gives = [*operands, *rnn_operands(graph, 1), None, None, None], gives * 2
    fields = {"options": options, "fused_activation_function": TANH, "gives": gives}
    check_runs(check, graph.give(graph.op(name, *operands, **fields)))


def test_svdf(check):
    graph = new_graph()
    operands = graph.input(rand(BATCH, FEATURES)), rand(6, FEATURES), rand(6, STEPS), rand(3)
    fields = {"options": "SVDF", "rank": 2, "fused_activation_function": RELU}
    graph.give(graph.op("SVDF", *operands, graph.variable(np.float32, BATCH, 6 * STEPS), **fields))
    check_runs(check, graph)


def handle(graph):
    return graph.op("VAR_HANDLE", options="VarHandle", shared_name="total", gives="resource")


def add_to_total(graph, x):
    total = handle(graph)
    more = graph.op("ADD", graph.op("READ_VARIABLE", total), x, options="Add")
    graph.op("ASSIGN_VARIABLE", total, more, gives=[])


def with_total():
    graph = new_graph()
    first = graph.subgraph()
    first.op("ASSIGN_VARIABLE", handle(first), rand(3), gives=[])
    graph.op("CALL_ONCE", options="CallOnce", init_subgraph_index=first.number, gives=[])
    return graph


def test_a_resource_variable(check):
    graph = with_total()
    add_to_total(graph, graph.input(rand(3, seed=1)))
    check_runs(check, graph.give(graph.op("READ_VARIABLE", handle(graph))))


def counted_loop(graph, step):
    """Runs step(body, x) while a counter is below an input."""
    cond, body = graph.subgraph(), graph.subgraph()
    examples = np.int32(0), np.int32(3), rand(3, seed=1)
    count, limit, _ = map(cond.input, examples)
    cond.give(cond.op("LESS", count, limit, gives=bool))
    count, limit, x = map(body.input, examples)
    body.give(
        body.op("ADD", count, np.int32(1), options="Add", gives=np.int32), limit, step(body, x)
    )
    fields = {"cond_subgraph_index": cond.number, "body_subgraph_index": body.number}
    start = examples[0], graph.input(examples[1]), graph.input(examples[2])
    return graph.op("WHILE", *start, options="While", gives=[np.int32] * 2 + [np.float32], **fields)


def test_a_branch_inside_a_loop(check):
    def step(body, x):
        yes, no = body.subgraph(), body.subgraph()
        yes.give(yes.op("SUB", yes.input(rand(3)), np.float32(1.5), options="Sub"))
        no.give(no.op("COS", no.input(rand(3))))
        total = body.op("SUM", x, i32(0), options="Reducer")
        condition = body.op("GREATER", total, np.float32(0), gives=bool)
        fields = {"then_subgraph_index": yes.number, "else_subgraph_index": no.number}
        return body.op("IF", condition, x, options="If", **fields)

    graph = new_graph()
    graph.give(counted_loop(graph, step)[2])
    feeds = [graph.feed | {"t0": np.array(count, np.int32)} for count in (0, 1, 8)]
    assert check(graph, *feeds).compile_count == 1


def places_of(graph, mask):
    """A scalar, if one element of the mask is true."""
    found = graph.op("WHERE", mask, gives=np.int64)
    return graph.op("SQUEEZE", found, options="Squeeze", gives=np.int64)


@pytest.mark.parametrize("squeezes", [False, True])
def test_branches_that_differ_in_rank(check, squeezes):
    graph = new_graph()
    yes, no = graph.subgraph(), graph.subgraph()
    x = yes.input(rand(3))
    if squeezes:
        rows = places_of(yes, yes.op("GREATER", x, np.float32(0), gives=bool))
        x = yes.op("GATHER", x, rows, options="Gather")
    yes.give(yes.op("NEG", x))
    no.give(no.op("SUM", no.input(rand(3)), i32(0), options="Reducer"))
    x = graph.input(np.float32([1, 2, 3]))
    condition = graph.op("GREATER", graph.op("SUM", x, i32(0), options="Reducer"), np.float32(0),
                         gives=bool)  # fmt: skip
    fields = {"then_subgraph_index": yes.number, "else_subgraph_index": no.number}
    model = check.compile(graph.give(graph.op("IF", condition, x, options="If", **fields)))
    for x in np.float32([[1, 2, 3], [5, -1, -1], [-1, -2, 1], [4, -1, 2]]):
        kept = x[x > 0].squeeze() if squeezes else x
        assert_close(model.run({"t0": x}), [-kept if x.sum() > 0 else x.sum()])
    assert model.compile_count == 1


def test_a_variable_is_not_assigned_once_for_each_rank(check):
    graph = new_graph()
    rows = places_of(graph, graph.input(np.ones(3, bool)))
    picked = graph.op("GATHER", rand(3), rows, options="Gather")
    graph.op("ASSIGN_VARIABLE", handle(graph), picked, gives=[])
    model = check.compile(graph.give(graph.op("READ_VARIABLE", handle(graph))))
    for count in 0, 2, 3:
        assert_close(model.run({"t0": np.arange(3) < count}), [rand(3)[:count]])
    with pytest.raises(graphkiln.Error, match="sizes that depend on data are supported here only"):
        model.run({"t0": np.arange(3) < 1})


def test_a_loop_whose_only_effect_is_on_a_variable(check):
    def step(body, x):
        add_to_total(body, x)
        return x

    graph = with_total()
    counted_loop(graph, step)
    check_runs(check, graph.give(total := graph.op("READ_VARIABLE", handle(graph))))
    graph.table.tensors[total].name = "total"  # As the variable is called.
    session = check.compile(graph, outputs=["total"]).session()
    assert_close(session.run(graph.feed), [rand(3) + 3 * rand(3, seed=1)])


def test_a_composite_is_its_decomposition(check):
    graph = new_graph()
    inner = graph.subgraph()
    inner.give(inner.op("SIN", inner.input(rand(3))))
    fields = {"name": "odml.anything", "decomposition_subgraph_index": inner.number}
    x = graph.input(rand(3))
    graph.give(graph.op("STABLEHLO_COMPOSITE", x, options="StableHLOComposite", **fields))
    assert_close(check.compile(graph).run(graph.feed), [np.sin(rand(3))])


def test_a_variable_without_a_first_value_is_refused(check):
    graph = new_graph()
    graph.give(graph.op("READ_VARIABLE", handle(graph)))
    with pytest.raises(graphkiln.Error, match='the variable "total" has no first value'):
        check.compile(graph)
