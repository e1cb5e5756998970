"""The coarse operator P^H D P: a dense matrix X within each site, and one Y for each neighbour.

D must couple only nearest neighbours, by hops H for which gamma_5 H gamma_5 = H^H. Chiral
aggregates hand both properties on, so a coarse operator can be coarsened again.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.linalg.even_odd import EvenOddOperator
from fieldwright.linalg.multigrid.aggregates import Aggregates
from fieldwright.linalg.multigrid.tiles import (
    MATRIX_TILE,
    TILE,
    TILES,
    VECTOR_TILE,
    add_products,
    chirality,
    from_columns,
    in_tile,
    zeros,
)
from fieldwright.linalg.operators import Format, Operator

_SHARED = {"rhs": 3}


def _add_site_term(total: Any, x: fw.Site, X: Any, psi: Any, adjoint: bool) -> Any:
    def factors(j: fw.Scalar) -> Any:
        tile = X[x.member(TILES), in_tile(x, j)].H if adjoint else X[j, x]
        return tile, psi[in_tile(x, j)]

    return add_products(total, X.batch[TILES], factors)


def _add_hop(total: Any, x: fw.Site, Y: Any, psi: Any, mu: Any, side: int, adjoint: bool) -> Any:
    """Side 0 brings psi(x + mu), and side 1 brings psi(x - mu)."""
    tiles, neighbour = Y.batch[TILES], x - mu if side else x + mu

    def factors(j: fw.Scalar) -> Any:
        sign = chirality(x.member(TILES), tiles) * chirality(j, tiles) if adjoint else 1
        return Y[mu, side, j, x], sign * psi[in_tile(neighbour, j)]

    return add_products(total, tiles, factors)


def _both_sides(x: fw.Site, Y: Any, psi: Any, mu: fw.Direction, adjoint: bool) -> Any:
    forward = _add_hop(zeros(TILE), x, Y, psi, mu, 0, adjoint)
    return _add_hop(forward, x, Y, psi, mu, 1, adjoint)


def _hops(x: fw.Site, Y: Any, psi: Any, adjoint: bool) -> Any:
    """Y psi. Without a Y, `psi` has the terms from `coarse_hop_by_direction`, which round alike."""
    if Y is None:
        return fw.sum_over(x.directions, lambda mu: psi[mu, x])
    return fw.sum_over(x.directions, lambda mu: _both_sides(x, Y, psi, mu, adjoint))


@fw.kernel(members=_SHARED, checked=False)
def coarse_hop_by_direction(
    x: fw.Site, mu: fw.Direction, out: Any, Y: Any, psi: Any, adjoint: bool
) -> None:
    out[mu, x] = _both_sides(x, Y, psi, mu, adjoint)


@fw.kernel(tune=True, members=_SHARED, checked=False)
def coarse_site_term(x: fw.Site, out: Any, X: Any, psi: Any, adjoint: bool) -> None:
    out[x] = _add_site_term(zeros(TILE), x, X, psi, adjoint)


@fw.kernel(tune=True, members=_SHARED, checked=False)
def coarse_hop(x: fw.Site, out: Any, Y: Any, psi: Any, adjoint: bool) -> None:
    out[x] = _hops(x, Y, psi, adjoint)


@fw.kernel(members=_SHARED, checked=False)
def coarse_forward_hop(x: fw.Site, out: Any, Y: Any, psi: Any, mu: fw.Direction) -> None:
    out[x] = _add_hop(zeros(TILE), x, Y, psi, mu, 0, False)


@fw.kernel(tune=True, members=_SHARED, checked=False)
def coarse_dirac(
    x: fw.Site, out: Any, X: Any, psi: Any, sign: float, Y: Any, other: Any, adjoint: bool
) -> None:
    """out = X psi + sign Y other"""
    out[x] = _add_site_term(sign * _hops(x, Y, other, adjoint), x, X, psi, adjoint)


@fw.kernel(checked=False)
def coarse_couplings(x: fw.Site, X: Any, inverse: Any, Y: Any, sums: Any) -> None:
    """Sorts the `sums` of `CoarseOperator.project` into X and Y, and copies X into `inverse`."""
    i, tiles, group = x.member(TILES), X.batch[TILES], sums.batch["rhs"]

    def tile(y: fw.Site, term: fw.Scalar, row: fw.Scalar, column: fw.Scalar) -> fw.Matrix:
        places = (divmod(column * TILE + a, group) for a in range(TILE))
        return from_columns(sums[in_tile(y, row).at(term=term, group=g, rhs=k)] for g, k in places)

    def sort(j: fw.Scalar) -> None:
        def split_off(mu: fw.Direction, rest: Any) -> Any:
            forward = tile(x, mu.index, i, j)
            backward = chirality(i, tiles) * chirality(j, tiles) * tile(x - mu, mu.index, j, i).H
            Y[mu, 0, j, x], Y[mu, 1, j, x] = forward, backward
            return rest - forward - backward

        X[j, x] = inverse[j, x] = fw.fold(x.directions, split_off, tile(x, len(x.shape), i, j))

    fw.for_each(tiles, sort)


def _inverse_of_tile(M: fw.Matrix) -> fw.Matrix:
    rows = [fw.Vector([*M.row(i), *fw.Matrix.identity(TILE).row(i)]) for i in range(TILE)]
    for k in range(TILE):
        pivot_row = rows[k] / rows[k][k]
        rows = [pivot_row if i == k else row - row[k] * pivot_row for i, row in enumerate(rows)]
    return fw.Matrix(row.entries[TILE:] for row in rows)


@fw.kernel(checked=False)
def coarse_elimination(x: fw.Site, new: Any, old: Any, k: int) -> None:
    """Step k of a Gauss-Jordan inversion by tiles.

    It needs no pivoting: X is D within one block, whose walls keep its spectrum away from zero.
    """
    i, pivot = x.member(TILES), _inverse_of_tile(old[k, in_tile(x, k)])

    def eliminate(j: fw.Scalar) -> None:
        row = fw.where(j == k, pivot, pivot @ old[j, in_tile(x, k)])
        new[j, x] = fw.where(i == k, row, fw.where(j == k, 0, old[j, x]) - old[k, x] @ row)

    fw.for_each(old.batch[TILES], eliminate)


class _Matrices(NamedTuple):
    """Row i of a matrix of tiles is member i of its field, and column j its last index."""

    X: fw.Field
    inverse: fw.Field
    Y: fw.Field


class CoarseOperator(EvenOddOperator):
    """It is zero until `project` fills it. Only `with_parities` has it a Schur form."""

    def __init__(self, aggregates: Aggregates, with_parities: bool) -> None:
        vector, lattice = aggregates.coarse_field(), aggregates.blocking.coarse
        super().__init__(lattice, VECTOR_TILE, vector.batch, vector.backend)
        self._aggregates, self._format = aggregates, Format(vector.precision)
        self.has_parities = with_parities
        self._matrices: dict[fw.Domain, _Matrices] = {}
        # Each parity has fields of its own, so that a GPU reads them without gaps.
        for sites in (lattice.even, lattice.odd) if self.has_parities else (lattice,):
            X = vector.like(MATRIX_TILE, domain=sites, indices=vector.batch[TILES])
            Y = X.like(indices=(len(lattice.shape), 2, vector.batch[TILES]))
            self._matrices[sites] = _Matrices(X, X.like(), Y)

    def project(self, D: EvenOddOperator, group: int) -> None:
        """Become P^H D P, from D's action on `group` columns of P at a time.

        A column is taken in all blocks at once. The forward hop on a block's far face gives the
        coupling to the next block, its conjugate gives that to the previous one, and what remains
        of the whole of D is X.
        """
        P, directions = self._aggregates, self.domain.directions
        with fw.unrecorded():
            columns, image = D.field(rhs=group), D.field(rhs=group)
            blocked, groups = P.blocked_field(columns), 2 * P.count // group
            sums = P.coarse_field(term=len(directions) + 1, group=groups, rhs=group)
        for g in range(groups):
            P.take(columns, g * group, blocked)
            for mu in directions:
                D._forward_hop(image, columns, mu)
                P.restrict(sums.member(term=mu.index, group=g), image, blocked, face=mu)
            D.apply(image, columns)
            P.restrict(sums.member(term=len(directions), group=g), image, blocked)
        for sites, (X, inverse, Y) in self._matrices.items():
            with fw.unrecorded():
                other = X.like()
            coarse_couplings(sites, X, inverse, Y, sums)
            for k in range(0, self.batch[TILES], 2):
                coarse_elimination(sites, other, inverse, k)
                coarse_elimination(sites, inverse, other, k + 1)

    def apply(self, out: fw.Field, psi: fw.Field, adjoint: bool = False) -> None:
        for sites, own in self._matrices.items():
            hops = self._neighbours(sites, psi, adjoint)
            coarse_dirac(sites, out, own.X, psi, 1.0, *hops, adjoint)

    def diagonal(
        self, out: fw.Field, psi: fw.Field, adjoint: bool = False, inverse: bool = False
    ) -> None:
        own = self._matrices[out.domain]
        coarse_site_term(out.domain, out, own.inverse if inverse else own.X, psi, adjoint)

    def hop(self, out: fw.Field, psi: fw.Field, adjoint: bool = False) -> None:
        coarse_hop(out.domain, out, *self._neighbours(out.domain, psi, adjoint), adjoint)

    def _neighbours(self, sites: fw.Domain, psi: fw.Field, adjoint: bool) -> tuple[Any, fw.Field]:
        """The arguments of `_hops`. On a mostly idle device, each direction gets a task."""
        Y, points = self._matrices[sites].Y, sites.volume * math.prod(psi.batch.values())
        if points >= self.backend.concurrency * math.prod(sites.ranks):
            return Y, psi
        parts = self._scratch(psi, sites.links)
        coarse_hop_by_direction(sites.links, parts, Y, psi, adjoint)
        return None, parts

    def _forward_hop(self, out: fw.Field, psi: fw.Field, mu: fw.Direction) -> None:
        for sites, own in self._matrices.items():
            coarse_forward_hop(sites, out, own.Y, psi, mu)

    def _apply_schur(self, schur: Operator, out: fw.Field, psi: fw.Field, adjoint: bool) -> None:
        hopped, solved = (schur._scratch(out, self.domain.lattice.odd, k) for k in range(2))
        self.hop(hopped, psi, adjoint)
        self.diagonal(solved, hopped, adjoint, inverse=True)
        X, hops = self._matrices[schur.domain].X, self._neighbours(schur.domain, solved, adjoint)
        coarse_dirac(schur.domain, out, X, psi, -1.0, *hops, adjoint)


def has_parities(lattice: fw.Lattice) -> bool:
    """Whether it has even and odd sites."""
    return all(n % 2 == 0 for n in lattice.shape) and lattice.shape[0] >= 2 * lattice.ranks[0]
