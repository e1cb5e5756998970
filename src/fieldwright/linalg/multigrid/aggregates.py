"""The prolongator P, whose columns are test vectors cut into aggregates.

An aggregate is one chirality of one block of sites. The first half of a site's numbers has positive
chirality. Vectors are first copied into the order of the aggregates, as a field on the coarse
lattice with the indices chirality, site of the block, and part of the site. All else is then dense
algebra within each coarse site.
"""

from __future__ import annotations

from typing import Any

import fieldwright as fw
from fieldwright.linalg.multigrid.tiles import (
    TILE,
    TILES,
    VECTOR_TILE,
    add_products,
    from_columns,
    in_tile,
    zeros,
)
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import members

#: A column that keeps less than this of its squared norm depends on the others, to rounding.
_DEPENDENT, _TINY = 1e-6, 1e-30


@fw.kernel(checked=False)
def into_aggregates(X: fw.Site, k: Any, blocked: Any, v: Any, blocking: Any, face: Any) -> None:
    """With a direction as `face`, it keeps only the sites on the block's far side."""
    x, parts = blocking.site(X, k, v.domain), blocked.indices[2]
    is_kept = True
    if face is not None:
        pairs = zip(x.coordinates, blocking.block, strict=True)
        is_kept = fw.pick(face.index, [c % extent == extent - 1 for c, extent in pairs])

    def copy(part: fw.Scalar) -> None:
        for c in range(2):
            if TILES in v.batch:
                half = v[in_tile(x, c * parts + part)]
            else:
                size = blocked.element.shape[0]
                half = fw.Vector(v[x].entries[c * size : (c + 1) * size])
            blocked[c, k, part, X] = fw.where(is_kept, half, 0)

    fw.for_each(parts, copy)


@fw.kernel(checked=False)
def out_of_aggregates(x: fw.Site, v: Any, blocked: Any, blocking: Any) -> None:
    X, k = blocking.block_of(x), blocking.number(x)
    if TILES in v.batch:
        c, part = divmod(x.member(TILES), blocked.indices[2])
        v[x] = blocked[c, k, part, X]
    else:
        entries, shape = [*blocked[0, k, 0, X], *blocked[1, k, 0, X]], v.element.shape
        v[x] = fw.Matrix.build(shape, lambda i, j: entries[i * shape[1] + j])


@fw.kernel(tune=True, members={"rhs": 3}, checked=False)
def restrict_aggregates(X: fw.Site, coarse: Any, P: Any, blocked: Any) -> None:
    (_, sites, parts), (c, tile) = blocked.indices, divmod(X.member(TILES), P.indices[1])

    def factors(row: fw.Scalar) -> Any:
        k, part = divmod(row, parts)
        return P[c, tile, k, part, X].H, blocked[c, k, part, X]

    coarse[X] = add_products(zeros(TILE), sites * parts, factors)


@fw.kernel(tune=True, members={"rhs": 2}, checked=False)
def prolong_aggregates(X: fw.Site, k: Any, blocked: Any, P: Any, coarse: Any) -> None:
    tiles, parts = P.indices[1], P.indices[3]

    def fill(row: fw.Scalar) -> None:
        c, part = divmod(row, parts)
        blocked[c, k, part, X] = add_products(
            zeros(blocked.element.shape[0]),
            tiles,
            lambda tile: (P[c, tile, k, part, X], coarse[in_tile(X, c * tiles + tile)]),
        )

    fw.for_each(2 * parts, fill)


