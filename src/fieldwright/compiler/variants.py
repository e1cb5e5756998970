"""The compiled forms of a formula for one kind of arguments, and which of them a call gets."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from fieldwright.backends.base import Backend
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.checks import Checks, Mode
from fieldwright.ir.environment import Environment, is_same
from fieldwright.ir.graph import FLOATS, definition_location, kernel_error
from fieldwright.ir.ranges import Range
from fieldwright.launch.timing import set_up
from fieldwright.tuning.automatic import tuned


class Variants:
    """Plain code serves each call for which it is proved right, and guarded code the others.

    Either is compiled when a call first needs it. Without a `schedule` the back end chooses one,
    or else the tuner if `tune` is set.
    """

    def __init__(
        self,
        formula: Callable[..., Any],
        domain: Domain,
        arguments: Arguments,
        backend: Backend,
        schedule: Schedule | None,
        *,
        tune: bool,
        checked: bool,
    ) -> None:
        self._tune, self._constants = tune and schedule is None, tuple(arguments.constants)
        schedule = schedule or backend._schedule(sum(a.nbytes for _, a in arguments.arrays))
        audit = Mode.AUDITED if os.environ.get("FIELDWRIGHT_CHECK") == "all" else None
        before = Environment([formula, *self._constants])
        with set_up("compile"):
            self._plain = Specialisation(
                formula, domain, arguments, backend, schedule, Mode.PLAIN if checked else audit
            )
        if name := before.drawn_from():
            raise kernel_error(
                f"`{name}` is drawn from only once, when the formula is traced, and would give all "
                "sites the same number; pass the kernel an fw.Random",
                definition_location(formula),
            )
        #: The Python variables that the trace has read.
        self.environment = Environment([formula, *self._constants])
        self._ready: dict[bool, Specialisation] = {}
        numbers, checks = self._plain.numbers, self._plain.graph.checks
        is_open = checks and checks.conditions
        self._integers = [k for k, n in enumerate(numbers) if is_open and n.dtype not in FLOATS]
        ids = [numbers[k].id for k in self._integers]
        self._is_plain_right = lru_cache(64)(partial(_conditions_hold, checks, ids))

    def is_stale(self, arguments: Arguments) -> bool:
        """Whether a new trace could differ, although the arguments are of the same kind."""
        same_constants = all(map(is_same, arguments.constants, self._constants))
        return not same_constants or self.environment.has_changed()

    def for_call(self, domain: Domain, arguments: Arguments) -> Specialisation:
        integers = self._integers and [arguments.numbers[k][1] for k in self._integers]
        is_plain = self._is_plain_right(*integers)
        if is_plain not in self._ready:
            with set_up("compile"):
                self._ready[is_plain] = self._compile(domain, arguments, is_plain)
        return self._ready[is_plain]

    def _compile(self, domain: Domain, arguments: Arguments, is_plain: bool) -> Specialisation:
        plain = self._plain
        mode = plain.mode if is_plain else Mode.GUARDED
        build = partial(Specialisation, plain.formula, domain, arguments, plain.backend, mode=mode)
        compiled = plain if is_plain else build(plain.schedule)
        compiled = tuned(compiled, domain, arguments, build) if self._tune else compiled
        compiled.executable  # noqa: B018  It is built now, to count as compiling.
        return compiled


def _conditions_hold(checks: Checks | None, ids: list[int], *integers: int) -> bool:
    known = {key: Range(int(n), int(n)) for key, n in zip(ids, integers, strict=True)}
    return checks is None or checks.hold(known)
