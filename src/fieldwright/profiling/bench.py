"""Timing a benchmark, and the benchmarks of the core itself."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fieldwright.algebra.element import COMPLEX
from fieldwright.backends.registry import current_backend
from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.fields.decorator import kernel
from fieldwright.fields.field import Field
from fieldwright.fields.random import Random
from fieldwright.geometry.domains import Lattice
from fieldwright.launch.timing import Region, timed
from fieldwright.profiling.best_rates import Work
from fieldwright.profiling.roofline import ceilings, fill_with_noise, rates
from fieldwright.tuning.choices import Choices, following

#: A function of a lattice and a precision that prepares a benchmark. It returns the fields of
#: `_Benchmark` as a tuple, of which the last two are optional.
SetUp = Callable[[Lattice, str], tuple[Any, ...]]

_TOLERANCE = {"double": 1e-7, "single": 1e-2}
_BATCHES = 5
_BATCH_SECONDS = 0.1


class _Benchmark(NamedTuple):
    work: Callable[[], Any]
    #: It gives the relative error of the output after a number of calls.
    error_after: Callable[[int], float]
    #: How many units, such as right-hand sides, the work does. The time is given for one.
    units: int = 1
    #: The size, if that is not the lattice's.
    size: str = ""


@kernel
def axpy(x: Any, y: Any, a: float, v: Any) -> None:
    for k in range(y.indices[0]):
        y[k, x] += a * v[k, x]


def _axpy(lattice: Lattice, precision: str) -> Any:
    v = Field(lattice, indices=24, precision=precision)
    fill_with_noise(lattice, v, Random(1))
    y = v.like()

    def error(calls: int) -> float:
        pieces = ((y.read_sites(*piece), v.read_sites(*piece)) for piece in v.pieces())
        return max(float(np.abs(got / (0.5 * calls) - want).max()) for got, want in pieces)

    return axpy.bind(lattice, y, 0.5, v), error


@kernel
def laplacian(x: Any, out: Any, f: Any) -> None:
    out[x] = sum(f[x + mu] + f[x - mu] - 2 * f[x] for mu in x.directions)


def _stencil(lattice: Lattice, precision: str) -> Any:
    """The Laplacian of a complex field. The time is for one site."""
    values = np.random.default_rng(0).normal(size=(*lattice.shape, 2)) @ [1, 1j]
    f = Field(lattice, COMPLEX, precision=precision).assign(values)
    out, axes = f.like(), range(values.ndim)

    def error(calls: int) -> float:
        shifted = (np.roll(values, step, axis) - values for axis in axes for step in (1, -1))
        return float(np.abs(out.to_numpy() - sum(shifted)).max())

    return laplacian.bind(lattice, out, f), error, lattice.volume


#: "launch" is the same kernel on so few sites that only the cost of launching it is left.
BENCHMARKS: dict[str, SetUp] = {
    "axpy": _axpy,
    "launch": _axpy,
    "stencil_even_extents": _stencil,
    "stencil_odd_extents": _stencil,
}
FIXED_SHAPES = {
    "launch": (2, 2, 2, 2),
    "stencil_even_extents": (64, 48, 48),
    "stencil_odd_extents": (61, 45, 51),
}


def time_benchmark(name: str, set_up: SetUp, lattice: Lattice, precision: str) -> dict[str, Any]:
    """Give the median wall time of five warmed-up batches, and check the output afterwards."""
    backend, region = current_backend(), Region()

    def batch(calls: int) -> float:
        begin = time.perf_counter()
        for _ in range(calls):
            work()
        backend.synchronise()
        return (time.perf_counter() - begin) / calls

    # A kernel is timed as a long job would run it, so it is tuned at once.
    with following(Choices(patience=0)), timed(Region()):
        work, error_after, units, size = _Benchmark(*set_up(lattice, precision))
        batch(1)
        calls = min(2000, max(1, round(_BATCH_SECONDS / max(world.gather(batch(1))))))
        with timed(region):
            times = [batch(calls) for _ in range(_BATCHES)]
        error = error_after(2 + _BATCHES * calls)
    if not error <= _TOLERANCE[precision]:
        raise FieldwrightError(
            f"benchmark {name} computed a wrong result: relative error {error:.2g}"
        )
    launches = [
        (facts, t.calls) for inner in region.descendants() for facts, t in inner.kernels.items()
    ]
    seconds = max(world.gather(statistics.median(times)))
    flops = sum(facts.flops * n for facts, n in launches) / (_BATCHES * calls)
    traffic = sum(facts.bytes * n for facts, n in launches) / (_BATCHES * calls)
    done = Work(
        precision, flops, traffic, seconds, sum(n for _, n in launches) / (_BATCHES * calls)
    )
    on_gpu = [facts for facts, _ in launches if facts.registers is not None]
    return {
        "name": name,
        "backend": backend.name,
        "threads": backend.threads,
        "ranks": world.size,
        "precision": precision,
        "size": size or "x".join(map(str, lattice.shape)),
        "seconds": seconds / units,
        "units": units,
        "spread": (max(times) - min(times)) / seconds,
        **rates(ceilings(backend, [done]), done),
        "registers": max((facts.registers or 0 for facts in on_gpu), default=None),
        "local_bytes": max((facts.local_bytes or 0 for facts in on_gpu), default=None),
        "error": error,
    }
