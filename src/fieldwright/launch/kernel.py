"""The `kernel` decorator."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Hashable, Sequence
from functools import partial, update_wrapper
from typing import Any, overload

from fieldwright.backends.base import Backend, Launch
from fieldwright.comm import world
from fieldwright.compiler.tracing import Arguments
from fieldwright.compiler.variants import Variants
from fieldwright.errors import FieldwrightError, KernelError
from fieldwright.fields.buffer import Buffer
from fieldwright.geometry.lattice import Domain
from fieldwright.ir.graph import is_tracing, kernel_error, walk
from fieldwright.launch.choices import active, variant
from fieldwright.launch.plan import Plan
from fieldwright.launch.slabs import SlabWork, is_in_slabs
from fieldwright.launch.teamwork import Teamwork
from fieldwright.launch.timing import KernelFacts, state

#: How many kinds of arguments a kernel stays compiled for. Each new lambda or static number is one.
MAX_KINDS = 256


class Kernel:
    """A formula for one site, compiled when it is first called with arguments of a new kind.

    Call it with a domain in place of the site. Whatever the formula returns is summed over the
    domain. The plain function is still there as `formula`.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        static: Sequence[str] = (),
        tune: bool = False,
        checked: bool = True,
    ) -> None:
        self.formula, self._options = formula, {"tune": tune, "checked": checked}
        update_wrapper(self, formula)
        self._signature = inspect.signature(formula)
        self._static = tuple(static)
        self._compiled: dict[Hashable, Variants] = {}
        parameters = self._signature.parameters
        if any(
            p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters.values()
        ):
            raise kernel_error(f"kernel {formula.__name__} must take plain positional arguments")
        if unknown := set(static) - set(parameters):
            raise kernel_error(f"kernel {formula.__name__} has no argument `{min(unknown)}`")

    def __call__(self, domain: Domain, /, *args: Any, **kwargs: Any) -> Any:
        return self.bind(domain, *args, **kwargs)._run_or_record()

    def bind(self, domain: Domain, /, *args: Any, **kwargs: Any) -> BoundKernel:
        """Compile if need be and fix the arguments, for launches with almost no overhead."""
        name = self.formula.__name__
        if is_tracing():
            raise kernel_error(f"a kernel cannot launch another; call {name}.formula instead")
        if not isinstance(domain, Domain):
            raise FieldwrightError(
                f"{name}: the first argument is the domain to run over, such as a Lattice, "
                f"not a {type(domain).__name__}"
            )
        arguments = Arguments(name, self._named(domain, args, kwargs), self._static)
        return self._bound(domain, arguments, arguments.backend())

    def _bound(self, domain: Domain, arguments: Arguments, backend: Backend) -> BoundKernel:
        name = self.formula.__name__
        backend._attach()
        signature, chosen = arguments.signature_on(domain), active().schedules.get(name)
        key = backend, chosen, signature
        try:
            variants = self._compiled.get(key)
        except TypeError as error:
            raise FieldwrightError(
                f"{name}: a constant argument must be hashable, as a tuple is; found {error}"
            ) from None
        if variants is None or variants.is_stale(arguments):
            schedule = dict(chosen).get(variant(signature)) if chosen else None
            variants = Variants(self.formula, domain, arguments, backend, schedule, **self._options)
            self._compiled[key] = variants
            for oldest in list(self._compiled)[:-MAX_KINDS]:
                self._compiled.pop(oldest, None)
        bound = BoundKernel(self, variants, domain, arguments)
        state.region.kernels[bound._facts]  # So that a profile knows of it even if it never runs.
        return bound

    def _named(self, domain: Domain, args: Sequence[Any], kwargs: Any) -> dict[str, Any]:
        point = [domain] * (1 + bool(domain._points_per_site))
        names = list(self._signature.parameters)[len(point) :]
        if args and len(args) == len(names) and not kwargs:  # The usual case, made quick.
            return dict(zip(names, args, strict=True))
        try:
            given = self._signature.bind(*point, *args, **kwargs)
        except TypeError as error:
            supplied = "x and mu" if domain._has_links else "x and k" if domain._times else "x"
            raise FieldwrightError(
                f"{self.formula.__name__}{self._signature}: {error}; {domain} supplies {supplied}"
            ) from None
        given.apply_defaults()
        return {name: given.arguments[name] for name in names}

    def __repr__(self) -> str:
        return f"<kernel {self.formula.__name__}>"


