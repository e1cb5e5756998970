"""All that one event needs: each current, for each choice of the helicities of its own legs.

Which components of a current can differ from zero is followed through the vertices, so that what
chirality forbids is never computed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.wavefunctions import wavefunctions
from fieldwright.amplitudes.model.colour import colour_factors, in_orbits
from fieldwright.amplitudes.model.definition import Particle
from fieldwright.amplitudes.model.lorentz import Four, Rule
from fieldwright.amplitudes.processes.process import Process
from fieldwright.amplitudes.processes.recursion import Current, Junction, amplitudes_of

Helicities = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Wave:
    """A current with definite helicities."""

    current: Current
    helicities: Helicities
    terms: list[tuple[Junction, complex]]
    #: A bit for each component that may differ from zero.
    support: int


#: A factor, the power of g_s, and the two waves to contract.
Contraction = tuple[complex, int, Wave, Wave]


def _generic(support: int, seed: int) -> Four:
    numbers = np.random.default_rng(seed).uniform(1, 2, 4).tolist()
    return fw.Vector(x if support >> k & 1 else 0 for k, x in enumerate(numbers))


def _support(wave: Four) -> int:
    return sum(1 << k for k, x in enumerate(wave) if abs(complex(x)))


@cache
def _after_vertex(rule: Rule, *supports: int) -> int:
    inputs = [_generic(support, k) for k, support in enumerate(supports)]
    return _support(rule(inputs, [_generic(15, 9 + k) for k in range(len(inputs))]))


@cache
def _after_propagator(particle: Particle, support: int) -> int:
    mass = 1.0 if particle.mass else 0
    return _support(particle.propagator(_generic(support, 0), _generic(15, 1), mass, 0))


class Program:
    """`amplitudes` has, for each choice of helicities, the contractions of each colour flow."""

    def __init__(self, process: Process) -> None:
        self.process, by_flow = process, amplitudes_of(process)
        self.flows, orbit = in_orbits(by_flow)
        self.colour = colour_factors(self.flows, orbit)
        self._waves: dict[tuple[Current, Helicities], Wave | None] = {}
        self.amplitudes: dict[Helicities, list[list[Contraction]]] = {}
        for helicities in itertools.product(*(p.helicities for p in process.particles)):
            wave = self._finder(helicities)
            flows = [
                [
                    (factor, qcd, a, b)
                    for (small, rest, qcd), factor in products
                    if (a := wave(small)) and (b := wave(rest)) and a.support & b.support
                ]
                for products in map(by_flow.__getitem__, self.flows)
            ]
            if any(flows):
                self.amplitudes[helicities] = flows
        if not self.amplitudes:
            raise fw.FieldwrightError(f"the process {process.text!r} vanishes for all helicities")

    def _finder(self, helicities: Helicities) -> Callable[[Current], Wave | None]:
        @cache
        def wave(current: Current) -> Wave | None:
            key = current, tuple(helicities[leg] for leg in current.legs)
            if key not in self._waves:
                self._waves[key] = self._new_wave(*key, wave)
            return self._waves[key]

        return wave

    def _new_wave(self, current: Current, helicities: Helicities, wave: Any) -> Wave | None:
        if not current.terms:
            states = self.external(
                current.legs[0], _generic(15, 0), lambda name: 1.0 if name else 0
            )
            return Wave(current, helicities, [], _support(states[helicities[0]]))
        terms, support = [], 0
        for junction, factor in current.terms:
            inputs = tuple(map(wave, junction.inputs))
            if all(inputs) and (part := _after_vertex(junction.rule, *(w.support for w in inputs))):
                terms.append((junction._replace(inputs=inputs), factor))
                support |= part
        if terms and current.particle:
            support = _after_propagator(current.particle, support)
        return Wave(current, helicities, terms, support) if terms else None

    def external(
        self, leg: int, p: Four, parameter: Callable[[str | None], Any]
    ) -> dict[int, Four]:
        particle, incoming = self.process.particles[leg], leg < len(self.process.incoming)
        return wavefunctions(particle, incoming, p, parameter(particle.mass))

    def inflow(self, legs: Sequence[int], momenta: Sequence[Four]) -> Four:
        signed = (momenta[k] if k < len(self.process.incoming) else -momenta[k] for k in legs)
        return sum(signed)  # type: ignore[return-value]

    def terms(self, helicities: Collection[Helicities]) -> int:
        """A measure of the work for these."""
        products = sum(len(flow) for h in helicities for flow in self.amplitudes[h])
        return products + sum(len(wave.terms) for wave in self.waves(helicities))

    def waves(self, helicities: Collection[Helicities]) -> list[Wave]:
        """Those that the amplitudes need, with fewer legs first."""
        products = (c for h in helicities for flow in self.amplitudes[h] for c in flow)
        found = dict.fromkeys(wave for _, _, a, b in products for wave in (a, b))
        for wave in (pending := list(found)):
            new = [w for junction, _ in wave.terms for w in junction.inputs if w not in found]
            pending += dict.fromkeys(new)
            found |= dict.fromkeys(new)
        return sorted(found, key=lambda wave: len(wave.current.legs))
