"""The way back through a chain of kernels: which adjoint kernels run, and what they need kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fieldwright.compiler.handles.base import Place
from fieldwright.compiler.handles.places import for_each_place, read, write
from fieldwright.errors import FieldwrightError
from fieldwright.fields.adjoint import Increment, adjoint_of
from fieldwright.fields.decorator import kernel
from fieldwright.geometry.domains import ONCE, Domain
from fieldwright.ir.graph import Memory
from fieldwright.launch.binding import Binding
from fieldwright.launch.recording import Recording
from fieldwright.storage.array import BufferArray, DeviceArray
from fieldwright.storage.field_array import FieldArray


# Stored profiles know these kernels by their names, in which a slope is an adjoint.
@kernel
def set_slopes(x: Any, array: Any, value: float) -> None:
    for_each_place(array, x, lambda place: write(place, [value] * array._memory.size))


@kernel
def copy_numbers(x: Any, target: Any, source: Any, add: bool = False) -> None:
    def move(place: Place) -> None:
        numbers = read(Place(source, place.site, place.indices, place.members))
        write(place, list(map(sum, zip(read(place), numbers, strict=True))) if add else numbers)

    for_each_place(target, x, move)


@kernel
def slopes_to_gradient(x: Any, array: Any) -> None:
    packing = array.element._packing
    for_each_place(
        array, x, lambda place: write(place, packing.split(packing.gradient(read(place))))
    )


def _common_factor(arrays: tuple[Any, ...]) -> float | None:
    """The one number that turns the adjoints of all these arrays into gradients, if any does."""
    factors: set[float | None] = set()
    for array in arrays:
        packing, unit = array.element._packing, np.eye(array.element._packing.size)
        if not array.element.structure:
            factors.add(1.0)
            continue
        matrix = np.array([packing.split(packing.gradient(row.tolist())) for row in unit], float)
        factors.add(matrix[0, 0] if np.array_equal(matrix, matrix[0, 0] * unit) else None)
    return factors.pop() if len(factors) == 1 else None


def is_smooth(array: DeviceArray) -> bool:
    return array.element.kind != "integer"


def everywhere(array: DeviceArray) -> Domain:
    return array.domain.sites if isinstance(array, FieldArray) else ONCE


class _Step:
    """A kernel of the chain, and the arrays that it reads and writes."""

    def __init__(self, binding: Binding) -> None:
        self.binding, self.adjoint = binding, adjoint_of(binding)
        arrays = [array for array, _ in binding.uses]
        self.arrays: dict[Memory, Any] = dict(zip(self.adjoint.trace.memories, arrays, strict=True))
        self.reads = {m: a for m, a in self.arrays.items() if self.adjoint.loads[m]}
        self.writes = {m: a for m, a in self.arrays.items() if m.written or m.summed}

    def replaces(self, memory: Memory) -> bool:
        """Whether every element is written, so that nothing of the earlier ones survives."""
        array, use = self.binding.uses[list(self.arrays).index(memory)]
        reaches_all = memory.kind == "buffer" or everywhere(array) == self.binding.domain.sites
        return use.is_covered and reaches_all


class _AdjointCall(NamedTuple):
    """One of the kernels of an `Adjoint`, with all but the last of its arguments."""

    kernel: Any
    domain: Domain
    arrays: list[Any]
    rest: tuple[Any, ...]

    def launch(self, then: Increment | None) -> None:
        self.kernel(self.domain, self.arrays, *self.rest, then)

    def reads(self, array: DeviceArray) -> bool:
        return any(own.whole is array.whole for own in self.arrays)


class Chain:
    """The kernels of a tape. Arrays are told apart by `whole`, which their views share."""

    def __init__(self, steps: list[Any], sources: tuple[Any, ...]) -> None:
        self._sources = sources
        #: Put into the first adjoints, it saves a pass over the last ones.
        self._factor = _common_factor(sources)
        self._steps = [_Step(step) if isinstance(step, Binding) else step for step in steps]
        self._kernels = [step for step in self._steps if isinstance(step, _Step)]
        self._adjoints: dict[Hashable, Any] = {}
        self._spare: defaultdict[Hashable, list[Any]] = defaultdict(list)
        #: Copies to make before a step overwrites what the way back needs.
        self._saved: defaultdict[_Step, dict[Hashable, tuple[Any, Any]]] = defaultdict(dict)
        self._needed: set[Hashable] = set()
        #: The step whose last adjoint kernel completes the gradient of a single field, if any does.
        self._completing: _Step | None = None
        #: That kernel, which `backward` leaves to the caller.
        self.last: _AdjointCall | None = None

    def backward(self, terms: list[tuple[float, BufferArray]]) -> tuple[Any, ...]:
        """Launch the adjoint kernels, last first, and give the arrays of the gradients."""
        varied, before = {source.whole for source in self._sources}, {}
        for step in self._kernels:
            before[step] = frozenset(varied)
            if any(array.whole in varied for array in step.reads.values()):
                varied |= {a.whole for a in step.writes.values() if is_smooth(a)}
        self._completing = self._first_reader()
        for total in dict.fromkeys(total for _, total in terms):
            weight = sum(w for w, other in terms if other is total) * (self._factor or 1.0)
            set_slopes(ONCE, self._adjoints.setdefault(total.whole, self._new(total)), weight)
        for step in reversed(self._kernels):
            self._step_back(step, before[step])
        return tuple(map(self._gradient, self._sources))

    def _first_reader(self) -> _Step | None:
        """The first step to read the only source, if that is a whole field which no step writes."""
        source, *others = self._sources
        if others or not self._factor or not isinstance(source, FieldArray) or source.picked:
            return None
        if any(a.whole is source.whole for step in self._kernels for a in step.writes.values()):
            return None
        readers = (
            s for s in self._kernels if any(a.whole is source.whole for a in s.reads.values())
        )
        return next(readers, None)

    def forward(self, recording: Recording) -> None:
        """Record the kernels, without those whose results no adjoint or host step can need.

        Those that may report a fault stay, since their adjoints report none.
        """
        kept, everything = set(), False
        for step in reversed(self._steps):
            everything = everything or not isinstance(step, _Step)
            if (
                everything
                or step.binding.compiled.faults
                or any(a.whole in self._needed for a in step.writes.values())
            ):
                kept.add(id(step))
                self._needed |= {a.whole for a in getattr(step, "reads", {}).values()}
        for step in self._steps:
            if isinstance(step, _Step):
                for copy, array in self._saved[step].values():
                    copy_numbers(everywhere(array), copy, array)
            if id(step) in kept:
                recording._append(step.binding if isinstance(step, _Step) else step)

    def _step_back(self, step: _Step, varied: frozenset[Hashable]) -> None:
        written = {m: a for m, a in step.writes.items() if a.whole in self._adjoints}
        seeds = {m: self._adjoints[array.whole] for m, array in written.items()}
        done = {}
        for memory, array in written.items():
            if memory in step.adjoint.increased:
                continue
            # From here back, the adjoints are those of what the array held before this step.
            done[array.whole] = seeds[memory]
            if self._adjoints[array.whole] is seeds[memory]:
                del self._adjoints[array.whole]
            if array.whole in varied and (array.picked or not step.replaces(memory)):
                rest, fresh = self._adjoints_of(array)
                if fresh:
                    copy_numbers(everywhere(rest), rest, seeds[memory])
                domain = step.adjoint.trace.walk.domain.sites
                erasure = step.adjoint.erasure(memory)
                self._call(step, domain, erasure, {}, _view(rest, array), 0).launch(None)
        seeds = {memory: _view(seeds[memory], array) for memory, array in written.items()}
        gathers = [
            (array, *gather)
            for memory, array in step.reads.items()
            if array.whole in varied
            for gather in step.adjoint.gathers(frozenset(seeds), memory)
        ]
        for count, (array, domain, gather) in enumerate(gathers, 1):
            is_last = step is self._completing and count == len(gathers)
            self._gather(step, domain, gather, seeds, array, is_last)
        for adjoints in done.values():
            self._spare[adjoints.kind].append(adjoints)

    def _gather(
        self, step: _Step, domain: Domain, gather: Any, seeds: Any, array: Any, is_last: bool
    ) -> None:
        adjoints, fresh = self._adjoints_of(array)
        if isinstance(array, BufferArray):
            self._call(step, domain, gather, seeds, total := self._new(array), 0).launch(None)
            copy_numbers(ONCE, adjoints, total, not fresh)
            return
        reaches_all = not array.picked and domain.sites == array.domain.sites
        if fresh and not reaches_all:
            set_slopes(everywhere(adjoints), adjoints, 0.0)
            fresh = False
        call = self._call(step, domain, gather, seeds, _view(adjoints, array), int(fresh))
        if is_last and reaches_all:
            self.last = call
        else:
            call.launch(None)

    def _call(
        self, step: _Step, domain: Domain, adjoint: Any, seeds: Any, target: Any, fresh: int
    ) -> _AdjointCall:
        numbers = step.binding.arguments.numbers
        rest = numbers, [seeds.get(memory) for memory in step.arrays], target, fresh
        uses = adjoint._uses(domain, list(step.arrays.values()), *rest, None)
        used = {array.identity for array, use in uses if use.is_read}
        arrays = [
            self._as_it_was(step, a) if a.identity in used else a for a in step.arrays.values()
        ]
        return _AdjointCall(adjoint, domain, arrays, rest)

    def _as_it_was(self, step: _Step, array: Any) -> Any:
        """The array as this step found it, which is a copy if that or a later one writes it."""
        self._needed.add(array.whole)
        for later in self._kernels[self._kernels.index(step) :]:
            if any(other.whole is array.whole for other in later.writes.values()):
                saved = self._saved[later]
                if array.identity not in saved:
                    saved[array.identity] = array.like(array.batch), array
                return saved[array.identity][0]
        return array

    def _new(self, array: Any) -> Any:
        """Room for the adjoints of a whole array, which may hold old numbers."""
        new = array.like(array.whole.batch, is_exact=True)
        spare = self._spare[new.kind]
        return spare.pop() if spare else new

    def _adjoints_of(self, array: Any) -> tuple[Any, bool]:
        """The adjoints of an array, and whether they are yet to be filled."""
        fresh = array.whole not in self._adjoints
        if fresh:
            self._adjoints[array.whole] = self._new(array)
        return self._adjoints[array.whole], fresh

    def _gradient(self, source: Any) -> Any:
        if source.whole not in self._adjoints:
            raise FieldwrightError(f"the sum to differentiate does not depend on {source}")
        adjoints = _view(self._adjoints[source.whole], source)
        if source.element.structure and not self._factor:
            slopes_to_gradient(everywhere(adjoints), adjoints)
        return adjoints


def _view(whole: Any, like: Any) -> Any:
    return whole.member(like.picked) if like.picked else whole
