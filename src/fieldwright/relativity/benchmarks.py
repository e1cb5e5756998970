"""Benchmarks of BSSN on a periodic cube. Each time is for one cell."""

from functools import partial
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.relativity.boxes import plan_levels
from fieldwright.relativity.equations import Coefficients
from fieldwright.relativity.level import Level, Scheme
from fieldwright.relativity.variables import COUNTS, FLAT

#: The random data repeat after this many cells, so that NumPy can check all from a few.
_PERIOD = 8


def _level(cells: int, formulation: str, order: int) -> Level:
    (plan,) = plan_levels([[cells / 16] * 3], cells, "none", 0, order, 0, 0.25, 0)
    scheme = Scheme(order, count := COUNTS[formulation], Coefficients(), is_periodic=True)
    level = Level(plan, scheme, [plan.corner_around([0, 0, 0])], False, {})
    tile = FLAT[:count] + 0.01 * np.random.default_rng(0).normal(size=(*[_PERIOD] * 3, count))
    level.state.assign(
        np.pad(tile, [(0, plan.frame.shape[0] - _PERIOD)] * 3 + [(0, 0)], "wrap")[None]
    )
    return level


def _step(formulation: str, order: int, lattice: fw.Lattice, precision: str) -> Any:
    """A whole RK4 step, in double precision, on a cube of four times the lattice's first extent."""
    cells = -(-4 * lattice.shape[0] // _PERIOD) * _PERIOD
    level = _level(cells, formulation, order)
    with fw.record() as step:
        level.step()

    def error(calls: int) -> float:
        with fw.use("numpy"):
            (small := _level(2 * _PERIOD, formulation, order)).step()
        found, tile = (
            level.evolved.to_numpy()[0],
            small.evolved.to_numpy()[0, :_PERIOD, :_PERIOD, :_PERIOD],
        )
        return float(
            np.abs(found - np.pad(tile, [(0, len(found) - _PERIOD)] * 3 + [(0, 0)], "wrap")).max()
        )

    return step, error, cells**3, f"{cells}^3"


BENCHMARKS = {
    "bssn_step": partial(_step, "bssn", 4),
    "bssn_step_order8": partial(_step, "bssn", 8),
    "z4c_step": partial(_step, "z4c", 4),
}
