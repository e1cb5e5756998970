"""Vector operations, each for every member of a batch.

In the kernels a coefficient is a number, or a buffer with one number for each member.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fieldwright as fw

#: The batch axis that is a fifth dimension. It belongs to one vector, and sums run over it.
FIFTH = "s"


class Sources(fw.Field):
    """Right-hand sides that are the components of one source, such as its spins and colours.

    If an operator has a list of parameters, all these members are solved for each parameter.
    """

    def like(self, element: fw.Element | None = None, **changes: Any) -> fw.Field:
        """A new field, which is of this kind too unless it has another batch."""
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
    """Sets y = v - y, and sums its squared norm."""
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
    """Draws Gaussian numbers whose real and imaginary parts have unit variance."""
    shape, entries = v.element.shape, complex_pairs(random.normal(v.element.size))
    if len(shape) == 1:
        v[x] = fw.Vector(entries)
    else:
        v[x] = fw.Matrix.build(shape, lambda i, j: entries[i * shape[1] + j])


def complex_pairs(parts: Any) -> list[fw.Complex]:
    """Complex numbers from a list of real and imaginary parts in turn."""
    return [fw.Complex(parts[k], parts[k + 1]) for k in range(0, len(parts), 2)]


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


def root_of(total: fw.Buffer) -> np.ndarray:
    """The norms whose squares a kernel has summed into `total`. It waits for the device."""
    return np.asarray(np.sqrt(total.to_numpy()))


def _coefficient(a: ArrayLike, y: fw.Field) -> float | fw.Buffer:
    """A real number goes to a kernel as it is, which saves a copy to the device."""
    if isinstance(a, int | float):
        return float(a)
    return per_member(a, members(y), y.backend)


def axpy(y: fw.Field, a: ArrayLike, v: fw.Field) -> None:
    """Add a multiple of one vector to another: y += a v.

    Args:
        y: The vector that is changed, on the sites of `v`.
        a: One number, or an array with one for each member of the batch of `y`.
        v: The vector to add.
    """
    add_vector(v.domain, y, _coefficient(a, y), v)


def scale(y: fw.Field, a: ArrayLike, v: fw.Field) -> None:
    """Set y = a v, with `a` as for `axpy`."""
    scale_vector(y.domain, y, _coefficient(a, y), v)


def norm(v: fw.Field) -> np.ndarray:
    """The norm |v| of each member of a batch.

    Args:
        v: The vectors. A fifth dimension, which is the batch axis "s", is summed over.

    Returns:
        An array with an axis for each of the other batch axes.
    """
    total = scalars(v)
    vector_norm(v.domain, v, total)
    return root_of(total)


def inner(u: fw.Field, v: fw.Field) -> np.ndarray:
    """The inner product u^H v of each member of a batch.

    Args:
        u: The vectors that are conjugated.
        v: The other vectors, over whose sites the sum runs. It also runs over the batch axis "s".

    Returns:
        A complex array with an axis for each of the other batch axes of `u` and `v`.
    """
    total = fw.Buffer((), fw.COMPLEX, batch=members(u) | members(v), backend=v.backend)
    inner_product(v.domain, u, v, total)
    return total.to_numpy()
