"""From a formula and a sample of its arguments to a checked, counted and compiled kernel."""

from __future__ import annotations

import dataclasses
import enum
import types
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fieldwright.algebra.complex import Complex
from fieldwright.algebra.element import INTEGER, REAL, Element
from fieldwright.backends.base import Backend, Executable
from fieldwright.backends.registry import current_backend
from fieldwright.compiler.accesses import check_races, compulsory_bytes
from fieldwright.compiler.reaches import Reaches
from fieldwright.errors import FieldwrightError
from fieldwright.fields.buffer import Buffer
from fieldwright.geometry.directions import Direction
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.rows import RowWalk
from fieldwright.geometry.schedule import Schedule
from fieldwright.geometry.walk import NeedsWindow, Walk
from fieldwright.ir.checks import Checks, Mode, declare_range
from fieldwright.ir.counts import count_flops
from fieldwright.ir.graph import DType, Graph, Memory, Node, call_formula, definition_location
from fieldwright.ir.integers import in_formula
from fieldwright.ir.jam import jam
from fieldwright.ir.packing import packing_of
from fieldwright.ir.passes import finish
from fieldwright.ir.values import parameter
from fieldwright.launch.timing import KernelFacts, unrecorded
from fieldwright.storage.argument import KernelArgument

_CONSTANTS = (str, bool, np.bool_, type(None), Element, Domain, enum.Enum, types.FunctionType)
#: Builds an argument's traced form from the handles of the arrays and the nodes of the numbers.
_Rebuild = Callable[[Sequence[Any], Sequence[Any]], Any]
_MAX_FACTS = 64
#: Kernels that are made again and again share their facts, so a profile does not grow with them.
_known_facts: weakref.WeakValueDictionary[Hashable, KernelFacts] = weakref.WeakValueDictionary()


class Arguments:
    """The arguments of one call, sorted into arrays, run-time numbers and constants."""

    def __init__(self, kernel: str, named: Mapping[str, Any], static: Sequence[str]) -> None:
        self._kernel = kernel
        self.arrays: list[tuple[str, KernelArgument]] = []
        self._positions: dict[Hashable, int] = {}
        self.numbers: list[tuple[str, Any]] = []
        self.constants: list[Any] = []
        self.signature: list[Any] = []
        self.rebuilds = [
            self._constant(value) if name in static else self._sort(name, value)
            for name, value in named.items()
        ]

    def _constant(self, value: Any) -> _Rebuild:
        self.constants.append(value)
        self.signature.append((type(value), value))
        return lambda handles, nodes: value

    def _sort(self, name: str, value: Any) -> _Rebuild:
        if isinstance(value, KernelArgument):
            # An array that is passed twice gets one handle, so that races through it are seen.
            k = self._positions.setdefault(value._identity(), len(self.arrays))
            if k == len(self.arrays):
                self.arrays.append((name, value))
            self.signature.append((k, value._signature()))
            return lambda handles, nodes: handles[k]
        frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
        if isinstance(value, _CONSTANTS) or frozen:
            return self._constant(value)
        if isinstance(value, int | float | np.integer | np.floating):
            n, dtype = len(self.numbers), _number_type(value, "f64")
            if dtype == "i64" and not -(2**63) <= int(value) < 2**63:
                raise FieldwrightError(
                    f"{self._kernel}: the integer `{name}` does not fit 64 bits; give it as a float"
                )
            self.numbers.append((name, value))
            self.signature.append(dtype)
            return lambda handles, nodes: nodes[n]
        if isinstance(value, Direction):
            ndim = value._ndim

            def direction(parts: list[Any]) -> Direction:
                return Direction(declare_range(parts[0], 0, ndim), ndim)

            return self._composite(name, (Direction, ndim), [value.index], direction)
        if isinstance(value, complex | np.complexfloating):
            return self._composite(name, complex, [value.real, value.imag], lambda p: Complex(*p))
        if isinstance(value, tuple | list):
            named = hasattr(value, "_fields")
            kind = type(value) if named else len(value)
            return self._composite(name, kind, value, getattr(kind, "_make", tuple))
        raise FieldwrightError(
            f"{self._kernel}: argument `{name}` is a {type(value).__name__}; a kernel takes "
            "fields, buffers, random streams, numbers, directions, constants and tuples of them. "
            "Put an array into a Field or a Buffer"
        )

    def _composite(
        self, name: str, kind: Hashable, items: Sequence[Any], make: Callable[[list[Any]], Any]
    ) -> _Rebuild:
        self.signature.append(kind)
        parts = [self._sort(f"{name}{k}", item) for k, item in enumerate(items)]
        return lambda handles, nodes: make([part(handles, nodes) for part in parts])

    def signature_on(self, domain: Domain) -> Hashable:
        return domain._signature(), *self.signature

    def backend(self) -> Backend:
        backends = {array.backend for _, array in self.arrays}
        if len(backends) > 1:
            places = ", ".join(
                f"`{name}` on {array.backend.name} ({array.backend.threads} threads)"
                for name, array in self.arrays
            )
            raise FieldwrightError(
                f"{self._kernel}: arguments are on different back ends: {places}"
            )
        return backends.pop() if backends else current_backend()

    def batch(self) -> dict[str, int]:
        batch: dict[str, int] = {}
        for name, array in self.arrays:
            for axis, size in array.batch.items():
                if batch.setdefault(axis, size) != size:
                    raise FieldwrightError(
                        f"{self._kernel}: `{name}` has {size} members along {axis!r}, "
                        f"but an earlier argument has {batch[axis]}"
                    )
        return batch

    def order_of_axes(self) -> list[str]:
        """All batch axes, in the order that each argument has them. If two differ, the first."""
        order: list[str] = []
        for axes in (list(array.batch) for _, array in self.arrays):
            for k, axis in enumerate(axes):
                following = [order.index(later) for later in axes[k + 1 :] if later in order]
                if axis not in order:
                    order.insert(min(following, default=len(order)), axis)
        return order


