"""The off-shell currents of a process and how they meet in its amplitudes, for any helicities.

Every tree has one central vertex, whose branches all hold at most half of the legs. So only
currents that small are propagated. An amplitude is a sum of products of one of them, the largest
branch, with the unpropagated current of the other legs. Currents that differ by a factor are
computed once.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.model import colour
from fieldwright.amplitudes.model.definition import Model, Particle, Term, Vertex
from fieldwright.amplitudes.model.lorentz import SYMMETRIES, Rule
from fieldwright.amplitudes.processes.process import Process

_COLOURLESS_GLUON = Particle("g0", "g0", 0, 3)


class Junction(NamedTuple):
    rule: Rule
    coupling: str | None
    inputs: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Current:
    """An external leg if it has no terms. `particle` is None if it has no propagator."""

    number: int
    legs: tuple[int, ...]
    particle: Particle | None
    terms: tuple[tuple[Junction, complex], ...] = ()


class Product(NamedTuple):
    small: Current
    rest: Current
    qcd: int


class _State(NamedTuple):
    """What a current brings to the next vertex."""

    particle: Particle
    flow: colour.Flow
    qed: int


Amplitudes = dict[colour.Lines, list[tuple[Product, complex]]]
_Currents = dict[_State, tuple[complex, Current]]


def _with_colourless_gluon(vertices: Iterable[Vertex]) -> Iterator[Vertex]:
    for vertex in vertices:
        yield vertex
        if all(term.colour == "T" for term in vertex.terms):
            terms = tuple(Term(t.lorentz, t.coupling, t.factor, "identity") for t in vertex.terms)
            yield Vertex((*vertex.particles[:2], _COLOURLESS_GLUON), terms, vertex.qcd)


@cache
def _openings(model: Model) -> dict[tuple[int, ...], list[tuple[Vertex, tuple[int, ...]]]]:
    """For the codes of particles that meet: each vertex, with their legs and then the open one."""
    found: defaultdict[Any, dict[Any, Any]] = defaultdict(dict)
    for vertex in _with_colourless_gluon(model.vertices):
        for legs in itertools.permutations(range(len(vertex.particles))):
            *codes, last = (vertex.particles[leg].pdg for leg in legs)
            found[tuple(codes)].setdefault((id(vertex), last), (vertex, legs))
    return {codes: list(ways.values()) for codes, ways in found.items()}


def _partitions(legs: tuple[int, ...], parts: int) -> Iterator[tuple[tuple[int, ...], ...]]:
    if parts == 1:
        yield from [(legs,)] * bool(legs)
        return
    for size in range(len(legs) - 1):
        for others in itertools.combinations(legs[1:], size):
            rest = tuple(leg for leg in legs[1:] if leg not in others)
            yield from (((legs[0], *others), *more) for more in _partitions(rest, parts - 1))


def _junction(term: Term, legs: Sequence[Current | None]) -> tuple[Junction, int]:
    """In one standard order of the legs, so that equal terms are recognised."""
    given = [legs[k] for k in term.lorentz_legs[: len(legs)]]
    orders = [
        (given, 1),
        *(([given[k] for k in o], s) for o, s in SYMMETRIES.get(term.lorentz, ())),
    ]
    chosen, sign = min(orders, key=lambda o: [c.number if c else -1 for c in o[0]])
    rule = Rule(term.lorentz, len(legs), chosen.index(None))
    return Junction(rule, term.coupling, tuple(filter(None, chosen))), sign


class Recursion:
    """With at most `most_qed` powers of QED."""

    def __init__(self, process: Process, most_qed: int) -> None:
        self._process, self._most_qed = process, most_qed
        self._particles = [*process.incoming, *(particle.anti for particle in process.outgoing)]
        self._known: dict[Any, Current] = {}
        self._small: dict[tuple[int, ...], _Currents] = {}
        count = len(self._particles)
        for leg, particle in enumerate(self._particles):
            state = _State(particle, colour.external_flow(leg, particle.colour), 0)
            self._small[leg,] = {state: (1, Current(leg, (leg,), particle))}
        for size in range(2, count // 2 + 1):
            for legs in itertools.combinations(range(2 * size == count, count), size):
                self._small[legs] = self._currents(legs, None)

    def amplitudes(self, qed: Iterable[int]) -> Amplitudes:
        count = len(self._particles)
        sums: defaultdict[Any, defaultdict[Product, complex]] = defaultdict(
            lambda: defaultdict(int)
        )
        for legs, currents in self._small.items():
            others = tuple(leg for leg in range(count) if leg not in legs)
            rests = self._currents(others, legs) if currents else {}
            for (a, (x, small)), (b, (y, rest)) in itertools.product(
                currents.items(), rests.items()
            ):
                if a.particle == b.particle.anti and a.qed + b.qed in qed:
                    sign = self._sign([legs, others] if a.particle.pdg < 0 else [others, legs])
                    product = Product(small, rest, count - 2 - a.qed - b.qed)
                    sums[colour.closed(a.flow, b.flow)][product] += sign * x * y
        found = {flow: [(p, x) for p, x in terms.items() if x] for flow, terms in sums.items()}
        return {flow: terms for flow, terms in found.items() if terms}

    def _fermions(self, legs: Iterable[int]) -> list[int]:
        return [leg for leg in legs if self._particles[leg].spin == 2]

    def _sign(self, branches: Iterable[Iterable[int]]) -> int:
        """Of putting their fermions in order."""
        pairs = itertools.combinations(self._fermions(itertools.chain(*branches)), 2)
        return 1 - sum(a > b for a, b in pairs) % 2 * 2

    def _rank(self, legs: tuple[int, ...]) -> tuple[Any, ...]:
        return len(legs), len(self._fermions(legs)), legs

    def _currents(self, legs: tuple[int, ...], largest: tuple[int, ...] | None) -> _Currents:
        """Propagated ones, or else those of the central vertex whose `largest` branch is given."""
        sums: defaultdict[_State, defaultdict[Junction, complex]] = defaultdict(
            lambda: defaultdict(int)
        )
        for branches in (b for parts in (2, 3) for b in _partitions(legs, parts)):
            if largest and any(self._rank(branch) > self._rank(largest) for branch in branches):
                continue
            for inputs in itertools.product(*(self._small.get(b, {}).items() for b in branches)):
                for state, junction, factor in self._meetings(inputs):
                    sums[state][junction] += factor
        found = {}
        for state, terms in sums.items():
            if any(terms.values()) and (largest or state.particle not in self._process.forbidden):
                particle = None if largest else self._propagating(state.particle, legs)
                found[state] = self._shared(legs, particle, terms)
        return found

    def _propagating(self, particle: Particle, legs: tuple[int, ...]) -> Particle:
        """The particle that carries the momentum of these legs, with the width it has there."""
        is_t_channel = len(self._process.incoming) == 2 and (0 in legs) != (1 in legs)
        if is_t_channel and particle.width in self._process.dropped_widths:
            return replace(particle, width=None)
        return particle

    def _meetings(self, inputs: Sequence[Any]) -> Iterator[tuple[_State, Junction, complex]]:
        codes = tuple(state.particle.pdg for state, _ in inputs)
        for vertex, order in _openings(self._process.model).get(codes, ()):
            qed = sum(state.qed for state, _ in inputs) + len(order) - 2 - vertex.qcd
            if qed > self._most_qed:
                continue
            flows: list[Any] = [None] * len(order)
            currents, scale = flows.copy(), 1
            for leg, (state, (factor, current)) in zip(order, inputs, strict=False):
                flows[leg], currents[leg], scale = state.flow, current, scale * factor
            scale *= self._sign(current.legs for current in currents if current)
            for term in vertex.terms:
                junction, sign = _junction(term, currents)
                for weight, lines in colour.STRUCTURES[term.colour]:
                    flow = colour.joined(lines, [flows[k] for k in term.colour_legs[: len(order)]])
                    state = _State(vertex.particles[order[-1]].anti, flow, qed)
                    yield state, junction, scale * sign * weight * term.factor

    def _shared(
        self, legs: tuple[int, ...], particle: Particle | None, sums: dict[Junction, complex]
    ) -> tuple[complex, Current]:
        terms = [(junction, factor) for junction, factor in sums.items() if factor]
        first = min(terms, key=lambda term: [current.number for current in term[0].inputs])[1]
        terms = [(junction, factor / first) for junction, factor in terms]
        key = particle and (particle.propagator, particle.mass, particle.width), frozenset(terms)
        if key not in self._known:
            number = len(self._particles) + len(self._known)
            self._known[key] = Current(number, legs, particle, tuple(terms))
        return first * (-1 / colour.COLOURS if particle == _COLOURLESS_GLUON else 1), self._known[
            key
        ]


def diagrams_of(process: Process) -> Amplitudes:
    """For each colour flow, if there are any."""
    least_first = [[qed] for qed in range(len(process.particles) - 1)]
    for qed in least_first if process.qed is None else [sorted(process.qed)]:
        if found := Recursion(process, max(qed, default=0)).amplitudes(qed):
            return found
    return {}


def amplitudes_of(process: Process) -> Amplitudes:
    if found := diagrams_of(process):
        return found
    limited = " with those coupling orders" * (process.qed is not None)
    raise fw.FieldwrightError(f"the process {process.text!r} has no tree diagram{limited}")


def leading_flows(process: Process) -> Collection[colour.Lines]:
    """Those that are left with infinitely many colours."""
    return diagrams_of(replace(process, forbidden=process.forbidden | {_COLOURLESS_GLUON})).keys()
