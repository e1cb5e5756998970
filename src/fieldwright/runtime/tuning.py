"""Finding the fastest schedule of a kernel by trying them, once for each machine."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Callable

from fieldwright.backends.base import Tally
from fieldwright.backends.cache import cached
from fieldwright.ir.jam import can_jam
from fieldwright.layout.schedule import Schedule
from fieldwright.runtime.tracing import Arguments, Specialisation

_REPEATS = 5
#: A schedule must win by this factor, so that noise does not choose.
_MARGIN = 0.99


def tuned(
    plain: Specialisation, arguments: Arguments, build: Callable[[Schedule], Specialisation]
) -> Specialisation:
    """The fastest specialisation that `build` makes. The arguments are left as they were."""
    backend = plain.backend
    batch = plain.first_batch_size if can_jam(plain.graph) else 1
    choices = backend._schedule_choices(plain.schedule, plain.points, batch)
    if not choices or os.environ.get("FIELDWRIGHT_TUNE") == "0":
        return plain

    def search() -> bytes:
        print(f"tuning {plain.graph.name} for this size, once", file=sys.stderr)
        best, tried = plain, {plain.schedule}
        for options in choices:
            for trial in [dataclasses.replace(best.schedule, **option) for option in options]:
                if trial not in tried and backend._allows(trial):
                    tried.add(trial)
                    old, new = _seconds([best, challenger := build(trial)], arguments)
                    best = challenger if new < _MARGIN * old else best
        return json.dumps(dataclasses.asdict(best.schedule)).encode()

    sizes = [str(value) for value in plain.graph.parameters.values()]
    key = [plain.executable.source, json.dumps([backend.describe(), choices, plain.tasks]), *sizes]
    stored = json.loads(cached(plain.graph.name, ".schedule", key, search)[1])
    schedule = Schedule(**stored | {"tile": tuple(stored["tile"])})
    return plain if schedule == plain.schedule else build(schedule)


def _seconds(rivals: list[Specialisation], arguments: Arguments) -> list[float]:
    """The least time of each. They take turns, since a shared machine's speed drifts.

    Trials write to scratch copies, so even Ctrl-C changes nothing.
    """
    backend, results = rivals[0].backend, rivals[0].result_buffers()
    inputs = [rival.inputs(arguments, results) for rival in rivals]
    outputs = {id(array): array for m, array in inputs[0][1].items() if m.written or m.summed}
    scratch = {key: backend._zeros(array.size, array.dtype) for key, array in outputs.items()}
    launches = [
        rival.executable.bind(
            parameters, {m: scratch.get(id(a), a) for m, a in arrays.items()}, rival.tasks
        )
        for rival, (parameters, arrays) in zip(rivals, inputs, strict=True)
    ]
    for key, array in outputs.items():
        scratch[key][:] = array
    tallies = [[Tally() for _ in range(_REPEATS)] for _ in rivals]
    for repeat in range(_REPEATS):
        for launch, own in zip(launches, tallies, strict=True):
            launch.start()  # The caches are then as this schedule leaves them.
            launch.run(own[repeat])
    backend.synchronise()
    return [min(tally.seconds for tally in own) for own in tallies]