def _number_type(number: Any, real: DType) -> DType:
    if isinstance(number, float | np.floating):
        return real
    return "i32" if -(2**31) <= number < 2**31 else "i64"


class Trace:
    """The graph of a formula for one domain and one signature. It holds on to no field.

    `mode` says how it is checked, and None that the formula vouches for its indices and integers.
    """

    #: A derivative needs the same kinds of loop on all back ends.
    _tasks_branch = False

    def __init__(
        self,
        formula: Any,
        domain: Domain,
        arguments: Arguments,
        backend: Backend,
        schedule: Schedule,
        mode: Mode | None = None,
    ) -> None:
        reals = {array._real for _, array in arguments.arrays}
        real: DType = "f32" if "f32" in reals and "f64" not in reals else "f64"
        self.formula, self.backend, self.schedule, self.mode = formula, backend, schedule, mode
        try:
            self._trace(domain, arguments, real, windowed=False)
        except NeedsWindow:
            self._trace(domain, arguments, real, windowed=True)

    def _trace(self, domain: Domain, arguments: Arguments, real: DType, windowed: bool) -> None:
        formula, backend = self.formula, self.backend
        checks = Checks(self.mode) if self.mode else None
        self.graph = Graph(formula.__name__, real, definition_location(formula), checks)
        #: The element and batch of each sum that the formula returns.
        self.results: list[tuple[Element, dict[str, int]]] = []
        self.graph.tasks_branch = self._tasks_branch and backend.width(real) > 1
        with self.graph.tracing():
            launch = domain, backend.width(real), backend._simd, arguments.batch(), self.schedule
            walk = RowWalk(*launch) if domain._has_edges else Walk(*launch, windowed)
            handles = [array._handle(name, walk) for name, array in arguments.arrays]
            # Each has an owner of its own, so its name may be that of any other parameter.
            self.numbers = [
                parameter(name, _number_type(x, real), owner=("argument", k))
                for k, (name, x) in enumerate(arguments.numbers)
            ]
            point: list[Any] = [walk.site]
            if walk.index is not None:
                point.append(walk.index if domain._has_links else walk.index.index)
            rest = [rebuild(handles, self.numbers) for rebuild in arguments.rebuilds]
            with in_formula():
                returned = call_formula(formula, *point, *rest)
            self.returns_tuple = isinstance(returned, tuple)
            if returned is not None:
                values = returned if self.returns_tuple else (returned,)
                handles += self._sum(values, walk, arguments.order_of_axes())
        self.memories: list[Memory] = [handle._memory for handle in handles]
        #: Whether its last memory is one in which it reports a fault.
        self.reports_faults = bool(self.graph.faults and self.graph.faults.memory.written)
        if self.reports_faults:
            self.memories.append(self.graph.faults.memory)
            self.graph.memories.append(self.graph.faults.memory)
        finish(self.graph)
        check_races(self.graph, walk)
        self.walk, self.handles = walk, handles

    def _sum(self, values: tuple[Any, ...], walk: Walk, axes: list[str]) -> list[Any]:
        batch = {axis: walk.used_batch[axis] for axis in axes if axis in walk.used_batch}
        self.results = [(_element_of(value), batch) for value in values]
        handles = [buffer._handle("result", walk) for buffer in self._buffers(self.results)]
        for handle, value in zip(handles, values, strict=True):
            handle.add(value)
        return handles

    def result_buffers(self) -> list[Buffer]:
        """New ones for its sums, and then one for the code of a fault if it reports any."""
        return self._buffers(
            [*self.results, (INTEGER, {})] if self.reports_faults else self.results
        )

    def _buffers(self, kinds: Sequence[tuple[Element, dict[str, int]]]) -> list[Buffer]:
        if not kinds:
            return []
        with unrecorded():
            return [Buffer((), kind, batch=batch, backend=self.backend) for kind, batch in kinds]


