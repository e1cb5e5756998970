"""The subprocesses that labels such as `p` and `j` stand for, and which of them are alike."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from fieldwright.amplitudes.model.definition import VECTOR, Model, Particle
from fieldwright.amplitudes.processes.process import Process, Request
from fieldwright.amplitudes.processes.recursion import Amplitudes, Current, diagrams_of

#: For each set of legs without the first: the particles that may carry their momentum.
Propagators = dict[frozenset[int], set[Particle]]


@dataclass
class Family:
    """Subprocesses that differ only in flavours which neither |M|^2 nor a cut can tell apart."""

    process: Process
    propagators: Propagators
    #: Whether |M|^2 depends on alpha_s.
    has_qcd: bool
    #: The particles of each member, and whether it also counts with the beams exchanged.
    members: list[tuple[tuple[Particle, ...], bool]] = field(default_factory=list)

    def names(self) -> list[str]:
        """The text of each subprocess, with both orders of the beams where both count."""
        names = []
        for (a, b, *outgoing), mirrored in self.members:
            names.append(_name((a, b), outgoing))
            if mirrored:
                names.append(_name((b, a), outgoing))
        return names


def _name(incoming: Sequence[Particle], outgoing: Sequence[Particle]) -> str:
    return " > ".join(" ".join(particle.name for particle in side) for side in (incoming, outgoing))


@cache
def _conserved(model: Model, only_qcd: bool) -> dict[Particle, np.ndarray]:
    """The additive quantum numbers of each particle that all vertices respect."""
    unit = dict(zip(model.particles, np.eye(len(model.particles)), strict=True))
    count = {p: unit.get(p, 0) - unit.get(p.anti, 0) for p in model.by_name.values()}
    vertices = [v for v in model.vertices if v.qcd or not only_qcd]
    changes = np.array([sum(count[p] for p in vertex.particles) for vertex in vertices])
    # What no vertex changes is the null space.
    conserved = np.linalg.svd(changes)[2][np.linalg.matrix_rank(changes) :]
    return {particle: conserved @ numbers for particle, numbers in count.items()}


def _final_states(request: Request) -> Iterator[tuple[Particle, ...]]:
    """Each final state that the labels allow, in only one order of its particles."""
    seen = set()
    for state in itertools.product(*map(request.choices, request.outgoing)):
        key = tuple(sorted(particle.pdg for particle in state))
        if key not in seen:
            seen.add(key)
            yield state


def _in_standard_order(
    words: Sequence[str], incoming: Sequence[Particle], outgoing: Sequence[Particle]
) -> tuple[Particle, ...]:
    """The outgoing particles sorted within each label, so that alike subprocesses look alike."""

    def rank(p: Particle) -> Any:
        return p.spin, [abs(p.pdg) != abs(q.pdg) for q in incoming], abs(p.pdg), -p.pdg

    by_word = {
        word: iter(sorted((p for w, p in zip(words, outgoing, strict=True) if w == word), key=rank))
        for word in words
    }
    return tuple(next(by_word[word]) for word in words)


def _candidates(request: Request, qed: frozenset[int], mirror: bool) -> Iterator[Any]:
    """Each subprocess that conserves all quantum numbers, and whether its mirror image counts."""
    numbers = _conserved(request.model, qed == {0})
    # As in MadEvent, the t channel has no widths. An exchanged particle cannot decay, and a width
    # would spoil the cancellations between diagrams at high energy.
    widths = frozenset(particle.width for particle in request.model.particles if particle.width)
    finals = list(_final_states(request))
    after = np.array([sum(numbers[p] for p in state) for state in finals])
    pairs = list(itertools.product(*map(request.choices, request.incoming)))
    for a, b in pairs:
        mirrored = mirror and a != b and (b, a) in pairs
        if mirrored and a.pdg < b.pdg:
            continue
        balanced = abs(after - numbers[a] - numbers[b]).max(axis=1) < 1e-6
        for state in itertools.compress(finals, balanced):
            outgoing = _in_standard_order(request.outgoing, (a, b), state)
            text, forbidden = _name((a, b), outgoing), request.forbidden
            yield Process(text, request.model, (a, b), outgoing, forbidden, qed, widths), mirrored


def _formula_and_propagators(
    process: Process, amplitudes: Amplitudes, known: dict[Any, int]
) -> tuple[Any, Any]:
    """A key that is equal for processes with one formula for |M|^2, and the propagators in it.

    `known` numbers the currents of all processes so far.
    """
    propagators: Propagators = defaultdict(set)

    @cache
    def formula(current: Current) -> int:
        terms = frozenset(
            (rule, coupling, tuple(map(formula, inputs)), factor)
            for (rule, coupling, inputs), factor in current.terms
        )
        p = current.particle
        if p and terms:
            legs = set(current.legs)
            side = set(range(len(process.particles))) - legs if 0 in legs else legs
            propagators[frozenset(side)].add(p)
        propagation = (p.propagator, p.mass, p.width) if p else None
        return known.setdefault((current.legs, propagation, terms), len(known))

    products = frozenset(
        (flow, formula(small), formula(rest), qcd, factor)
        for flow, terms in amplitudes.items()
        for (small, rest, qcd), factor in terms
    )
    return (products, process.divisor), dict(propagators)


def carriers(process: Process, propagators: Propagators, *legs: int) -> set[Particle]:
    """The particles that may carry the momentum of these legs."""
    everything = frozenset(range(len(process.particles)))
    return propagators.get(everything - {*legs} if 0 in legs else frozenset(legs), set())


def widths_at_photon(process: Process, propagators: Propagators, beam: int, leg: int) -> set[str]:
    """The widths of particles that absorb a photon or gluon from `beam` and then decay.

    The beam goes on as `leg`. Unless such a particle has one width on both sides of that vertex,
    the current is not conserved. The error grows as 1 / t, to many times the cross section (Argyres
    et al., hep-ph/9507216).
    """
    if not any(p.spin == VECTOR and not p.mass for p in carriers(process, propagators, beam, leg)):
        return set()
    return {
        after.width
        for products, particles in propagators.items()
        if products.isdisjoint({1, leg})
        for after in particles
        for before in carriers(process, propagators, beam, leg, *products)
        if after.charge and after.width and before.mass == after.mass
    }


def _conserving_currents(process: Process, propagators: Propagators) -> Process:
    """The process with the widths that it needs in the t channel, but none for an external leg."""
    lines = itertools.product((0, 1), range(2, len(process.particles)))
    needed = {name for line in lines for name in widths_at_photon(process, propagators, *line)}
    needed -= {particle.width for particle in process.particles}
    return replace(process, dropped_widths=process.dropped_widths - needed)


def families(request: Request, mirror: bool, cuts: Callable[[Process], Hashable]) -> list[Family]:
    """The subprocesses of a request, in families. As in MadGraph, all take the least QED of any.

    With `mirror` the beams are alike, so a subprocess also stands for its mirror image.
    Subprocesses for which `cuts` differs are never in one family.
    """
    least_first = [frozenset(range(most + 1)) for most in range(len(request.outgoing) + 1)]
    found: dict[Any, Family] = {}
    known: dict[Any, int] = {}
    for qed in least_first if request.qed is None else [request.qed]:
        for process, mirrored in _candidates(request, qed, mirror):
            amplitudes = diagrams_of(process)
            if not amplitudes:
                continue
            formula, propagators = _formula_and_propagators(process, amplitudes, known)
            mended = _conserving_currents(process, propagators)
            if mended != process:
                formula, propagators = _formula_and_propagators(mended, diagrams_of(mended), known)
            has_qcd = any(product.qcd for terms in amplitudes.values() for product, _ in terms)
            family = found.setdefault(
                (formula, cuts(process)), Family(mended, propagators, has_qcd)
            )
            family.members.append((process.particles, mirrored))
        if found:
            return list(found.values())
    limited = "" if request.qed is None else " with those coupling orders"
    raise request.error(f"it has no tree diagram{limited}")
