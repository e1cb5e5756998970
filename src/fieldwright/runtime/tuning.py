"""Finding the fastest schedule of a kernel by trying them, once for each machine."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import sys
from collections.abc import Callable

from fieldwright.backends.base import Tally
from fieldwright.backends.cache import cached
from fieldwright.ir.jam import can_jam
from fieldwright.layout.schedule import Schedule
from fieldwright.runtime.tracing import Arguments, Specialisation

#: Smaller launches are over too soon for their schedule to matter.
MIN_POINTS = 2**17
_REPEATS = 5
#: A schedule must win by this factor, so that noise does not choose.
_MARGIN = 0.99


def tuned(
    plain: Specialisation, arguments: Arguments, build: Callable[[Schedule], Specialisation]
) -> Specialisation:
    """The fastest specialisation that `build` makes. The arguments are left as they were."""
    backend = plain.backend
    batch = plain.first_batch_size if can_jam(plain.graph) else 1
    choices = backend._schedule_choices(batch)
    if not choices or plain.points < MIN_POINTS or os.environ.get("FIELDWRIGHT_TUNE") == "0":
        return plain

    def search() -> bytes:
        print(f"tuning {plain.graph.name} for this size, once", file=sys.stderr)
        times: dict[Schedule, float] = {}
        best = plain.schedule
        for options in choices:
            for trial in [best, *(dataclasses.replace(best, **option) for option in options)]:
                if trial not in times:
                    fits = backend._allows(trial)
                    times[trial] = _seconds(build(trial), arguments) if fits else math.inf
                if times[trial] < _MARGIN * times[best]:
                    best = trial
        return json.dumps(dataclasses.asdict(best)).encode()

    sizes = [str(value) for value in plain.graph.parameters.values()]
    key = [plain.executable.source, json.dumps([backend.describe(), choices, plain.tasks]), *sizes]
    stored = json.loads(cached(plain.graph.name, ".schedule", key, search)[1])
    schedule = Schedule(**stored | {"tile": tuple(stored["tile"])})
    return plain if schedule == plain.schedule else build(schedule)


def _seconds(compiled: Specialisation, arguments: Arguments) -> float:
    """Trials write to scratch copies, restored before each, so even Ctrl-C changes nothing."""
    parameters, memories = compiled.inputs(arguments, compiled.result_buffers())
    outputs = {m: array for m, array in memories.items() if m.written or m.summed}
    scratch = {m: compiled.backend._zeros(array.size, array.dtype) for m, array in outputs.items()}
    launch = compiled.executable.bind(parameters, memories | scratch, compiled.tasks)
    tallies = [Tally() for _ in range(_REPEATS)]
    for tally in tallies:
        for memory, array in outputs.items():
            scratch[memory][:] = array
        launch.run(tally)
    compiled.backend.synchronise()
    return min(tally.seconds for tally in tallies)
