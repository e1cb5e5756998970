"""Searching a table in a kernel, and cubic interpolation between knots as LHAPDF does it."""

from __future__ import annotations

from typing import Any

import numpy as np

import fieldwright as fw


def last_not_above(
    table: Any, first: fw.Scalar, count: fw.Scalar, value: fw.Scalar, steps: fw.Scalar
) -> Any:
    """The place of the last entry that is not above `value`, by bisection.

    It is sought among `count` ascending entries from `first` on, which are at most 2^steps.
    """

    def halve(_: fw.Scalar, state: Any) -> Any:
        found, left = state
        half = left >> 1
        return fw.where(table[found + half] <= value, found + half, found), left - half

    return fw.fold(steps, halve, (first, count))[0]


def intervals(knots: np.ndarray) -> tuple[fw.Buffer, fw.Buffer, int]:
    """The table that `stencil` needs.

    A knot that is given twice is an edge, as at a quark's mass.
    """
    widths = np.diff(knots)
    before, after = np.append(0, widths[:-1]), np.append(widths[1:], 0)
    with np.errstate(all="ignore"):
        rows = np.stack([1 / widths, widths / before / 2, widths / after / 2], axis=1)
    shapes = fw.Buffer(len(widths), fw.Element((3,), "real"))
    starts = fw.Buffer(len(widths)).assign(knots[:-1])
    return starts, shapes.assign(np.where(np.isfinite(rows), rows, 0)), len(widths).bit_length()


def with_neighbours(values: np.ndarray) -> np.ndarray:
    """For each interval along the last axis, the values at the four knots around it."""
    padded = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(1, 1)], "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, 4, axis=-1)


def stencil(table: Any, x: fw.Scalar) -> tuple[tuple[fw.Scalar, fw.Vector], fw.Scalar]:
    """The interval of x with the weights of its four knots, and whether x is beyond the ends.

    This is the cubic Hermite spline whose slope at a knot is the mean of those on both sides.
    Beyond the ends the value is constant.
    """
    starts, shapes, steps = table
    k = last_not_above(starts, 0, starts.indices[0], x, steps)
    inverse_width, before, after = shapes[k]
    place = (x - starts[k]) * inverse_width
    t = fw.minimum(fw.maximum(place, 0), 1)
    rise, left, right = t * t * (3 - 2 * t), t * (1 - t) ** 2, t * t * (t - 1)
    middle = rise + left * fw.where(before > 0, 0.5, 1) + right * fw.where(after > 0, 0.5, 1)
    weights = [-left * before, 1 - middle + left * before, middle - right * after, right * after]
    return (k, fw.Vector(weights)), abs(place - t) > 1e-9
