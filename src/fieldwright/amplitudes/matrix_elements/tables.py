"""A large process as tables. A row is one sum, with terms sorted by the code that they need."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.program import Program, Wave
from fieldwright.amplitudes.model.lorentz import Rule, vvs, vvvv
from fieldwright.amplitudes.processes.recursion import Junction

#: This many rows of the colour matrix's blocks share each load of an amplitude.
_COLOUR_ROWS = 12
#: The helicities of this many legs make a tile, whose amplitudes share each load of a wave.
_TILED_LEGS = 3
#: The kind of a term that takes a wave over from the stage before.
COPY = None


@dataclass(frozen=True)
class Lengths:
    """The mean number of terms of each kind in a row."""

    means: tuple[float, ...]


class Table(NamedTuple):
    """The terms of kind k in a row are `terms[starts[row, k]:starts[row, k + 1]]`."""

    starts: Any
    terms: Any
    lengths: Lengths


class Vertices(NamedTuple):
    """The kind of a term of a current. Its coefficient is a real number times `phase`."""

    rule: Rule
    phase: complex


class Products(NamedTuple):
    """The kind of a term of a tile. `in_small` has a bit for each tiled leg of the small wave."""

    power: int
    phase: complex
    in_small: int

    def sides(self, tile: int) -> tuple[list[int], list[int]]:
        """The members of a tile that stand for its different small waves, and for its rests."""
        small, rests = (
            [m for m in range(tile) if m & bits == m] for bits in (self.in_small, ~self.in_small)
        )
        return small, rests


@dataclass(frozen=True)
class Outline:
    """What the code depends on."""

    program: Program
    #: The leg and helicity of each external wave, and the legs of each momentum.
    externals: tuple[tuple[int, int], ...]
    momenta: tuple[tuple[int, ...], ...]
    #: For each stage of currents: COPY, vertices, and then propagators.
    kinds: tuple[tuple[Any, ...], ...]
    #: The kinds of the amplitudes' terms, and the helicities in a tile.
    products: tuple[Products, ...]
    tile: int

    @property
    def least_power(self) -> int:
        """Of g_s."""
        return min(kind.power for kind in self.products)


def _table(rows: Sequence[Mapping[Any, list[Any]]], kinds: Sequence[Any], width: int) -> Table:
    lists = [row.get(kind, []) for row in rows for kind in kinds]
    ends = np.cumsum([0, *map(len, lists)])
    starts = np.lib.stride_tricks.sliding_window_view(ends, len(kinds) + 1)[:: len(kinds)]
    terms = np.array([[*term, *[0] * (width - len(term))] for term in itertools.chain(*lists)])
    return Table(
        fw.Buffer(len(starts), fw.Element(starts.shape[1:], "integer")).assign(starts),
        fw.Buffer(len(terms), fw.Element((width,), "integer")).assign(terms),
        Lengths(tuple(np.diff(starts).mean(axis=0).tolist())),
    )


def _numbering() -> tuple[dict[Any, int], Callable[[Hashable], int]]:
    numbers: dict[Any, int] = {}
    return numbers, lambda key: numbers.setdefault(key, len(numbers))


def _real_parts(factor: complex) -> list[tuple[complex, float]]:
    return [(phase, x) for phase, x in ((1, factor.real), (1j, factor.imag)) if x]


def _is_propagator(kind: Any) -> bool:
    return kind is not COPY and not isinstance(kind, Vertices)


def _by_pairs(junction: Junction, pairs: dict[Any, Wave]) -> Junction:
    """Four vectors meet as (a.b) c, and the scalar a.b serves many currents."""
    if junction.rule.structure is not vvvv:
        return junction
    inputs = list(junction.inputs)
    c = inputs.pop(0 if junction.rule.open_leg < 2 else 2)
    a, b = sorted(inputs, key=lambda wave: wave.current.legs)
    if (a, b) not in pairs:
        terms = [(Junction(Rule(vvs, 3, 2), None, (a, b)), 1 + 0j)]
        pairs[a, b] = Wave(replace(a.current, particle=None), (), terms, 1)
    return Junction(Rule(vvs, 3, 0), junction.coupling, (c, pairs[a, b]))


def _tiles(program: Program) -> tuple[list[int], list[list[tuple[int, int]]]]:
    """Some legs whose two helicities decide no chirality, and so have the same terms.

    The helicities that differ only in those legs are a tile, each with its member and column.
    """
    legs = enumerate(program.process.particles)
    free = [(p.spin, k) for k, p in legs if len(p.helicities) == 2 and (p.spin == 3 or p.mass)]
    tiled, tiles = [leg for _, leg in sorted(free)[-_TILED_LEGS:]], defaultdict(list)
    for column, h in enumerate(program.amplitudes):
        member = sum((h[leg] > 0) << bit for bit, leg in enumerate(tiled))
        tiles[tuple(x for leg, x in enumerate(h) if leg not in tiled)].append((member, column))
    return tiled, list(tiles.values())


def _colour_bands(factors: np.ndarray) -> fw.Buffer:
    """For each band of rows and each column, a matrix of blocks and rows."""
    orbit, rank, columns = factors.shape
    height = min(rank, _COLOUR_ROWS // max(orbit, 2))
    padded = np.pad(factors, [(0, 0), (0, -rank % height), (0, 0)])
    bands = padded.reshape(orbit, -1, height, columns).transpose(1, 3, 0, 2)
    return fw.Buffer(bands.shape[:2], fw.Element(bands.shape[2:], "real")).assign(bands)


class Tables:
    """Each stage makes the propagated waves of one more leg, and the last the unpropagated ones."""

    def __init__(self, program: Program, values: Mapping[str, float]) -> None:
        coefficients, self._coefficient = _numbering()
        momenta, self._momentum = _numbering()
        externals, stages = self._stages(program.waves(program.amplitudes))
        kinds = [
            tuple(sorted(dict.fromkeys(itertools.chain(*rows)), key=_is_propagator))
            for rows in stages
        ]
        self.currents = [_table(rows, k, 7) for rows, k in zip(stages, kinds, strict=True)]
        #: How many waves there are before the first stage, and after each.
        self.waves = [len(externals), *map(len, stages)]

        tiled, tiles = _tiles(program)
        by_column = list(program.amplitudes.values())
        rows = [
            self._products({m: by_column[column][flow] for m, column in members}, tiled)
            for members in tiles
            for flow in range(len(program.flows))
        ]
        products, tile = tuple(dict.fromkeys(itertools.chain(*rows))), 2 ** len(tiled)
        #: A row for each tile and flow.
        self.amplitudes = _table(rows, products, 2 + tile)
        #: The member and column of each helicity in a tile, and the tile and member of each column.
        self.members = _table([{0: members} for members in tiles], [0], 2)
        places = sorted((column, k, m) for k, members in enumerate(tiles) for m, column in members)
        self.places = fw.Buffer(len(places), fw.Element((2,), "integer"))
        self.places.assign(np.array(places)[:, 1:])

        states = tuple((w.current.legs[0], w.helicities[0]) for w in externals)
        self.outline = Outline(program, states, tuple(momenta), tuple(kinds), products, tile)
        self.coefficients = fw.Buffer(len(coefficients)).assign(
            [x * (values[name] if name else 1) for name, x in coefficients]
        )
        self.colour = _colour_bands(program.colour)

    def _stages(self, waves: Sequence[Wave]) -> tuple[list[Wave], list[list[Any]]]:
        """The external waves, and the rows of each stage."""
        pairs: dict[Any, Wave] = {}
        self._terms = {
            w: [(_by_pairs(junction, pairs), x) for junction, x in w.terms] for w in waves
        }
        self._terms |= {pair: pair.terms for pair in pairs.values()}
        level = {wave: len(wave.current.legs) for wave in waves if wave.current.particle}
        level |= {pair: 1 + max(level[a], level[b]) for (a, b), pair in pairs.items()}
        small, rests = sorted(level, key=level.__getitem__), [w for w in waves if w not in level]
        self._slot = {wave: k for group in (small, rests) for k, wave in enumerate(group)}
        stages = [
            [
                self._row(w) if level[w] == n > 1 else {COPY: [[self._slot[w]]]}
                for w in small
                if level[w] <= n
            ]
            for n in sorted({*level.values()} - {1}) or [1]
        ] + [list(map(self._row, rests))]
        for rows in stages[-2:]:
            rows.append({})  # For the members of a tile that lack a term.
        self._vanishing = len(small), len(rests)
        return [wave for wave in small if not wave.terms], stages

    def _row(self, wave: Wave) -> dict[Any, list[Any]]:
        row: dict[Any, list[Any]] = defaultdict(list)
        for (rule, coupling, inputs), factor in self._terms[wave]:
            places = [k for w in inputs for k in (self._slot[w], self._momentum(w.current.legs))]
            for phase, x in _real_parts(factor):
                row[Vertices(rule, phase)].append([self._coefficient((coupling, x)), *places])
        if particle := wave.current.particle:
            mass, width = (
                self._coefficient((name, int(bool(name))))
                for name in (particle.mass, particle.width)
            )
            row[particle.propagator].append([self._momentum(wave.current.legs), mass, width])
        return row

    def _products(self, members: Mapping[int, Any], tiled: Sequence[int]) -> dict[Products, Any]:
        """A term is a coefficient, the small waves, and the rests."""
        found: dict[Any, dict[int, Any]] = defaultdict(dict)
        for member, contractions in members.items():
            for factor, qcd, small, rest in contractions:
                found[factor, qcd, small.current, rest.current][member] = small, rest
        row = defaultdict(list)
        for (factor, qcd, current, _), waves in found.items():
            bits = sum(1 << bit for bit, leg in enumerate(tiled) if leg in current.legs)
            smalls = {m & bits: self._slot[small] for m, (small, _) in waves.items()}
            rests = {m & ~bits: self._slot[rest] for m, (_, rest) in waves.items()}
            for phase, x in _real_parts(factor):
                kind = Products(qcd, phase, bits)
                left, right = kind.sides(2 ** len(tiled))
                slots = [smalls.get(m, self._vanishing[0]) for m in left] + [
                    rests.get(m, self._vanishing[1]) for m in right
                ]
                row[kind].append([self._coefficient((None, x)), *slots])
        return row