@fw.kernel(checked=False)
def put_columns(X: fw.Site, k: Any, P: Any, blocked: Any, first_tile: int) -> None:
    """The members of `blocked` become columns of P, in both chiralities."""
    tiles, parts = blocked.batch["rhs"] // TILE, P.indices[3]

    def put(number: fw.Scalar) -> None:
        (tile, part), c = divmod(number // 2, parts), number % 2
        columns = (blocked[c, k, part, X.at(rhs=tile * TILE + a)] for a in range(TILE))
        P[c, first_tile + tile, k, part, X] = from_columns(columns)

    fw.for_each(2 * tiles * parts, put)


@fw.kernel(checked=False)
def take_columns(X: fw.Site, k: Any, blocked: Any, P: Any, own: int, first: int) -> None:
    """The members of `blocked` become copies of columns of P, which have the chirality `own`."""
    tile, column = divmod(first + X.member("rhs"), TILE)

    def take(part: fw.Scalar) -> None:
        half = fw.pick(column, [P[own, tile, k, part, X].column(a) for a in range(TILE)])
        for c in range(2):
            blocked[c, k, part, X] = fw.where(own == c, half, 0)

    fw.for_each(P.indices[3], take)


def _orthonormal_basis(gram: fw.Matrix) -> fw.Matrix:
    """The triangular W for which the columns of V W are orthonormal, given V^H V."""
    columns: list[Any] = []
    for a in range(TILE):
        w = fw.Matrix.identity(TILE).column(a)
        for earlier in columns:
            w -= earlier.inner(gram.column(a)) * earlier
        least = _DEPENDENT * gram[a, a].real + _TINY
        columns.append(w / fw.sqrt(fw.maximum(w.inner(gram @ w).real, least)))
    return from_columns(columns)


@fw.kernel(checked=False)
def orthonormalise_aggregates(X: fw.Site, c: Any, P: Any) -> None:
    """Gram-Schmidt within each aggregate, tile by tile. A second pass mends the rounding."""
    _, tiles, sites, parts = P.indices

    def at(tile: fw.Scalar, row: fw.Scalar) -> Any:
        return c, tile, *divmod(row, parts), X

    def overlap(left: fw.Scalar, right: fw.Scalar) -> Any:
        return fw.sum_over(sites * parts, lambda row: P[at(left, row)].H @ P[at(right, row)])

    def add(tile: fw.Scalar, other: fw.Scalar, weights: fw.Matrix) -> None:
        def update(row: fw.Scalar) -> None:
            P[at(tile, row)] = (
                fw.where(other != tile, P[at(tile, row)], 0) + P[at(other, row)] @ weights
            )

        fw.for_each(sites * parts, update)

    def one_pass(turn: fw.Scalar) -> None:
        tile = turn // 2
        fw.for_each(tile, lambda earlier: add(tile, earlier, -overlap(earlier, tile)))
        add(tile, tile, _orthonormal_basis(overlap(tile, tile)))

    fw.for_each(2 * tiles, one_pass)


class Aggregates:
    """P for the vectors of an operator. It has `count` columns for each chirality."""

    def __init__(self, A: Operator, blocking: fw.Blocking, count: int) -> None:
        self.blocking, self.count = blocking, count
        self._parts = A.batch.get(TILES, 2) // 2
        rows = TILE if TILES in A.batch else A.element.size // 4
        self.P = fw.Field(
            blocking.coarse,
            fw.Element((rows, TILE)),
            indices=(2, count // TILE, blocking.size, self._parts),
            precision=A._format.options["precision"],
            backend=A.backend,
        )

    def coarse_field(self, **batch: int) -> fw.Field:
        """A new coarse vector."""
        return self.P.like(VECTOR_TILE, indices=(), batch={**batch, TILES: 2 * self.count // TILE})

    def blocked_field(self, v: fw.Field) -> fw.Field:
        """Room for `v` in the order of the aggregates. It lives on all sites or the even ones."""
        sites, element = v.domain.volume // self.P.domain.volume, self.P.element
        row = fw.Element(element.shape[:1])
        return self.P.like(row, indices=(2, sites, self._parts), batch=members(v))

    def restrict(
        self, coarse: fw.Field, v: fw.Field, blocked: fw.Field, face: fw.Direction | None = None
    ) -> None:
        """Set coarse = P^H v, by way of `blocked`."""
        into_aggregates(self._rows_of(blocked), blocked, v, self.blocking, face)
        restrict_aggregates(coarse.domain, coarse, self.P, blocked)

    def prolong(self, v: fw.Field, coarse: fw.Field, blocked: fw.Field) -> None:
        """Set v = P coarse, by way of `blocked`."""
        prolong_aggregates(self._rows_of(blocked), blocked, self.P, coarse)
        out_of_aggregates(v.domain, v, blocked, self.blocking)

    def put(self, first: int, v: fw.Field, blocked: fw.Field) -> None:
        """Make the members of `v` the test vectors from number `first` on."""
        into_aggregates(self._rows_of(blocked), blocked, v, self.blocking, None)
        put_columns(self._rows_of(blocked), self.P, blocked, first // TILE)

    def take(self, v: fw.Field, first: int, blocked: fw.Field) -> None:
        """Set the members of `v` to the columns of P from number `first` on, in all blocks."""
        take_columns(self._rows_of(blocked), blocked, self.P, *divmod(first, self.count))
        out_of_aggregates(v.domain, v, blocked, self.blocking)

    def orthonormalise(self) -> None:
        orthonormalise_aggregates(self.P.domain.times(2), self.P)

    def _rows_of(self, blocked: fw.Field) -> fw.Domain:
        return self.P.domain.times(blocked.indices[1])
