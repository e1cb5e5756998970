"""Benchmarks of BSSN on a periodic cube. Each time is for one cell."""

import math
from functools import partial
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.equations.rates import Coefficients, all_rates
from fieldwright.relativity.equations.variables import COUNTS, FLAT, write
from fieldwright.relativity.mesh.boxes import plan_levels
from fieldwright.relativity.mesh.level import RefinementLevel, Scheme
from fieldwright.relativity.mesh.stencils import differences, transport

#: The random data repeat after this many cells, so that NumPy can check all from a few.
_PERIOD = 8


def _tiled(tile: np.ndarray, cells: int) -> np.ndarray:
    """Repeat one period of the variables over a cube of this many cells."""
    return np.pad(tile, [(0, cells - _PERIOD)] * 3 + [(0, 0)], "wrap")


def _level(cells: int, formulation: str, order: int) -> RefinementLevel:
    """Make a periodic cube that holds flat space with a little noise."""
    radii, count = [[cells / 16] * 3], COUNTS[formulation]
    (plan,) = plan_levels(
        radii, cells, "none", moving=0, order=order, buffers=0, courant=0.25, subcycle_after=0
    )
    scheme = Scheme(order, count, Coefficients(), is_periodic=True)
    corners = [plan.corner_around([0, 0, 0])]
    level = RefinementLevel(plan, scheme, corners, with_halfway=False, work_spaces={})
    tile = FLAT[:count] + 0.01 * np.random.default_rng(0).normal(size=(*[_PERIOD] * 3, count))
    level.state.assign(_tiled(tile, plan.zones.shape[0])[None])
    return level


@fw.kernel
def rates_with_transport(x: fw.Site, rate: Any, variables: Any, h: Any, c: Coefficients) -> None:
    d0 = all_rates(differences(variables, x, 4, h), c)
    advection = transport(variables, x, 4, h, c.dissipation)
    write(rate, x, {slot: d0[slot] + advection(slot) for slot in sorted(d0)})


def _rates(level: RefinementLevel) -> None:
    """Compute what other codes call their right-hand side: a stage without its update."""
    arguments = level.evolved, level.state, level.plan.spacing, level.scheme.coefficients
    rates_with_transport(level.zones.interior, *arguments)


def _time(work: Any, formulation: str, order: int, lattice: fw.Lattice, precision: str) -> Any:
    """Set up a benchmark of `work`, on a cube of four times the lattice's first extent."""
    cells = math.ceil(4 * lattice.shape[0] / _PERIOD) * _PERIOD
    level = _level(cells, formulation, order)
    with fw.record() as step:
        work(level)

    def error(calls: int) -> float:
        with fw.use("numpy"):
            small = _level(2 * _PERIOD, formulation, order)
            work(small)
        inside = slice(level.zones.ghosts, -level.zones.ghosts)
        found, tile = (own.evolved.to_numpy()[0, inside, inside, inside] for own in (level, small))
        return float(np.abs(found - _tiled(tile[:_PERIOD, :_PERIOD, :_PERIOD], cells)).max())

    return step, error, cells**3, f"{cells}^3"


BENCHMARKS = {
    "bssn_rates": partial(_time, _rates, "bssn", 4),
    "bssn_step": partial(_time, RefinementLevel.step, "bssn", 4),
    "bssn_step_order8": partial(_time, RefinementLevel.step, "bssn", 8),
    "z4c_step": partial(_time, RefinementLevel.step, "z4c", 4),
}
