"""All benchmarks by name, and choosing among them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes import benchmarks as amplitude_benchmarks
from fieldwright.benchmarks.host import HOST_COSTS
from fieldwright.benchmarks.jobs import JOBS, time_job
from fieldwright.lattice import benchmarks as lattice_benchmarks
from fieldwright.lattice.fermions import benchmarks as fermion_benchmarks
from fieldwright.profiling import bench as timing
from fieldwright.relativity import benchmarks as relativity_benchmarks

_KERNELS: dict[str, timing.SetUp] = {
    **timing.BENCHMARKS,
    **lattice_benchmarks.BENCHMARKS,
    **fermion_benchmarks.BENCHMARKS,
    **amplitude_benchmarks.BENCHMARKS,
    **relativity_benchmarks.BENCHMARKS,
}
_ALL = [*_KERNELS, *HOST_COSTS, *JOBS]


def select(names: Sequence[str]) -> list[str]:
    """The benchmarks that these names or parts of names stand for, or else all of kernels."""
    chosen = set()
    for name in names:
        if name in _ALL:
            matches = [name]
        elif name.startswith("job"):
            matches = [job for job in JOBS if job.startswith(name)]
        else:
            matches = [known for known in _KERNELS if name in known]
        if not matches:
            raise fw.FieldwrightError(f"no benchmark {name!r}; choose from {', '.join(_ALL)}")
        chosen.update(matches)
    return [name for name in _ALL if name in chosen] if names else list(_KERNELS)


def time_each(
    names: Sequence[str],
    backend: fw.Backend,
    shape: Sequence[int] | None,
    precision: str,
    trajectories: int | None,
    out: Path | None,
) -> Iterator[dict[str, Any]]:
    """Time the benchmarks one by one. A job that fails does not keep the others from running."""
    failures = []
    for name in names:
        if name in JOBS:
            try:
                yield from time_job(name, backend, shape, trajectories, out)
            except fw.FieldwrightError as error:
                failures.append(f"benchmark {name}: {error}")
        else:
            with fw.use(backend):
                result = _time_in_this_process(name, shape, precision)
            yield result
    if failures:
        raise fw.FieldwrightError("; ".join(failures))


def _time_in_this_process(name: str, shape: Sequence[int] | None, precision: str) -> dict[str, Any]:
    if name in HOST_COSTS:
        return HOST_COSTS[name]()
    shape = shape or [fw.current_backend().benchmark_extent] * 4
    lattice = fw.Lattice(timing.FIXED_SHAPES.get(name, shape))
    if name in relativity_benchmarks.BENCHMARKS:
        precision = "double"  # Black holes are evolved in no other.
    return timing.time_benchmark(name, _KERNELS[name], lattice, precision)
