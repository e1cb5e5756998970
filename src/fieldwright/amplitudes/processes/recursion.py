"""The Berends-Giele recursion: the off-shell currents of a process, for any helicities.

A current is the sum of all subdiagrams with some external legs, and is made at a vertex from the
currents of fewer legs (Berends and Giele, Nucl. Phys. B 306 (1988) 759). Here each current has a
definite colour flow, as in Duhr, Hoeche and Maltoni (hep-ph/0607057).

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
from fieldwright.amplitudes.model.definition import FERMION, Model, Particle, Term, Vertex
from fieldwright.amplitudes.model.lorentz import SYMMETRIES, Rule
from fieldwright.amplitudes.processes.process import Process

#: It takes the U(1) part out of the gluon of U(3) that is exchanged between quarks.
_COLOURLESS_GLUON = Particle("g0", "g0", 0, 3)


class Junction(NamedTuple):
    """A term of a current: a vertex with one leg open, and the currents at its other legs."""

    rule: Rule
    coupling: str | None
    inputs: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Current:
    """A sum of junctions with their factors, or an external leg if it has no terms.

    `particle` is the one that propagates, or None if the current has no propagator.
    """

    number: int
    legs: tuple[int, ...]
    particle: Particle | None
    terms: tuple[tuple[Junction, complex], ...] = ()


class Product(NamedTuple):
    """A term of an amplitude: a propagated current, that of the rest, and the power of g_s."""

    small: Current
    rest: Current
    qcd: int


class _State(NamedTuple):
    """What a current brings to the next vertex."""

    particle: Particle
    flow: colour.Flow
    qed: int


#: For each colour flow, the products that its amplitude sums, each with a factor.
Amplitudes = dict[colour.Lines, list[tuple[Product, complex]]]
#: The currents of one set of legs, each as a factor times a shared current.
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
    """Each way to divide the legs into this many sets, none of them empty."""
    if parts == 1:
        if legs:
            yield (legs,)
        return
    for size in range(len(legs) - 1):
        for others in itertools.combinations(legs[1:], size):
            rest = tuple(leg for leg in legs[1:] if leg not in others)
            yield from (((legs[0], *others), *more) for more in _partitions(rest, parts - 1))


def _junction(term: Term, legs: Sequence[Current | None]) -> tuple[Junction, int]:
    """The junction and its sign, with the legs in a standard order so that equal ones match."""
    given = [legs[k] for k in term.lorentz_legs[: len(legs)]]
    orders = [(given, 1)]
    for order, sign in SYMMETRIES.get(term.lorentz, ()):
        orders.append(([given[k] for k in order], sign))
    chosen, sign = min(orders, key=lambda o: [c.number if c else -1 for c in o[0]])
    rule = Rule(term.lorentz, len(legs), chosen.index(None))
    return Junction(rule, term.coupling, tuple(filter(None, chosen))), sign


class Recursion:
    """The currents of a process that have at most `most_qed` powers of QED."""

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
            # Of two halves, the one with leg 0 is never propagated, so no diagram counts twice.
            first_leg = 1 if 2 * size == count else 0
            for legs in itertools.combinations(range(first_leg, count), size):
                self._small[legs] = self._currents(legs, None)

    def amplitudes(self, qed: Iterable[int]) -> Amplitudes:
        """The amplitudes of the diagrams whose power of QED is one of `qed`."""
        count = len(self._particles)
        sums: dict[colour.Lines, dict[Product, complex]] = defaultdict(lambda: defaultdict(int))
        for legs, currents in self._small.items():
            others = tuple(leg for leg in range(count) if leg not in legs)
            rests = self._currents(others, legs) if currents else {}
            pairs = itertools.product(currents.items(), rests.items())
            for (a, (x, small)), (b, (y, rest)) in pairs:
                if a.particle == b.particle.anti and a.qed + b.qed in qed:
                    sign = self._sign([legs, others] if a.particle.pdg < 0 else [others, legs])
                    product = Product(small, rest, count - 2 - a.qed - b.qed)
                    sums[colour.closed(a.flow, b.flow)][product] += sign * x * y
        found = {flow: [(p, x) for p, x in terms.items() if x] for flow, terms in sums.items()}
        return {flow: terms for flow, terms in found.items() if terms}

    def _fermions(self, legs: Iterable[int]) -> list[int]:
        return [leg for leg in legs if self._particles[leg].spin == FERMION]

    def _sign(self, branches: Iterable[Iterable[int]]) -> int:
        """The sign of the permutation that puts the fermions of these branches in order."""
        pairs = itertools.combinations(self._fermions(itertools.chain(*branches)), 2)
        inversions = sum(a > b for a, b in pairs)
        return -1 if inversions % 2 else 1

    def _rank(self, legs: tuple[int, ...]) -> tuple[Any, ...]:
        """The key by which one branch of a vertex is the largest."""
        return len(legs), len(self._fermions(legs)), legs

    def _currents(self, legs: tuple[int, ...], largest: tuple[int, ...] | None) -> _Currents:
        """The propagated currents of these legs.

        With `largest`, they are instead those of a central vertex whose other leg is that branch.
        """
        sums: dict[_State, dict[Junction, complex]] = defaultdict(lambda: defaultdict(int))
        for branches in (*_partitions(legs, 2), *_partitions(legs, 3)):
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
        """The state, junction and factor of each term that these currents make at any vertex."""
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
        """The sum as a factor times a current, which is a known one if any is in proportion."""
        terms = [(junction, factor) for junction, factor in sums.items() if factor]
        first = min(terms, key=lambda term: [current.number for current in term[0].inputs])[1]
        terms = [(junction, factor / first) for junction, factor in terms]
        propagation = (particle.propagator, particle.mass, particle.width) if particle else None
        key = propagation, frozenset(terms)
        if key not in self._known:
            number = len(self._particles) + len(self._known)
            self._known[key] = Current(number, legs, particle, tuple(terms))
        weight = -1 / colour.COLOURS if particle == _COLOURLESS_GLUON else 1
        return first * weight, self._known[key]


def diagrams_of(process: Process) -> Amplitudes:
    """The amplitudes of a process with its coupling orders, which are none if it has no diagram."""
    least_first = [[qed] for qed in range(len(process.particles) - 1)]
    for qed in least_first if process.qed is None else [sorted(process.qed)]:
        if found := Recursion(process, max(qed, default=0)).amplitudes(qed):
            return found
    return {}


def amplitudes_of(process: Process) -> Amplitudes:
    """The amplitudes of a process that must have a diagram."""
    if found := diagrams_of(process):
        return found
    limited = "" if process.qed is None else " with those coupling orders"
    raise fw.FieldwrightError(f"the process {process.text!r} has no tree diagram{limited}")


def leading_flows(process: Process) -> Collection[colour.Lines]:
    """The colour flows that are left with infinitely many colours."""
    return diagrams_of(replace(process, forbidden=process.forbidden | {_COLOURLESS_GLUON})).keys()
