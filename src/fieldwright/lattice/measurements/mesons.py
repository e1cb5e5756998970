"""Quark propagators and meson correlators at zero momentum."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.gamma import GAMMA, GAMMA5
from fieldwright.lattice.measurements.sources import point_source, random_source, wall_source
from fieldwright.linalg.solver import Solution, for_each_parameter

_X, _Y, _Z, _T = GAMMA
#: The matrices Gamma of the operators q-bar Gamma q. A channel is the mean over its list.
CHANNELS = {
    "pseudoscalar": [GAMMA5],
    "scalar": [fw.Matrix.identity(4)],
    "vector": [_X, _Y, _Z],
    "axial": [GAMMA5 @ g for g in (_X, _Y, _Z)],
    "axial_time": [GAMMA5 @ _T],
    "tensor": [_Y @ _Z, _Z @ _X, _X @ _Y],
    "tensor_time": [g @ _T for g in (_X, _Y, _Z)],
}
#: Local staggered mesons: the axes whose coordinates give the sign.
STAGGERED_CHANNELS: dict[str, list[tuple[int, ...]]] = {
    "pseudoscalar": [()],
    "scalar": [(0, 1, 2)],
    "vector": [(0,), (1,), (2,)],
    "axial": [(1, 2), (2, 0), (0, 1)],
}


class Correlators(NamedTuple):
    """Meson correlators on one configuration.

    Attributes:
        channels: C(t) for each channel, with t counted from the source.
        iterations: The solver's iterations, summed over all right-hand sides.
        true_residual: The largest true residual among them.
    """

    channels: dict[str, np.ndarray]
    iterations: int
    true_residual: float


@fw.kernel
def meson_contraction(x: fw.Site, total: Any, spins: Any, channel: str) -> None:
    """-tr[Gamma S Gamma-bar gamma_5 S^H gamma_5], with `spins` the columns of S for one colour."""
    S, term = [column[x] for column in spins], 0
    for gamma in CHANNELS[channel]:
        sink, source = GAMMA5 @ gamma, -_T @ gamma.H @ _T @ GAMMA5
        for j in range(4):
            term += S[j].inner(sink @ sum(source[i, j] * S[i] for i in range(4))).real
    total.add(term / len(CHANNELS[channel]), x.coordinates[3])


@fw.kernel
def staggered_contraction(x: fw.Site, total: Any, S: Any, origin: Any, channel: str) -> None:
    choices = STAGGERED_CHANNELS[channel]
    distances = (sum(x.coordinates[k] - origin[k] for k in axes) for axes in choices)
    sign = sum(1 - 2 * (distance & 1) for distance in distances) / len(choices)
    total.add(sign * fw.norm2(S[x]), x.coordinates[3])


def propagator(D: Dirac, solver: Any, source: fw.Field) -> Solution:
    """Compute the quark propagator D^-1 source.

    Args:
        D: The Dirac operator. For domain-wall fermions both ends are the quarks on the walls.
        solver: A `Solver`, or `BySlices`.
        source: A field in four dimensions, such as a point, wall or random source.

    Returns:
        The solution. If D has a list of masses, a point, wall or random source is solved for each.
        The solution then has the masses along "rhs", and the source's members along "source".
    """
    source = for_each_parameter(D, source)
    solution: Solution = solver.solve(D, D.in_precision("double")._source_of(source))
    return solution._replace(field=D._quarks_of(solution.field))


def _sources(
    D: Dirac, kind: str, position: Sequence[int], random: fw.Random | None, samples: int
) -> Iterator[fw.Field]:
    """The sources to solve in turn. Wilson quarks go one colour at a time, to save memory."""
    if len(position) != 4:
        raise fw.FieldwrightError(f"a position is x, y, z and t, not {list(position)}")
    if kind in ("point", "wall") and (random is not None or samples != 1):
        raise fw.FieldwrightError(f'`random` and `samples` are for source="random", not "{kind}"')
    colours = range(D.element.shape[1]) if len(D.element.shape) == 2 else [None]
    if kind == "point":
        return (point_source(D, position, colour) for colour in colours)
    if kind == "wall":
        return (wall_source(D, position[3], colour) for colour in colours)
    if kind == "random" and random and samples >= 1:
        return (random_source(D, random, position[3]) for _ in range(samples))
    raise fw.FieldwrightError("a source is point, wall, or random with a stream and some samples")


def check_channels(channels: Iterable[str], staggered: bool, source: str) -> None:
    known = list(STAGGERED_CHANNELS if staggered else CHANNELS)
    if staggered and source != "point":
        known = ["pseudoscalar"]
    for channel in channels:
        if channel not in known:
            raise fw.FieldwrightError(
                f"no channel {channel!r} for these quarks and source; choose {', '.join(known)}"
            )


def meson_correlators(
    D: Dirac,
    solver: Any,
    channels: Sequence[str] = ("pseudoscalar",),
    *,
    source: str = "point",
    position: Sequence[int] = (0, 0, 0, 0),
    random: fw.Random | None = None,
    samples: int = 1,
) -> Correlators:
    """Measure the connected correlators of two quarks of one mass, at zero momentum.

    Args:
        D: The Dirac operator, with one mass.
        solver: A `Solver`, or `BySlices`.
        channels: Names from the table in docs/fermions.md, such as "pseudoscalar" and "vector".
        source: "point", "wall" or "random".
        position: Where the source is. Only a point source uses the spatial part.
        random: The stream for a random source.
        samples: How many random sources are averaged.

    Returns:
        C(t) for each channel, summed over the sink's time slice.

    Example:
        pion = meson_correlators(D, EvenOdd(CG(1e-10))).channels["pseudoscalar"]
    """
    staggered = len(D.element.shape) == 1
    check_channels(channels, staggered, source)
    if "rhs" in D.batch:
        raise fw.FieldwrightError("meson correlators take an operator with one mass")
    total = fw.Buffer(D.domain.shape[3], backend=D.backend)
    sums = {channel: np.zeros(total.shape) for channel in channels}
    iterations, residual = 0, 0.0
    for quarks in _sources(D, source, position, random, samples):
        S, counts, residuals = propagator(D, solver, quarks)
        iterations, residual = iterations + int(counts.sum()), max(residual, float(residuals.max()))
        with fw.region("contractions"):
            for channel, correlator in sums.items():
                if staggered:
                    staggered_contraction(D.domain, total, S, tuple(position), channel)
                else:
                    meson_contraction(D.domain, total, [S.member(rhs=k) for k in range(4)], channel)
                correlator += np.roll(total.to_numpy(), -position[3])
        del S  # Free its memory for the next solve.
    return Correlators({name: c / samples for name, c in sums.items()}, iterations, residual)
