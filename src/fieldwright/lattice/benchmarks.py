"""Benchmarks of gauge kernels on random links.

Each takes a lattice and a precision. It gives the work to time, and a function that returns the
relative error of what that work has left behind, given how often it ran.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import fieldwright as fw
from fieldwright.lattice.dynamics.actions import Action, GaugeAction
from fieldwright.lattice.dynamics.hmc import HMC, kinetic_energy, refresh_momenta
from fieldwright.lattice.dynamics.integrators import Level
from fieldwright.lattice.dynamics.pseudofermions import fermion_actions
from fieldwright.lattice.fermions.wilson import Wilson
from fieldwright.lattice.gauge.field import GaugeField, link_update

Benchmark = tuple[Callable[[], Any], Callable[[int], float]]


@fw.kernel
def squared_distance(x: fw.Site, mu: fw.Direction, U: Any, V: Any) -> fw.Scalar:
    return fw.norm2(U[mu, x] - V[mu, x])


@fw.kernel
def reverse_momenta(x: fw.Site, mu: fw.Direction, P: Any) -> None:
    P[mu, x] = -P[mu, x]


class DerivedWilsonAction(GaugeAction):
    """With the force that the compiler derives from the plaquette."""

    kick = Action.kick


def _distance(U: GaugeField, V: GaugeField) -> float:
    return math.sqrt(squared_distance(U.domain, U, V) / (4 * U.lattice.volume))


def _kick(U: GaugeField, action: GaugeAction) -> Benchmark:
    P = U.like(U.group.algebra)
    with fw.record() as work:
        action.kick(P, U, 1.0)

    def error(calls: int) -> float:
        """The momenta are `calls` times the force, so the action's slope along them is known."""
        h = (1e-5 if U.precision == "double" else 1e-2) / calls
        link_update(U.domain, U, P, h)
        ahead = action.value(U)
        link_update(U.domain, U, P, -2 * h)
        slope = (ahead - action.value(U)) / (2 * h)
        return float(abs(slope * calls / (2 * kinetic_energy(U.domain, P)) + 1))

    return work, error


def _derived_kick(U: GaugeField, action: GaugeAction) -> Benchmark:
    return _kick(U, DerivedWilsonAction(action.plaquette))


def _update(U: GaugeField, action: GaugeAction) -> Benchmark:
    P, start, step = U.like(U.group.algebra), U.copy(), 0.05
    refresh_momenta(U.domain, P, U.group, fw.Random(1))

    def error(calls: int) -> float:
        moved = _distance(U, start)
        link_update(U.domain, U, P, -calls * step)
        return _distance(U, start) / moved

    return link_update.bind(U.domain, U, P, step), error


def _trajectory(U: GaugeField, action: GaugeAction) -> Benchmark:
    hmc = HMC(U, [Level([action], steps=10)])
    return hmc.trajectory, _irreversibility(hmc)


def _with_two_flavours(U: GaugeField, action: GaugeAction) -> Benchmark:
    """All trajectories are accepted, so that the links leave their hot start."""
    quarks = fermion_actions(Wilson(U, -0.6), 2, tolerance=1e-10, force_tolerance=1e-7)
    hmc = HMC(U, [Level(quarks, steps=10), Level([action], steps=2)])
    return partial(hmc.trajectory, metropolis=False), _irreversibility(hmc)


def _irreversibility(hmc: HMC) -> Callable[[int], float]:
    U = hmc.U

    def error(calls: int) -> float:
        """The same recorded sequence must retrace its steps."""
        start = U.copy()
        hmc.evolve()
        moved = _distance(U, start)
        reverse_momenta(U.domain, hmc.momenta)
        hmc.evolve()
        return _distance(U, start) / moved

    return error


def _set_up(make: Any, group: str, beta: float, lattice: fw.Lattice, precision: str) -> Any:
    return make(GaugeField(lattice, group, precision=precision).randomise(1), GaugeAction(beta))


BENCHMARKS = {
    f"{name}_{suffix}": partial(_set_up, make, group, beta)
    for name, make in (
        ("gauge_kick", _kick),
        ("derived_kick", _derived_kick),
        ("link_update", _update),
        ("hmc", _trajectory),
    )
    for suffix, group, beta in (("su3", "SU(3)", 6.0), ("sp4", "Sp(4)", 7.7))
} | {"hmc_two_flavours": partial(_set_up, _with_two_flavours, "Sp(4)", 6.9)}
