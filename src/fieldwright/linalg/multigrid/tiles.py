"""Coarse vectors and matrices, which are kept in tiles that fit a device's registers.

A coarse vector has a number for each test vector and chirality. Its tiles lie along the batch axis
over which solvers sum, with those of positive chirality first.
"""

from collections.abc import Callable
from typing import Any

import fieldwright as fw
from fieldwright.linalg.vectors import FIFTH

TILE = 4
TILES = FIFTH
VECTOR_TILE, MATRIX_TILE = fw.Element((TILE,)), fw.Element((TILE, TILE))


def in_tile(x: fw.Site, tile: fw.Scalar) -> fw.Site:
    return x.at(**{TILES: tile})


def chirality(tile: fw.Scalar, tiles: int) -> fw.Scalar:
    return fw.where(tile < tiles // 2, 1.0, -1.0)


def add_products(
    total: fw.Vector, count: int, factors: Callable[[fw.Scalar], tuple[fw.Matrix, fw.Vector]]
) -> fw.Vector:
    """total + sum_k M_k v_k, where `factors(k)` gives M_k and v_k.

    Each product goes straight into the total, so that little else needs a register.
    """

    def add(k: fw.Scalar, total: fw.Vector) -> fw.Vector:
        M, v = factors(k)
        for j, b in enumerate(v):
            total = fw.Vector(
                fw.Complex(
                    t.real + a.real * b.real - a.imag * b.imag,
                    t.imag + a.real * b.imag + a.imag * b.real,
                )
                for t, a in zip(total, M.column(j), strict=True)
            )
        return total

    return fw.fold(count, add, total)


def zeros(size: int) -> fw.Vector:
    return fw.Vector([0j] * size)


def from_columns(columns: Any) -> fw.Matrix:
    return fw.Matrix(columns).T
