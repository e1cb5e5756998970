"""Racing the schedules of one kernel on its real arguments, without changing them."""

from __future__ import annotations

import hashlib
import math
import re
import time
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fieldwright.backends.build import store_guided
from fieldwright.backends.program import Launch, LoadedCode
from fieldwright.compiler.compiled import CompiledKernel
from fieldwright.compiler.store import compiled_kernel
from fieldwright.compiler.trace import CompileRequest
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.schedule import Schedule
from fieldwright.launch.binding import Binding
from fieldwright.launch.executable import Executable
from fieldwright.launch.plan import Plan
from fieldwright.tuning.race import race

#: Short launches are repeated for this long.
_SAMPLE_SECONDS = 4e-3


def variant(request: CompileRequest) -> str:
    """Names the kinds and sizes of a call's arguments, alike in every process."""
    text = re.sub(r" at 0x[0-9a-f]+", "", repr([request.domain._kind, request.arguments.kinds]))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@dataclass
class Outcome:
    name: str
    variant: str
    start: Schedule
    best: Schedule
    trials: int = 0
    #: Times over those before: by the best schedule, and by its guided build, even if that lost.
    searched: float = 1.0
    guided: float | None = None
    is_complete: bool = True


class Contest:
    """Rivals write to copies, so even Ctrl-C changes nothing, and they exchange no halos."""

    def __init__(self, binding: Binding) -> None:
        self._binding, self._device, self._best = binding, binding.device, binding.plan.executable
        self._request = binding.variants.request(binding.domain, binding.arguments)
        self._device.catch_up()
        arrays = [*binding.arguments.arrays, *binding.plan.outputs]
        inputs = {k for k, (_, use) in enumerate(binding.uses) if not use.is_changed}
        self._originals = {k: a.numbers for k, a in enumerate(arrays) if k not in inputs}
        self._copies, self._expected = self._new_copies(), self._new_copies()
        self._best_launch = self._launch(self._best)
        self._run_once(self._best_launch)
        for k, copy in self._copies.items():
            self._expected[k][:] = copy
        once = max(self._seconds(self._best_launch, 1), 1e-6)
        self._repeats = min(1000, 1 + int(_SAMPLE_SECONDS / once))
        schedule = self._request.schedule
        self.outcome = Outcome(binding.compiled.name, variant(self._request), schedule, schedule)

    def _new_copies(self) -> dict[int, Any]:
        return {k: self._device.zeros(a.size, a.dtype) for k, a in self._originals.items()}

    def _launch(self, rival: Executable, program: LoadedCode | None = None) -> Launch:
        binding, shared = self._binding, self._binding.shared
        plan = Plan(rival, binding.domain, binding.arguments, binding.plan.outputs)
        own = binding.arguments.pointers + plan.output_pointers
        pointers = list(shared.pointers if shared else own)
        for k, copy in self._copies.items():
            pointers[k] = self._device.pointer(copy)
        work = plan.work(plan.window, shared.values if shared else {})
        launcher = (program or rival.build.program()).launcher(work)
        return launcher.bind(pointers, binding.arguments.numbers)

    def _run_once(self, launch: Launch) -> None:
        for k, original in self._originals.items():
            self._copies[k][:] = original
        launch.start()

    def _writes_the_same(self, launch: Launch) -> bool:
        self._run_once(launch)
        opened = self._device.opened
        for k, copy in self._copies.items():
            with opened(copy, False) as new, opened(self._expected[k], False) as old:
                if not (new.view(np.int32) == old.view(np.int32)).all():
                    return False
        return True

    def _seconds(self, launch: Launch, repeats: int) -> float:
        times: list[np.ndarray] = []
        launch.start()  # The caches are then as this schedule leaves them.
        self._device.sequence([launch] * repeats)(times.append)
        self._device.wait()
        return float(times[0].sum())

    def _challenge(self, rival: Executable, schedule: Schedule) -> float | None:
        """Its time over the best one's, unless it writes other bits. A winner becomes the best."""
        self.outcome.trials += 1
        try:
            launch = self._launch(rival)
        except FieldwrightError:  # A rival that does not compile is dropped, and the others go on.
            return None
        if not self._writes_the_same(launch):
            return None
        timers = (partial(self._seconds, own, self._repeats) for own in (launch, self._best_launch))
        ratio, wins = race(*timers)
        if wins:
            self._best, self._best_launch, self.outcome.best = rival, launch, schedule
        return ratio

    def try_schedules(self, deadline: float = math.inf) -> None:
        """Each round changes the best schedule so far. Its rivals compile side by side."""
        first, device, options = self._best.compiled, self._device, self._binding.variants.options
        rounds = device.schedule_rounds(first.points, first.shareable_members, first.has_sums)
        tried, built = {self.outcome.best}, {_fingerprint(first)}
        for changes in rounds:
            rivals = {}
            for schedule in (replace(self.outcome.best, **change) for change in changes):
                has_no_tiles = len(self._request.domain.shape) != len(schedule.tile) + 1
                is_pointless = has_no_tiles and schedule.tile != self.outcome.best.tile
                if schedule in tried or is_pointless or not device.allows(schedule):
                    continue
                if time.monotonic() > deadline:
                    self.outcome.is_complete = False
                    break
                tried.add(schedule)
                compiled = compiled_kernel(replace(self._request, schedule=schedule), options)
                if _fingerprint(compiled) not in built:
                    built.add(_fingerprint(compiled))
                    rivals[schedule] = Executable(compiled, device)
            for schedule, rival in rivals.items():
                if (ratio := self._challenge(rival, schedule)) and self._best is rival:
                    self.outcome.searched *= ratio

    def try_guidance(self) -> None:
        """Let the compiler count what the best schedule does, and build it again by that."""
        best, schedule = self._best, replace(self.outcome.best, guided=True)
        code = replace(best.compiled.code, schedule=schedule)
        if store_guided(self._device, code, lambda own: self._run_once(self._launch(best, own))):
            guided = Executable(replace(best.compiled, code=code), self._device)
            self.outcome.guided = self._challenge(guided, schedule)


def _fingerprint(compiled: CompiledKernel) -> Hashable:
    """Equal for schedules that come to the same launches."""
    source, schedule = compiled.code.source, compiled.code.schedule
    tile = schedule.tile if compiled.geometry.is_windowed else ()
    return source, tuple(compiled.parameters), tile, schedule.warps, schedule.registers
