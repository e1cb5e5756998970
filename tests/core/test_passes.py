"""The passes do their jobs, and the verifier refuses a graph that is broken in any one way."""

import gc
from typing import get_args

import pytest

import fieldwright as fw
from fieldwright.ir import passes
from fieldwright.ir.graph import LANE, TASK, Access, Graph, Memory, Op, all_nodes
from fieldwright.ir.memory import load, store
from fieldwright.ir.operations import OPERATIONS
from fieldwright.ir.values import cast, emit, parameter
from fieldwright.ir.verifier import MalformedGraph, verify


@fw.function
def square(y):
    return y * y


def traced(formula):
    """The graph that reads a pair of numbers and writes `formula` of them, and its leaf `copy`."""
    source, target = (Memory(name, "field", "f64", 2) for name in ("source", "target"))
    with Graph("example", "f64", ("example.py", 1)).tracing() as graph:
        graph.memories += [source, target]
        copy = emit("copy", "i32", depends=TASK)
        store(Access(target), formula(*load(Access(source), 0), copy), copy)
    return graph, copy


def finished(formula):
    graph, _ = traced(formula)
    passes.finish(graph)
    return graph


def with_everything(a, b, copy):
    power = fw.fold(3, lambda _, y: fw.sqrt(y) * a, cast(copy, "f64"))
    return a * b + square(b), power


def operations(graph):
    return [node.op for node in all_nodes(graph.root)]


def first(graph, op):
    return next(node for node in all_nodes(graph.root) if node.op == op)


def test_the_table_specifies_each_operation():
    assert sorted(OPERATIONS) == sorted(get_args(Op))


def test_dead_code_goes_and_numbers_are_read_when_they_are_needed():
    def formula(a, b, _):
        fw.sqrt(a) * parameter("unused", "f64")
        return fw.exp(b), a

    graph = finished(formula)
    assert operations(graph) == ["load", "part", "math", "cast", "part", "store"]
    assert not graph.parameters


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a, b, _: (a * b + a, a), ["fma"]),
        (lambda a, b, _: (a * b - a, a), ["fms"]),
        (lambda a, b, _: (a - a * b, a), ["fnma"]),
        (lambda a, b, _: (a * a - b * b, a), ["mul", "fnma"]),
        (lambda a, b, _: (a * b + a, a * b), ["mul", "add"]),
    ],
)
def test_a_sum_absorbs_a_product_that_has_no_other_use(formula, expected):
    others = "load", "part", "cast", "store"
    assert [op for op in operations(finished(formula)) if op not in others] == expected


def test_copies_share_what_does_not_depend_on_them():
    graph, copy = traced(with_everything)
    passes.finish(graph)
    assert passes.can_jam(graph)
    passes.jam(graph, copy, 3)
    counts = [operations(graph).count(op) for op in ("load", "call", "loop", "math", "store")]
    assert counts == [1, 1, 1, 3, 3]


def change(op, /, **slots):
    def damage(graph):
        for slot, value in slots.items():
            setattr(first(graph, op), slot, value(graph) if callable(value) else value)

    return damage


def change_carry(**slots):
    def damage(graph):
        for slot, op in slots.items():
            setattr(first(graph, "loop").loop.carries[0], slot, first(graph, op))

    return damage


def arguments(*ops):
    return lambda graph: tuple(first(graph, op) for op in ops)


def use_the_variable_after_its_loop(graph):
    node = first(graph, "store")
    node.args = (*node.args[:-1], first(graph, "result").carry.variable)


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (change("fma", op="fmaa"), "is no operation"),
        (change("fma", dtype="f32"), "has the types `f64 f64 f64 -> f32`"),
        (change("fma", args=arguments("part", "part")), "has the types"),
        (change("math", attr=None), "has the wrong attribute"),
        (change("fma", depends=0), "varies less than its arguments"),
        (change("fma", block=lambda graph: first(graph, "math").block), "is out of place"),
        (lambda graph: graph.root.nodes.append(first(graph, "fma")), "is out of place"),
        (lambda graph: graph.root.nodes.reverse(), "is used where it is not defined"),
        (lambda graph: graph.root.nodes.pop(0), "load is used where"),
        (lambda graph: graph.results.append(first(graph, "math")), "math is used where"),
        (use_the_variable_after_its_loop, "carry is used where"),
        (change("part", attr=2), "is not in its source"),
        (change("part", dtype="f32"), "is not in its source"),
        (change("call", args=arguments("part")), "has wrong arguments"),
        (change("store", args=lambda graph: first(graph, "store").args[:-1]), "does not fit"),
        (change("loop", args=()), "has only a count or a counter"),
        (change("result", args=arguments("load"), depends=LANE), "is not its loop's"),
        (change_carry(start="math"), "math is used where"),
        (change_carry(update="load"), "changes its type"),
    ],
)
def test_a_broken_graph_is_refused(damage, problem):
    graph = finished(with_everything)
    verify(graph)
    damage(graph)
    with pytest.raises(MalformedGraph, match=problem):
        verify(graph)


@pytest.mark.parametrize("when", ["before", "after"])
def test_the_pipeline_is_verified_at_both_ends(monkeypatch, when):
    monkeypatch.setenv("FIELDWRIGHT_VERIFY", "1")
    graph, _ = traced(with_everything)
    if when == "before":
        change("math", attr=None)(graph)
        monkeypatch.setattr(passes, "PIPELINE", [change("math", attr="sqrt")])
    else:
        monkeypatch.setattr(passes, "PIPELINE", [change("math", attr=None)])
    with pytest.raises(MalformedGraph, match=r"test_passes.py:\d+: v\d+ = math"):
        passes.finish(graph)


@pytest.mark.parametrize("was_enabled", [True, False])
def test_a_failed_trace_leaves_the_garbage_collector_as_it_was(was_enabled):
    if not was_enabled:
        gc.disable()
    try:
        with pytest.raises(fw.KernelError):
            traced(lambda a, b, _: max(a, b))
        assert gc.isenabled() == was_enabled
    finally:
        gc.enable()
