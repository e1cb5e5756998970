"""The search of `fieldwright tune`: each hot kernel is held in the middle of a run, and its rivals
are timed on the data that it has there.
"""

from __future__ import annotations

import copy
import dataclasses
import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fieldwright.backends.base import Executable, Launch
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.errors import FieldwrightError
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.jam import can_jam
from fieldwright.launch.choices import variant
from fieldwright.launch.timing import KernelFacts
from fieldwright.tuning.trials import Trials, rival_schedules

#: A rival wins if its time is this much of the best one's, and less in all turns but one.
_MARGIN, _TURNS = 0.98, 7
#: Short launches are repeated for this long.
_SAMPLE_SECONDS = 4e-3


def identity(facts: KernelFacts) -> Hashable:
    """Tells a kernel on one domain from others, in any run."""
    return facts.executable.source, facts.flops, facts.bytes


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


class _Contest:
    def __init__(self, compiled: Specialisation, domain: Domain, arguments: Arguments) -> None:
        self._best, self._backend = compiled, compiled.backend
        self._build = partial(
            Specialisation, compiled.formula, domain, arguments, self._backend, mode=compiled.mode
        )
        self._can_tile = len(domain.shape) == 4
        self._trials = Trials(compiled, domain, arguments)
        self._launch = self._trials.launch(compiled)
        self._expected = self._trials.outcome(self._launch)
        self._repeats = min(
            1000, 1 + int(_SAMPLE_SECONDS / max(self._seconds(self._launch, 1), 1e-6))
        )
        name, signature = compiled.graph.name, arguments.signature_on(domain)
        self.outcome = Outcome(name, variant(signature), compiled.schedule, compiled.schedule)

    def _seconds(self, launch: Launch, repeats: int) -> float:
        times: list[np.ndarray] = []
        self._backend._sequence([launch] * repeats)(times.append)
        self._backend.synchronise()
        return float(times[0].sum())

    def _challenge(self, rival: Specialisation) -> float | None:
        """Its time over the best one's, unless it writes other bits. A winner becomes the best.

        They take turns, since a shared machine's speed drifts.
        """
        launch, ratios = self._trials.launch(rival), list[float]()
        self.outcome.trials += 1
        if self._trials.outcome(launch) != self._expected:
            return None
        for turn in range(_TURNS):
            order = [launch, self._launch][:: (-1) ** turn]
            new, old = [self._seconds(own, self._repeats) for own in order][:: (-1) ** turn]
            ratios.append(new / max(old, 1e-9))
            if sum(ratio >= 1 for ratio in ratios) > 1:
                return statistics.median(ratios)
        if statistics.median(ratios) <= _MARGIN:
            self._best, self._launch, self.outcome.best = rival, launch, rival.schedule
        return statistics.median(ratios)

    def try_schedules(self, deadline: float) -> None:
        first = self._best
        batch = first.first_batch_size if first.schedule.members > 1 or can_jam(first.graph) else 1
        has_sums = any(memory.summed for memory in first.memories)
        rounds = self._backend._all_schedule_choices(first.points, batch, has_sums)
        builds = {_fingerprint(first)}
        for trial in rival_schedules(self._backend, rounds, lambda: self._best.schedule):
            if trial.tile != self._best.schedule.tile and not self._can_tile:
                continue
            if time.monotonic() > deadline:
                self.outcome.is_complete = False
                return
            if (build := _fingerprint(rival := self._build(trial))) not in builds:
                builds.add(build)
                if (ratio := self._challenge(rival)) and self._best is rival:
                    self.outcome.searched *= ratio

    def try_guidance(self) -> None:
        def with_executable(executable: Executable) -> Specialisation:
            rival = copy.copy(self._best)
            rival.executable = executable
            rival.schedule = dataclasses.replace(rival.schedule, guided=True)
            return rival

        def train(counting: Executable) -> None:
            self._trials.outcome(self._trials.launch(with_executable(counting)))

        if guided := self._best.executable.guided(train):
            self.outcome.guided = self._challenge(with_executable(guided))


def _fingerprint(compiled: Specialisation) -> Hashable:
    parameters = tuple(compiled.graph.parameters.values())
    return (
        compiled.executable.source,
        parameters,
        compiled.schedule.warps,
        compiled.schedule.registers,
    )


class _Held(Launch):
    def __init__(self, launch: Launch, before: Callable[[], None]) -> None:
        self._launch, self._before = launch, before

    def start(self) -> None:
        self._before()
        self._launch.start()


class Search:
    """`hot` has the weight and the calls of each `identity`. Time is shared out by weight."""

    def __init__(
        self,
        hot: Mapping[Hashable, tuple[float, int]],
        deadline: float,
        report: Callable[[Outcome], None],
    ) -> None:
        self._weights = {key: weight for key, (weight, _) in hot.items()}
        self._calls_to_wait = {key: calls // 2 for key, (_, calls) in hot.items()}
        self._deadline, self._report, self._searched = deadline, report, set[Specialisation]()
        self.outcomes: list[Outcome] = []
        #: Why there are no guided builds, if the compiler refused one.
        self.guidance_error = ""
        self.ran_out = False

    def __call__(self, launch: Launch, facts: KernelFacts, *call: Any) -> Launch:
        key = identity(facts)
        return _Held(launch, partial(self._before, key, *call)) if key in self._weights else launch

    def _before(
        self, key: Hashable, compiled: Specialisation, domain: Domain, arguments: Arguments
    ) -> None:
        self._calls_to_wait[key] -= 1
        if self._calls_to_wait[key] != -1:
            return
        now, weight = time.monotonic(), self._weights.pop(key)
        allowed = (self._deadline - now) * weight / (weight + sum(self._weights.values()))
        self.ran_out |= allowed <= 0
        if allowed <= 0 or compiled in self._searched:
            return
        self._searched.add(compiled)
        contest = _Contest(compiled, domain, arguments)
        contest.try_schedules(now + 0.7 * allowed)
        self.ran_out |= not contest.outcome.is_complete
        if not self.guidance_error:
            try:
                contest.try_guidance()
            except FieldwrightError as error:
                self.guidance_error = str(error)
        self.outcomes.append(contest.outcome)
        self._report(contest.outcome)
