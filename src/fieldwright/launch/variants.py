"""The compiled forms of a formula for one kind of arguments, and which of them a call gets."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fieldwright.compiler.arguments import Arguments
from fieldwright.compiler.compiled import CompiledKernel
from fieldwright.compiler.conditions import conditions_hold, exactly
from fieldwright.compiler.store import Options, compiled_kernel
from fieldwright.compiler.trace import CompileRequest, Trace
from fieldwright.geometry.domains import Domain
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.checks import Mode
from fieldwright.ir.environment import Environment, is_same
from fieldwright.ir.graph import definition_location, kernel_error
from fieldwright.launch.executable import Executable, with_entry
from fieldwright.launch.timing import compiling

#: It is given a `Binding` and how often that has just been launched. Once it returns a schedule,
#: the kernel takes that, and is watched no more.
Observer = Callable[[Any, int], Schedule | None]


class Scheduler:
    """Hands schedules to kernels. This one takes the device's own, and `tuning` has a better."""

    @property
    def key(self) -> Hashable:
        """Equal for schedulers that decide alike."""
        return None

    def decide(
        self, request: CompileRequest, tune: bool
    ) -> tuple[Schedule, Options, Observer | None]:
        """The schedule for a kind of call, the options that hold, and who watches its launches."""
        return request.schedule, (), None


class Variants:
    """Plain code serves each call for which it is proved right, and guarded code the others.

    Either is built when a call first needs it. Nothing here holds on to an array.
    """

    def __init__(self, request: CompileRequest, scheduler: Scheduler, tune: bool) -> None:
        self.formula, self.device, self._mode = request.formula, request.device, request.mode
        self._schedule, self.options, self.observer = scheduler.decide(request, tune)
        self._constants = request.arguments.constants
        before = Environment([self.formula, *self._constants])
        self._plain = self._compile(request.domain, request.arguments, self._mode)
        if name := before.drawn_from():
            raise kernel_error(
                f"`{name}` is drawn from only once, when the formula is traced, and would give all "
                "sites the same number; pass the kernel an fw.Random",
                definition_location(self.formula),
            )
        #: The Python variables that the trace has read.
        self.environment = Environment([self.formula, *self._constants])
        self._executables: dict[bool, Executable] = {}
        #: For integers beyond the limits of the plain code: its trace, and what that has said.
        self._trace: Trace | None = None
        self._verdicts: dict[Hashable, bool] = {}
        #: Where a gradient keeps the kernels of this one's derivative.
        self.adjoints: dict[Hashable, Any] = {}

    @property
    def array_uses(self) -> Sequence[Any]:
        """What the formula does to each array among its arguments, and then to its results."""
        return self._plain.arrays

    def is_stale(self, arguments: Arguments) -> bool:
        """Whether a new trace could differ, although the arguments are of the same kind."""
        if self._constants and not all(map(is_same, arguments.constants, self._constants)):
            return True
        return self.environment.has_changed()

    def for_call(self, domain: Domain, arguments: Arguments) -> Executable:
        is_plain = self._plain.limits == [] or self._is_plain_right(domain, arguments)
        if (executable := self._executables.get(is_plain)) is None:
            compiled = self._plain if is_plain else self._compile(domain, arguments, Mode.GUARDED)
            executable = self._executables[is_plain] = Executable(compiled, self.device)
        return executable

    def request(self, domain: Domain, arguments: Arguments) -> CompileRequest:
        """The request that `for_call` answers."""
        mode = self._mode if self._is_plain_right(domain, arguments) else Mode.GUARDED
        return CompileRequest(self.formula, domain, arguments, self.device, self._schedule, mode)

    def settle(self, schedule: Schedule, domain: Domain, arguments: Arguments) -> None:
        """End the observation, and use this schedule from now on."""
        if schedule != self._schedule:
            self._schedule = schedule
            self._plain, self._executables = self._compile(domain, arguments, self._mode), {}
        self.observer = None

    def _compile(self, domain: Domain, arguments: Arguments, mode: Mode | None) -> CompiledKernel:
        request = CompileRequest(self.formula, domain, arguments, self.device, self._schedule, mode)
        with compiling(self.device):
            return compiled_kernel(request, self.options)

    def _is_plain_right(self, domain: Domain, arguments: Arguments) -> bool:
        limits, numbers = self._plain.limits, arguments.numbers
        if limits is not None:
            for k, low, high in limits:
                if not low <= numbers[k] <= high:
                    break
            else:
                return True
        integers = tuple(n for n in numbers if isinstance(n, int))
        if (verdict := self._verdicts.get(integers)) is None:
            if self._trace is None:
                plain = CompileRequest(
                    self.formula, domain, arguments, self.device, Schedule(), self._mode
                )
                with compiling(self.device):
                    self._trace = Trace(plain)
            verdict = conditions_hold(self._trace, exactly(self._trace, numbers))
            self._verdicts = with_entry(self._verdicts, integers, verdict)
        return verdict
