"""Hybrid Monte Carlo."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.lattice.gauge_field import GaugeField, link_update
from fieldwright.lattice.integrators import Level, schedule


@fw.kernel
def refresh_momenta(x: fw.Site, mu: fw.Direction, P: Any, group: Any, random: Any) -> None:
    P[mu, x] = group.gaussian(random)


@fw.kernel
def kinetic_energy(x: fw.Site, mu: fw.Direction, P: Any) -> fw.Scalar:
    return fw.norm2(P[mu, x])


@fw.kernel
def metropolis_number(x: fw.Site, random: Any) -> fw.Scalar:
    return random.uniform()


class Trajectory(NamedTuple):
    dh: float
    accepted: bool


class HMC:
    """Updates `U` in place by trajectories of H = S(U) - sum tr P^2, with dU/dt = P U."""

    def __init__(
        self, U: GaugeField, levels: Sequence[Level], *, length: float = 1.0, seed: int = 1
    ) -> None:
        self.U, self.momenta = U, U.like(U.group.algebra)
        #: With `U`, the counter of this stream is the whole state of the Markov chain.
        self.random = fw.Random(seed, "hmc", backend=U.backend)
        self._actions = [action for level in levels for action in level.actions]
        self._before = U.like()
        with fw.record() as self._evolution:
            for level, step in schedule(levels, length):
                if level is None:
                    with fw.region("link update"):
                        link_update(U.domain, U, self.momenta, step)
                else:
                    for action in level.actions:
                        action.kick(self.momenta, U, step)

    def refresh_momenta(self) -> None:
        refresh_momenta(self.U.domain, self.momenta, self.U.group, self.random)

    def energy(self) -> float:
        with fw.region("energy"):
            kinetic = kinetic_energy(self.U.domain, self.momenta)
            return float(kinetic + sum(action.value(self.U) for action in self._actions))

    def evolve(self) -> None:
        """Integrate the equations of motion from the present links and momenta."""
        with fw.region("molecular dynamics"):
            self._evolution()
            # Each update leaves the group by a rounding error; this stops them from adding up.
            self.U.project()

    def trajectory(self, metropolis: bool = True) -> Trajectory:
        """One update. Without `metropolis` it is always accepted, which is only for warming up."""
        with fw.region("trajectory"):
            self.refresh_momenta()
            self._before.assign(self.U)
            start = self.energy()
            self.evolve()
            dh = self.energy() - start
            if not math.isfinite(dh):
                self.U.assign(self._before)
                raise fw.FieldwrightError(f"the energy changed by {dh} in a trajectory")
            accepted = math.log(metropolis_number(fw.ONCE, self.random)) < -dh or not metropolis
            if not accepted:
                self.U.assign(self._before)
        return Trajectory(dh, accepted)
