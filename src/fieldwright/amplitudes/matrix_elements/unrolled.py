"""A small process as one straight formula, in which zeros and equal products cost nothing.

If that would be too long, it is a loop over the helicities of some legs.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.parameters import lookup, strong_coupling
from fieldwright.amplitudes.matrix_elements.program import Helicities, Program, Wave
from fieldwright.amplitudes.model.colour import characters
from fieldwright.amplitudes.model.lorentz import Four, contract

#: More terms take a compiler over a few seconds, and more turns repeat too many currents.
_MAX_TERMS, _MAX_TURNS = 160, 16
#: Longer turns spill much more from the registers of a GPU.
FEW_TERMS = 40


@dataclass(frozen=True)
class Unrolling:
    program: Program
    looped_legs: tuple[int, ...]
    #: For each turn, its helicities. They differ from turn to turn only in the looped legs, and
    #: the formula is that of the first.
    turns: tuple[tuple[Helicities, ...], ...]


def unrolling(program: Program, most_terms: int = _MAX_TERMS) -> Unrolling | None:
    """With the fewest turns, if any is short enough."""
    particles = program.process.particles
    # The helicity of these decides no chirality, and so no term.
    loopable = [k for k, p in enumerate(particles) if p.spin == 3 or (p.spin == 2 and p.mass)]
    loopable.sort(key=lambda leg: -particles[leg].spin)
    for legs in (tuple(loopable[:count]) for count in range(len(loopable) + 1)):
        groups = defaultdict(list)
        for helicities in program.amplitudes:
            groups[tuple(helicities[leg] for leg in legs)].append(helicities)
        # Longitudinal vectors come first, since they alone have all four components.
        turns = [tuple(groups[key]) for key in sorted(groups, key=lambda key: sum(map(abs, key)))]
        rests = {
            tuple(h[k] for h in turn for k in range(len(h)) if k not in legs) for turn in turns
        }
        complete = len(turns) == math.prod(len(particles[k].helicities) for k in legs)
        if (
            complete
            and len(rests) == 1
            and len(turns) <= _MAX_TURNS
            and program.terms(turns[0]) <= most_terms
        ):
            return Unrolling(program, legs, tuple(turns))
    return None


def _weighted(terms: Iterable[tuple[Any, complex, Any]], weight: Callable[[Any], Any]) -> Any:
    """The sum of weight(key) * factor * value, with one multiplication for each key."""
    sums: defaultdict[Any, Any] = defaultdict(int)
    for key, factor, value in terms:
        sums[key] += value * (factor if factor.imag else factor.real)
    return sum(weight(key) * total for key, total in sums.items())


def _evaluation(
    program: Program, externals: Any, p: Sequence[Four], parameter: Any
) -> Callable[[Wave], Four]:
    def inflow(wave: Wave) -> Four:
        return program.inflow(wave.current.legs, p)

    @cache
    def value(wave: Wave) -> Any:
        if not wave.terms:
            return externals[wave.current.legs[0]][wave.helicities[0]]
        terms = (
            (coupling, factor, rule(list(map(value, inputs)), list(map(inflow, inputs))))
            for (rule, coupling, inputs), factor in wave.terms
        )
        total = _weighted(terms, lambda name: parameter(name) if name else 1)
        if particle := wave.current.particle:
            return particle.propagator(
                total, inflow(wave), parameter(particle.mass), parameter(particle.width)
            )
        return total

    return value


def _colour_sum(amplitudes: Sequence[Any], factors: Any) -> fw.Scalar:
    orbit = len(factors)
    columns = [characters(amplitudes[k : k + orbit]) for k in range(0, len(amplitudes), orbit)]
    blocks = zip(factors, map(fw.Vector, zip(*columns, strict=True)), strict=True)
    return sum(fw.norm2(fw.Vector(row).inner(a)) for factor, a in blocks for row in factor)


@fw.kernel(static="names")
def matrix_element(
    x: fw.Site, out: Any, squares: Any, momenta: Any, alpha_s: Any, values: Any, names: Any,
    plan: Unrolling,
) -> None:  # fmt: skip
    program, parameter, g = plan.program, lookup(values, names), strong_coupling(alpha_s[x])
    p = [momenta[leg, x] for leg in range(momenta.indices[0])]
    states = [program.external(leg, momentum, parameter) for leg, momentum in enumerate(p)]
    least = min(qcd for flows in program.amplitudes.values() for f in flows for _, qcd, _, _ in f)
    scale, columns = g ** (2 * least), list(program.amplitudes)

    def one_turn(turn: fw.Scalar) -> fw.Scalar:
        externals, total = states.copy(), 0
        for leg in plan.looped_legs:
            state = fw.pick(turn, [states[leg][helicities[0][leg]] for helicities in plan.turns])
            externals[leg] = dict.fromkeys(states[leg], state)
        value = _evaluation(program, externals, p, parameter)
        for alike in zip(*plan.turns, strict=True):
            amplitudes = [
                _weighted(
                    ((qcd, factor, contract(value(a), value(b))) for factor, qcd, a, b in flow),
                    lambda qcd: g ** (qcd - least),
                )
                for flow in program.amplitudes[alike[0]]
            ]
            square = _colour_sum(amplitudes, program.colour)
            total += square
            if squares is not None:
                squares[fw.pick(turn, list(map(columns.index, alike))), x] = scale * square
        return total

    total = fw.sum_over(len(plan.turns), one_turn) if plan.looped_legs else one_turn(0)
    out[x] = scale * total * (1 / program.process.divisor)
