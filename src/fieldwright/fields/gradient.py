"""The gradient of a sum that a chain of kernels computes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fieldwright.algebra.element import REAL
from fieldwright.compiler.handles.base import Place
from fieldwright.compiler.handles.places import for_each_place, read, write
from fieldwright.errors import FieldwrightError
from fieldwright.fields.adjoint import Increment, adjoint_of
from fieldwright.fields.buffer import Buffer
from fieldwright.fields.decorator import kernel
from fieldwright.fields.field import Field
from fieldwright.geometry.domains import ONCE, Domain
from fieldwright.ir.environment import Environment
from fieldwright.ir.graph import Memory
from fieldwright.launch.binding import Binding
from fieldwright.launch.recording import Recording, record, recording_into
from fieldwright.launch.timing import unrecorded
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


@kernel
def add_gradient(x: Any, gradient: Any, increment: Increment) -> None:
    for_each_place(gradient, x, lambda place: increment.add(place, read(place)))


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


def _is_smooth(array: DeviceArray) -> bool:
    return array.element.kind != "integer"


def _everywhere(array: DeviceArray) -> Domain:
    return array.domain.sites if isinstance(array, FieldArray) else ONCE


class WeightedSums:
    """What a kernel returns while it is being differentiated: a weight for each of some sums."""

    __array_ufunc__ = None

    def __init__(self, terms: list[tuple[float, BufferArray]], constant: float = 0.0) -> None:
        self.terms, self.constant = terms, constant

    def __add__(self, other: Any) -> WeightedSums:
        if isinstance(other, Real):
            return WeightedSums(self.terms, self.constant + float(other))
        if not isinstance(other, WeightedSums):
            other = WeightedSums(_terms(other))
        return WeightedSums(self.terms + other.terms, self.constant + other.constant)

    def __mul__(self, factor: Any) -> WeightedSums:
        terms = [(weight * float(factor), total) for weight, total in self.terms]
        return WeightedSums(terms, self.constant * float(factor))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> WeightedSums:
        return self * -1

    def __sub__(self, other: Any) -> WeightedSums:
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> WeightedSums:
        return (-self).__add__(other)

    def __truediv__(self, divisor: Any) -> WeightedSums:
        return self * (1 / float(divisor))

    def __float__(self, *_: Any) -> Any:
        raise FieldwrightError(
            "a sum that is being differentiated can only be added and scaled in Python; for more, "
            "sum into a Buffer and go on in a kernel over fw.ONCE"
        )

    __pow__ = __rtruediv__ = __bool__ = __abs__ = __lt__ = __gt__ = __float__


class Tape(Recording):
    """A recording in which kernels may return sums."""

    def _results_of(self, binding: Binding) -> list[Any]:
        return [WeightedSums([(1.0, total)]) for total in binding.plan.results]

    def _finish(self) -> None:
        """Prepare no replay, since a tape is only read."""
        self._clear_scratch()


class Gradient:
    """The derivative of a sum that kernels compute, by reverse-mode differentiation.

    Each call gives G with d(sum) = sum Re tr(G^H d(array)): a field or a buffer, or a tuple of
    several. The next call overwrites them. For the method see Griewank and Walther, "Evaluating
    Derivatives" (SIAM, 2008).

    Args:
        function: It takes the arrays, launches kernels and returns a real sum: what kernels return,
            added and scaled, or buffers of sums, whose entries all count. It runs once, to be
            recorded, and again if a Python variable that it reads has changed.
        *arrays: The fields or buffers to differentiate with respect to.

    Example:
        >>> force = fw.Gradient(lambda phi: action(lattice, phi), phi)
        >>> G = force()
    """

    def __init__(self, function: Callable[..., Any], *arrays: Field | Buffer) -> None:
        is_smooth = (isinstance(a, Field | Buffer) and _is_smooth(a._array) for a in arrays)
        if not arrays or not all(is_smooth):
            raise FieldwrightError(
                "a gradient is with respect to real or complex fields or buffers"
            )
        self._function, self._arrays = function, arrays
        self._results: tuple[Any, ...] = ()
        self._record()

    def _record(self) -> None:
        with unrecorded():
            with recording_into(Tape()) as tape:
                terms = _terms(self._function(*self._arrays))
            sources = tuple(source._array for source in self._arrays)
            chain = _Chain([step for _, step in tape._steps], sources)
            with record() as backward:
                results = chain.backward(terms)
            with record() as forward:
                chain.forward(forward)
        self._forward, self._backward, self._last = forward, backward, chain.last
        #: The caller may hold on to the results of an earlier recording.
        self._copies = list(zip(self._results, results, strict=False))
        self._results = self._results or tuple(
            Field._of(array) if isinstance(array, FieldArray) else Buffer._of(array)
            for array in results
        )
        self._environment = Environment([self._function])

    def _run_all_but_the_last(self) -> None:
        if self._environment.has_changed():
            self._record()
        self._forward()
        self._backward()

    def _finish(self) -> Any:
        if self._last:
            self._last.launch(None)
        for given, new in self._copies:
            copy_numbers(_everywhere(new), given, new)
        return self._results if len(self._results) > 1 else self._results[0]

    def __call__(self) -> Any:
        self._run_all_but_the_last()
        return self._finish()

    def add_to(
        self,
        out: Field,
        factor: float = 1.0,
        transform: Callable[[Any, Any], Any] | None = None,
        complete: Callable[[Any], Any] | None = None,
    ) -> None:
        """Add a multiple of the gradient with respect to one field to another, or to itself.

        The last kernel of the derivative does this where it can, which saves a pass over the
        fields. What an earlier call has returned may be overwritten.

        Args:
            out: A field with the same sites, indices and batch.
            factor: What to multiply by.
            transform: A plain function of two elements, the gradient's and the field's, whose
                result is added in place of the gradient.
            complete: A plain function that gives an element of the field from some of its numbers,
                as two rows give a matrix of SU(3). The last kernel then need not load the others.

        Example:
            >>> force.add_to(momentum, -step)
        """
        source, *others = self._arrays
        if others or not isinstance(source, Field) or not isinstance(out, Field):
            raise FieldwrightError(
                "add_to needs the gradient with respect to one field, and a field"
            )
        if (out.domain, out.indices, out.batch) != (source.domain, source.indices, source.batch):
            raise FieldwrightError(f"the gradient of {source} cannot be added to {out}")
        self._run_all_but_the_last()
        if self._last and not self._last.reads(out._array):
            self._last.launch(Increment(out, float(factor), transform, source, complete))
            return
        gradient = self._finish()
        is_itself = out._array.identity == source._array.identity
        increment = Increment(out, float(factor), transform, None if is_itself else source)
        add_gradient(_everywhere(out._array), gradient, increment)


def _terms(returned: Any) -> list[tuple[float, BufferArray]]:
    if isinstance(returned, tuple | list):
        return [term for part in returned for term in _terms(part)]
    terms = returned.terms if isinstance(returned, WeightedSums) else []
    if isinstance(returned, Buffer):
        terms = [(1.0, returned._array)]
    if not terms or any(total.element != REAL for _, total in terms):
        raise FieldwrightError(
            "the function of a gradient must return a real sum from a kernel, or a real Buffer"
        )
    return terms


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
        is_everywhere = memory.kind == "buffer" or _everywhere(array) == self.binding.domain.sites
        return use.is_covered and is_everywhere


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


class _Chain:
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
                varied |= {a.whole for a in step.writes.values() if _is_smooth(a)}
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
                    copy_numbers(_everywhere(array), copy, array)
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
                    copy_numbers(_everywhere(rest), rest, seeds[memory])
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
            set_slopes(_everywhere(adjoints), adjoints, 0.0)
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
            slopes_to_gradient(_everywhere(adjoints), adjoints)
        return adjoints


def _view(whole: Any, like: Any) -> Any:
    return whole.member(like.picked) if like.picked else whole
