"""Kernels compile on other threads while the program goes on, and no launch is lost."""

import threading

import pytest

import fieldwright as fw
from fieldwright.backends.build import Build
from fieldwright.launch.timing import compiling_ahead

LINE = fw.Lattice([16])


@pytest.fixture
def gate(compiled, monkeypatch, tmp_path):
    """An empty cache, and a compiler that waits until the gate is set."""
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path))
    is_open, compile_code = threading.Event(), compiled.compile

    def compile_later(code):
        assert is_open.wait(60)
        if code.symbol == "refused":
            raise fw.FieldwrightError("the compiler has failed")
        return compile_code(code)

    monkeypatch.setattr(compiled, "compile", compile_later)
    yield is_open
    is_open.set()


def new_kernels():
    def add(x, f, a):
        f[x] += a

    def scale(x, f, a):
        f[x] *= a

    return fw.kernel(add), fw.kernel(scale)


@pytest.mark.parametrize("end", ["array", "sum", "assignment", "replay", "thread"])
def test_launches_keep_their_order_whatever_needs_them(gate, compiled, end):
    (add, scale), f, a = new_kernels(), fw.Field(LINE), fw.Buffer().assign(3.0)
    by_buffer, seen = fw.kernel(lambda x, f, a: add.formula(x, f, a[...])), []
    with compiling_ahead():
        add(LINE, f, 1.0)
        scale(LINE, f, 2.0)
        by_buffer(LINE, f, a)
        with fw.record() as replay:
            scale(LINE, f, 1.0)
        assert len(compiled.backlog) == 3
        gate.set()
        {
            "array": f.to_numpy,
            "sum": lambda: seen.append(fw.kernel(lambda x, f: f[x])(LINE, f) / 16),
            "assignment": lambda: a.assign(100.0),
            "replay": replay,
            "thread": lambda: (own := threading.Thread(target=f.to_numpy)).start() or own.join(),
        }[end]()
        assert not compiled.backlog
    assert {*seen, *f.to_numpy()} == {5}


def test_a_recording_compiles_its_kernels_side_by_side(gate):
    (add, scale), f = new_kernels(), fw.Field(LINE)
    with fw.record() as replay:
        add(LINE, f, 1.0)
        scale(LINE, f, 2.0)
        gate.set()
    replay()
    assert set(f.to_numpy()) == {2}


def test_an_interrupt_while_waiting_loses_no_launch(gate, monkeypatch):
    def interrupted(build):
        raise KeyboardInterrupt

    (add, _), f = new_kernels(), fw.Field(LINE)
    with compiling_ahead():
        add(LINE, f, 1.0)
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(Build, "program", interrupted)
            f.to_numpy()
        gate.set()
    assert set(f.to_numpy()) == {1}


def test_the_compilers_error_reaches_the_program(gate):
    def refused(x, f):
        f[x] = 1

    with pytest.raises(fw.FieldwrightError, match="compiler has failed"), compiling_ahead():
        fw.kernel(refused)(LINE, fw.Field(LINE))
        gate.set()
