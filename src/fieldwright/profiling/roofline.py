"""The memory bandwidth and peak arithmetic rate of a back end, as its own kernels reach them."""

import json
from collections.abc import Callable
from typing import Any

from fieldwright.backends.base import Backend
from fieldwright.backends.cache import cached
from fieldwright.ir.control import fold
from fieldwright.layout.lattice import Lattice
from fieldwright.runtime.field import Field
from fieldwright.runtime.kernel import kernel
from fieldwright.runtime.random import Random
from fieldwright.runtime.timing import Region, timed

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


def _measure(backend: Backend, stream_bytes: int) -> dict[str, Any]:
    def rate(work: Any, amount: str, sites: int, indices: int, precision: str, *args: Any) -> float:
        field = Field(
            Lattice([sites], ranks=1), indices=indices, precision=precision, backend=backend
        )
        fill_with_noise(field.lattice, field, Random(0, backend=backend))
        bound = work.bind(field.lattice, field, *args)
        return float(getattr(bound, amount) / min(kernel_seconds(bound) for _ in range(6)) / 1e9)

    sites = backend._streaming_bytes // 1024
    return {
        "bandwidth_gb_s": rate(
            stream_memory, "bytes", stream_bytes // 2048 * 64, 4, "double", -1.0
        ),
        "peak_gflops": {
            precision: rate(multiply_add, "flops", sites, _CHAINS, precision, 0.5, 64)
            for precision in ("double", "single")
        },
    }


def ceilings(backend: Backend, measure_again: bool = False) -> dict[str, Any]:
    """`bandwidth_gb_s` and `peak_gflops`, measured once for each machine and number of threads."""

    def build() -> bytes:
        # A run keeps to a small field for the sake of its memory; asked outright, we go larger.
        with timed(Region()):
            size = backend._streaming_bytes * (4 if measure_again else 1)
            return json.dumps(_measure(backend, size)).encode()

    key = ["1", backend.name, json.dumps(backend.describe())]
    return json.loads(cached("ceilings", ".entry", key, build, refresh=measure_again)[1])  # type: ignore[no-any-return]


def rates(
    backend: Backend, precision: str, flops: float, traffic: float, seconds: float
) -> dict[str, float]:
    """Speeds, and the least possible time as a fraction of the time taken."""
    limits, nanoseconds = ceilings(backend), max(seconds * 1e9, 1.0)
    floor = max(flops / limits["peak_gflops"][precision], traffic / limits["bandwidth_gb_s"])
    return {
        "gflops": flops / nanoseconds,
        "gb_s": traffic / nanoseconds,
        "intensity": flops / traffic if traffic else 0.0,
        "roofline_fraction": floor / nanoseconds,
    }
