"""Correlators and eigenvalues of quarks, and the analysis of a campaign."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fieldwright as fw
from fieldwright import runs
from fieldwright.commands.configurations import Shape, extents_of
from fieldwright.files import refuse_existing
from fieldwright.notebook import as_results

if TYPE_CHECKING:
    from fieldwright.lattice.simulations.meson_input import MesonInput


def _one_quark(
    path: str | Path, fermions: Mapping[str, Any], solver: Mapping[str, Any] | None, advice: str
) -> MesonInput:
    """The tables, checked as those of a meson input. Several masses are refused with `advice`."""
    from fieldwright.lattice.simulations.meson_input import MesonInput

    settings = MesonInput.from_dict(
        {"configurations": {"files": [str(path)]}, "fermions": fermions, "solver": solver or {}}
    )
    if len(settings.fermions.mass) != 1:
        raise fw.FieldwrightError(f"`fermions` takes one mass here; {advice}")
    return settings


@as_results
def pion(
    path: str | Path,
    fermions: Mapping[str, Any],
    solver: Mapping[str, Any] | None = None,
    *,
    group: str | None = None,
    shape: Shape = None,
    position: Sequence[int] | None = None,
) -> dict[str, Any]:
    """Compute the pion correlator from a point source.

    Args:
        path: The configuration, in any known format.
        fermions: The table `[fermions]` of a meson input, with one mass.
        solver: Its table `[solver]`.
        position: The source's x, y, z and t. By default it is the origin, or with open boundaries
            t = T / 4.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        The `correlator` by time since the source, its `position`, and the largest `iterations` and
        `true_residual` among its spins and colours. The solver took `setup_seconds` for any set-up,
        and `solve_seconds` for the rest.
    """
    from fieldwright import lattice
    from fieldwright.lattice.measurements.metered import MeteredSolver
    from fieldwright.lattice.measurements.sources import default_position
    from fieldwright.launch.timing import compiling_ahead

    settings = _one_quark(path, fermions, solver, "a `mesons` input takes several")
    with compiling_ahead():
        U = lattice.read_configuration(path, group, reunitarise=True, shape=extents_of(shape))
        D = settings.fermions.operator(U, settings.fermions.mass[0])
        metered = MeteredSolver(settings.solver.for_lattice(U.lattice, D.element.size // 2))
        position = default_position(U.lattice) if position is None else position
        found = lattice.meson_correlators(D, metered, position=position)
    return {
        "correlator": found.channels["pseudoscalar"].tolist(),
        "position": list(position),
        "true_residual": found.true_residual,
        **metered.figures(),
    }


@as_results
def hadrons(
    path: str | Path,
    fermions: Mapping[str, Any],
    solver: Mapping[str, Any] | None = None,
    *,
    strange: float | None = None,
    momentum: Sequence[int] = (0, 0, 0),
    position: Sequence[int] | None = None,
    group: str | None = None,
    shape: Shape = None,
) -> dict[str, Any]:
    """Compute the correlators of the lightest hadrons from a point source.

    Args:
        path: The configuration, in any known format.
        fermions: The table `[fermions]` of a meson input, with the light quarks' mass.
        solver: Its table `[solver]`.
        strange: The strange quark's mass, if there is to be a kaon.
        momentum: That of every hadron, in units of 2 pi / L.
        position: The source's x, y, z and t. By default it is the origin, or with open boundaries
            t = T / 4.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        Under `correlators`, the real parts by time since the source of those that these quarks
        have of `pion`, `kaon`, `rho`, `axial_pseudoscalar` and `nucleon`. Also the `position`,
        the `momentum`, and the solver's `iterations` and `true_residual`.
    """
    from fieldwright import lattice
    from fieldwright.lattice.measurements.light_hadrons import light_hadrons
    from fieldwright.lattice.measurements.plane_waves import checked_momentum
    from fieldwright.lattice.measurements.sources import default_position
    from fieldwright.launch.timing import compiling_ahead

    settings = _one_quark(path, fermions, solver, "give the kaon's other quark as `strange`")
    momentum, masses = checked_momentum(momentum), settings.fermions.mass
    with compiling_ahead():
        U = lattice.read_configuration(path, group, reunitarise=True, shape=extents_of(shape))
        masses = masses if strange is None else [*masses, strange]
        operators = [settings.fermions.operator(U, mass) for mass in masses]
        position = default_position(U.lattice) if position is None else position
        return light_hadrons(operators, settings.solver.for_lattice(U.lattice), position, momentum)


@as_results
def eigen(
    path: str | Path,
    fermions: Mapping[str, Any],
    count: int,
    *,
    even_odd: bool = False,
    tolerance: float | None = None,
    precision: str = "double",
    out: str | Path | None = None,
    overwrite: bool = False,
    group: str | None = None,
    shape: Shape = None,
) -> dict[str, Any]:
    """Find the lowest eigenvalues of D^H D on a stored configuration.

    Args:
        path: The configuration, in any known format.
        fermions: The table `[fermions]` of a meson input, with one mass.
        count: How many eigenvalues to find.
        even_odd: Whether to take the positive operator of an even-odd solve in place of D^H D.
        tolerance: As for `lattice.lowest_modes`.
        precision: That of the search and of the modes: "double" or "single".
        out: A file that gets the modes. Those of staggered quarks are always on the even sites.
        overwrite: Whether that may replace a file.
        group: The gauge group, such as "SU(3)". By default it is recognised from the links.
        shape: The lattice, such as "8x8x8x16", for an ILDG file that does not state it.

    Returns:
        The `eigenvalues`, rising, and the `residuals` that bound their errors.
    """
    from fieldwright import lattice
    from fieldwright.launch.timing import compiling_ahead
    from fieldwright.linalg.eigen.lowest import most_modes, require_count

    quarks = _one_quark(path, fermions, None, "each has eigenvalues of its own").fermions
    if out and not Path(out).parent.is_dir():
        raise fw.FieldwrightError(f"cannot write {out}: there is no such folder")
    refuse_existing(out, overwrite)
    with compiling_ahead():
        U = lattice.read_configuration(path, group, reunitarise=True, shape=extents_of(shape))
        D = quarks.operator(U, quarks.mass[0])
        # The staggered D^H D has the same spectrum on the even sites as on the odd ones.
        copies = 2 if quarks.is_staggered and not even_odd else 1
        A = D.schur() if quarks.is_staggered else (D.schur() if even_odd else D).normal()
        require_count(count, copies * most_modes(A))
        distinct = math.ceil(count / copies)
        modes = lattice.lowest_modes(A, distinct, tolerance=tolerance, precision=precision)
        if out:
            lattice.write_modes(modes, out, overwrite=overwrite)
    return {
        "eigenvalues": modes.values.repeat(copies)[:count].tolist(),
        "residuals": modes.residuals.repeat(copies)[:count].tolist(),
    }


@as_results
def analyse(
    path: str | Path,
    source: str | Path | None = None,
    *,
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Analyse what a campaign has measured so far. It needs no configuration and no solve.

    Args:
        path: The campaign's folder, or its file measurements.h5.
        source: An input to take the cuts, channels and fits from, if not the campaign's latest.
        overrides: Changes to its keys, such as "analysis.thermalise=200".
        out: A folder for results.json, the tables and the plots. Without it nothing is written.
        overwrite: Whether those may replace the files of an earlier analysis.

    Returns:
        What a campaign's results.json holds.

    Example:
        >>> found = commands.analyse("out/sp4", overrides=["analysis.fits.vector.first=10"])
        >>> found["spectrum"]["mesons/f-f/wall/vector"]["mass"]["mean"]
    """
    from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
    from fieldwright.lattice.simulations.spectroscopy.report import report_again
    from fieldwright.runs.inputs import overridden

    def settings(stored: dict[str, Any]) -> SpectroscopyInput:
        if source is None:
            return SpectroscopyInput.from_dict(overridden(stored, overrides))
        return SpectroscopyInput.from_dict(runs.read_input(source, overrides), Path(source))

    folder = None if out is None else Path(out)
    return fw.world.first(lambda: report_again(Path(path), settings, folder, overwrite))
