"""Kernels that work through the tables of a process: all in one, or a stage at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.lorentz import Rule, contract
from fieldwright.amplitudes.parameters import lookup, strong_coupling
from fieldwright.amplitudes.tables import COPY, Outline

WAVE, MOMENTUM = fw.Element((4,)), fw.Element((4,), "real")
_NOTHING = fw.Vector([0j] * 4)


class _AtSite:
    """A field's indices at one site, to be used like a local array."""

    def __init__(self, field: Any, x: fw.Site) -> None:
        self._field, self._x = field, x

    def __getitem__(self, k: fw.Scalar) -> Any:
        return self._field[k, self._x]

    def __setitem__(self, k: fw.Scalar, value: Any) -> None:
        self._field[k, self._x] = value


def _fold_row(
    table: Any, row: fw.Scalar, steps: Sequence[Callable[[Any, Any], Any]], total: Any
) -> Any:
    """total = step(term, total) for each term, with a step for each kind."""
    starts, terms = table[0][row], table[1]
    for step, start, stop in zip(steps, starts.entries, starts.entries[1:], strict=False):
        total = fw.fold(stop - start, lambda k, so_far: step(terms[start + k], so_far), total)  # noqa: B023
    return total


def _filled(array: fw.Local, entry: Callable[[fw.Scalar], Any]) -> fw.Local:
    def fill(k: fw.Scalar, nothing: tuple[()]) -> tuple[()]:
        array[k] = entry(k)
        return nothing

    fw.fold(len(array), fill, ())
    return array


def _externals(waves: Any, inflows: Any, p: Any, parameter: Any, outline: Outline) -> None:
    momenta = [p[leg] for leg in range(len(outline.program.process.particles))]
    states = [outline.program.external(leg, q, parameter) for leg, q in enumerate(momenta)]
    for k, (leg, helicity) in enumerate(outline.externals):
        waves[k] = states[leg][helicity]
    for k, legs in enumerate(outline.momenta):
        inflows[k] = outline.program.inflow(legs, momenta)


def _current(
    row: fw.Scalar, waves: Any, inflows: Any, table: Any, coefficients: Any, kinds: Any
) -> Any:
    def step(kind: Any, term: Any, total: Any) -> Any:
        if kind is COPY:
            return waves[term[0]]
        if not isinstance(kind, Rule):
            return kind(
                total, inflows[term[0]], coefficients[term[1]].real, coefficients[term[2]].real
            )
        places = range(1, 2 * kind.legs - 1, 2)
        value = kind([waves[term[k]] for k in places], [inflows[term[k + 1]] for k in places])
        return total + coefficients[term[0]] * value

    return _fold_row(table, row, [partial(step, kind) for kind in kinds], _NOTHING)


def _amplitude(
    row: fw.Scalar, small: Any, rests: Any, table: Any, coefficients: Any, g: fw.Scalar, powers: Any
) -> Any:
    """Without the least power of g."""

    def step(power: int, term: Any, total: Any) -> Any:
        weight = coefficients[term[0]] * g ** (power - powers[0])
        return total + weight * contract(small[term[1]], rests[term[2]])

    return _fold_row(table, row, [partial(step, power) for power in powers], 0j)


def _colour_sum(amplitude: Callable[[fw.Scalar], Any], colour: Any) -> fw.Scalar:
    """|R a|^2, for a few rows of the triangular R at a time."""
    (blocks, flows), rows = colour.indices, colour.element.size

    def block(b: fw.Scalar) -> fw.Scalar:
        def column(k: fw.Scalar) -> Any:
            return colour[b, b * rows + k] * amplitude(b * rows + k)

        return fw.norm2(fw.sum_over(flows - b * rows, column))

    return fw.sum_over(blocks, block)


