"""The schedule of a kernel made with `tune=True`: shipped with the package, or found in a contest.

A contest takes seconds and gains some tenths of a kernel's time. It is therefore held only once the
kernel has run for long enough on this machine, in this job and earlier ones, to repay it.
"""

from __future__ import annotations

import dataclasses
import json
import math
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

from fieldwright.backends.cache import entry_path, read_entry, read_or_build, write_entry
from fieldwright.compiler.trace import CompileRequest
from fieldwright.errors import FieldwrightError
from fieldwright.files import log
from fieldwright.geometry.schedule import Schedule
from fieldwright.launch.binding import Binding
from fieldwright.launch.timing import compiling
from fieldwright.launch.variants import Observer
from fieldwright.tuning.contest import Contest, variant
from fieldwright.version import __version__

#: For how many seconds a kernel runs before it is tuned.
PATIENCE = 30.0
#: The time so far is saved when it has grown by this many seconds, then by twice that, and so on.
_FIRST_SAVING = 0.05
_FLOPS_PER_BYTE = 10


def best_known(request: CompileRequest, patience: float) -> tuple[Schedule, Observer | None]:
    """The schedule to start with and, unless a contest has chosen it, who will hold one."""
    device, domain, arrays = request.device, request.domain, request.arguments.arrays
    members = math.prod(request.arguments.batch().values())
    points = domain._sites_per_rank * max(1, domain._points_per_site) * members
    is_small = sum(array.nbytes for array in arrays) <= device.untuned_bytes
    if is_small or not device.schedule_rounds(points, 1, True):
        return request.schedule, None
    tuning = _Tuning(request, patience)
    if stored := read_entry(tuning.result):
        return Schedule.from_dict(json.loads(stored)["schedule"]), None
    shipped = _shipped(device.architecture).get(label(request))
    return Schedule.from_dict(shipped) if shipped else request.schedule, tuning


def label(request: CompileRequest) -> str:
    """Names a kernel and the elements that it works on, whatever the size of the lattice."""
    arguments = request.arguments
    arrays = [f"{math.prod(a.indices) * a.element.size}x{a.dtype}" for a in arguments.arrays]
    batch = [str(size) for size in arguments.batch().values() if size > 1]
    return " ".join([request.formula.__name__, *arrays, *batch])


@cache
def _shipped(architecture: str) -> dict[str, Any]:
    table = files(__package__).joinpath("schedules", f"{architecture}.json")
    return json.loads(table.read_text()) if table.is_file() else {}


class _Tuning:
    """Watches the launches of one kind of call. The cache has their time, and then the result."""

    def __init__(self, request: CompileRequest, patience: float) -> None:
        code, self._label = request.formula.__code__.co_code.hex(), label(request)
        key = [code, variant(request), request.device.identity(), __version__]
        self.result = entry_path(request.formula.__name__, ".schedule", key)
        self._clock, self._patience = self.result.with_suffix(".seconds"), patience
        self._saved, self._unsaved, self._next_saving = self._read_clock(), 0.0, _FIRST_SAVING

    def _read_clock(self) -> float:
        return float(read_entry(self._clock) or 0)

    def __call__(self, binding: Binding, launches: int) -> Schedule | None:
        if binding.plan.window and not all(binding.plan.window.extents):
            return None
        # An estimate serves, and needs no timing on the device.
        work = binding.facts.bytes + binding.facts.flops / _FLOPS_PER_BYTE
        self._unsaved += launches * work / binding.device.nominal_bandwidth
        if self._saved + self._unsaved >= self._patience:
            return self._hold_contest(binding)
        if self._unsaved >= self._next_saving:
            self._saved, self._unsaved = self._read_clock() + self._unsaved, 0.0
            self._next_saving *= 2
            with suppress(FieldwrightError):
                write_entry(self._clock, repr(self._saved).encode())
        return None

    def _hold_contest(self, binding: Binding) -> Schedule:
        def search() -> bytes:
            log(f"tuning {binding.compiled.name} for this size, once")
            contest = Contest(binding)
            contest.try_schedules()
            schedule = dataclasses.asdict(contest.outcome.best)
            return json.dumps({"label": self._label, "schedule": schedule}).encode()

        try:
            with compiling(binding.device):
                return Schedule.from_dict(
                    json.loads(read_or_build(self.result, search))["schedule"]
                )
        except (FieldwrightError, MemoryError) as error:  # A full device must not end a long run.
            log(f"{binding.compiled.name} keeps its schedule: {error}")
            return binding.variants.request(binding.domain, binding.arguments).schedule
