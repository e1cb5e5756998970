"""A small process as one straight formula, in which zeros and equal products cost nothing.

If that would be too long, it is a loop over the helicities of some legs. On a GPU, each turn of
that loop may have a thread of its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.ordering import thrifty_order
from fieldwright.amplitudes.matrix_elements.parameters import lookup, strong_coupling
from fieldwright.amplitudes.matrix_elements.program import Helicities, Pairs, Program, Wave
from fieldwright.amplitudes.matrix_elements.wavefunctions import Legs
from fieldwright.amplitudes.model.colour_sum import characters, interference
from fieldwright.amplitudes.model.definition import FERMION, VECTOR, Particle
from fieldwright.amplitudes.model.lorentz import Four, contract
from fieldwright.amplitudes.processes.recursion import Junction

#: More terms take a compiler over a few seconds, and more turns repeat too many currents.
MAX_TERMS, _MAX_TURNS = 160, 16
#: Where a thread has few registers, turns with more terms than this spill much more.
FEW_TERMS = 40


class _NumberedWave(NamedTuple):
    """A wave whose junctions name their inputs by their places in `Unrolling.waves`."""

    legs: tuple[int, ...]
    helicities: Helicities
    particle: Particle | None
    terms: tuple[tuple[Junction, complex], ...]


@dataclass(frozen=True)
class Unrolling:
    """All that the formula depends on, as plain values that are quick to compare and to store."""

    legs: Legs
    looped_legs: tuple[int, ...]
    #: For each turn, its helicities. They differ from turn to turn only in the looped legs, and
    #: the formula is that of the first.
    turns: tuple[tuple[Helicities, ...], ...]
    #: All helicities, in the order of the results.
    columns: tuple[Helicities, ...]
    waves: tuple[_NumberedWave, ...]
    #: For each helicity of the first turn and each colour flow: the contractions to sum.
    amplitudes: tuple[tuple[tuple[tuple[complex, int, int, int], ...], ...], ...]
    #: The triangular factor of each block of the colour matrix.
    colour: tuple[tuple[tuple[float, ...], ...], ...]
    pairs: Pairs
    #: The least power of g_s in any amplitude.
    least_power: int
    divisor: int


def _in_turns(
    program: Program, looped_legs: tuple[int, ...], turns: Sequence[tuple[Helicities, ...]]
) -> Unrolling:
    place = {wave: k for k, wave in enumerate(program.waves(turns[0]))}

    def numbered(wave: Wave) -> _NumberedWave:
        terms = tuple(
            (junction._replace(inputs=tuple(place[w] for w in junction.inputs)), factor)
            for junction, factor in wave.terms
        )
        return _NumberedWave(wave.current.legs, wave.helicities, wave.current.particle, terms)

    amplitudes = tuple(
        tuple(
            tuple((factor, qcd, place[a], place[b]) for factor, qcd, a, b in flow)
            for flow in program.amplitudes[helicities]
        )
        for helicities in turns[0]
    )
    powers = (qcd for flows in program.amplitudes.values() for f in flows for _, qcd, _, _ in f)
    return Unrolling(
        legs=program.legs,
        looped_legs=looped_legs,
        turns=tuple(turns),
        columns=tuple(program.amplitudes),
        waves=tuple(map(numbered, place)),
        amplitudes=amplitudes,
        colour=tuple(tuple(map(tuple, block)) for block in program.colour.tolist()),
        pairs=program.pairs,
        least_power=min(powers),
        divisor=program.process.divisor,
    )


@lru_cache(64)
def unrolling(program: Program, most_terms: int) -> Unrolling | None:
    """The unrolling with the fewest turns of at most `most_terms` terms, if there is one."""
    particles = program.process.particles
    # The helicity of these decides no chirality, and so no term.
    loopable = [k for k, p in enumerate(particles) if p.spin == VECTOR]
    loopable += [k for k, p in enumerate(particles) if p.spin == FERMION and p.mass]
    for count in range(len(loopable) + 1):
        legs = tuple(loopable[:count])
        groups = defaultdict(list)
        for helicities in program.amplitudes:
            groups[tuple(helicities[leg] for leg in legs)].append(helicities)
        # Longitudinal vectors come first, since they alone have all four components.
        turns = [tuple(groups[key]) for key in sorted(groups, key=lambda key: sum(map(abs, key)))]
        others = [leg for leg in range(len(particles)) if leg not in legs]
        are_alike = len({tuple(h[leg] for h in turn for leg in others) for turn in turns}) == 1
        are_complete = len(turns) == math.prod(len(particles[leg].helicities) for leg in legs)
        can_loop = are_alike and are_complete and len(turns) <= _MAX_TURNS
        if can_loop and program.terms(turns[0]) <= most_terms:
            return _in_turns(program, legs, turns)
    return None


def _plain(factor: complex) -> complex:
    return factor if factor.imag else factor.real


def _weighted(terms: Iterable[tuple[Any, complex, Any]], weight: Callable[[Any], Any]) -> Any:
    """The sum of weight(key) * factor * value, with one multiplication for each key."""
    sums: defaultdict[Any, Any] = defaultdict(int)
    for key, factor, value in terms:
        sums[key] += value * _plain(factor)
    return sum(weight(key) * total for key, total in sums.items())


def _wave_values(
    plan: Unrolling, externals: Any, p: Sequence[Four], parameter: Any
) -> Callable[[int], Four]:
    """A function that gives the value of the wave at a place, and computes each only once."""

    def inflow(place: int) -> Any:
        return plan.legs.inflow(plan.waves[place].legs, p)

    @cache
    def value(place: int) -> Any:
        wave = plan.waves[place]
        if not wave.terms:
            return externals[wave.legs[0]][wave.helicities[0]]
        terms = (
            (coupling, factor, rule(list(map(value, inputs)), list(map(inflow, inputs))))
            for (rule, coupling, inputs), factor in wave.terms
        )
        current = _weighted(terms, lambda name: parameter(name) if name else 1)
        if not wave.particle:
            return current
        q, particle = inflow(place), wave.particle
        return particle.propagator(current, q, parameter(particle.mass), parameter(particle.width))

    return value


def _amplitudes(
    plan: Unrolling, value: Callable[[int], Four], g: fw.Scalar
) -> Iterator[tuple[int, list[Any]]]:
    """The amplitudes of each helicity of a turn, as soon as they are complete."""
    terms = defaultdict(list)
    for h, flows in enumerate(plan.amplitudes):
        for flow, contractions in enumerate(flows):
            for factor, qcd, a, b in contractions:
                terms[a, b].append((h, flow, factor, qcd))
    inputs = [{w for junction, _ in wave.terms for w in junction.inputs} for wave in plan.waves]
    uses = {pair: [(h, flow) for h, flow, _, _ in own] for pair, own in terms.items()}
    order = thrifty_order(uses, inputs, _sizes(plan, inputs))
    last = {h: pair for pair in order for h, _ in uses[pair]}
    sums: list[list[Any]] = [[defaultdict(int) for _ in flows] for flows in plan.amplitudes]
    for a, b in order:
        product = contract(value(a), value(b))
        for h, flow, factor, qcd in terms[a, b]:
            sums[h][flow][qcd - plan.least_power] += product * _plain(factor)
        for h in (h for h, pair in last.items() if pair == (a, b)):
            yield h, [sum(g**power * part for power, part in own.items()) for own in sums[h]]


def _sizes(plan: Unrolling, inputs: Sequence[set[int]]) -> list[int]:
    """The real numbers of each wave, roughly. External waves wait anyway."""
    return [
        0 if not own else 4 if all(map(plan.legs.is_real, wave.legs)) else 8
        for wave, own in zip(plan.waves, inputs, strict=True)
    ]


def _colour_sum(amplitudes: Sequence[Any], factors: Any, pairs: Pairs) -> fw.Scalar:
    """The sum of |R a|^2 over the blocks of the colour matrix."""
    orbit, width = len(factors), len(factors[0][0])
    columns = [characters(amplitudes[k : k + orbit]) for k in range(0, len(amplitudes), orbit)]
    total = 0
    for R, block in zip(factors, zip(*columns, strict=True), strict=True):
        groups = [fw.Vector(block[k : k + width]) for k in range(0, len(block), width)]
        for row in R:
            total += interference([fw.Vector(row).inner(a) for a in groups], pairs)
    return total


def _column(plan: Unrolling, turn: fw.Scalar, k: int) -> fw.Scalar:
    """The place among the results of a turn's helicity k."""
    return fw.pick(turn, [plan.columns.index(helicities[k]) for helicities in plan.turns])


