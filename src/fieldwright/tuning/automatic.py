"""Finding the fastest schedule of a kernel by trying them, once for each machine."""

from __future__ import annotations

import dataclasses
import json
import os
import time
from collections.abc import Callable, Mapping
from functools import partial

from fieldwright.backends.base import Tally
from fieldwright.backends.cache import cached
from fieldwright.backends.registry import current_backend
from fieldwright.comm import world
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.files import log
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.jam import can_jam
from fieldwright.tuning.trials import Trials, rival_schedules
from fieldwright.version import __version__

_REPEATS = 5
#: A schedule must win by this factor, so that noise does not choose.
_MARGIN = 0.99
_Build = Callable[[Schedule], Specialisation]


def tuned(
    plain: Specialisation, domain: Domain, arguments: Arguments, build: _Build
) -> Specialisation:
    """The fastest specialisation that `build` makes. One rank chooses for all."""
    choose = partial(_best_schedule, plain, domain, arguments, build)
    schedule = world.first(choose) if domain._split.axes else choose()
    return plain if schedule == plain.schedule else build(schedule)


def _best_schedule(
    plain: Specialisation, domain: Domain, arguments: Arguments, build: _Build
) -> Schedule:
    backend = plain.backend
    batch = plain.first_batch_size if can_jam(plain.graph) else 1
    choices = backend._schedule_choices(plain.schedule, plain.points, batch)
    if not choices or os.environ.get("FIELDWRIGHT_TUNE") == "0":
        return plain.schedule

    def search() -> bytes:
        log(f"tuning {plain.graph.name} for this size, once")
        best = plain

        def best_so_far() -> Schedule:
            return best.schedule

        for trial in rival_schedules(backend, choices, best_so_far):
            old, new = _seconds([best, challenger := build(trial)], domain, arguments)
            best = challenger if new < _MARGIN * old else best
        return json.dumps(dataclasses.asdict(best.schedule)).encode()

    sizes = [str(value) for value in plain.graph.parameters.values()]
    key = [plain.executable.source, json.dumps([backend.describe(), choices, plain.points]), *sizes]
    return Schedule.from_dict(json.loads(cached(plain.graph.name, ".schedule", key, search)[1]))


def _seconds(rivals: list[Specialisation], domain: Domain, arguments: Arguments) -> list[float]:
    """The least time of each. They take turns, since a shared machine's speed drifts."""
    backend, trials = rivals[0].backend, Trials(rivals[0], domain, arguments)
    launches = list(map(trials.launch, rivals))
    tallies = [[Tally() for _ in range(_REPEATS)] for _ in rivals]
    for repeat in range(_REPEATS):
        for launch, own in zip(launches, tallies, strict=True):
            launch.start()  # The caches are then as this schedule leaves them.
            launch.run(own[repeat])
    backend.synchronise()
    return [min(tally.seconds for tally in own) for own in tallies]


def fastest(name: str, rivals: Mapping[str, Callable[[], tuple[Callable[[], object], int]]]) -> str:
    """Which of several ways to do the work `name` is fastest here. The choice is kept in the cache.

    Each rival sets itself up, and returns what to time and how many items that handles. The first
    is taken if tuning is off.
    """
    backend = current_backend()
    if len(rivals) == 1 or os.environ.get("FIELDWRIGHT_TUNE") == "0":
        return next(iter(rivals))

    def seconds_for_an_item(rival: str) -> float:
        (run, items), times = rivals[rival](), []
        for _ in range(1 + _REPEATS):
            start = time.perf_counter()
            run()
            backend.synchronise()
            times.append(time.perf_counter() - start)
        return min(times[1:]) / items

    def search() -> bytes:
        log(f"tuning {name}, once")
        return min(rivals, key=seconds_for_an_item).encode()

    key = json.dumps([name, list(rivals), backend.describe(), __version__])
    return cached("fastest", ".choice", [key], search)[1].decode()
