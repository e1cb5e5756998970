"""Importing AMSS-NCKU's inputs, and series of runs of black holes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright.commands.simulations import Source, amss_tables, read_simulation, run
from fieldwright.files import toml_text


def import_amss_input(path: str | Path, out: str | Path, *, overwrite: bool = False) -> None:
    """Write the TOML input that does what an input of AMSS-NCKU does.

    Args:
        path: Its input.par, or its AMSS_NCKU_Input.py, which is read and never run.
        out: The file to write.
        overwrite: Whether that may replace a file.
    """
    from fieldwright.relativity.inputs import BlackHoleInput

    tables = {"format": 1} | amss_tables(path)
    with suppress(fw.FieldwrightError):  # An input that cannot run can still be mended as TOML.
        if BlackHoleInput.from_dict(tables, Path(path)).timing:
            tables["timing"] = True
    with fw.atomic_write(out, overwrite=overwrite) as file:
        file.write(toml_text(tables).encode())


def _series_of_black_holes(
    source: Source, out: str | Path, overrides: Sequence[str], resume: bool
) -> tuple[Any, Any]:
    """The checked input of a series of runs, and the folder in which they run."""
    from fieldwright.relativity.studies.series import Series

    _, settings = read_simulation(source, overrides)
    if settings.simulation != "black_holes":
        raise fw.FieldwrightError('this needs an input with simulation = "black_holes"')
    return settings, Series(out, lambda tables, to, again: run(tables, to, resume=again), resume)


def converge(
    source: Source,
    out: str | Path,
    *,
    cells: Sequence[int] | None = None,
    overrides: Sequence[str] = (),
    resume: bool = False,
) -> dict[str, Any]:
    """Run black holes at three resolutions with the same boxes, and estimate the error.

    Args:
        source: An input, as for `run`.
        out: The folder for the three runs. It must be new or empty, unless `resume` is given.
        cells: Three rising values of `grid.cells`. The default is the input's and two coarser
            ones, or finer ones where those cannot run.
        overrides: Changes to the keys of a file, such as "end_time=300".
        resume: Whether to continue the runs that the folder holds.

    Returns:
        The content of convergence.json, with the `order` and the finest run's `phase_error`.
    """
    from fieldwright.relativity.studies import convergence

    return convergence.converge(*_series_of_black_holes(source, out, overrides, resume), cells)


def reduce_eccentricity(
    source: Source,
    out: str | Path,
    *,
    tolerance: float = 1e-3,
    iterations: int = 2,
    overrides: Sequence[str] = (),
    resume: bool = False,
) -> dict[str, Any]:
    """Find the momenta that make a binary's orbit round, by evolving its first orbits.

    Args:
        source: An input with `[binary]`, as for `run`.
        out: The folder for the runs, and for input.toml with the best momenta.
        tolerance: The eccentricity below which it stops.
        iterations: How often the momenta are corrected at most.
        overrides: Changes to the keys of a file, such as "accuracy=low".
        resume: Whether to continue the runs that the folder holds.

    Returns:
        The content of eccentricity.json, with the best `momenta` and their `eccentricity`.
    """
    from fieldwright.relativity.studies import circular_orbit

    settings, series = _series_of_black_holes(source, out, overrides, resume)
    return circular_orbit.reduce_eccentricity(settings, series, tolerance, iterations)