def _turn_formula(
    x: fw.Site, momenta: Any, alpha_s: Any, parameter: Any, plan: Unrolling, details: Any = None
) -> Callable[[fw.Scalar], list[fw.Scalar]]:
    """A function that gives |M|^2 for each helicity of a turn, divided by nothing.

    It also writes the amplitudes and the colour sums of any `details`.
    """
    g = strong_coupling(alpha_s[x])
    p = [momenta[leg, x] for leg in range(momenta.indices[0])]
    states = [plan.legs.wavefunctions(leg, momentum, parameter) for leg, momentum in enumerate(p)]
    scale = g ** (2 * plan.least_power)

    def of_turn(turn: fw.Scalar) -> list[fw.Scalar]:
        externals = states.copy()
        for leg in plan.looped_legs:
            order = list(states[leg])
            which = fw.pick(turn, [order.index(helicities[0][leg]) for helicities in plan.turns])
            externals[leg] = dict.fromkeys(order, fw.pick(which, list(states[leg].values())))
        squares = {}
        for k, amplitudes in _amplitudes(plan, _wave_values(plan, externals, p, parameter), g):
            squares[k] = scale * _colour_sum(amplitudes, plan.colour, plan.pairs)
            if details:
                by_flow, sums = details
                sums[_column(plan, turn, k), x] = squares[k]
                for flow, amplitude in enumerate(amplitudes):
                    by_flow[k, turn * len(amplitudes) + flow, x] = amplitude
        return [squares[k] for k in sorted(squares)]

    return of_turn


