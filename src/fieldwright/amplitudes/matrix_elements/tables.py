"""A large process as tables, which a few short kernels work through.

A row is one sum: a wave, or the amplitudes of one colour flow for a tile of helicities. Its terms
are sorted by their kind, which is the code that they need, so that a kernel has one loop for each
kind. A term is a few integers: places among the coefficients, the waves and the momenta.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.program import Pairs, Program, Wave
from fieldwright.amplitudes.matrix_elements.wavefunctions import Legs
from fieldwright.amplitudes.model.definition import VECTOR
from fieldwright.amplitudes.model.lorentz import vvs, vvvv
from fieldwright.amplitudes.model.rules import Rule
from fieldwright.amplitudes.processes.recursion import Junction

#: This many rows of the colour matrix's blocks share each load of an amplitude.
_COLOUR_ROWS = 12
#: The helicities of this many legs make a tile, whose amplitudes share each load of a wave.
_TILED_LEGS = 3
#: The kind of a term that takes a wave over from the stage before.
COPY = None
#: A term of a wave is a coefficient, and a wave and a momentum for each of mostly three legs.
WAVE_TERM_WIDTH = 7


@dataclass(frozen=True)
class Lengths:
    """The mean number of terms of each kind in a row, by which the flops are counted."""

    means: tuple[float, ...]


class TermTable(NamedTuple):
    """The terms of kind k in a row are `terms[starts[row, k]:starts[row, k + 1]]`."""

    starts: Any
    terms: Any
    lengths: Lengths

    def on_device(self) -> TermTable:
        """The same table, with buffers in place of NumPy's arrays."""
        return TermTable(integer_buffer(self.starts), integer_buffer(self.terms), self.lengths)


class VertexKind(NamedTuple):
    """The kind of a term of a current. Its coefficient is a real number times `phase`."""

    rule: Rule
    phase: complex
    #: For each wave that meets there, whether it is real.
    are_real: tuple[bool, ...]


@dataclass(frozen=True)
class QuarticKind:
    """The kind of a term u (b.c) a + v (a.c) b + w (a.b) c, as a vertex of four gluons has it."""

    is_real: bool


class ProductKind(NamedTuple):
    """The kind of a term of a tile. `in_small` has a bit for each tiled leg of the small wave."""

    power: int
    phase: complex
    in_small: int
    #: Whether the small waves are real, and whether the rests are.
    are_real: tuple[bool, bool]

    def sides(self, tile: int) -> tuple[list[int], list[int]]:
        """The members of a tile that stand for its different small waves, and for its rests."""
        small = [m for m in range(tile) if not m & ~self.in_small]
        rests = [m for m in range(tile) if not m & self.in_small]
        return small, rests


@dataclass(frozen=True)
class Externals:
    """What the first stage computes from the momenta of the legs."""

    legs: Legs
    #: The leg and helicity of each external wave.
    waves: tuple[tuple[int, int], ...]
    #: The legs of each sum of momenta that flows through a wave.
    momenta: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Tiling:
    """The kinds of the amplitudes' terms, and the number of helicities in a tile."""

    kinds: tuple[ProductKind, ...]
    size: int

    @property
    def least_power(self) -> int:
        """The least power of g_s in any term."""
        return min(kind.power for kind in self.kinds)


@dataclass(frozen=True)
class Outline:
    """All that the code depends on. The rest of a process is in its tables on the device."""

    externals: Externals
    #: For each stage of waves, the kinds of its terms: COPY, vertices, and then propagators.
    kinds: tuple[tuple[Any, ...], ...]
    tiling: Tiling
    flows: int
    pairs: Pairs
    divisor: int


def term_table(
    rows: Sequence[Mapping[Any, list[Any]]], kinds: Sequence[Any], width: int
) -> TermTable:
    """The table of rows that list their terms by kind. A term has at least `width` integers."""
    lists = [row.get(kind, []) for row in rows for kind in kinds]
    width = max(width, *map(len, itertools.chain(*lists)))
    ends = np.cumsum([0, *map(len, lists)])
    starts = np.lib.stride_tricks.sliding_window_view(ends, len(kinds) + 1)[:: len(kinds)]
    terms = np.array([[*term, *[0] * (width - len(term))] for term in itertools.chain(*lists)])
    return TermTable(starts, terms, Lengths(tuple(np.diff(starts).mean(axis=0).tolist())))


def integer_buffer(rows: np.ndarray) -> fw.Buffer:
    """A buffer with one element for each row of integers."""
    return fw.Buffer(len(rows), fw.Element(rows.shape[1:], "integer")).assign(rows)


def numbering() -> tuple[dict[Any, int], Callable[[Hashable], int]]:
    """A dict of keys in the order of their numbers, and a function that gives a key its number."""
    numbers: dict[Any, int] = {}
    return numbers, lambda key: numbers.setdefault(key, len(numbers))


def real_parts(factor: complex) -> list[tuple[complex, float]]:
    """The factor as a sum of real numbers times 1 or i."""
    return [(phase, x) for phase, x in ((1, factor.real), (1j, factor.imag)) if x]


