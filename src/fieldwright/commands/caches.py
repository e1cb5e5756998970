"""Filling the cache of kernels before a job, for nodes that have no compiler."""

from __future__ import annotations

import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.backends.cache import cache_folder
from fieldwright.commands.simulations import read_simulation


def _rehearsal(kind: str) -> Callable[[Any, Path], Any]:
    """The function that binds, in a short run, all kernels that this kind of input may need."""
    if kind == "events":
        from fieldwright.amplitudes.scripts.rehearsal import rehearse_events

        return rehearse_events
    if kind == "black_holes":
        from fieldwright.relativity.simulation.rehearsal import rehearse_evolution

        return rehearse_evolution
    from fieldwright.lattice.simulations import rehearsal

    if kind == "gauge":
        return rehearsal.rehearse_chain
    return rehearsal.rehearse_mesons if kind == "mesons" else rehearsal.rehearse_campaign


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Ranks may be on several nodes, and the cache is the one folder that they surely share."""
    parent = cache_folder() if fw.world.size > 1 else None
    folder = fw.world.first(lambda: tempfile.mkdtemp(prefix="fieldwright-compile-", dir=parent))
    try:
        yield Path(folder)
    finally:
        if fw.world.rank == 0:
            shutil.rmtree(folder, ignore_errors=True)


def compile_kernels(
    source: str | Path | Mapping[str, Any], *, cpu: str | None = None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Fill the cache with an input's kernels, so that its run needs no compiler.

    It makes a short run of the full size on the current back end, and keeps none of its files.
    Kernels that the whole run needs only later, as after a merger, are compiled too.

    Args:
        source: An input, as for `run`.
        cpu: The processor of the nodes that will run it, as the compiler names it, such as
            "znver3" or "skylake-avx512". By default it is this one.
        overrides: Changes to the keys of a file, such as "gauge.beta=6.0".

    Returns:
        The folder of the `cache`, the `backend` and its `compiler`, and for the cpu back end the
        `vector_bits` and the instructions that a processor `needs`.
    """
    from fieldwright.backends.build import finish_builds
    from fieldwright.backends.cpu.preparing import PreparingBackend
    from fieldwright.backends.registry import current_backend
    from fieldwright.launch.timing import compiling_ahead
    from fieldwright.profiling.roofline import compile_trials
    from fieldwright.runs.folder import rehearsing
    from fieldwright.runs.tunings import as_tuned

    settings, device = read_simulation(source, overrides)[1], current_backend()
    if device.name == "cpu":
        device = PreparingBackend(device.threads, cpu)
    elif cpu:
        raise fw.FieldwrightError(f"--cpu is for the cpu back end, and this is {device.name}")
    elif not device.binary_suffix:
        raise fw.FieldwrightError(f"the {device.name} back end compiles nothing")
    with fw.use(device), _scratch_folder() as folder, as_tuned(settings), rehearsing():
        # What a run so short warns of says nothing about the whole one.
        with warnings.catch_warnings(action="ignore"), compiling_ahead():
            _rehearsal(settings.simulation)(settings, folder)
        compile_trials(device)
        finish_builds()
    found = {"cache": str(cache_folder()), "backend": device.name}
    if isinstance(device, PreparingBackend):
        return found | device.publish()
    return found | {"compiler": device.describe().get("compiler")}
