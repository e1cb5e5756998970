"""Running a formula on stand-ins for its arguments, which records its graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fieldwright.algebra.element import REAL, Element
from fieldwright.backends.base import Device
from fieldwright.compiler.accesses import check_races
from fieldwright.compiler.arguments import Arguments
from fieldwright.compiler.handles.buffer import BufferHandle
from fieldwright.compiler.handles.grid import GridHandle
from fieldwright.compiler.handles.lattice import LatticeHandle
from fieldwright.compiler.handles.random import RandomHandle
from fieldwright.compiler.row_walk import RowWalk
from fieldwright.compiler.walk import NeedsWindow, Walk
from fieldwright.geometry.cover import LaunchGeometry
from fieldwright.geometry.domains import Domain, Grid, LinkDomain
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.checks import Checks, Mode
from fieldwright.ir.graph import DType, Graph, Memory, all_nodes, call_formula, definition_location
from fieldwright.ir.integers import in_formula
from fieldwright.ir.packing import packing_of
from fieldwright.ir.passes import finish
from fieldwright.ir.values import parameter
from fieldwright.storage.array import BufferArray, DeviceArray
from fieldwright.storage.field_array import GridArray, LatticeArray


@dataclass(frozen=True)
class CompileRequest:
    """All that the compiler is given. Of the arguments it reads only their kinds."""

    formula: Callable[..., Any]
    domain: Domain
    arguments: Arguments
    device: Device
    schedule: Schedule
    #: How the formula is checked. None means that it vouches for its indices and integers.
    mode: Mode | None = None


class Trace:
    """The graph of a formula for one request. It holds on to no array.

    A trace for a derivative has the same kinds of loop on all devices.
    """

    def __init__(self, request: CompileRequest, for_derivative: bool = False) -> None:
        self.device, self.schedule = request.device, request.schedule
        try:
            self._record(request, for_derivative, is_windowed=bool(request.domain._window))
        except NeedsWindow:
            self._record(request, for_derivative, is_windowed=True)
        finish(self.graph)
        check_races(self.graph, self.walk)
        self.walk.geometry.rounds = self.walk.rounds
        self._list_memories()

    def _record(self, request: CompileRequest, for_derivative: bool, is_windowed: bool) -> None:
        formula, domain, arguments = request.formula, request.domain, request.arguments
        reals = {array.real for array in arguments.arrays}
        real: DType = "f32" if "f32" in reals and "f64" not in reals else "f64"
        width, checks = self.device.width(real), Checks(request.mode) if request.mode else None
        self.graph = Graph(formula.__name__, real, definition_location(formula), checks)
        self.graph.tasks_branch = width > 1 and not for_derivative
        geometry = LaunchGeometry(width, self.device.is_simd, self.schedule.tile, is_windowed)
        walk_type = RowWalk if isinstance(domain.lattice, Grid) else Walk
        with self.graph.tracing():
            # What is traced around the formula takes its line, so that no code names a caller's.
            self.graph.origin = self.graph.location
            walk = self.walk = walk_type(domain, geometry, arguments.batch(), self.schedule.members)
            self.handles = [_handle(array, name, walk) for name, array in arguments.named_arrays()]
            numbers = [(name, kind) for name, kind in arguments.leaves() if isinstance(kind, str)]
            # Each has an owner of its own, so its name may be that of any other parameter.
            self.numbers = [
                parameter(name, real if kind == "f64" else kind, owner=("argument", k))  # type: ignore[arg-type]
                for k, (name, kind) in enumerate(numbers)
            ]
            point: list[Any] = [walk.site]
            if walk.index is not None:
                point.append(walk.index if isinstance(domain, LinkDomain) else walk.index.index)
            rest = arguments.rebuilt(self.handles, self.numbers)
            self.graph.origin = None
            with in_formula():
                returned = call_formula(formula, *point, *rest)
            self.graph.origin = self.graph.location
            self.returns_tuple = isinstance(returned, tuple)
            if not self.returns_tuple:
                returned = () if returned is None else (returned,)
            self._sum(returned, arguments.order_of_axes())

    def _sum(self, values: tuple[Any, ...], axes: list[str]) -> None:
        used = self.walk.used_batch
        #: The element of each sum that the formula returns, and the batch that all of them have.
        self.results = [_element_of(value) for value in values]
        self.result_batch = {axis: used[axis] for axis in axes if axis in used}
        arrays = [BufferArray(self.device, (), own, self.result_batch) for own in self.results]
        handles = [BufferHandle(array, "result", self.walk) for array in arrays]
        for handle, value in zip(handles, values, strict=True):
            handle.add(value)
        self.handles += handles

    def _list_memories(self) -> None:
        """In the order of a launch: arguments, results, the word for a fault, and halos."""
        graph, faults = self.graph, self.graph.faults
        self.memories: list[Memory] = [handle._memory for handle in self.handles]
        self.reports_faults = bool(faults and faults.memory.written)
        self.accesses = [n for n in all_nodes(graph.root) if n.op in ("load", "store", "sum")]
        used = {
            memory for node in self.accesses for memory in (node.access.memory, node.access.halo)
        }
        #: The positions of the arguments whose halos it uses.
        self.halos = [
            k
            for k, handle in enumerate(self.handles)
            if isinstance(handle, LatticeHandle) and handle._halo in used
        ]
        local = [memory for memory in graph.memories if memory.kind == "local"]
        fault = [faults.memory] if faults and self.reports_faults else []
        halos = [self.handles[k]._halo for k in self.halos]
        graph.memories = [*self.memories, *fault, *halos, *local]


def _handle(array: DeviceArray, name: str, walk: Walk) -> Any:
    if isinstance(array, LatticeArray):
        return LatticeHandle(array, name, walk)
    if isinstance(array, GridArray):
        return GridHandle(array, name, walk)
    buffer = BufferHandle(array, name, walk)
    return RandomHandle(buffer, walk) if array.random_state else buffer


def _element_of(value: Any) -> Element:
    packing: Any = packing_of(value)
    if hasattr(packing, "shape"):
        kind = "complex" if packing.is_complex else "real"
        return Element(packing.shape, kind, packing.structure)
    return REAL if packing.size == 1 else Element()
