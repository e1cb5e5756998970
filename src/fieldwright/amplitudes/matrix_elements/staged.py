"""Kernels that work through the tables of a process: all in one, or a stage at a time."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.parameters import lookup, strong_coupling
from fieldwright.amplitudes.matrix_elements.program import Pairs
from fieldwright.amplitudes.matrix_elements.tables import (
    COPY,
    Externals,
    Outline,
    ProductKind,
    QuarticKind,
    Tiling,
    VertexKind,
)
from fieldwright.amplitudes.model.colour_sum import characters, interference
from fieldwright.amplitudes.model.lorentz import dot, lowered

WAVE, MOMENTUM = fw.Element((4,)), fw.Element((4,), "real")
ZERO_WAVE = fw.Vector([0j] * 4)


class AtSite:
    """A field's indices at one site, to be used like a local array."""

    def __init__(self, field: Any, x: fw.Site) -> None:
        self._field, self._x = field, x

    def __getitem__(self, k: fw.Scalar) -> Any:
        return self._field[k, self._x]

    def __setitem__(self, k: fw.Scalar, value: Any) -> None:
        self._field[k, self._x] = value


def fold_row(
    table: Any, row: fw.Scalar, steps: Sequence[Callable[[Any, Any], Any]], total: Any
) -> Any:
    """Work through a row of a table as total = step(term, total), with a step for each kind."""
    starts, terms = table.starts[row], table.terms
    for kind, step in enumerate(steps):

        def next_term(k: fw.Scalar, so_far: Any, step: Any = step, kind: int = kind) -> Any:
            return step(terms[starts[kind] + k], so_far)

        count = starts[kind + 1] - starts[kind]
        total = fw.fold(count, next_term, total, turns=table.lengths.means[kind])
    return total


def _externals(waves: Any, inflows: Any, p: Any, parameter: Any, externals: Externals) -> None:
    """Fill in the external waves and the sums of momenta."""
    legs = externals.legs
    momenta = [p[leg] for leg in range(len(legs.particles))]
    states = [legs.wavefunctions(leg, q, parameter) for leg, q in enumerate(momenta)]
    for k, (leg, helicity) in enumerate(externals.waves):
        waves[k] = states[leg][helicity]
    for k, summed in enumerate(externals.momenta):
        inflows[k] = legs.inflow(summed, momenta)


def _read(waves: Any, place: fw.Scalar, is_real: bool) -> Any:
    """The wave at a place, without its imaginary part if that is known to be zero."""
    return fw.Vector(x.real for x in waves[place]) if is_real else waves[place]


def _with_term(
    waves: Any, inflows: Any, coefficients: Any, kind: Any, term: Any, total: Any
) -> Any:
    """A wave that is `total` so far, after one more term of its row."""
    if kind is COPY:
        return waves[term[0]]
    if isinstance(kind, QuarticKind):
        u, v, w = (coefficients[term[k]] for k in (0, 2, 4))
        a, b, c = (_read(waves, term[k], kind.is_real) for k in (1, 3, 5))
        return total + lowered(a * (u * dot(b, c)) + b * (v * dot(a, c)) + c * (w * dot(a, b)))
    if not isinstance(kind, VertexKind):  # It is a propagator.
        return kind(total, inflows[term[0]], coefficients[term[1]], coefficients[term[2]])
    places = range(1, 2 * kind.rule.legs - 1, 2)
    inputs = [_read(waves, term[k], real) for k, real in zip(places, kind.are_real, strict=True)]
    value = kind.rule(inputs, [inflows[term[k + 1]] for k in places])
    return total + coefficients[term[0]] * (value * kind.phase)


def current(
    waves: Any, inflows: Any, table: Any, coefficients: Any, kinds: Any, row: fw.Scalar
) -> Any:
    """The wave that a row of a stage's table describes."""
    steps = [partial(_with_term, waves, inflows, coefficients, kind) for kind in kinds]
    return fold_row(table, row, steps, ZERO_WAVE)


