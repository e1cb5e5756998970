"""Colour flows, and the exact sum over colours.

A gluon is a matrix t = sqrt(2) T, so each power of g_s becomes g_s / sqrt(2). A line (a, b) takes
the colour of incoming particle a to the anticolour of incoming particle b. Gluons propagate as
those of U(3), and a colourless one between quarks takes the excess away. This is the
colour-flow decomposition of Maltoni, Paul, Stelzer and Willenbrock (hep-ph/0209271).
"""

import itertools
import operator
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

COLOURS = 3
#: Each exchange of two gluons doubles the blocks of the colour matrix. With more exchanges, the
#: sums of a row of each block would not fit in registers.
_MOST_EXCHANGES = 2
#: Colour lines, each from one leg to another. Those of a whole amplitude are its colour flow.
Lines = frozenset[tuple[int, int]]


def _trace(*gluons: int) -> Lines:
    """The lines of the trace of these gluons' matrices."""
    return frozenset(zip(gluons[1:] + gluons[:1], gluons, strict=True))


#: delta_ij, T^a_ij, f^abc and f^abe f^cde, as sums of flows between the legs of a vertex.
STRUCTURES: dict[str, list[tuple[complex, Lines]]] = {
    "1": [(1, frozenset())],
    "identity": [(1, frozenset({(1, 0)}))],
    "T": [(1, frozenset({(1, 2), (2, 0)}))],
    "f": [(-1j, _trace(0, 1, 2)), (1j, _trace(1, 0, 2))],
    "ff": [
        (-1, _trace(0, 1, 2, 3)),
        (1, _trace(1, 0, 2, 3)),
        (1, _trace(0, 1, 3, 2)),
        (-1, _trace(1, 0, 3, 2)),
    ],
}


class Flow(NamedTuple):
    """A current's colour: the legs whose colour and anticolour it carries, and finished lines."""

    head: int | None
    tail: int | None
    lines: Lines = frozenset()


def external_flow(leg: int, colour: int) -> Flow:
    """The flow of an external leg in the representation `colour`."""
    return Flow(leg if colour in (3, 8) else None, leg if colour in (-3, 8) else None)


def joined(lines: Lines, legs: Sequence[Flow | None]) -> Flow:
    """The flow of the current that leaves a vertex with these lines by the leg that is None."""
    head = tail = None
    finished = [line for leg in legs if leg for line in leg.lines]
    for source, sink in ((legs[a], legs[b]) for a, b in lines):
        if source and sink:
            finished.append((source.head, sink.tail))  # type: ignore[arg-type]
        elif source:
            head = source.head
        elif sink:
            tail = sink.tail
    return Flow(head, tail, frozenset(finished))


def closed(a: Flow, b: Flow) -> Lines:
    """The colour flow of the amplitude in which two currents meet."""
    across = {(x.head, y.tail) for x, y in ((a, b), (b, a)) if x.head is not None}
    return a.lines | b.lines | across  # type: ignore[return-value]


def _loops(permutations: np.ndarray) -> np.ndarray:
    """The number of cycles of each permutation, which runs along the last axis."""
    start = np.arange(permutations.shape[-1])
    least = position = np.broadcast_to(start, permutations.shape)
    for _ in start[1:]:
        position = np.take_along_axis(permutations, position, -1)
        least = np.minimum(least, position)
    return np.asarray((least == start).sum(axis=-1))  # A cycle counts at its least member.


def colour_matrix(flows: Sequence[Lines]) -> np.ndarray:
    """For each pair of flows, the sum over colours of one times the conjugate of the other."""
    sources, sinks = (sorted(line[end] for line in flows[0]) for end in (0, 1))
    gluons = set(sources) & set(sinks)
    # An external gluon has no U(1) part: the projector is 1 - (its line closed on itself) / N.
    index: dict[tuple[int, ...], int] = {}
    weights = []
    for column, flow in enumerate(flows):
        for chosen in itertools.product((False, True), repeat=len(gluons)):
            onward, weight = dict(flow), 1.0
            for gluon in itertools.compress(gluons, chosen):
                weight *= -1 if onward[gluon] == gluon else -1 / COLOURS
                before = next(a for a, b in onward.items() if b == gluon)
                onward[before], onward[gluon] = onward[gluon], gluon
            key = tuple(sinks.index(onward[a]) for a in sources)
            weights.append((index.setdefault(key, len(index)), column, weight))
    projected = np.zeros((len(index), len(flows)))
    rows, columns, values = zip(*weights, strict=True)
    np.add.at(projected, (rows, columns), values)
    others = np.array(list(index), int).reshape(len(index), len(sources))
    inverses = (np.argsort([sinks.index(b) for _, b in sorted(flow)]) for flow in flows)
    overlaps = np.array([float(COLOURS) ** _loops(inverse[others]) for inverse in inverses])
    return np.asarray(overlaps @ projected)


def in_orbits(flows: Collection[Lines]) -> tuple[list[Lines], int]:
    """The flows sorted into orbits under exchanges of gluons, and the length of an orbit.

    Such exchanges leave the colour matrix as it is, and so split it into blocks.
    """

    def exchanged(flow: Lines, a: int, b: int) -> Lines:
        swap = {a: b, b: a}
        return frozenset((swap.get(source, source), swap.get(sink, sink)) for source, sink in flow)

    first, orbits = next(iter(flows)), [[flow] for flow in flows]
    gluons = sorted({a for a, _ in first} & {b for _, b in first})
    for pair in list(zip(gluons[::2], gluons[1::2], strict=False))[:_MOST_EXCHANGES]:
        doubled = [orbit + [exchanged(flow, *pair) for flow in orbit] for orbit in orbits]
        distinct = list({frozenset(orbit): orbit for orbit in doubled}.values())
        if len(distinct) * len(distinct[0]) == len(flows):
            orbits = distinct
    return list(itertools.chain(*orbits)), len(orbits[0])


def characters(orbit: Sequence[Any]) -> list[Any]:
    """The sums and differences of the amplitudes of an orbit, one for each block."""
    if len(orbit) == 1:
        return list(orbit)
    low, high = characters(orbit[: len(orbit) // 2]), characters(orbit[len(orbit) // 2 :])
    return [*map(operator.add, low, high), *map(operator.sub, low, high)]


def colour_factors(flows: Sequence[Lines], orbit: int) -> np.ndarray:
    """An upper triangular R for each block, such that the colour sum is the sum of |R a|^2."""
    matrix = colour_matrix(flows)[::orbit].reshape(len(flows) // orbit, -1, orbit)
    blocks = np.array(characters(list(np.moveaxis(matrix, 2, 0)))) / orbit
    # The flows are not independent, so a block is singular and has no Cholesky factor.
    values, vectors = np.linalg.eigh(blocks)
    is_nonzero = values > 1e-11 * values.max()
    rank = is_nonzero.sum(axis=1).max()
    roots = (vectors * np.sqrt(values * is_nonzero)[:, None]).swapaxes(1, 2)
    return np.asarray(np.linalg.qr(roots[:, -rank:], mode="r"))
