"""The memory bandwidth and peak arithmetic rate of a back end, as its own kernels reach them.

They are the ceilings of the roofline model of Williams, Waterman and Patterson, CACM 52 (2009) 65.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from fieldwright.backends.base import Cache, Device
from fieldwright.fields.decorator import kernel
from fieldwright.fields.field import Field
from fieldwright.fields.random import Random
from fieldwright.geometry.domains import Lattice
from fieldwright.ir.control import fold
from fieldwright.launch.recording import record
from fieldwright.launch.timing import Region, compiling_ahead, timed
from fieldwright.profiling.best_rates import Work, best_rates

#: Enough independent chains to hide the latency of a multiply-add, and few enough for AVX2.
_CHAINS = 12


@kernel
def fill_with_noise(x: Any, field: Any, random: Any) -> None:
    for k, noise in enumerate(random.uniform(field.indices[0])):
        field[k, x] = noise


@kernel
def stream_memory(x: Any, field: Any, factor: float) -> None:
    for k in range(field.indices[0]):
        field[k, x] *= factor


@kernel
def sweep_cache(x: Any, field: Any, factor: float, repeats: int) -> None:
    def scale(row: Any, _: Any) -> int:
        for k in range(field.indices[1]):
            field[row, k, x] *= factor
        return 0

    fold(repeats, lambda *_: fold(field.indices[0], scale, 0), 0)


@kernel
def multiply_add(x: Any, field: Any, factor: float, repeats: int) -> None:
    def step(_: Any, chains: Any) -> Any:
        for _ in range(4):
            chains = [value * factor + factor for value in chains]
        return chains

    for k, value in enumerate(fold(repeats, step, [field[k, x] for k in range(_CHAINS)])):
        field[k, x] = value


def kernel_seconds(launch: Callable[[], Any]) -> float:
    """The time that the kernels of one call take on their device. No profile sees them."""
    region = Region()
    with timed(region):
        launch()
    return sum(t.seconds for inner in region.descendants() for t in inner.kernels.values())


class _Trial(NamedTuple):
    """Some launches, and the bytes that they move or the operations that they do."""

    launch: Callable[[], Any]
    amount: float

    def rate(self) -> float:
        """The best of six tries, in GB/s or GFlop/s."""
        return self.amount / min(kernel_seconds(self.launch) for _ in range(6)) / 1e9


def _noise(backend: Device, sites: int, indices: int, precision: str) -> Field:
    field = Field(Lattice([sites], ranks=1), indices=indices, precision=precision, backend=backend)
    fill_with_noise(field.lattice, field, Random(0, backend=backend))
    return field


def _memory_trial(backend: Device, stream_bytes: int) -> _Trial:
    field = _noise(backend, stream_bytes // 2048 * 64, 4, "double")
    bound = stream_memory.bind(field.lattice, field, -1.0)
    return _Trial(bound, bound.bytes)


def _arithmetic_trial(backend: Device, precision: str) -> _Trial:
    field = _noise(backend, backend.streaming_bytes // 1024, _CHAINS, precision)
    bound = multiply_add.bind(field.lattice, field, 0.5, 64)
    return _Trial(bound, bound.flops)


def _cache_trial(backend: Device, cache: Cache) -> _Trial:
    """Sweeps over a quarter of a cache. One that each core has is measured on a single core."""
    lanes, size = backend.width("f64"), min(cache.bytes, backend.streaming_bytes) // 4
    # One task sweeps a private cache again and again, and many launches share a common one.
    sites, repeats = (lanes, 2**24 // size) if cache.is_private else (size // 8192 * 64, 1)
    field = Field(Lattice([sites], ranks=1), indices=(size // (128 * sites), 16), backend=backend)
    with record() as sweeps:
        for _ in range(8):
            sweep_cache(field.lattice, field, -1.0, repeats)
    traffic = 8 * repeats * 2 * 8 * sites * math.prod(field.indices)
    return _Trial(sweeps, traffic * (backend.threads if cache.is_private else 1))


def compile_trials(backend: Device) -> None:
    """Bind the kernels with which a node without a compiler measures its ceilings."""
    _memory_trial(backend, backend.streaming_bytes)
    for precision in "double", "single":
        _arithmetic_trial(backend, precision)


def _measure(backend: Device, stream_bytes: int) -> dict[str, Any]:
    with compiling_ahead():  # All kernels compile at once, and none while another is timed.
        memory = _memory_trial(backend, stream_bytes)
        # These kernels depend on the sizes of the caches, so no other node can compile them.
        known = backend.caches() if backend.can_compile else []
        caches = {cache.name: _cache_trial(backend, cache) for cache in known}
        peaks = {name: _arithmetic_trial(backend, name) for name in ("double", "single")}
    for trial in memory, *caches.values(), *peaks.values():
        trial.launch()
    return {
        "bandwidth_gb_s": memory.rate(),
        "cache_gb_s": {name: trial.rate() for name, trial in caches.items()},
        "peak_gflops": {precision: trial.rate() for precision, trial in peaks.items()},
    }


def ceilings(
    backend: Device,
    work: Iterable[Work] = (),
    measure_again: bool = False,
    in_a_hurry: bool = False,
) -> dict[str, Any]:
    """The `bandwidth_gb_s`, `cache_gb_s` and `peak_gflops` for a roofline of `work`.

    They come from the cache, unless `best_rates` finds a reason to measure them.
    """

    def measure() -> dict[str, Any]:
        # A run keeps to a small field for the sake of its memory; asked outright, we go larger.
        with timed(Region()):
            return _measure(backend, backend.streaming_bytes * (4 if measure_again else 1))

    return best_rates(backend, measure, work, forget=measure_again, in_a_hurry=in_a_hurry)


def rates(limits: dict[str, Any], work: Work) -> dict[str, float]:
    """The speeds of some work, and its least possible time as a fraction of the time taken."""
    flops, traffic, nanoseconds = work.flops, work.bytes, max(work.seconds * 1e9, 1.0)
    floor = max(flops / limits["peak_gflops"][work.precision], traffic / limits["bandwidth_gb_s"])
    return {
        "gflops": flops / nanoseconds,
        "gb_s": traffic / nanoseconds,
        "intensity": flops / traffic if traffic else 0.0,
        "roofline_fraction": floor / nanoseconds,
    }