def _plus_product(total: Any, a: Any, b: Any) -> Any:
    """total + a b for complex numbers, in four multiply-adds."""
    return fw.Complex(
        total.real + a.real * b.real - a.imag * b.imag,
        total.imag + a.real * b.imag + a.imag * b.real,
    )


def _tile(
    row: fw.Scalar, small: Any, rests: Any, table: Any, coefficients: Any, g: fw.Scalar,
    tiling: Tiling,
) -> Any:  # fmt: skip
    """The amplitudes of one flow for the helicities of a tile, without the least power of g."""

    def step(kind: ProductKind, term: Any, totals: Any) -> Any:
        left, right = kind.sides(tiling.size)
        sides = [
            {m: _read(small, term[1 + k], kind.are_real[0]) for k, m in enumerate(left)},
            {
                m: _read(rests, term[1 + len(left) + k], kind.are_real[1])
                for k, m in enumerate(right)
            },
        ]
        few, many = sorted(sides, key=len)  # The weight multiplies the side with fewer waves.
        totals = list(totals)
        weight = coefficients[term[0]] * g ** (kind.power - tiling.least_power)
        for mu, (i, a) in itertools.product(range(4), few.items()):
            weighted = a[mu] * weight * kind.phase
            for k, b in many.items():
                totals[i | k] = _plus_product(totals[i | k], weighted, b[mu])
        return tuple(totals)

    steps = [partial(step, kind) for kind in tiling.kinds]
    return fold_row(table, row, steps, (0j,) * tiling.size)


def _groups(pairs: Pairs) -> int:
    return 1 + max(k for _, k in pairs)


def summed_over_colours(
    amplitude: Callable[[fw.Scalar], Any], colour: Any, pairs: Pairs
) -> fw.Scalar:
    """|R a|^2 over all blocks, for a band of rows of each triangular R at a time."""
    (bands, columns), (orbit, height) = colour.indices, colour.element.shape
    mean_length = columns - height * (bands - 1) / 2

    def band(b: fw.Scalar) -> fw.Scalar:
        def column(first: int, k: fw.Scalar) -> Any:
            k += b * height
            R = colour[b, k]
            blocks = characters([amplitude(k * orbit + (first + g)) for g in range(orbit)])
            return fw.Vector(
                R[block, row] * a for block, a in enumerate(blocks) for row in range(height)
            )

        starts = [group * columns * orbit for group in range(_groups(pairs))]
        count = columns - b * height
        sums = [fw.sum_over(count, partial(column, first), turns=mean_length) for first in starts]
        return interference(sums, pairs)

    return fw.sum_over(bands, band)


@fw.kernel(static="names", checked=False)
def tabulated_matrix_element(
    x: fw.Site, out: Any, squares: Any, momenta: Any, alpha_s: Any, values: Any, names: Any,
    currents: Any, products: Any, members: Any, coefficients: Any, colour: Any, outline: Outline,
) -> None:  # fmt: skip
    """|M|^2 of each event in one kernel, which keeps all waves in local arrays."""
    externals, tiling, flows = outline.externals, outline.tiling, outline.flows
    inflows = fw.Local([fw.Vector([0.0] * 4)], len(externals.momenta))
    stages = [fw.Local([ZERO_WAVE], len(externals.waves))]
    _externals(stages[0], inflows, AtSite(momenta, x), lookup(values, names), externals)
    for table, kinds in zip(currents, outline.kinds, strict=True):
        wave = partial(current, stages[-1], inflows, table, coefficients, kinds)
        stages.append(fw.Local([ZERO_WAVE], table.starts.indices[0], wave))
    g, tiles = strong_coupling(alpha_s[x]), members.starts.indices[0]
    amplitudes, scale = fw.Local([0j], tiling.size * flows), g ** (2 * tiling.least_power)
    *_, small, rests = stages

    def add_tile(tile: fw.Scalar, total: fw.Scalar) -> Any:
        def fill(flow: fw.Scalar) -> None:
            found = _tile(tile * flows + flow, small, rests, products, coefficients, g, tiling)
            for member, amplitude in enumerate(found):
                amplitudes[member * flows + flow] = amplitude

        def add_helicity(term: Any, total: fw.Scalar) -> fw.Scalar:
            start = term[0] * flows
            square = scale * summed_over_colours(
                lambda k: amplitudes[start + k], colour, outline.pairs
            )
            if squares is not None:
                squares[term[1], x] = square
            return total + square

        fw.for_each(flows, fill)
        return fold_row(members, tile, [add_helicity], total)

    out[x] = fw.fold(tiles, add_tile, 0.0) * (1 / outline.divisor)


