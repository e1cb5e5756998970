"""All that one event needs: each current, for each choice of the helicities of its own legs.

Which components of a current can differ from zero is followed through the vertices, so that what
chirality forbids is never computed.
"""

from __future__ import annotations

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.wavefunctions import Legs
from fieldwright.amplitudes.model.colour_sum import colour_factors, in_orbits
from fieldwright.amplitudes.model.definition import FERMION, VECTOR, Particle
from fieldwright.amplitudes.model.lorentz import Four
from fieldwright.amplitudes.model.rules import Rule
from fieldwright.amplitudes.processes.orders import Powers, interfere
from fieldwright.amplitudes.processes.process import Process
from fieldwright.amplitudes.processes.recursion import (
    Amplitudes,
    Current,
    Junction,
    Product,
    amplitudes_of,
)

#: The helicity of each leg, doubled for fermions.
Helicities = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Wave:
    """A current with definite helicities."""

    current: Current
    helicities: Helicities
    terms: list[tuple[Junction, complex]]
    #: The support has a bit for each component that may differ from zero.
    support: int


#: A factor, the power of g_s, and the two waves to contract.
Contraction = tuple[complex, int, Wave, Wave]
#: For each colour flow, the contractions that its amplitude sums.
ByFlow = list[list[Contraction]]
#: For each colour flow, the products that its amplitude sums for any helicities.
_Rows = Sequence[Sequence[tuple[Product, complex]]]
#: Which groups of diagrams interfere. |M|^2 has twice the real part for two different groups.
Pairs = tuple[tuple[int, int], ...]
_ALL_COMPONENTS = 0b1111


def _generic(support: int, seed: int) -> Four:
    """Random numbers in the components of `support`, and exact zeros in the others."""
    numbers = np.random.default_rng(seed).uniform(1, 2, 4).tolist()
    return fw.Vector(x if support >> k & 1 else 0 for k, x in enumerate(numbers))


def _support(wave: Four) -> int:
    return sum(1 << k for k, x in enumerate(wave) if abs(complex(x)))


@cache
def _after_vertex(rule: Rule, *supports: int) -> int:
    """The support of the current that a vertex makes from waves with these supports."""
    inputs = [_generic(support, k) for k, support in enumerate(supports)]
    return _support(rule(inputs, [_generic(_ALL_COMPONENTS, 9 + k) for k in range(len(inputs))]))


@cache
def _after_propagator(particle: Particle, support: int) -> int:
    """The support of a current after the particle's propagator."""
    mass = 1.0 if particle.mass else 0
    return _support(
        particle.propagator(_generic(support, 0), _generic(_ALL_COMPONENTS, 1), mass, 0)
    )


def _contractions(
    products: Iterable[tuple[Product, complex]], wave: Callable[[Current], Wave | None]
) -> list[Contraction]:
    """The products of one colour flow that do not vanish for the helicities of `wave`."""
    found = []
    for (small, rest, qcd, _), factor in products:
        a = wave(small)
        b = wave(rest) if a else None
        if a and b and a.support & b.support:
            found.append((factor, qcd, a, b))
    return found


def _groups(process: Process, by_flow: Amplitudes) -> tuple[list[list[Powers]], Pairs]:
    """The powers of the diagrams in groups that squared orders treat alike, and their pairs."""
    found = sorted({product.squared for terms in by_flow.values() for product, _ in terms})
    by_partners = defaultdict(list)
    for a in found:
        by_partners[tuple(interfere(process.selection.orders, a, b) for b in found)].append(a)
    groups = list(by_partners.values())
    pairs = itertools.combinations_with_replacement(range(len(groups)), 2)
    orders = process.selection.orders
    return groups, tuple((i, k) for i, k in pairs if interfere(orders, groups[i][0], groups[k][0]))


