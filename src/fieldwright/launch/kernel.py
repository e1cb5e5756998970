"""From a call to its launch: finding the compiled kernel for the kinds of the arguments."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial, update_wrapper
from typing import Any

from fieldwright.backends.registry import current_backend, use
from fieldwright.compiler.arguments import Arguments, ArrayArgument, Constant
from fieldwright.compiler.trace import CompileRequest
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.domains import ONCE, Domain, LinkDomain
from fieldwright.ir.checks import Mode
from fieldwright.ir.graph import is_tracing, kernel_error
from fieldwright.launch.binding import Binding
from fieldwright.launch.timing import state
from fieldwright.launch.variants import Scheduler, Variants

#: How many kinds of arguments a kernel stays compiled for. Each new lambda or static number is one.
MAX_KINDS = 256


class Kernel:
    """A formula for one site, as `fw.kernel` makes it.

    Call it with a domain in place of the site. Whatever the formula returns is summed over the
    domain. It is compiled when it first meets arguments of a new kind. Arrays of NumPy, CuPy,
    PyTorch or JAX may stand for fields and buffers, at the cost of a copy each way.

    Attributes:
        formula: The plain function, which other formulas can call.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        *,
        _static: Sequence[str] = (),
        _tune: bool = False,
        _checked: bool = True,
        _members: Mapping[str, int] | None = None,
        _scheduler: Callable[[], Scheduler] = Scheduler,
        _call_with_arrays: Callable[..., Any] | None = None,
    ) -> None:
        update_wrapper(self, formula)
        self.formula, self._name = formula, formula.__name__
        self._static, self._tune, self._checked = frozenset(_static), _tune, _checked
        self._scheduler, self._signature = _scheduler, inspect.signature(formula)
        self._members = dict(_members or {})
        self._compiled: dict[Hashable, Variants] = {}
        self._call_with_arrays = _call_with_arrays
        #: How the formula has turned out to index arrays of some shapes.
        self._indexings: dict[Hashable, Any] = {}
        parameters = self._signature.parameters
        if any(p.kind > p.POSITIONAL_OR_KEYWORD for p in parameters.values()):
            raise kernel_error(f"kernel {self._name} must take plain positional arguments")
        if unknown := self._static - set(parameters):
            raise kernel_error(f"kernel {self._name} has no argument `{min(unknown)}`")
        #: The arguments that a call gives, if the domain supplies the site and if it supplies more.
        self._names = tuple(parameters)[1:], tuple(parameters)[2:]
        self._defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}

    def __call__(self, domain: Domain, /, *args: Any, **kwargs: Any) -> Any:
        try:
            arguments = self._arguments(domain, args, kwargs)
        except ArrayArgument:
            if self._call_with_arrays is None:
                raise
            arguments = None
        if arguments is None:
            return self._call_with_arrays(self, domain, args, kwargs)  # type: ignore[misc]
        variants = self._variants(domain, arguments)
        executable = variants.for_call(domain, arguments)
        must_wait = not executable.build.is_loaded or executable.device.backlog
        if must_wait or state.recording is not None or variants.observer:
            return _bind(variants, domain, arguments).submit()
        plan = executable.plan(domain, arguments)
        if plan.needs_other_ranks:
            return _bind(variants, domain, arguments).submit()
        try:
            return plan.launch_once(arguments)
        finally:
            for random_state in arguments.random_states:
                advance_random(ONCE, random_state)

    def bind(self, domain: Domain, /, *args: Any, **kwargs: Any) -> BoundKernel:
        """Compile if need be and fix the arguments, for launches with almost no overhead.

        Args:
            domain: What to run over.
            *args: The formula's arguments after the site.
            **kwargs: The same by name.

        Returns:
            What to call, without arguments, for each launch.
        """
        binding = self._binding(domain, *args, **kwargs)
        if state.recording is None and not state.compiles_ahead:
            binding.steps()
        return BoundKernel(self, binding)

    def _binding(self, domain: Domain, /, *args: Any, **kwargs: Any) -> Binding:
        """As `bind`, for the core. It does not wait for the compiler."""
        arguments = self._arguments(domain, args, kwargs)
        return _bind(self._variants(domain, arguments), domain, arguments)

    def _uses(self, domain: Domain, /, *args: Any) -> list[tuple[Any, Any]]:
        """Each array among the arguments, with what the formula does to it. Nothing is built."""
        arguments = self._arguments(domain, args, {})
        uses = self._variants(domain, arguments).array_uses
        return list(zip(arguments.arrays, uses, strict=False))

    def _arguments(
        self, domain: Domain, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Arguments:
        if is_tracing():
            raise kernel_error(f"a kernel cannot launch another; call {self._name}.formula instead")
        if not isinstance(domain, Domain):
            raise FieldwrightError(
                f"{self._name}: the first argument is the domain to run over, such as a Lattice, "
                f"not a {type(domain).__name__}"
            )
        names = self._names[1 if domain._points_per_site else 0]
        if kwargs or not args or len(args) != len(names):
            args = self._completed(domain, names, args, kwargs)
        if self._static:
            named = zip(names, args, strict=True)
            args = [Constant(type(x), x) if name in self._static else x for name, x in named]
        return Arguments(self._name, names, args)

    def _completed(
        self, domain: Domain, names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Any]:
        """All arguments in order, with those given by name and the defaults."""
        rest, known = names[len(args) :], {**self._defaults, **kwargs}
        if not rest or not kwargs.keys() <= set(rest) <= known.keys():
            point = [domain, domain] if domain._points_per_site else [domain]
            try:
                self._signature.bind(*point, *args, **kwargs)  # For Python's own message.
            except TypeError as error:
                second = "mu" if isinstance(domain, LinkDomain) else "k"
                supplied = f"x and {second}" if domain._points_per_site else "x"
                raise FieldwrightError(
                    f"{self._name}{self._signature}: {error}; {domain} supplies {supplied}"
                ) from None
        return [*args, *(known[name] for name in rest)]

    def _variants(self, domain: Domain, arguments: Arguments) -> Variants:
        scheduler = self._scheduler()
        device = None if arguments.arrays else current_backend()  # Else their kinds name it.
        key = (scheduler.key, device, domain._kind, *arguments.kinds)
        try:
            variants = self._compiled.get(key)
        except TypeError as error:
            raise FieldwrightError(
                f"{self._name}: a constant argument must be hashable, as a tuple is; found {error}"
            ) from None
        if variants is None or variants.is_stale(arguments):
            variants = Variants(self._request(domain, arguments), scheduler, self._tune)
            self._compiled[key] = variants
            for oldest in list(self._compiled)[:-MAX_KINDS]:
                self._compiled.pop(oldest, None)
        return variants

    def _request(self, domain: Domain, arguments: Arguments) -> CompileRequest:
        device = arguments.device()
        schedule = device.default_schedule(sum(array.nbytes for array in arguments.arrays))
        axis, size = next(iter(arguments.batch().items()), ("", 1))
        most = self._members.get(axis, 1)
        schedule = replace(schedule, members=max(n for n in range(1, most + 1) if size % n == 0))
        audit = Mode.AUDITED if os.environ.get("FIELDWRIGHT_CHECK") == "all" else None
        mode = Mode.PLAIN if self._checked else audit
        return CompileRequest(self.formula, domain, arguments, device, schedule, mode)

    def __repr__(self) -> str:
        return f"<kernel {self._name}>"


class BoundKernel:
    """A kernel with its domain and arguments, as `Kernel.bind` gives it. Call it to launch it."""

    def __init__(self, _kernel: Kernel, _binding: Binding) -> None:
        self._kernel, self._binding = _kernel, _binding

    @property
    def source(self) -> str:
        """The generated code."""
        return self._binding.facts.source

    @property
    def flops(self) -> int:
        """The floating-point operations in one launch."""
        return self._binding.facts.flops

    @property
    def bytes(self) -> int:
        """The memory traffic that one launch cannot avoid."""
        return self._binding.facts.bytes

    def __call__(self) -> Any:
        binding = self._binding
        if binding.variants.environment.has_changed():
            # A recording that holds the old binding keeps the values with which it was made.
            with use(binding.device):
                variants = self._kernel._variants(binding.domain, binding.arguments)
            binding = self._binding = _bind(variants, binding.domain, binding.arguments)
        return binding.submit()


@partial(Kernel, _checked=False)
def advance_random(x: Any, state: Any) -> None:
    state[2] += 1


def _bind(variants: Variants, domain: Domain, arguments: Arguments) -> Binding:
    # Streams count their launches on the device, so that a replayed sequence moves on too.
    followers = [advance_random._binding(ONCE, own) for own in arguments.random_states]
    return Binding(variants, domain, arguments, followers)