@fw.kernel(static="names")
def external_waves(
    x: fw.Site, waves: Any, inflows: Any, momenta: Any, values: Any, names: Any,
    externals: Externals,
) -> None:  # fmt: skip
    """The external waves and the sums of momenta of each event."""
    parameter = lookup(values, names)
    _externals(AtSite(waves, x), AtSite(inflows, x), AtSite(momenta, x), parameter, externals)


@fw.kernel(static="kinds", checked=False)
def off_shell_currents(
    x: fw.Site, row: fw.Scalar, out: Any, waves: Any, inflows: Any, table: Any, coefficients: Any,
    kinds: Any,
) -> None:  # fmt: skip
    """One step of the Berends-Giele recursion: the waves of a stage from those before it."""
    out[row, x] = current(AtSite(waves, x), AtSite(inflows, x), table, coefficients, kinds, row)


@fw.kernel
def event_scales(x: fw.Site, scales: Any, momenta: Any, alpha_s: Any) -> None:
    """The coupling g, and a factor that keeps amplitudes within the range of single precision."""
    g = strong_coupling(alpha_s[x])
    unit = momenta[0, x][0] ** (4 - momenta.indices[0])
    scales[0, x], scales[1, x] = g, 1 / unit


@fw.kernel(checked=False)
def flow_amplitudes(
    x: fw.Site, row: fw.Scalar, out: Any, small: Any, rests: Any, scales: Any, table: Any,
    coefficients: Any, tiling: Tiling,
) -> None:  # fmt: skip
    """The amplitudes of a row, which is one colour flow of one tile of helicities."""
    waves = AtSite(small, x), AtSite(rests, x)
    amplitudes = _tile(row, *waves, table, coefficients, scales[0, x], tiling)
    for member, amplitude in enumerate(amplitudes):
        out[member, row, x] = scales[1, x] * amplitude


def by_flow(amplitudes: Any, place: Any, flows: int, x: fw.Site) -> Callable[[fw.Scalar], Any]:
    """The amplitude as a function of the flow, for the helicity at this tile and member."""
    return lambda flow: amplitudes[place[1], place[0] * flows + flow, x]


@fw.kernel(static=("flows", "pairs"), checked=False)
def colour_sum(
    x: fw.Site, h: fw.Scalar, sums: Any, amplitudes: Any, places: Any, colour: Any, flows: int,
    pairs: Pairs,
) -> None:  # fmt: skip
    """The sum over colours for the helicity h."""
    sums[h, x] = summed_over_colours(by_flow(amplitudes, places[h], flows, x), colour, pairs)


@fw.kernel(static=("least_power", "divisor"))
def helicity_sum(
    x: fw.Site, out: Any, squares: Any, sums: Any, scales: Any, least_power: int, divisor: int
) -> None:
    """|M|^2 of each event into `out`, and that of each helicity into `squares` unless None."""
    scale = (scales[0, x] ** least_power / scales[1, x]) ** 2

    def square(h: fw.Scalar) -> fw.Scalar:
        if squares is not None:
            squares[h, x] = scale * sums[h, x]
        return sums[h, x]

    out[x] = scale * fw.sum_over(sums.indices[0], square) * (1 / divisor)
