"""Many vectors in one field, and their products with small matrices on the host.

Each operation is one launch, in which a task loops over the vectors at its site. The tasks of one
site are adjacent, so each vector comes from memory once, however many members use it.
"""

import math
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.linalg.vectors import members

#: The most complex sums that one launch can make.
_MAX_SUMS = 2**17


def _vector(x: fw.Site, axis: str, k: fw.Scalar) -> fw.Site:
    return x.at(**{axis: k})


@fw.kernel
def span_overlaps(x: fw.Site, sums: Any, V: Any, axis: str, first: int, count: int, w: Any) -> None:
    psi = w[x]
    fw.for_each(count, lambda k: sums.add(V[_vector(x, axis, first + k)].inner(psi), k))


@fw.kernel(members={"rhs": 2, "mode": 2})
def span_combine(x: fw.Site, out: Any, V: Any, axis: str, first: int, count: int, c: Any) -> None:
    out[x] = fw.sum_over(count, lambda k: c[k] * V[_vector(x, axis, first + k)])


@fw.kernel
def span_put(x: fw.Site, V: Any, axis: str, first: int, count: int, w: Any, along: str) -> None:
    def put(k: fw.Scalar) -> None:
        V[_vector(x, axis, first + k)] = w[_vector(x, along, k)]

    fw.for_each(count, put)


@fw.kernel
def span_take(x: fw.Site, out: Any, V: Any, axis: str, first: int, last: int) -> None:
    out[x] = V[_vector(x, axis, fw.minimum(first + x.member("rhs"), last))]


class Span:
    """The vectors V_k that lie along the first batch axis of a field.

    The other fields in its methods must not have an axis of that name.
    """

    def __init__(self, vectors: fw.Field) -> None:
        self.vectors = vectors
        self._axis, self.size = next(iter(vectors.batch.items()))
        self._buffers: dict[Any, fw.Buffer] = {}

    def overlaps(self, w: fw.Field, first: int, stop: int) -> np.ndarray:
        """V_k^H w for first <= k < stop. The array's axes are those of w's members, and then k."""
        most = min(self.size, max(1, _MAX_SUMS // math.prod(members(w).values())))
        sums, parts = self._buffer(w, most), []
        for start in range(first, stop, most):
            count = min(most, stop - start)
            span_overlaps(w.domain, sums, self.vectors, self._axis, start, count, w)
            parts.append(sums.to_numpy()[..., :count])
        return np.concatenate(parts, axis=-1)

    def combine(self, out: fw.Field, coefficients: np.ndarray, first: int = 0) -> None:
        """Set out = sum_k c[..., k] V_(first + k), with the axes of c as `overlaps` gives them."""
        *batch, count = coefficients.shape
        padded = np.zeros((*batch, self.size), complex)
        padded[..., :count] = coefficients
        table = self._buffer(out, self.size).assign(padded)
        span_combine(out.domain, out, self.vectors, self._axis, first, count, table)

    def put(self, w: fw.Field, first: int, count: int) -> None:
        """Copy the leading `count` members of w to V_first, V_(first + 1) and so on."""
        span_put(w.domain, self.vectors, self._axis, first, count, w, next(iter(w.batch)))

    def take(self, out: fw.Field, first: int) -> None:
        """Fill the axis "rhs" of `out` from V_first on. Members past the end repeat the last."""
        span_take(out.domain, out, self.vectors, self._axis, first, self.size - 1)

    def _buffer(self, w: fw.Field, length: int) -> fw.Buffer:
        """One for all counts, so that a new count traces nothing."""
        key = tuple(members(w).items()), length
        if key not in self._buffers:
            self._buffers[key] = fw.Buffer(length, fw.COMPLEX, batch=members(w), backend=w.backend)
        return self._buffers[key]
