"""The Wilson flow, and the scales t0 and w0 that it defines."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw
from fieldwright.lattice.gauge_field import GaugeField, link_update
from fieldwright.lattice.observables import energy_and_charge, plaquette
from fieldwright.lattice.paths import staples

MAX_FLOW_STEPS = 1_000_000

# Luescher's third-order scheme (arXiv:1006.4518) with one stored field: each stage sets
# Z <- keep * Z + weight * step * force, and then U <- exp(Z) U.
_STAGES = ((0.0, 1 / 4), (-17 / 9, 8 / 9), (-1.0, 3 / 4))


@fw.kernel
def flow_force(x: fw.Site, mu: fw.Direction, Z: Any, U: Any, keep: float, step: float) -> None:
    V = staples(U, x, mu)
    Z[mu, x] = keep * Z[mu, x] - step * U.element.algebra_part(U[mu, x] @ V)


class FlowPoint(NamedTuple):
    time: float
    plaquette: float
    energy_density: float
    topological_charge: float


def flow_steps(time: float, step: float) -> int:
    """The fewest equal steps, none longer than `step`, that reach `time`."""
    if not (time >= 0 and step > 0 and time / step <= MAX_FLOW_STEPS):
        raise fw.FieldwrightError(
            f"a flow needs time >= 0 and step > 0 with at most {MAX_FLOW_STEPS:,} steps, "
            f"not time {time} and step {step}"
        )
    return math.ceil(time / step - 1e-9)


def wilson_flow(U: GaugeField, time: float, step: float = 0.02) -> Iterator[FlowPoint]:
    """Flow `U` in place, giving its observables at time 0 and after each step.

    The step is shortened if need be, so that the last one ends at `time`.
    """
    count, Z = flow_steps(time, step), U.like(U.group.algebra)
    with fw.record() as advance:
        for keep, weight in _STAGES:
            flow_force(U.domain, Z, U, keep, weight * time / max(count, 1))
            link_update(U.domain, U, Z, 1.0)
    for done in range(count + 1):
        with fw.region("flow"):
            if done:
                advance()
            point = FlowPoint(time * done / max(count, 1), plaquette(U), *energy_and_charge(U))
        yield point


def flow_scales(times: ArrayLike, energies: ArrayLike, reference: float = 0.3) -> dict[str, Any]:
    """t0, where t^2 <E> = reference, and w0, where t d/dt (t^2 <E>) = reference at t = w0^2.

    `energies` has a row of E(t) for each configuration of a chain. Each scale is an `Estimate`, or
    None if the flow ends before it.
    """
    from fieldwright.runs import estimate

    t = np.asarray(times, dtype=float)
    curves = t**2 * np.atleast_2d(np.asarray(energies, dtype=float))
    middle = (t[1:] + t[:-1]) / 2
    t0 = _crossings(t, curves, reference)
    w0_squared = _crossings(middle, middle * np.diff(curves) / np.diff(t), reference)
    scales = {"t0": None if t0 is None else estimate(t0), "w0": None}
    if w0_squared is not None:
        w0 = math.sqrt(w0_squared.mean())
        scales["w0"] = estimate(w0 + (w0_squared - w0**2) / (2 * w0))
    return scales


def _crossings(t: np.ndarray, curves: np.ndarray, level: float) -> np.ndarray | None:
    """Where the mean curve first reaches `level`, plus each curve's linear effect on that time."""
    mean = curves.mean(axis=0)
    above = np.flatnonzero(mean >= level)
    if not len(above) or above[0] == 0:
        return None
    k = above[0]
    fraction = (level - mean[k - 1]) / (mean[k] - mean[k - 1])
    there = (1 - fraction) * curves[:, k - 1] + fraction * curves[:, k]
    fractions = fraction + (level - there) / (mean[k] - mean[k - 1])
    return np.asarray(t[k - 1] + fractions * (t[k] - t[k - 1]))
