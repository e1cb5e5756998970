"""What Python costs before any kernel runs: a plain call, and starting the command."""

import statistics
import time
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.benchmarks.jobs import run_command

#: A batch is short enough for a GPU's queue, so that the host never waits within it.
_BATCHES, _CALLS = 25, 200


@fw.kernel
def add_multiple(x: fw.Site, y: Any, a: float, v: Any) -> None:
    y[x] += a * v[x]


def _plain_call() -> dict[str, Any]:
    """The host's time for a call with a new number, also in additions of tiny NumPy arrays.

    Batches of calls and of additions alternate, so that a busy machine slows both alike.
    """
    backend, lattice = fw.current_backend(), fw.Lattice((2, 2, 2, 2), ranks=1)
    y, v = fw.Field(lattice), fw.Field(lattice).assign(np.ones(lattice.shape))
    tiny = np.ones(4)
    factors = np.arange(1.0, 1 + _BATCHES * _CALLS).reshape(_BATCHES, _CALLS)
    calls, additions = [], []
    for batch in factors.tolist():
        backend.synchronise()
        start = time.perf_counter()
        for a in batch:
            add_multiple(lattice, y, a, v)
        middle = time.perf_counter()
        for _ in batch:
            tiny + tiny
        additions.append((time.perf_counter() - middle) / _CALLS)
        calls.append((middle - start) / _CALLS)
    if (y.to_numpy() != factors.sum()).any():
        raise fw.FieldwrightError("benchmark call computed a wrong result")
    seconds = statistics.median(calls)
    return {
        "name": "call",
        "backend": backend.name,
        "size": "2x2x2x2",
        "seconds": seconds,
        "microseconds": 1e6 * seconds,
        "numpy_additions": seconds / statistics.median(additions),
    }


def _help() -> dict[str, Any]:
    """The time of `fieldwright --help`, from the start of Python to its end."""
    runs = [run_command("--help") for _ in range(5)]
    if not all("Usage: fieldwright" in printed for _, printed in runs):
        raise fw.FieldwrightError("benchmark help printed no help")
    return {"name": "help", "seconds": statistics.median(seconds for seconds, _ in runs)}


HOST_COSTS = {"call": _plain_call, "help": _help}
