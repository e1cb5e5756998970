"""A process of definite particles: its legs, its decay chains, and the diagrams it may have."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fieldwright.amplitudes.model.definition import Model, Particle

#: MadGraph's default for the number of widths within which a resonance is on shell.
BWCUTOFF = 15.0
#: With more particles in one step, the currents of all helicities together take too much room.
MOST_SUMMED_LEGS = 7


class Condition(NamedTuple):
    """A bound on a coupling order, such as `QED<=2`. The relation is "<=", "==" or ">"."""

    order: str
    relation: str
    limit: int
    #: Whether it bounds the power in |M|^2, and not that in the amplitude.
    is_squared: bool = False

    def allows(self, power: int) -> bool:
        if self.relation == "==":
            return power == self.limit
        return power > self.limit if self.relation == ">" else power <= self.limit


@dataclass(frozen=True)
class Selection:
    """Which diagrams a process may have, or one of its decays.

    The particle of an s channel is the one that goes on towards the final state.
    """

    #: Without any, all coupling orders are free.
    orders: tuple[Condition, ...] = ()
    #: `/`: the particles that may not propagate.
    forbidden: frozenset[Particle] = frozenset()
    #: `> A B | C >`: a diagram must have all particles of one of these sets as s channels.
    required: tuple[frozenset[Particle], ...] = ()
    #: `$$`: the particles that may not be s channels.
    no_s_channel: frozenset[Particle] = frozenset()
    #: `$`: the particles that may not be on shell as s channels.
    off_shell: frozenset[Particle] = frozenset()


@dataclass(frozen=True)
class Decay:
    """A particle of a decay chain. Its `legs` are the process's legs that it finally becomes."""

    particle: Particle
    legs: tuple[int, ...]
    selection: Selection
    #: Those of its products that decay in turn.
    decays: tuple[Decay, ...] = ()

    def shifted(self, offset: int) -> Decay:
        """The same decay, with its legs further on by `offset`."""
        inner = tuple(decay.shifted(offset) for decay in self.decays)
        return replace(self, legs=tuple(leg + offset for leg in self.legs), decays=inner)


def branches(legs: Sequence[int], decays: Sequence[Decay]) -> list[int | Decay]:
    """The particles of one step of a chain in their order: each is a leg, or a decay of several."""
    owners = {leg: decay for decay in decays for leg in decay.legs}
    return list(dict.fromkeys(owners.get(leg, leg) for leg in legs))


def all_decays(decays: Sequence[Decay]) -> Iterator[Decay]:
    """These decays and all those within them, each before its products."""
    for decay in decays:
        yield decay
        yield from all_decays(decay.decays)


@dataclass(frozen=True)
class Process:
    """A process of definite particles in a model, and the diagrams that it may have."""

    text: str
    model: Model
    incoming: tuple[Particle, ...]
    #: The final particles, with the products of each decay in the place of their parent.
    outgoing: tuple[Particle, ...]
    selection: Selection = Selection()
    decays: tuple[Decay, ...] = ()
    #: The names of the widths that propagators in the t channel go without.
    dropped_widths: frozenset[str] = frozenset()
    #: The number of widths within which `selection.off_shell` removes a propagator.
    bwcutoff: float = BWCUTOFF

    @property
    def particles(self) -> tuple[Particle, ...]:
        return self.incoming + self.outgoing

    @property
    def is_large(self) -> bool:
        """Whether it has too many particles for all helicities to be worked out at once."""
        inner = (1 + len(branches(d.legs, d.decays)) for d in all_decays(self.decays))
        return (
            max([len(branches(range(len(self.particles)), self.decays)), *inner]) > MOST_SUMMED_LEGS
        )

    @property
    def divisor(self) -> int:
        """What |M|^2 is divided by: initial spins and colours, and n! for identical particles.

        As in MadGraph, particles are not exchanged between the steps of a decay chain. Two that
        decay are identical if they decay in the same way.
        """
        states = math.prod(len(p.helicities) * abs(p.colour) for p in self.incoming)
        steps = [(range(len(self.incoming), len(self.particles)), self.decays)]
        return states * math.prod(
            math.factorial(count)
            for legs, decays in (*steps, *((d.legs, d.decays) for d in all_decays(self.decays)))
            for count in Counter(map(self._identity, branches(legs, decays))).values()
        )

    @property
    def final_state(self) -> Hashable:
        """A key that is equal for the same outgoing particles and decays, in whatever order."""
        return self._identities(range(len(self.incoming), len(self.particles)), self.decays)

    def _identities(self, legs: Sequence[int], decays: Sequence[Decay]) -> Hashable:
        return frozenset(Counter(map(self._identity, branches(legs, decays))).items())

    def _identity(self, branch: int | Decay) -> Hashable:
        if isinstance(branch, int):
            return self.particles[branch]
        return branch.particle, self._identities(branch.legs, branch.decays)

    def name(self, particles: Sequence[Particle], decays: Sequence[Decay]) -> str:
        """The text of this process with these particles and decays, without the selections."""

        def step(before: Sequence[Particle], legs: Sequence[int], inner: Sequence[Decay]) -> str:
            after = [
                particles[b] if isinstance(b, int) else b.particle for b in branches(legs, inner)
            ]
            parts = [" > ".join(" ".join(p.name for p in side) for side in (before, after))]
            for decay in inner:
                text = step([decay.particle], decay.legs, decay.decays)
                parts.append(f"({text})" if decay.decays else text)
            return ", ".join(parts)

        count = len(self.incoming)
        return step(particles[:count], range(count, len(particles)), decays)

    def named(self) -> Process:
        """This process with the text that its particles and decays give it."""
        return replace(self, text=self.name(self.particles, self.decays))

    def __str__(self) -> str:
        return self.text
