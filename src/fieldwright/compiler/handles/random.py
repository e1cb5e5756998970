"""A random stream as a formula sees it."""

from __future__ import annotations

from typing import Any

from fieldwright.compiler.handles.buffer import BufferHandle
from fieldwright.compiler.handles.philox import box_muller, philox, to_uniform
from fieldwright.compiler.walk import Walk
from fieldwright.geometry.order import encode
from fieldwright.geometry.site import extent
from fieldwright.ir.checks import within
from fieldwright.ir.functions import widen
from fieldwright.ir.graph import FLOATS, current_graph, kernel_error, wrapping
from fieldwright.ir.memory import Local
from fieldwright.ir.ranges import Range
from fieldwright.ir.values import Scalar, cast, dtype_of, parameter, select

_MEMBER_BITS = 24


def _word(n: Scalar) -> Scalar:
    """A larger number would repeat the draws of a smaller."""
    message = "the number and series of an event are integers of at most 32 bits"
    if dtype_of(n) in FLOATS:
        raise kernel_error(message)
    return cast(within(n, Range(-(2**31), 2**32 - 1), message), "u32")


class RandomHandle:
    """The numbers of one site, direction and batch member."""

    def __init__(self, state: BufferHandle, walk: Walk) -> None:
        self._state, self._walk, self._memory = state, walk, state._memory
        # In memory, so that draws inside loops count too, each lane for itself.
        self._draws = Local([0])
        self._event: tuple[Scalar, Scalar] | None = None

    @wrapping
    def of_event(self, number: Scalar, series: Scalar = 0) -> RandomHandle:
        """The numbers of one event of a series, which are the same at any site and launch."""
        handle = RandomHandle(self._state, self._walk)
        handle._event = _word(number), _word(series)
        return handle

    def uniform(self, count: int | None = None) -> Any:
        """A number in (0, 1), or a list of `count` of them."""
        numbers = self._draw(count, lambda u, v: (u, v))
        if current_graph().real == "f32":
            numbers = [select(u < 1, u, 1 - 2.0**-24) for u in numbers]
        return numbers[0] if count is None else numbers

    def normal(self, count: int | None = None) -> Any:
        """A Gaussian number of mean 0 and variance 1, or a list of `count` of them."""
        numbers = self._draw(count, box_muller)
        return numbers[0] if count is None else numbers

    @wrapping
    def _draw(self, count: int | None, transform: Any) -> list[Scalar]:
        count = 1 if count is None else count
        key0, key1, launch = (cast(self._state[k], "u32") for k in range(3))
        if self._event:
            # Its second word is that of no site.
            point, launch = (self._event[0], cast(2**32 - 1, "u32")), self._event[1]
        else:
            point = self._point()
        numbers = []
        for _ in range(0, count, 2):
            draw = self._draws[0]
            self._draws[0] = draw + 1
            words = philox((*point, cast(draw, "u32"), launch), (key0, key1))
            numbers += transform(to_uniform(*words[:2]), to_uniform(*words[2:]))
        return [cast(number, current_graph().real) for number in numbers[:count]]

    def _point(self) -> tuple[Scalar, Scalar]:
        """Forty bits for the site, and the rest for its direction and batch member."""
        walk, shape = self._walk, self._walk.domain.shape
        coordinates = [widen(c) for c in walk.site.coordinates]
        site = encode(coordinates, [extent(shape, axis) for axis in range(len(shape))])
        member = 0
        for axis, size in sorted(walk.batch.items()):
            members = parameter(f"batch_{axis}_members", "i32", size, owner=axis)
            member = member * members + walk.member(axis)
        if walk.index is not None:
            member = member * walk.index._ndim + walk.index.index
        if walk.repeats > 2**_MEMBER_BITS:
            raise kernel_error(f"random numbers allow 2^{_MEMBER_BITS} batch members at a site")
        return cast(site, "u32"), cast((site >> 32 << _MEMBER_BITS) | member, "u32")
