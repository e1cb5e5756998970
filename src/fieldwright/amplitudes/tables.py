"""A large process as tables. A row is one sum, with terms sorted by the code that they need."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.lorentz import Rule
from fieldwright.amplitudes.program import Program, Wave

#: This many rows of the colour matrix share each load of an amplitude.
COLOUR_ROWS = 6
#: The kind of a term that takes a wave over from the stage before.
COPY = None


class Table(NamedTuple):
    """The terms of kind k in a row are `terms[starts[row, k]:starts[row, k + 1]]`."""

    starts: Any
    terms: Any


@dataclass(frozen=True)
class Outline:
    """What the code depends on."""

    program: Program
    #: The leg and helicity of each external wave, and the legs of each momentum.
    externals: tuple[tuple[int, int], ...]
    momenta: tuple[tuple[int, ...], ...]
    #: For each stage of currents: COPY, rules of vertices, and then propagators.
    kinds: tuple[tuple[Any, ...], ...]
    #: The powers of g_s, which are the kinds of the amplitudes' terms.
    powers: tuple[int, ...]


def _table(rows: Sequence[Mapping[Any, list[Any]]], kinds: Sequence[Any], width: int) -> Table:
    lists = [row.get(kind, []) for row in rows for kind in kinds]
    ends = np.cumsum([0, *map(len, lists)])
    starts = np.lib.stride_tricks.sliding_window_view(ends, len(kinds) + 1)[:: len(kinds)]
    terms = np.array([[*term, *[0] * (width - len(term))] for term in itertools.chain(*lists)])
    return Table(
        fw.Buffer(len(starts), fw.Element(starts.shape[1:], "integer")).assign(starts),
        fw.Buffer(len(terms), fw.Element((width,), "integer")).assign(terms),
    )


def _numbering() -> tuple[dict[Any, int], Callable[[Hashable], int]]:
    numbers: dict[Any, int] = {}
    return numbers, lambda key: numbers.setdefault(key, len(numbers))


class Tables:
    """Each stage makes the propagated waves of one more leg, and the last the unpropagated ones."""

    def __init__(self, program: Program, values: Mapping[str, float]) -> None:
        waves = program.waves(program.amplitudes)
        small, rests = (
            [w for w in waves if bool(w.current.particle) == has] for has in (True, False)
        )
        self._slot = {wave: k for group in (small, rests) for k, wave in enumerate(group)}
        coefficients, self._coefficient = _numbering()
        momenta, self._momentum = _numbering()
        sizes = sorted({len(wave.current.legs) for wave in small})
        stages = [
            [
                self._row(w) if len(w.current.legs) == n else {COPY: [[self._slot[w]]]}
                for w in small
                if len(w.current.legs) <= n
            ]
            for n in sizes[1:]
        ] + [list(map(self._row, rests))]
        kinds = [
            tuple(
                sorted(
                    dict.fromkeys(itertools.chain(*rows)),
                    key=lambda kind: kind is not COPY and not isinstance(kind, Rule),
                )
            )
            for rows in stages
        ]
        self.currents = [_table(rows, k, 7) for rows, k in zip(stages, kinds, strict=True)]
        products = [self._products(f) for flows in program.amplitudes.values() for f in flows]
        powers = tuple(sorted({qcd for row in products for qcd in row}))
        self.amplitudes = _table(products, powers, 3)
        externals = tuple((w.current.legs[0], w.helicities[0]) for w in small if not w.terms)
        self.outline = Outline(program, externals, tuple(momenta), tuple(kinds), powers)
        #: How many waves there are before the first stage, and after each.
        self.waves = [len(externals), *map(len, stages)]
        self.coefficients = fw.Buffer(len(coefficients), fw.COMPLEX).assign(
            [f * (values[name] if name else 1) for name, f in coefficients]
        )
        block = min(COLOUR_ROWS, len(program.colour))
        padded = np.pad(program.colour, [(0, -len(program.colour) % block), (0, 0)])
        blocks = padded.reshape(-1, block, padded.shape[1]).swapaxes(1, 2)
        self.colour = fw.Buffer(blocks.shape[:2], fw.Element((block,), "real")).assign(blocks)

    def _row(self, wave: Wave) -> dict[Any, list[Any]]:
        row: dict[Any, list[Any]] = defaultdict(list)
        for (rule, coupling, inputs), factor in wave.terms:
            places = ((self._slot[w], self._momentum(w.current.legs)) for w in inputs)
            row[rule].append([self._coefficient((coupling, factor)), *itertools.chain(*places)])
        if particle := wave.current.particle:
            mass, width = (
                self._coefficient((name, int(bool(name))))
                for name in (particle.mass, particle.width)
            )
            row[particle.propagator].append([self._momentum(wave.current.legs), mass, width])
        return row

    def _products(self, contractions: Sequence[Any]) -> dict[int, list[Any]]:
        row = defaultdict(list)
        for factor, qcd, small, rest in contractions:
            row[qcd].append(
                [self._coefficient((None, factor)), self._slot[small], self._slot[rest]]
            )
        return row