def _write_sums(
    x: fw.Site, out: Any, squares: Any, of_turn: Callable[[fw.Scalar], Any], plan: Unrolling
) -> None:
    """Write |M|^2 to `out`, and that of each helicity to `squares` unless None."""

    def one_turn(turn: fw.Scalar) -> fw.Scalar:
        found = of_turn(turn)
        for k, square in enumerate(found if squares is not None else ()):
            squares[_column(plan, turn, k), x] = square
        return sum(found)

    total = fw.sum_over(len(plan.turns), one_turn) if plan.looped_legs else one_turn(0)
    out[x] = total * (1 / plan.divisor)


@fw.kernel(static="names")
def matrix_element(
    x: fw.Site, out: Any, squares: Any, momenta: Any, alpha_s: Any, values: Any, names: Any,
    plan: Unrolling, details: Any = None,
) -> None:  # fmt: skip
    """|M|^2 of each event into `out`, and that of each helicity into `squares` unless None."""
    of_turn = _turn_formula(x, momenta, alpha_s, lookup(values, names), plan, details)
    _write_sums(x, out, squares, of_turn, plan)


@fw.kernel(static="names")
def matrix_element_of_turn(
    x: fw.Site, turn: fw.Scalar, parts: Any, momenta: Any, alpha_s: Any, values: Any, names: Any,
    plan: Unrolling,
) -> None:  # fmt: skip
    """A turn's `parts`: |M|^2 for each of its helicities, or their sum if there is room for one.

    Unlike a loop over the turns, this keeps nothing in registers for later ones.
    """
    found = _turn_formula(x, momenta, alpha_s, lookup(values, names), plan)(turn)
    for k, part in enumerate(found if parts.indices[0] > 1 else [sum(found)]):
        parts[k, turn, x] = part


@fw.kernel
def add_turns(x: fw.Site, out: Any, squares: Any, parts: Any, plan: Unrolling) -> None:
    """|M|^2 of each event into `out`, and that of each helicity into `squares` unless None."""
    count = parts.indices[0]
    _write_sums(x, out, squares, lambda turn: [parts[k, turn, x] for k in range(count)], plan)