def is_propagator(kind: Any) -> bool:
    return kind is not COPY and not isinstance(kind, VertexKind | QuarticKind)


def _unpaired(rule: Rule) -> int:
    """The input c of a vertex of four vectors, whose current is (a.b) c."""
    return 0 if rule.open_leg < 2 else 2


def _by_pairs(junction: Junction, pairs: dict[Any, Wave], real: set[Wave]) -> Junction:
    """A vertex of four vectors as (a.b) c, since the scalar wave a.b serves many currents.

    For real vectors a.b costs less than its load.
    """
    if junction.rule.structure is not vvvv or real.issuperset(junction.inputs):
        return junction
    inputs = list(junction.inputs)
    c = inputs.pop(_unpaired(junction.rule))
    a, b = sorted(inputs, key=lambda wave: wave.current.legs)
    if (a, b) not in pairs:
        terms = [(Junction(Rule(vvs, 3, 2), None, (a, b)), 1 + 0j)]
        pairs[a, b] = Wave(replace(a.current, particle=None), (), terms, 1)
    return Junction(Rule(vvs, 3, 0), junction.coupling, (c, pairs[a, b]))


def _is_real(wave: Wave, known: set[Wave], legs: Legs) -> bool:
    """Whether a wave is real, given those of fewer legs that are."""
    if not wave.terms:
        return legs.is_real(wave.current.legs[0])
    has_width = wave.current.particle and wave.current.particle.width
    return not has_width and all(
        junction.rule.is_real and not factor.imag and known.issuperset(junction.inputs)
        for junction, factor in wave.terms
    )


def _tiles(program: Program) -> tuple[list[int], list[list[tuple[int, int]]]]:
    """The tiled legs, and for each tile the member and the column of each helicity in it.

    The two helicities of a tiled leg decide no chirality, and so have the same terms. The choices
    of helicities that differ only in those legs are a tile.
    """
    legs = enumerate(program.process.particles)
    free = [(p.spin, k) for k, p in legs if len(p.helicities) == 2 and (p.spin == VECTOR or p.mass)]
    tiled, tiles = [leg for _, leg in sorted(free)[-_TILED_LEGS:]], defaultdict(list)
    for column, h in enumerate(program.amplitudes):
        member = sum((h[leg] > 0) << bit for bit, leg in enumerate(tiled))
        tiles[tuple(x for leg, x in enumerate(h) if leg not in tiled)].append((member, column))
    return tiled, list(tiles.values())