class Specialisation(Trace):
    """A trace that is counted, and compiled when it is first needed."""

    _tasks_branch = True

    def __init__(
        self,
        formula: Any,
        domain: Domain,
        arguments: Arguments,
        backend: Backend,
        schedule: Schedule,
        mode: Mode | None = None,
    ) -> None:
        super().__init__(formula, domain, arguments, backend, schedule, mode)
        walk = self.walk
        self.points = domain._sites_per_rank * walk.repeats
        self.first_batch_size = walk.used_batch.get(next(iter(walk.batch), ""), 1)
        self._flops, self._bytes = count_flops(self.graph.root), compulsory_bytes(self.graph, walk)
        self._facts: dict[int, KernelFacts] = {}
        #: The kernels of its derivative, for each domain on which a gradient has asked for them.
        self.adjoints: dict[Domain, Any] = {}
        self.reaches = Reaches(self.graph, walk, self.numbers)
        if schedule.members > 1:
            jam(self.graph, walk.copy, schedule.members)

    @cached_property
    def executable(self) -> Executable:
        return self.backend._build(self.graph, self.schedule)

    def inputs(
        self, arguments: Arguments, results: list[Buffer]
    ) -> tuple[dict[Node, Any], dict[Memory, Any]]:
        """The value of each parameter and the array behind each memory."""
        numbers = zip(self.numbers, (x for _, x in arguments.numbers), strict=True)
        arrays = (array._array for array in [*(a for _, a in arguments.arrays), *results])
        return self.graph.parameters | dict(numbers), dict(zip(self.memories, arrays, strict=True))

    def facts(self, parameters: Mapping[Node, Any]) -> KernelFacts:
        flops = self.points * int(self._flops.total(parameters))
        if flops not in self._facts:
            if len(self._facts) >= _MAX_FACTS:  # A loop's length may be new in each call.
                self._facts = {}
            graph, executable = self.graph, self.executable
            facts = KernelFacts(
                graph.name,
                graph.location,
                self.backend,
                "single" if graph.real == "f32" else "double",
                flops,
                self._bytes,
                executable.registers,
                executable.local_bytes,
                self.points,
                self._flops.by_line(parameters),
                executable,
            )
            sizes = flops, self._bytes, self.points
            key = graph.location, self.backend, self.schedule, executable.source, sizes
            self._facts[flops] = _known_facts.setdefault(key, facts)
        return self._facts[flops]


def _element_of(value: Any) -> Element:
    packing: Any = packing_of(value)
    if hasattr(packing, "shape"):
        return Element(
            packing.shape, "complex" if packing.is_complex else "real", packing.structure
        )
    return REAL if packing.size == 1 else Element()
