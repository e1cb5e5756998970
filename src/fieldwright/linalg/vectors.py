"""Vector operations, each for every member of a batch.

A coefficient is a number, or a buffer with one number for each member.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw

#: The batch axis that is a fifth dimension. It belongs to one vector, and sums run over it.
FIFTH = "s"


class Sources(fw.Field):
    """Right-hand sides that are the spins and colours of one source, so all go with each mass."""

    def like(self, element: fw.Element | None = None, **changes: Any) -> fw.Field:
        """A field for these sources when smeared, or in another precision, is of their kind."""
        twin = super().like(element, **changes)
        if "batch" not in changes:
            twin.__class__ = Sources
        return twin


def _value(coefficient: Any) -> Any:
    return coefficient[...] if hasattr(coefficient, "batch") else coefficient


@fw.kernel
def scale_vector(x: fw.Site, y: Any, a: Any, v: Any) -> None:
    y[x] = _value(a) * v[x]


@fw.kernel
def add_vector(x: fw.Site, y: Any, a: Any, v: Any) -> None:
    y[x] += _value(a) * v[x]


@fw.kernel
def subtract_from(x: fw.Site, y: Any, v: Any, total: Any) -> None:
    y[x] = difference = v[x] - y[x]
    total.add(fw.norm2(difference))


@fw.kernel
def vector_norm(x: fw.Site, v: Any, total: Any) -> None:
    total.add(fw.norm2(v[x]))


@fw.kernel
def inner_product(x: fw.Site, u: Any, v: Any, total: Any) -> None:
    product = u[x].inner(v[x])
    total.add(product.real if total.element == fw.REAL else product)


@fw.kernel
def gaussian_vector(x: fw.Site, v: Any, random: Any) -> None:
    """Real and imaginary parts have unit variance."""
    shape, numbers = v.element.shape, iter(random.normal(v.element.size))
    entries = list(map(fw.Complex, numbers, numbers))
    v[x] = (
        fw.Vector(entries)
        if len(shape) == 1
        else fw.Matrix.build(shape, lambda i, j: entries[i * shape[1] + j])
    )


def members(v: fw.Field) -> dict[str, int]:
    """The batch axes along which vectors are independent."""
    return {axis: size for axis, size in v.batch.items() if axis != FIFTH}


def scalars(v: fw.Field, element: fw.Element = fw.REAL, shape: Any = ()) -> fw.Buffer:
    """A buffer with a place for each member of `v`."""
    return fw.Buffer(shape, element, batch=members(v), backend=v.backend)


def per_member(values: ArrayLike, batch: Mapping[str, int], backend: fw.Backend) -> fw.Buffer:
    """A buffer of one number, or of one for each member of the batch."""
    array = np.asarray(values)
    element = fw.COMPLEX if np.iscomplexobj(array) else fw.REAL
    return fw.Buffer((), element, batch=batch if array.ndim else {}, backend=backend).assign(array)


def axpy(y: fw.Field, a: ArrayLike, v: fw.Field) -> None:
    """y += a v on the sites of `v`. `a` is one number, or one for each member."""
    add_vector(v.domain, y, per_member(a, members(y), y.backend), v)


def scale(y: fw.Field, a: ArrayLike, v: fw.Field) -> None:
    """y = a v"""
    scale_vector(y.domain, y, per_member(a, members(y), y.backend), v)


def norm(v: fw.Field) -> np.ndarray:
    """|v| for each member."""
    vector_norm(v.domain, v, total := scalars(v))
    return np.asarray(np.sqrt(total.to_numpy()))


def inner(u: fw.Field, v: fw.Field) -> np.ndarray:
    """u^H v for each member."""
    total = fw.Buffer((), fw.COMPLEX, batch=members(u) | members(v), backend=v.backend)
    inner_product(v.domain, u, v, total)
    return total.to_numpy()