def colour_bands(factors: np.ndarray) -> np.ndarray:
    """The colour factors with the axes band of rows, column, block, and row within the band."""
    orbit, rank, columns = factors.shape
    height = min(rank, _COLOUR_ROWS // max(orbit, 2))
    padded = np.pad(factors, [(0, 0), (0, -rank % height), (0, 0)])
    return padded.reshape(orbit, -1, height, columns).transpose(1, 3, 0, 2)


class WaveRows:
    """The rows of waves, with a number for each coefficient and sum of momenta that they need."""

    def __init__(self) -> None:
        self._coefficients, self._coefficient = numbering()
        self._momenta, self._momentum = numbering()
        #: Where a kernel keeps each wave.
        self._place: dict[Wave, int] = {}
        #: The waves whose imaginary parts are zero, and so are never read.
        self._real: set[Wave] = set()

    def coefficients(self, parameters: Mapping[str, float]) -> list[float]:
        """The numbers that terms refer to, for these values of the model's parameters."""
        return [x * (parameters[name] if name else 1) for name, x in self._coefficients]

    def _row(self, wave: Wave, terms: Iterable[tuple[Junction, complex]]) -> dict[Any, list[Any]]:
        """These terms of a wave and its propagator, by their kind."""
        row: dict[Any, list[Any]] = defaultdict(list)
        quartic: dict[Any, dict[Wave, float]] = defaultdict(lambda: defaultdict(float))
        for (rule, coupling, inputs), factor in terms:
            if rule.structure is vvvv and not factor.imag:
                vectors = tuple(sorted(inputs, key=self._place.__getitem__))
                quartic[coupling, vectors][inputs[_unpaired(rule)]] += factor.real
                continue
            places = [k for w in inputs for k in (self._place[w], self._momentum(w.current.legs))]
            are_real = tuple(w in self._real for w in inputs)
            for phase, x in real_parts(factor):
                kind = VertexKind(rule, phase, are_real)
                row[kind].append([self._coefficient((coupling, x)), *places])
        for (coupling, vectors), factors in quartic.items():
            pairs = ((self._coefficient((coupling, factors[w])), self._place[w]) for w in vectors)
            row[QuarticKind(self._real.issuperset(vectors))].append([*itertools.chain(*pairs)])
        if particle := wave.current.particle:
            mass = self._coefficient((particle.mass, 1 if particle.mass else 0))
            width = self._coefficient((particle.width, 1 if particle.width else 0))
            row[particle.propagator].append([self._momentum(wave.current.legs), mass, width])
        return row


class Tables(WaveRows):
    """The tables of a process, on the host.

    Each stage makes the propagated waves of one more leg, and the last the unpropagated ones.

    Attributes:
        currents: A table for each stage, with a row for each wave.
        waves: How many waves there are before the first stage, and after each.
        amplitudes: A table with a row for each tile and colour flow.
        members: For each tile, the member and the column of results of each helicity in it.
        places: For each column of results, its tile and member.
        colour: The colour matrix's factors, in bands of rows.
    """

    def __init__(self, program: Program) -> None:
        super().__init__()
        externals, stages = self._stages(program.waves(program.amplitudes), program.legs)
        kinds = tuple(
            tuple(sorted(dict.fromkeys(itertools.chain(*rows)), key=is_propagator))
            for rows in stages
        )
        self.currents = [
            term_table(rows, own, WAVE_TERM_WIDTH) for rows, own in zip(stages, kinds, strict=True)
        ]
        self.waves = [len(externals), *map(len, stages)]

        tiled, tiles = _tiles(program)
        by_column = list(program.amplitudes.values())
        rows = [
            self._products({m: by_column[column][flow] for m, column in members}, tiled)
            for members in tiles
            for flow in range(len(program.flows))
        ]
        tiling = Tiling(tuple(dict.fromkeys(itertools.chain(*rows))), 2 ** len(tiled))
        self.amplitudes = term_table(rows, tiling.kinds, 2 + tiling.size)
        self.members = term_table([{0: members} for members in tiles], [0], 2)
        places = {column: (k, m) for k, members in enumerate(tiles) for m, column in members}
        self.places = np.array([places[column] for column in range(len(places))])
        self.colour = colour_bands(program.colour)

        states = tuple((wave.current.legs[0], wave.helicities[0]) for wave in externals)
        first_stage = Externals(program.legs, states, tuple(self._momenta))
        flows, divisor = len(program.flows), program.process.divisor
        self.outline = Outline(first_stage, kinds, tiling, flows, program.pairs, divisor)

    def _stages(self, waves: Sequence[Wave], legs: Legs) -> tuple[list[Wave], list[list[Any]]]:
        """The external waves, and the rows of each stage."""
        pairs: dict[Any, Wave] = {}
        for wave in waves:
            if _is_real(wave, self._real, legs):
                self._real.add(wave)
        terms = {w: [(_by_pairs(j, pairs, self._real), x) for j, x in w.terms] for w in waves}
        terms |= {pair: pair.terms for pair in pairs.values()}
        level = {wave: len(wave.current.legs) for wave in waves if wave.current.particle}
        level |= {pair: 1 + max(level[a], level[b]) for (a, b), pair in pairs.items()}
        small, rests = sorted(level, key=level.__getitem__), [w for w in waves if w not in level]
        self._place = {wave: k for group in (small, rests) for k, wave in enumerate(group)}
        self._real |= {pair for both, pair in pairs.items() if self._real.issuperset(both)}
        stages = []
        for n in sorted({*level.values()} - {1}) or [1]:
            rows = []
            for wave in small:
                if level[wave] == n and n > 1:
                    rows.append(self._row(wave, terms[wave]))
                elif level[wave] <= n:
                    rows.append({COPY: [[self._place[wave]]]})
            stages.append(rows)
        stages.append([self._row(wave, terms[wave]) for wave in rests])
        for rows in stages[-2:]:
            rows.append({})  # A wave of zero, for the members of a tile that lack a term.
        self._vanishing = len(small), len(rests)
        return [wave for wave in small if not wave.terms], stages

    def _products(self, members: Mapping[int, Any], tiled: Sequence[int]) -> dict[ProductKind, Any]:
        """The terms of a tile by kind. Each is a coefficient, the small waves and the rests."""
        found: dict[Any, dict[int, Any]] = defaultdict(dict)
        for member, contractions in members.items():
            for factor, qcd, small, rest in contractions:
                found[factor, qcd, small.current, rest.current][member] = small, rest
        row = defaultdict(list)
        for (factor, qcd, current, _), waves in found.items():
            bits = sum(1 << bit for bit, leg in enumerate(tiled) if leg in current.legs)
            smalls = {m & bits: self._place[small] for m, (small, _) in waves.items()}
            rests = {m & ~bits: self._place[rest] for m, (_, rest) in waves.items()}
            small_side, rest_side = map(self._real.issuperset, zip(*waves.values(), strict=True))
            for phase, x in real_parts(factor):
                kind = ProductKind(qcd, phase, bits, (small_side, rest_side))
                left, right = kind.sides(2 ** len(tiled))
                places = [smalls.get(m, self._vanishing[0]) for m in left]
                places += [rests.get(m, self._vanishing[1]) for m in right]
                row[kind].append([self._coefficient((None, x)), *places])
        return row


@lru_cache(16)
def tables_of(program: Program) -> Tables:
    """The tables of a program, which do not depend on the parameters and are built only once."""
    return Tables(program)
