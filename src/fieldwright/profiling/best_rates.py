"""The ceilings of the roofline: the best that a back end has been measured to reach.

Other work on the machine can only lower a measurement. So the cache keeps the highest rates, and
they are measured again whenever there is reason to expect higher ones.
"""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from fieldwright.backends.base import Device
from fieldwright.backends.cache import cached
from fieldwright.errors import FieldwrightError

#: A kernel that passes a ceiling by this factor shows that it is too low.
_MARGIN = 1.1
#: With no other reason, the next measurement is due after a wait that grows between these.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 600, 7 * 24 * 3600


class Work(NamedTuple):
    """Some launches of one kernel, all together."""

    precision: str
    flops: float
    bytes: float
    seconds: float
    calls: float


def _other_tasks() -> int:
    """How many threads of other processes run, or wait for a core, at this moment."""
    try:
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        own = [path.read_text() for path in Path("/proc/self/task").glob("*/stat")]
    except OSError:
        return 0
    return max(0, running - sum(stat.rpartition(") ")[2].startswith("R") for stat in own))


def _measured(measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """A new record of the cache: the limits, and what tells when to measure them again."""
    before = _other_tasks()
    limits = measure()
    return {
        "limits": limits,
        "other_tasks": max(before, _other_tasks()),
        "time": time.time(),
        "wait": _FIRST_WAIT_SECONDS,
        "fastest_kernels": {},
    }


def _highest(old: Any, new: Any) -> Any:
    """The greater of each pair of rates, in nested tables."""
    if isinstance(new, dict):
        return {key: _highest(old.get(key, 0), value) for key, value in new.items()}
    return max(old, new)


def _fastest(backend: Device, work: Iterable[Work]) -> dict[str, float]:
    """The highest rates of these kernels, for "memory" and for each precision."""
    largest_cache = max((cache.bytes for cache in backend.caches()), default=0)
    fastest = {"memory": 0.0, "double": 0.0, "single": 0.0}
    for own in work:
        nanoseconds = max(own.seconds * 1e9, 1.0)
        fastest[own.precision] = max(fastest[own.precision], own.flops / nanoseconds)
        if own.bytes > own.calls * largest_cache:
            fastest["memory"] = max(fastest["memory"], own.bytes / nanoseconds)
    return fastest


def _is_exceeded(record: dict[str, Any], fastest: dict[str, float]) -> bool:
    """Whether a kernel has passed a ceiling. One that passed the last measurement is no news."""
    limits = {"memory": record["limits"]["bandwidth_gb_s"], **record["limits"]["peak_gflops"]}
    return any(
        rate > _MARGIN * max(limits[key], record["fastest_kernels"].get(key, 0))
        for key, rate in fastest.items()
    )


def _is_due(record: dict[str, Any]) -> bool:
    """Whether the machine is quieter than at any measurement, or the last one is old."""
    is_quieter: bool = _other_tasks() < record["other_tasks"]
    return is_quieter or time.time() > record["time"] + record["wait"]


def best_rates(
    backend: Device,
    measure: Callable[[], dict[str, Any]],
    work: Iterable[Work],
    forget: bool,
    in_a_hurry: bool,
) -> dict[str, Any]:
    """The highest rates that `measure` has given, or with `forget` those that it gives now.

    `work` is what kernels have just done, and may show that a ceiling is too low. A caller that is
    `in_a_hurry` measures again for that reason alone.
    """
    fastest, key = _fastest(backend, work), ["3", backend.identity()]
    is_new = False

    def first() -> bytes:
        nonlocal is_new
        is_new = True
        return json.dumps(_measured(measure) | {"fastest_kernels": fastest}).encode()

    old = json.loads(cached("ceilings", ".entry", key, first, refresh=forget)[1])
    limits: dict[str, Any] = old["limits"]
    if not is_new and (_is_exceeded(old, fastest) or (not in_a_hurry and _is_due(old))):
        # A full device or a cache that cannot be written must not cost a run its profile.
        with suppress(FieldwrightError, MemoryError):
            new = _measured(measure)
            new["limits"] = limits = _highest(limits, new["limits"])
            new["fastest_kernels"] = _highest(old["fastest_kernels"], fastest)
            new["other_tasks"] = min(old["other_tasks"], new["other_tasks"])
            new["wait"] = min(2 * old["wait"], _LONGEST_WAIT_SECONDS)
            cached("ceilings", ".entry", key, json.dumps(new).encode, refresh=True)
    return limits