class Program:
    """The waves and amplitudes of a process, for each choice of helicities that does not vanish.

    Attributes:
        flows: The colour flows, sorted into orbits. They come once for each group of diagrams.
        pairs: The groups that interfere. Without squared orders there is only one.
        colour: The triangular factor of each block of the colour matrix.
        amplitudes: For each choice of helicities, the contractions that each colour flow sums.
    """

    def __init__(self, process: Process) -> None:
        self.process = process
        self.legs = Legs(process.particles, len(process.incoming))
        by_flow = amplitudes_of(process)
        flows, orbit = in_orbits(by_flow)
        groups, self.pairs = _groups(process, by_flow)
        self.flows, self.colour = flows * len(groups), colour_factors(flows, orbit)
        rows = [
            [term for term in by_flow[flow] if term[0].squared in group]
            for group in groups
            for flow in flows
        ]
        self._waves: dict[tuple[Current, Helicities], Wave | None] = {}
        self.amplitudes = self._find_amplitudes(rows, len(flows))
        if not self.amplitudes:
            raise fw.FieldwrightError(f"the process {process.text!r} vanishes for all helicities")

    def _find_amplitudes(self, rows: _Rows, flows: int) -> dict[Helicities, ByFlow]:
        found, vanishing = {}, {}
        for helicities in itertools.product(*(p.helicities for p in self.process.particles)):
            wave = self._finder(helicities)
            sums = [_contractions(row, wave) for row in rows]
            has = [any(sums[k : k + flows]) for k in range(0, len(sums), flows)]
            if any(has[i] and has[k] for i, k in self.pairs):
                found[helicities] = sums
            elif any(has):
                vanishing = {helicities: sums}
        # An interference that chirality forbids is no mistake. Any one helicity gives its zero.
        return found or vanishing

    @cached_property
    def parameters(self) -> list[str]:
        """The names of the masses, widths and couplings that the amplitudes depend on."""
        names = [particle.mass for particle in self.process.particles]
        for wave in self.waves(self.amplitudes):
            names += [junction.coupling for junction, _ in wave.terms]
            if wave.terms and wave.current.particle:
                names += [wave.current.particle.mass, wave.current.particle.width]
        return list(filter(None, dict.fromkeys(names)))

    @cached_property
    def for_sum(self) -> Program:
        """A copy that gives only the sum over helicities, since its legs take a cheaper basis.

        A leg keeps its helicities if they decide a chirality, or if only some of them vanish.
        """

        def is_free(leg: int, particle: Particle) -> bool:
            if particle.spin != VECTOR and not (particle.spin == FERMION and particle.mass):
                return False
            flipped = ((*h[:leg], -h[leg], *h[leg + 1 :]) for h in self.amplitudes)
            return all(helicities in self.amplitudes for helicities in flipped)

        program = copy.copy(self)
        summed = tuple(k for k, p in enumerate(self.process.particles) if is_free(k, p))
        program.legs = replace(self.legs, summed=summed)
        return program

    def restricted(self, helicities: Iterable[Helicities]) -> Program:
        """A copy that has only these choices of helicities."""
        program = copy.copy(self)
        program.amplitudes = {h: self.amplitudes[h] for h in helicities}
        return program

    def _finder(self, helicities: Helicities) -> Callable[[Current], Wave | None]:
        """A function that gives a current's wave for these helicities, or None if it vanishes."""

        @cache
        def wave(current: Current) -> Wave | None:
            key = current, tuple(helicities[leg] for leg in current.legs)
            if key not in self._waves:
                self._waves[key] = self._new_wave(*key, wave)
            return self._waves[key]

        return wave

    def _new_wave(self, current: Current, helicities: Helicities, wave: Any) -> Wave | None:
        if not current.terms:
            p = _generic(_ALL_COMPONENTS, 0)
            states = self.legs.wavefunctions(current.legs[0], p, lambda name: 1.0 if name else 0)
            return Wave(current, helicities, [], _support(states[helicities[0]]))
        terms, support = [], 0
        for junction, factor in current.terms:
            inputs = tuple(map(wave, junction.inputs))
            part = _after_vertex(junction.rule, *(w.support for w in inputs)) if all(inputs) else 0
            if part:
                terms.append((junction._replace(inputs=inputs), factor))
                support |= part
        if terms and current.particle:
            support = _after_propagator(current.particle, support)
        return Wave(current, helicities, terms, support) if terms else None

    def terms(self, helicities: Collection[Helicities]) -> int:
        """How many terms the waves and the amplitudes of these helicities have."""
        products = sum(len(flow) for h in helicities for flow in self.amplitudes[h])
        waves = self.waves(helicities)
        return products + sum(junction.rule.size for wave in waves for junction, _ in wave.terms)

    def waves(self, helicities: Collection[Helicities]) -> list[Wave]:
        """The waves that the amplitudes of these helicities need, with fewer legs first."""
        products = (c for h in helicities for flow in self.amplitudes[h] for c in flow)
        found = dict.fromkeys(wave for _, _, a, b in products for wave in (a, b))
        pending = list(found)
        for wave in pending:  # It grows on the way.
            new = [w for junction, _ in wave.terms for w in junction.inputs if w not in found]
            pending += dict.fromkeys(new)
            found |= dict.fromkeys(new)
        return sorted(found, key=lambda wave: len(wave.current.legs))


class GenericProgram(Program):
    """A program whose waves serve any one choice of helicities, which is an input of each event.

    Its size therefore does not grow with the number of helicities. `amplitudes` has the same entry
    for each choice that chirality allows.
    """

    def _find_amplitudes(self, rows: _Rows, flows: int) -> dict[Helicities, ByFlow]:
        particles = self.process.particles
        is_chiral = [p.spin == FERMION and not p.mass for p in particles]

        @cache
        def is_allowed(helicities: Helicities) -> bool:
            wave = self._finder(helicities)
            return any(_contractions([term], wave) for row in rows for term in row)

        def widest(helicities: Helicities) -> Helicities:
            """The same chiralities, with the states of the other legs that have most components."""
            legs = zip(helicities, is_chiral, particles, strict=True)
            return tuple(h if chiral else min(p.helicities, key=abs) for h, chiral, p in legs)

        @cache
        def generic(current: Current) -> Wave:
            terms = [
                (junction._replace(inputs=tuple(map(generic, junction.inputs))), factor)
                for junction, factor in current.terms
            ]
            return Wave(current, (), terms, _ALL_COMPONENTS)

        choices = itertools.product(*(p.helicities for p in particles))
        allowed = [helicities for helicities in choices if is_allowed(widest(helicities))]
        self._waves.clear()
        sums = [_contractions(row, generic) for row in rows]
        return dict.fromkeys(allowed, sums)

    def terms(self, helicities: Collection[Helicities]) -> int:
        """How many terms one choice of helicities has."""
        return super().terms([next(iter(helicities))])

    def waves(self, helicities: Collection[Helicities]) -> list[Wave]:
        return super().waves([next(iter(helicities))])
