"""What this machine can run, and how fast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.commands.configurations import extents_of


def bench(
    names: Sequence[str] = (),
    *,
    shape: str | None = None,
    precision: str = "double",
    trajectories: int | None = None,
    out: str | Path | None = None,
) -> Iterator[dict[str, Any]]:
    """Time benchmarks on the current back end, and check what they computed.

    Args:
        names: The names of benchmarks, or parts of those of kernels. Without any, all of kernels
            run. `call`, `assign`, `to_numpy`, `help` and the whole jobs run only by name, and
            `job` names all jobs.
        shape: The lattice, such as "16x16x16x16". By default it suits the back end or the job.
        precision: "double" or "single", for the benchmarks of kernels.
        trajectories: How many the warm run of a job does, in place of its default.
        out: A folder that keeps the runs of jobs. The pion's configuration is reused from there.

    Returns:
        An iterator over the results, each with at least `name` and `seconds`. A job gives two, of
        which `cache` is "cold" and "warm". Each is timed when it is taken from the iterator, on
        the back end that was current at this call.
    """
    from fieldwright.benchmarks import catalogue

    if trajectories is not None and trajectories < 1:
        raise fw.FieldwrightError(f"a job takes at least one trajectory, not {trajectories}")
    chosen, extents = catalogue.select(names), extents_of(shape or None)
    folder = Path(out) if out else None
    return catalogue.time_each(
        chosen, fw.current_backend(), extents, precision, trajectories, folder
    )


def doctor(backend: str = "auto", threads: int | None = None) -> dict[str, Any]:
    """Find out which back ends work here, and measure their limits afresh.

    Args:
        backend: The name of one back end, or "auto" for all.
        threads: The number of CPU threads. By default it is OMP_NUM_THREADS, or all cores.

    Returns:
        The software's `versions`, the folder of the `cache`, and under `backends` each one's
        device, bandwidth and peak rates, or the `reason` why it is not `available`. `checks` has
        a sentence or two on the cache, the compilers and the GPUs, with what to do about a fault.
    """
    from fieldwright.backends.cache import cache_folder
    from fieldwright.backends.diagnosis import diagnosis, in_words
    from fieldwright.backends.registry import BACKENDS, get_backend
    from fieldwright.profiling.profile import versions
    from fieldwright.profiling.roofline import ceilings

    found = []
    for name in BACKENDS if backend == "auto" else [backend]:
        try:
            device = get_backend(name, threads)
            limits = ceilings(device, measure_again=True)
            found.append({"name": name, "available": True, **device.describe(), **limits})
        except Exception as error:  # A broken driver or library is what this is asked about.
            found.append({"name": name, "available": False, "reason": in_words(error)})
    report = {"versions": versions(), "cache": str(cache_folder())}
    return report | {"backends": found, "checks": diagnosis()}