@fw.kernel(static="names")
def tabulated_matrix_element(
    x: fw.Site, out: Any, squares: Any, momenta: Any, alpha_s: Any, values: Any, names: Any,
    currents: Any, products: Any, coefficients: Any, colour: Any, outline: Outline,
) -> None:  # fmt: skip
    inflows = fw.Local([fw.Vector([0.0] * 4)], len(outline.momenta))
    stages = [fw.Local([_NOTHING], len(outline.externals))]
    _externals(stages[0], inflows, _AtSite(momenta, x), lookup(values, names), outline)

    for table, kinds in zip(currents, outline.kinds, strict=True):
        rule = partial(
            _current,
            waves=stages[-1],
            inflows=inflows,
            table=table,
            coefficients=coefficients,
            kinds=kinds,
        )
        stages.append(_filled(fw.Local([_NOTHING], table[0].indices[0]), rule))
    g, flows = strong_coupling(alpha_s[x]), colour.indices[1]
    *_, small, rests = stages
    by_flow, scale = fw.Local([0j], flows), g ** (2 * outline.powers[0])

    def square(h: fw.Scalar) -> fw.Scalar:
        def amplitude(k: fw.Scalar) -> Any:
            return _amplitude(
                h * flows + k, small, rests, products, coefficients, g, outline.powers
            )

        _filled(by_flow, amplitude)
        found = scale * _colour_sum(by_flow.__getitem__, colour)
        if squares is not None:
            squares[h, x] = found
        return found

    out[x] = fw.sum_over(len(outline.program.amplitudes), square) * (
        1 / outline.program.process.divisor
    )


@fw.kernel(static="names")
def external_waves(
    x: fw.Site, waves: Any, inflows: Any, momenta: Any, values: Any, names: Any, outline: Outline
) -> None:
    _externals(
        _AtSite(waves, x), _AtSite(inflows, x), _AtSite(momenta, x), lookup(values, names), outline
    )


@fw.kernel(static="kinds")
def off_shell_currents(
    x: fw.Site,
    row: fw.Scalar,
    out: Any,
    waves: Any,
    inflows: Any,
    table: Any,
    coefficients: Any,
    kinds: Any,
) -> None:
    out[row, x] = _current(row, _AtSite(waves, x), _AtSite(inflows, x), table, coefficients, kinds)


def _unit(momenta: Any, x: fw.Site) -> fw.Scalar:
    """Amplitudes are stored in this unit, which keeps them within the range of single precision."""
    return momenta[0, x][0] ** (4 - momenta.indices[0])


@fw.kernel
def flow_amplitudes(
    x: fw.Site,
    row: fw.Scalar,
    out: Any,
    small: Any,
    rests: Any,
    scales: Any,
    table: Any,
    coefficients: Any,
    outline: Outline,
) -> None:
    waves = _AtSite(small, x), _AtSite(rests, x)
    out[row, x] = scales[1, x] * _amplitude(
        row, *waves, table, coefficients, scales[0, x], outline.powers
    )


@fw.kernel
def event_scales(x: fw.Site, scales: Any, momenta: Any, alpha_s: Any) -> None:
    scales[0, x], scales[1, x] = strong_coupling(alpha_s[x]), 1 / _unit(momenta, x)


@fw.kernel
def colour_sum(x: fw.Site, h: fw.Scalar, sums: Any, amplitudes: Any, colour: Any) -> None:
    sums[h, x] = _colour_sum(lambda k: amplitudes[h * colour.indices[1] + k, x], colour)


@fw.kernel
def helicity_sum(
    x: fw.Site, out: Any, squares: Any, sums: Any, scales: Any, outline: Outline
) -> None:
    scale = (scales[0, x] ** outline.powers[0] / scales[1, x]) ** 2

    def square(h: fw.Scalar) -> fw.Scalar:
        if squares is not None:
            squares[h, x] = scale * sums[h, x]
        return sums[h, x]

    out[x] = scale * fw.sum_over(sums.indices[0], square) * (1 / outline.program.process.divisor)
