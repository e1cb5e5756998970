"""For the core's own kernels: the stored numbers of any array, whatever its elements are."""

from collections.abc import Callable, Sequence
from typing import Any

from fieldwright.compiler.handles.base import Place
from fieldwright.geometry.directions import Direction
from fieldwright.geometry.site import Site
from fieldwright.ir.control import for_each
from fieldwright.ir.graph import wrapping
from fieldwright.ir.memory import load, store
from fieldwright.ir.values import Scalar


def nested_loops(sizes: Sequence[Scalar], body: Callable[..., Any], *outer: Scalar) -> None:
    """Call `body` with an index for each of the sizes, in run-time loops."""
    if sizes:
        for_each(sizes[0], lambda k: nested_loops(sizes[1:], body, *outer, k))
    else:
        body(*outer)


def for_each_place(array: Any, x: Site, body: Callable[[Place], Any]) -> None:
    """Every index and member of a field at `x`, or of a buffer."""
    sizes, split = (*array.indices, *array.batch.values()), len(array.indices)

    def visit(*position: Scalar) -> None:
        keys = tuple(map(Direction, position, sizes))
        body(Place(array, x if array._memory.kind == "field" else None, keys[:split], keys[split:]))

    nested_loops(sizes, visit)


@wrapping
def read(place: Place) -> list[Any]:
    return load(*place.handle._address(place))


@wrapping
def write(place: Place, numbers: Sequence[Scalar]) -> None:
    access, *address = place.handle._address(place)
    store(access, numbers, *address[:2])