class BoundKernel:
    """A kernel with its domain and arguments. Calling it launches it."""

    def __init__(
        self, kernel: Kernel, variants: Variants, domain: Domain, arguments: Arguments
    ) -> None:
        compiled = variants.for_call(domain, arguments)
        named = list(zip(arguments.arrays, compiled.memories, strict=False))
        for ((name, array), memory), ((other_name, other), _) in itertools.permutations(named, 2):
            if memory.written and array._overlaps(other):
                raise FieldwrightError(
                    f"{compiled.graph.name}: `{name}` is written, "
                    f"and shares memory with `{other_name}`"
                )
        self._compiled, self._domain, self._arguments = compiled, domain, arguments
        self._kernel, self._environment = kernel, variants.environment
        #: What runs in its place since a Python variable that the formula reads has changed.
        self._successor: BoundKernel | None = None
        self._results: list[Buffer] = compiled.result_buffers()
        plan = Plan(compiled, domain, arguments, self._results)
        self._fault = self._results.pop() if compiled.reports_faults else None
        self._facts = plan.facts
        #: If ranks must work together, this runs in place of a first step.
        self._teamwork: Callable[[], None] | None = None
        arrays = [array for _, array in arguments.arrays]
        if domain._slabs or any(map(is_in_slabs, arrays)):
            if domain._split.axes:
                raise FieldwrightError(
                    f"{compiled.graph.name}: a kernel over a split lattice reads no split grid"
                )
            self._teamwork = SlabWork(plan, domain, arrays)
        elif plan.needs_other_ranks:
            self._teamwork = Teamwork(plan)
        self._steps: list[tuple[KernelFacts, Launch]] = []
        if not self._teamwork:
            launch = plan.launch(plan.box)
            if state.watcher:
                launch = state.watcher(launch, self._facts, compiled, domain, arguments)
            self._steps.append((self._facts, launch))
        #: The arrays whose halos it puts out of date.
        self._changes = [a._whole for (_, a), m in named if m.written and max(domain.ranks) > 1]
        for _, array in arguments.arrays:
            self._steps += [step for bound in array._after_launch() for step in bound._steps]

    @property
    def source(self) -> str:
        """The generated code."""
        return self._compiled.executable.source

    @property
    def flops(self) -> int:
        """Floating-point operations in one launch."""
        return self._facts.flops

    @property
    def bytes(self) -> int:
        """The memory traffic that one launch cannot avoid."""
        return self._facts.bytes

    def __call__(self) -> Any:
        latest = self._successor or self
        if latest._environment.has_changed():
            # A recording that holds this one keeps the values with which it was made.
            backend = self._compiled.backend
            latest = self._successor = self._kernel._bound(self._domain, self._arguments, backend)
        return latest._run_or_record()

    def _run_or_record(self) -> Any:
        if (recording := state.recording) is not None:
            results = recording._results_of(self) if self._results else []
            recording._append(self)
        else:
            self._run()
            results = self._results and [_as_result(total) for total in self._results]
        if not results:
            return None
        return tuple(results) if self._compiled.returns_tuple else results[0]

    def _run(self) -> None:
        self._compiled.backend._attach()
        if self._teamwork:
            self._teamwork()
        for storage in self._changes:
            storage.changed()
        tallies = state.region.kernels
        for facts, launch in self._steps:
            tally = tallies[facts]
            tally.calls += 1
            launch.run(tally)
        if self._fault and (error := self._error()):
            raise error

    def _error(self) -> KernelError | None:
        """That of a fault reported since this was last asked. It waits for the device."""
        assert self._fault
        if code := int(self._compiled.backend._to_host(self._fault._array)[0]):
            self._fault.assign(0)
        if max(self._domain.ranks) > 1:
            code = max(world.gather(code))
        return kernel_error(*self._compiled.graph.faults.meanings[code]) if code else None

    def _read(self) -> list[Any]:
        """The arguments that it loads from."""
        loaded = {n.attr.memory for n in walk(self._compiled.graph.root) if n.op == "load"}
        named = zip(self._arguments.arrays, self._compiled.memories, strict=False)
        return [array for (_, array), memory in named if memory in loaded]


def _as_result(total: Buffer) -> Any:
    """A plain number, unless it has a batch or is a vector or matrix."""
    array = total.to_numpy()
    return array if array.ndim else array.item()


@overload
def kernel(formula: Callable[..., Any], /) -> Kernel: ...
@overload
def kernel(
    *, static: str | Sequence[str] = (), tune: bool = False, checked: bool = True
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    formula: Callable[..., Any] | None = None,
    /,
    *,
    static: str | Sequence[str] = (),
    tune: bool = False,
    checked: bool = True,
) -> Any:
    """Make a formula a kernel. Numbers are run-time arguments, except those named in `static`.

    With `tune`, schedules are tried when it first runs on a large domain, and the best is kept.
    With `checked=False` the formula vouches that its indices are in range, its divisors not zero
    and its integers within 32 bits, so that it never gets guards. FIELDWRIGHT_CHECK=all tests that.
    """
    names = [static] if isinstance(static, str) else static
    decorate = partial(Kernel, static=names, tune=tune, checked=checked)
    return decorate(formula) if formula else decorate
