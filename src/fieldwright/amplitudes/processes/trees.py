"""Which particles meet at which vertices in the diagrams of a process, without colour or spin.

This is quick even in a large model. Only what is found here is ever worked out in full, so what a
model has besides need not be supported.

Every tree has one central vertex, whose branches all hold at most half of the legs. So only
branches that small are grown, and a diagram is its largest branch joined to all the rest. A
particle of a decay chain enters the step before it as one branch, just as an external leg does.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from fieldwright.amplitudes.model.definition import FERMION, Particle, Vertex
from fieldwright.amplitudes.processes.orders import Powers, interfere, orders_of
from fieldwright.amplitudes.processes.process import Decay, Process, branches

#: Some of the particles of one step of a decay chain, by their places in it.
Part = tuple[int, ...]


class Stem(NamedTuple):
    """What the subdiagrams of a branch have in common: the particle that leaves it, and more."""

    particle: Particle
    #: The coupling orders within this step of the chain.
    powers: Powers
    #: The power of g_s, with that of the decays.
    qcd: int = 0
    #: Those of the required s channels that it has.
    s_channels: frozenset[Particle] = frozenset()


class Meeting(NamedTuple):
    """Branches that meet at a vertex. `legs` has the leg of each, and then the open one."""

    inputs: tuple[tuple[Part, Stem], ...]
    vertex: Vertex
    legs: tuple[int, ...]
    stem: Stem


@cache
def _partitions(part: Part, count: int) -> list[tuple[Part, ...]]:
    """Each way to divide a part into this many, none of them empty."""
    if count == 1:
        return [(part,)] if part else []
    return [
        ((part[0], *others), *more)
        for size in range(len(part) - 1)
        for others in itertools.combinations(part[1:], size)
        for more in _partitions(tuple(k for k in part[1:] if k not in others), count - 1)
    ]


def _total(powers: Iterable[Powers]) -> Powers:
    return tuple(map(sum, zip(*powers, strict=True)))


class Trees:
    """The trees of a process, or those of one of its decays.

    Attributes:
        branches: For each particle of this step: its leg, or the trees of its decay.
        grown: For each part of several particles, the meetings that make its branches.
        central: For each largest branch, the meetings that make the rest of a diagram.
        joins: For each largest branch, the stems of it and of a rest that make a diagram.
        top: For a decay, the meetings that make the particle that decays.
    """

    def __init__(self, process: Process, of: Decay | None = None) -> None:
        self._process, self.selection = process, (of or process).selection
        self.particles = [*process.incoming, *(particle.anti for particle in process.outgoing)]
        step = branches(of.legs if of else range(len(self.particles)), (of or process).decays)
        self._legs = [(b,) if isinstance(b, int) else b.legs for b in step]
        self.orders = orders_of(process.model, self.selection.orders, len(step) + bool(of))
        self._required = frozenset().union(*self.selection.required)
        self.branches = [b if isinstance(b, int) else Trees(process, b) for b in step]
        self._stems: dict[Part, Iterable[Stem]] = {}
        self._ranks: dict[Part, tuple[Any, ...]] = {}
        for k, branch in enumerate(self.branches):
            if isinstance(branch, int):
                self._stems[k,] = [Stem(self.particles[branch], self.orders.none)]
            else:
                self._stems[k,] = dict.fromkeys(self.outside(m.stem) for m in branch.top)
        self.grown: dict[Part, list[Meeting]] = {}
        count = len(step)
        for size in range(2, count if of else count // 2 + 1):
            # Of two halves, the one with leg 0 is never grown, so no diagram counts twice.
            first_leg = 1 if 2 * size == count and not of else 0
            for part in itertools.combinations(range(first_leg, count), size):
                self.grown[part] = list(self._allowed(part))
                self._stems[part] = dict.fromkeys(meeting.stem for meeting in self.grown[part])
        self.central: dict[Part, list[Meeting]] = {}
        self.joins: dict[Part, list[tuple[Stem, Stem]]] = {}
        self.top: list[Meeting] = self._decaying(of) if of else []
        if not of:
            self._join()
        self._prune()

    def outside(self, stem: Stem) -> Stem:
        """The stem of one of this step's decays, as this step sees it."""
        return Stem(stem.particle, self.orders.none, stem.qcd)

    def legs_of(self, part: Iterable[int]) -> tuple[int, ...]:
        return tuple(leg for k in part for leg in self._legs[k])

    def others(self, part: Part) -> Part:
        return tuple(k for k in range(len(self._legs)) if k not in part)

    def onward(self, part: Part, particle: Particle) -> Particle | None:
        """The particle of a branch that goes towards the final state, or None in the t channel."""
        legs = self.legs_of(part)
        if len(self._process.incoming) == 2 and (0 in legs) != (1 in legs):
            return None
        return particle if 0 in legs else particle.anti

    def propagating(self, part: Part, particle: Particle) -> Particle:
        """The particle that carries the momentum of a part, with the width that it has there."""
        onward = self.onward(part, particle)
        if onward is None and particle.width in self._process.dropped_widths:
            return replace(particle, width=None)
        if onward in self.selection.off_shell and particle.width:
            return replace(particle, excluded_widths=self._process.bwcutoff)
        return particle

    def squared(self, a: Stem, b: Stem) -> Powers:
        """The powers of a diagram that conditions on |M|^2 bound."""
        return self.orders.squared(_total((a.powers, b.powers)))

    def _rank(self, part: Part) -> tuple[Any, ...]:
        """The key by which one branch of a vertex is the largest."""
        if part not in self._ranks:
            fermions = sum(self.particles[leg].spin == FERMION for leg in self.legs_of(part))
            self._ranks[part] = len(part), fermions, part
        return self._ranks[part]

    def _meetings(self, part: Part, largest: Part | None = None) -> Iterator[Meeting]:
        """The meetings of all these particles. With `largest`, that branch is at the open leg."""
        allowed = self._stems
        if largest:
            limit = self._rank(largest)
            allowed = {b: stems for b, stems in allowed.items() if stems and self._rank(b) < limit}
        for count in range(2, self.orders.most_legs):
            for parts in _partitions(part, count):
                if not all(map(allowed.get, parts)):
                    continue
                for stems in itertools.product(*map(allowed.__getitem__, parts)):
                    codes = tuple(stem.particle.pdg for stem in stems)
                    for vertex, own, legs in self.orders.openings(codes):
                        powers = _total((own, *(stem.powers for stem in stems)))
                        if self.orders.can_fit(powers, len(part) + 1):
                            stem = Stem(
                                vertex.particles[legs[-1]].anti,
                                powers,
                                vertex.qcd + sum(stem.qcd for stem in stems),
                                frozenset().union(*(stem.s_channels for stem in stems)),
                            )
                            yield Meeting(tuple(zip(parts, stems, strict=True)), vertex, legs, stem)

    def _allowed(self, part: Part) -> Iterator[Meeting]:
        """The meetings of these particles whose propagator the selection allows."""
        for meeting in self._meetings(part):
            stem, selection = meeting.stem, self.selection
            onward = self.onward(part, stem.particle)
            if stem.particle in selection.forbidden or onward in selection.no_s_channel:
                continue
            if onward in self._required:
                stem = stem._replace(s_channels=stem.s_channels | {onward})
            yield meeting._replace(stem=stem)

    def _is_selected(self, *stems: Stem) -> bool:
        """Whether a whole diagram of this step has the right orders and s channels."""
        s_channels = frozenset().union(*(stem.s_channels for stem in stems))
        has_required = any(r <= s_channels for r in self.selection.required or [frozenset()])
        return has_required and self.orders.fits(_total(stem.powers for stem in stems))

    def _decaying(self, decay: Decay) -> list[Meeting]:
        meetings = self._meetings(self.others(()))
        parent = decay.particle.anti
        return [m for m in meetings if m.stem.particle == parent and self._is_selected(m.stem)]

    def _join(self) -> None:
        for part, stems in self._stems.items():
            self.central[part] = list(self._meetings(self.others(part), part)) if stems else []
            rests = dict.fromkeys(meeting.stem for meeting in self.central[part])
            self.joins[part] = [
                (a, b)
                for a, b in itertools.product(stems, rests)
                if a.particle == b.particle.anti and self._is_selected(a, b)
            ]
        # A diagram that interferes with none has no part in |M|^2.
        found = {self.squared(*join) for joins in self.joins.values() for join in joins}
        kept = {a for a in found if any(interfere(self.selection.orders, a, b) for b in found)}
        for joins in self.joins.values():
            joins[:] = [join for join in joins if self.squared(*join) in kept]

    def _prune(self) -> None:
        """Leave out the meetings that are in no diagram."""
        needed: defaultdict[Part, set[Stem]] = defaultdict(set)

        def kept(meetings: list[Meeting], stems: set[Stem]) -> list[Meeting]:
            meetings = [meeting for meeting in meetings if meeting.stem in stems]
            for part, stem in itertools.chain(*(meeting.inputs for meeting in meetings)):
                needed[part].add(stem)
            return meetings

        kept(self.top, {meeting.stem for meeting in self.top})
        for part, joins in self.joins.items():
            needed[part] |= {small for small, _ in joins}
            self.central[part] = kept(self.central[part], {rest for _, rest in joins})
        for part in reversed(self.grown):
            self.grown[part] = kept(self.grown[part], needed[part])
