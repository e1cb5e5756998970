"""The Berends-Giele recursion: the off-shell currents of a process, for any helicities.

A current is the sum of all subdiagrams with some external legs, and is made at a vertex from the
currents of fewer legs (Berends and Giele, Nucl. Phys. B 306 (1988) 759). Here each current has a
definite colour flow, as in Duhr, Hoeche and Maltoni (hep-ph/0607057).

An amplitude is a sum of products of the propagated current of a largest branch with the
unpropagated current of the other legs. Currents that differ by a factor are computed once.

A fermion's current is a row or a column of spinor components, as its particle decides. A vertex
that takes the other kind conjugates it, which is how Majorana fermions and clashing arrows get the
signs of Denner, Eck, Hahn and Kueblbeck (Nucl. Phys. B 387 (1992) 467).
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.model import colour
from fieldwright.amplitudes.model.colour import Flow
from fieldwright.amplitudes.model.definition import FERMION, Particle, Term, Vertex
from fieldwright.amplitudes.model.lorentz import SYMMETRIES
from fieldwright.amplitudes.model.rules import Rule
from fieldwright.amplitudes.processes.orders import Powers
from fieldwright.amplitudes.processes.process import Process
from fieldwright.amplitudes.processes.trees import Meeting, Part, Stem, Trees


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
    #: Its powers of the orders that conditions on |M|^2 bound.
    squared: Powers


#: For each colour flow, the products that its amplitude sums, each with a factor.
Amplitudes = dict[colour.Lines, list[tuple[Product, complex]]]
#: The currents of one set of legs, each as a factor times a shared current.
_Currents = defaultdict[Stem, dict[Flow, tuple[complex, Current]]]
_Sums = dict[tuple[Stem, Flow], dict[Junction, complex]]


def junction_of(vertex: Vertex, term: Term, legs: Sequence[Current | None]) -> tuple[Junction, int]:
    """The junction and its sign, with the legs in a standard order so that equal ones match."""
    places = term.lorentz_legs or range(len(legs))
    given = [legs[k] for k in places]
    orders = [(given, 1)]
    for order, sign in SYMMETRIES.get(term.lorentz, ()):
        orders.append(([given[k] for k in order], sign))
    chosen, sign = min(orders, key=lambda o: [c.number if c else -1 for c in o[0]])
    conjugations = tuple(vertex.conjugations[k] for k in places)
    rule = Rule(term.lorentz, len(legs), chosen.index(None), conjugations * any(conjugations))
    if vertex.conjugations[legs.index(None)]:  # The open leg moves to the other end of its line.
        sign = -sign
    return Junction(rule, term.coupling, tuple(filter(None, chosen))), sign


class Recursion:
    """The currents of the trees of a process, or those of one of its decays.

    The steps of a chain share `known`, the currents so far. With `is_leading`, octets are those of
    infinitely many colours.
    """

    def __init__(
        self, process: Process, trees: Trees, is_leading: bool, known: dict[Any, Current]
    ) -> None:
        self._process, self._trees = process, trees
        self._is_leading, self._known = is_leading, known
        self._small: dict[Part, _Currents] = {}
        for k, branch in enumerate(trees.branches):
            if isinstance(branch, int):
                particle = trees.particles[branch]
                flow, current = (
                    colour.external_flow(branch, particle.colour),
                    Current(branch, (branch,), particle),
                )
                stem = Stem(particle, trees.orders.none)
                self._small[k,] = defaultdict(dict, {stem: {flow: (1, current)}})
            else:
                top = [meeting._replace(stem=trees.outside(meeting.stem)) for meeting in branch.top]
                decay = Recursion(process, branch, is_leading, known)
                self._small[k,] = decay._currents(branch.others(()), top, "decaying")
        for part, meetings in trees.grown.items():
            self._small[part] = self._currents(part, meetings, "propagated")

    def amplitudes(self) -> Amplitudes:
        """The amplitudes of the diagrams that the process selects."""
        trees = self._trees
        sums: dict[colour.Lines, dict[Product, complex]] = defaultdict(lambda: defaultdict(int))
        for part, joins in trees.joins.items():
            legs, others = trees.legs_of(part), trees.legs_of(trees.others(part))
            rests = self._currents(trees.others(part), trees.central[part], "central")
            for a, b in joins:
                sign = self._sign([legs, others] if a.particle.pdg < 0 else [others, legs])
                pairs = itertools.product(self._small[part][a].items(), rests[b].items())
                for (flow, (x, small)), (rest_flow, (y, rest)) in pairs:
                    product = Product(small, rest, a.qcd + b.qcd, trees.squared(a, b))
                    for weight, lines in colour.closed(flow, rest_flow, a.particle.colour):
                        sums[lines][product] += sign * weight * x * y
        found = {flow: [(p, x) for p, x in terms.items() if x] for flow, terms in sums.items()}
        return {flow: terms for flow, terms in found.items() if terms}

    def _sign(self, branches: Iterable[Iterable[int]]) -> int:
        """The sign of the permutation that puts the fermions of these branches in order."""
        legs = itertools.chain(*branches)
        return colour.parity([leg for leg in legs if self._trees.particles[leg].spin == FERMION])

    def _currents(self, part: Part, meetings: Iterable[Meeting], kind: str) -> _Currents:
        """The currents that these meetings make. Those of the kind "central" have no propagator."""
        legs = self._trees.legs_of(part)
        sums: _Sums = defaultdict(lambda: defaultdict(int))
        for meeting in meetings:
            choices = (self._small[branch][stem].items() for branch, stem in meeting.inputs)
            for inputs in itertools.product(*choices):
                for flow, junction, factor in self._terms(meeting, inputs, legs):
                    sums[meeting.stem, flow][junction] += factor
        found: _Currents = defaultdict(dict)
        for (stem, flow), terms in sums.items():
            if any(terms.values()) and not (flow.is_trace and self._is_leading):
                particle = None if kind == "central" else stem.particle
                if kind == "propagated":
                    particle = self._trees.propagating(part, stem.particle)
                factor, current = self._shared(legs, particle, terms)
                is_excess = flow.is_trace and particle
                found[stem][flow] = factor * (-1 / colour.COLOURS if is_excess else 1), current
        return found

    def _terms(
        self, meeting: Meeting, inputs: Sequence[Any], legs: tuple[int, ...]
    ) -> Iterator[tuple[Flow, Junction, complex]]:
        """The colour flow, junction and factor of each term that these currents make."""
        vertex, open_leg = meeting.vertex, meeting.legs[-1]
        flows: list[Any] = [None] * len(meeting.legs)
        currents, scale = flows.copy(), 1
        for leg, (flow, (factor, current)) in zip(meeting.legs, inputs, strict=False):
            flows[leg], currents[leg], scale = flow, current, scale * factor
        scale *= self._sign(current.legs for current in currents if current)
        octets = [leg for leg, particle in enumerate(vertex.particles) if particle.colour == 8]
        units = tuple(leg for leg in octets if flows[leg] and flows[leg].head is None)
        for term in vertex.terms:
            parts = colour.opened(term.colour, units, open_leg if open_leg in octets else None)
            if parts:
                junction, sign = junction_of(vertex, term, currents)
            for weight, lines, is_trace in parts:
                if flow := colour.joined(lines, flows, is_trace, legs):
                    yield flow, junction, scale * sign * weight * term.factor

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
            number = len(self._trees.particles) + len(self._known)
            self._known[key] = Current(number, legs, particle, tuple(terms))
        return first, self._known[key]


@lru_cache(1024)
def diagrams_of(process: Process, is_leading: bool = False) -> Amplitudes:
    """The amplitudes of a process, which are none if it has no diagram.

    With `is_leading`, they are those that are left with infinitely many colours.
    """
    trees = Trees(process)
    if not any(trees.joins.values()):
        return {}
    return Recursion(process, trees, is_leading, {}).amplitudes()


def amplitudes_of(process: Process) -> Amplitudes:
    """The amplitudes of a process that must have a diagram."""
    if found := diagrams_of(process):
        return found
    raise fw.FieldwrightError(f"the process {process.text!r} has no tree diagram")


def leading_flows(process: Process) -> Collection[colour.Lines]:
    """The colour flows that are left with infinitely many colours."""
    return diagrams_of(process, is_leading=True).keys()
