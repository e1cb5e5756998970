"""The choices that hold for the run in progress: of schedules, of options and of algorithms."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial

from fieldwright.backends.base import Device
from fieldwright.backends.cache import cached
from fieldwright.backends.registry import current_backend, use
from fieldwright.compiler.store import Options
from fieldwright.compiler.trace import CompileRequest
from fieldwright.files import log
from fieldwright.geometry.schedule import Schedule
from fieldwright.launch.variants import Observer, Scheduler
from fieldwright.tuning.automatic import PATIENCE, best_known
from fieldwright.tuning.contest import variant
from fieldwright.tuning.race import race
from fieldwright.version import __version__


@dataclass(frozen=True)
class Choices(Scheduler):
    """What `fieldwright tune` has chosen. Kernels with `tune=True` choose the rest themselves."""

    options: Mapping[str, str] = field(default_factory=dict)
    #: For a kernel's name, pairs of a `variant` and its schedule.
    schedules: Mapping[str, frozenset[tuple[str, Schedule]]] = field(default_factory=dict)
    #: The options that the run has asked about.
    offered: dict[str, Sequence[str]] = field(default_factory=dict, compare=False)
    #: For how many seconds a kernel runs before it is tuned.
    patience: float = field(default=PATIENCE, compare=False)
    #: While `fieldwright tune` searches, this watches all kernels.
    search: Observer | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> Hashable:
        return repr([self.options, self.schedules, self.patience, self.search])

    def decide(
        self, request: CompileRequest, tune: bool
    ) -> tuple[Schedule, Options, Observer | None]:
        chosen = dict(self.schedules.get(request.formula.__name__, ()))
        schedule, observer = request.schedule, None
        if chosen and variant(request) in chosen:
            schedule = chosen[variant(request)]
        elif tune and not is_switched_off(request.device):
            is_eager = os.environ.get("FIELDWRIGHT_TUNE") == "1"
            schedule, observer = best_known(request, 0 if is_eager else self.patience)
        return schedule, tuple(self.options.items()), self.search or observer


_UNTUNED = Choices()
_active = ContextVar("choices", default=_UNTUNED)
#: Gives the choices that hold now.
active = _active.get


def is_switched_off(device: Device) -> bool:
    return os.environ.get("FIELDWRIGHT_TUNE") == "0" or not device.can_tune


@contextmanager
def following(choices: Choices) -> Iterator[None]:
    token = _active.set(choices)
    try:
        device = current_backend()
        if (
            device.can_tune
            and device.narrower
            and choice("vector width", ["full", "half"]) == "half"
        ):
            device = device.narrower
        with use(device):
            yield
    finally:
        _active.reset(token)


def choice(name: str, options: Sequence[str]) -> str:
    """Choose among ways to do the same work, where only a whole run can tell which is fastest.

    Args:
        name: What is being chosen. `fieldwright tune` tries each option and stores the best.
        options: The names of the ways.

    Returns:
        The first option, unless tuning has found another to be faster with the same result.
    """
    choices = active()
    choices.offered[name] = options
    chosen = choices.options.get(name, "")
    return chosen if chosen in options else options[0]


def fastest(name: str, rivals: Mapping[str, Callable[[], tuple[Callable[[], object], int]]]) -> str:
    """Time several ways to do the same work, once for each machine.

    Args:
        name: What the work is. The choice is kept in the cache under this name.
        rivals: For the name of each way, a function that sets it up. That returns what to time and
            how many items it handles.

    Returns:
        The name of the way that takes least time for an item, or the first if tuning is off.
    """
    device, (first, *others) = current_backend(), rivals
    if not others or is_switched_off(device):
        return first

    def seconds_for_an_item(run: Callable[[], object], items: int) -> float:
        start = time.perf_counter()
        run()
        device.synchronise()
        return (time.perf_counter() - start) / items

    def timer(rival: str) -> Callable[[], float]:
        warmed_up = partial(seconds_for_an_item, *rivals[rival]())
        warmed_up()
        return warmed_up

    def search() -> bytes:
        log(f"tuning {name}, once")
        best, best_timer = first, timer(first)
        for rival in others:
            if race(own := timer(rival), best_timer)[1]:
                best, best_timer = rival, own
        return best.encode()

    key = json.dumps([name, list(rivals), device.identity(), __version__])
    return cached("fastest", ".choice", [key], search)[1].decode()
