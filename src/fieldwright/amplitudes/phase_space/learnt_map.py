"""Points in the unit cube from a density that can follow correlations between its coordinates.

The map is autoregressive, as the flows of neural importance sampling are (Mueller et al.,
arXiv:1808.03856). A coordinate's density is linear between nodes. In place of a neural network, the
logarithm of each node's height is a polynomial in the coordinates before it, which `fitting.py`
learns from a few thousand weights.
"""

from __future__ import annotations

import itertools
import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw

NODES = 24
#: This part of each coordinate's points is spread evenly over the nodes, so that no weight can be
#: arbitrarily large. The points that a map learns from have more, so that its corners are seen too.
FLOOR, FLOOR_FOR_LEARNING = 0.004, 0.15
#: No logarithm of a height goes beyond this, so that their sum stays finite.
_MOST_LOG = 200.0
_DEGREE = 3


@cache
def monomials(dimensions: int) -> list[tuple[int, ...]]:
    """The factors of each term of the polynomials, in the order of their last coordinate."""
    earlier = range(dimensions - 1)
    terms = (itertools.combinations_with_replacement(earlier, n) for n in range(_DEGREE + 1))
    return sorted(itertools.chain(*terms), key=lambda term: (term[-1:], len(term), term))


def terms_before(coordinate: int) -> int:
    """How many of the monomials have only the coordinates before this one."""
    return math.comb(coordinate + _DEGREE, _DEGREE)


def squashed(value: Any, centre: Any, spread: Any) -> Any:
    """A coordinate as the polynomials see it. It is bounded, so they cannot run away in a tail."""
    return (value - centre) / fw.sqrt(spread**2 + (value - centre) ** 2 / 9)


class MapTables(NamedTuple):
    """A `LearntMap` as kernels see it."""

    #: For each coordinate: its nodes, the width and the floor of each, and its centre and spread.
    nodes: Any
    widths: Any
    floors: Any
    shapes: Any
    #: For each coordinate: its first row of `coefficients`, and how many monomials the one
    #: before it and it itself have.
    rows: Any
    coefficients: Any
    #: Each monomial is an earlier one times a coordinate, whose two indices are here.
    factors: Any


@fw.kernel(checked=False)
def draw_coordinates(
    x: fw.Site, out: Any, volume: Any, number: Any, random: Any, series: Any, tables: MapTables
) -> None:
    """Draw the coordinates of each event, and write the inverse of their density to `volume`."""
    random = random.of_event(number[x], series[...])
    seen = fw.Local([0.0], out.indices[0])
    terms = fw.Local([1.0], tables.factors.indices[0])

    def multiply(k: fw.Scalar) -> None:
        terms[k] = terms[tables.factors[k, 0]] * seen[tables.factors[k, 1]]

    def draw(d: fw.Scalar, density: fw.Scalar) -> fw.Scalar:
        first, known, count = (tables.rows[d, k] for k in range(3))
        fw.for_each(count - known, lambda k: multiply(known + k))
        logs = fw.sum_over(count, lambda k: tables.coefficients[first + k] * terms[k])
        nodes, widths = tables.nodes[d], tables.widths[d]
        h = fw.Vector(map(_nearly_exp, logs))
        scale = 1 / h.inner(widths)
        heights = [scale * h[k] + tables.floors[d][k] for k in range(NODES)]
        value, height = _invert(nodes, heights, random.uniform())
        out[d, x], seen[d] = value, squashed(value, *tables.shapes[d])
        return density * height

    volume[x] = 1 / fw.fold(out.indices[0], draw, 1.0)


def _nearly_exp(x: fw.Scalar) -> fw.Scalar:
    """exp(x) to 1e-4 for |x| < 30, without leaving the vector unit.

    The weights stay exact, since the density is computed from the same heights as the point.
    """
    t = fw.maximum(fw.minimum(x, _MOST_LOG), -_MOST_LOG) * (1 / 256)
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24))))
    for _ in range(8):
        value *= value
    return value


def _invert(nodes: Any, heights: Any, r: fw.Scalar) -> tuple[fw.Scalar, fw.Scalar]:
    """The point below which the density has the share r, and the density there."""
    below, chosen = 0.0, (r, nodes[0], nodes[1], heights[0], heights[1])
    for k in range(1, NODES - 1):
        below += (nodes[k] - nodes[k - 1]) * (heights[k] + heights[k - 1]) / 2
        interval = r - below, nodes[k], nodes[k + 1], heights[k], heights[k + 1]
        chosen = fw.where(below <= r, interval, chosen)
    rest, start, end, left, right = chosen
    least = fw.minimum(left, right)
    height = fw.sqrt(fw.maximum(left**2 + 2 * rest * (right - left) / (end - start), least**2))
    return fw.minimum(start + 2 * rest / (left + height), end), height


def widths_of(nodes: np.ndarray) -> np.ndarray:
    """The weight of each node in the trapezoidal rule, along the last axis."""
    edges = np.concatenate([nodes[..., :1], nodes, nodes[..., -1:]], axis=-1)
    return np.asarray((edges[..., 2:] - edges[..., :-2]) / 2)


class LearntMap:
    """The parameters of a map on the host. It starts out flat.

    Attributes:
        state: All parameters. The other arrays are views of it.
        nodes: For each coordinate, its nodes from 0 to 1.
        shapes: For each coordinate, the centre and the spread that `squashed` takes.
        coefficients: For each coordinate, an array of its monomials by its nodes.
        terms: The number of all those monomials.
        tables: The parameters on the device, as they were at the last `load`.
    """

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        counts = np.array([terms_before(d) for d in range(dimensions)])
        self.state = np.zeros(dimensions * (NODES + 2) + counts.sum() * NODES)
        nodes, shapes, rows = np.split(self.state, [dimensions * NODES, dimensions * (NODES + 2)])
        self.nodes, self.shapes = nodes.reshape(-1, NODES), shapes.reshape(-1, 2)
        self._rows = rows.reshape(-1, NODES)
        self.coefficients = np.split(self._rows, counts.cumsum()[:-1])
        self.terms = len(self._rows)
        self.nodes[:], self.shapes[:] = np.linspace(0, 1, NODES), (0.5, 0.3)

        terms = monomials(dimensions)
        factors = [(0, 0), *((terms.index(term[:-1]), term[-1]) for term in terms[1:])]
        by_node, pair = fw.Element((NODES,), "real"), fw.Element((2,), "real")
        self.tables = MapTables(
            fw.Buffer(dimensions, by_node),
            fw.Buffer(dimensions, by_node),
            fw.Buffer(dimensions, by_node),
            fw.Buffer(dimensions, pair),
            _integers(np.transpose([counts.cumsum() - counts, [1, *counts[:-1]], counts])),
            fw.Buffer(len(self._rows), by_node),
            _integers(np.array(factors)),
        )
        self.load()

    @property
    def is_correlated(self) -> bool:
        """Whether it has learnt more than the distribution of each coordinate by itself."""
        return bool(self.coefficients[-1][1:].any())

    def load(self, floor: float = FLOOR) -> None:
        """Copy the parameters to the device."""
        self.tables.nodes.assign(self.nodes)
        self.tables.widths.assign(widths_of(self.nodes) / (1 - floor))
        self.tables.floors.assign(floor / NODES / widths_of(self.nodes))
        self.tables.shapes.assign(self.shapes)
        self.tables.coefficients.assign(self._rows)


def _integers(table: np.ndarray) -> fw.Buffer:
    return fw.Buffer(table.shape, fw.INTEGER).assign(table)
