"""`fieldwright tune`: from a reduced run to the choices that later runs follow."""

from __future__ import annotations

import dataclasses
import math
import sys
import time
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from fieldwright.backends.registry import current_backend
from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write, log, toml_text
from fieldwright.geometry.schedule import Schedule
from fieldwright.profiling.importers import read_profile
from fieldwright.profiling.stored import own_costs
from fieldwright.profiling.table import duration
from fieldwright.runs import tunings
from fieldwright.runs.inputs import Input
from fieldwright.runs.rehearsal import (
    Rehearsal,
    Simulation,
    in_kernels,
    likeness,
    rehearse,
    shares_by_name,
)
from fieldwright.tuning.choices import Choices
from fieldwright.tuning.contest import Outcome
from fieldwright.tuning.search import Search, identity

#: A reduced run is made long enough that its kernels take about this long.
_LEAST_SECONDS = 2.0
#: A kernel is hot if it has this much of the whole run's time in kernels.
_HOT = 0.01
#: What a whole run must gain: from an option, which is measured twice, and in the end.
_OPTION_MARGIN, _FINAL_MARGIN = 0.96, 0.99
_MOST_TURNS = 5


def _say(text: str) -> None:
    with redirect_stderr(sys.__stderr__):  # Also during a rehearsal, which is quiet.
        log(text)


def _changes(outcome: Outcome) -> dict[str, Any]:
    best = dataclasses.asdict(outcome.best)
    return {key: x for key, x in best.items() if x != getattr(outcome.start, key)}


def _choices(options: Mapping[str, str], outcomes: list[Outcome], guided: bool) -> Choices:
    schedules = defaultdict[str, set[tuple[str, Schedule]]](set)
    for outcome in outcomes:
        best = dataclasses.replace(outcome.best, guided=guided and outcome.best.guided)
        if best != outcome.start:
            schedules[outcome.name].add((outcome.variant, best))
    return Choices(options, {name: frozenset(own) for name, own in schedules.items()})


class _Tuner:
    def __init__(self, simulate: Simulation, settings: Input, seconds: float) -> None:
        self._simulate, self._deadline = simulate, time.monotonic() + seconds
        self.notes: list[str] = []
        _say("running a reduced run")
        self.reduced, self.repeats = settings.reduced(1)
        began, self._untuned = time.monotonic(), Choices()
        first = self._run(self._untuned)
        #: Mostly compiling, which every new option needs again.
        self._first_seconds = time.monotonic() - began
        if not first.kernel_seconds:
            raise FieldwrightError("this input runs no kernel, so there is nothing to tune")
        length = 1
        for _ in range(2):  # Setting up does not grow with the length, so once is not enough.
            if (factor := min(_LEAST_SECONDS, seconds / 100) / first.kernel_seconds) >= 1.5:
                length = math.ceil(length * min(factor, seconds / 20 / first.seconds))
                self.reduced, self.repeats = settings.reduced(length)
                first = self._run(self._untuned)
        self.base = self._run(self._untuned)
        if not self.is_right(first):
            raise FieldwrightError("two runs of this input differ, so no choice can be checked")

    def _run(self, choices: Choices) -> Rehearsal:
        return rehearse(self._simulate, self.reduced, choices)

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def try_options(self) -> tuple[dict[str, str], list[dict[str, Any]]]:
        """Those that concern the whole run. They get a third of the time."""
        kept, tried, reserve = dict[str, str](), [], 2 / 3 * self._left
        # The vector width comes last, since it seldom leaves the sums as they are.
        for name, options in reversed(self._untuned.offered.items()):
            for option in options[1:]:
                trial: dict[str, Any] = {"name": name, "option": option, "ratio": None}
                tried.append(trial | {"verdict": "not tried, for lack of time"})
                if self._left - self._first_seconds - self.base.seconds < reserve:
                    continue
                _say(f"trying the {name} {option!r}")
                pair = Choices(kept | {name: option}), Choices(kept)
                ratio, is_same = self._compare(*pair)
                verdict = "no faster" if ratio > _OPTION_MARGIN else "faster, but changes some bits"
                if ratio <= _OPTION_MARGIN and is_same:
                    kept, verdict = dict(pair[0].options), "faster"
                tried[-1] = trial | {"ratio": ratio, "verdict": verdict}
        return kept, tried

    def _compare(self, rival: Choices, best: Choices) -> tuple[float, bool]:
        """The worse of two ratios of times, and whether the results are the same."""
        ratios = []
        for _ in range(2):
            new, old = self._run(rival), self._run(best)
            ratios.append(new.kernel_seconds / old.kernel_seconds)
            if ratios[-1] > _OPTION_MARGIN:
                break
        return max(ratios), self.is_right(new)

    def search(self, options: Mapping[str, str], production: Mapping[str, float]) -> list[Outcome]:
        """Each kernel's time is weighted as its name is in the whole run."""
        run = self._run(Choices(options)) if options else self.base
        tallies = [pair for r in run.profile._root.descendants() for pair in r.kernels.items()]
        by_name = run.by_name
        weights = defaultdict[Hashable, tuple[float, int]](lambda: (0, 0))
        for facts, tally in (pair for pair in tallies if pair[1].seconds):
            part = tally.seconds / by_name[facts.name]
            share = production.get(facts.name, by_name[facts.name] / run.kernel_seconds)
            weight, calls = weights[identity(facts)]
            weights[identity(facts)] = weight + part * share, calls + tally.calls
        hot = {key: entry for key, entry in weights.items() if entry[0] >= _HOT}

        def report(outcome: Outcome) -> None:
            ratio = outcome.searched * ((outcome.best.guided and outcome.guided) or 1)
            _say(f"{outcome.name}: {outcome.trials} rivals, the best takes {ratio:.0%} of the time")

        # Two turns of three runs, and loading what was chosen, must still fit.
        reserve = 7 * run.seconds + self._first_seconds / 2
        search = Search(hot, self._deadline - reserve, report)
        self._run(Choices(options, search=search))
        if search.ran_out:
            self.notes.append("The time ran out before all was tried; give more with --minutes.")
        if search.guidance_error:
            self.notes.append(f"There are no guided builds: {search.guidance_error[:300]}")
        return search.outcomes

    def race(self, rivals: list[Choices]) -> list[Rehearsal]:
        """The fastest run of each, in turns. Equal choices are run once."""
        distinct = [choices for k, choices in enumerate(rivals) if choices not in rivals[:k]]
        runs: list[list[Rehearsal]] = [[] for _ in distinct]
        for turn in range(_MOST_TURNS):
            if turn > (len(distinct) > 1) and self._left < len(distinct) * self.base.seconds:
                break
            for own, choices in zip(runs, distinct, strict=True):
                own.append(self._run(choices))
            _say(f"checking: {', '.join(duration(own[-1].kernel_seconds) for own in runs)}")
        # One wrong run stands for its choices, so that they are dropped.
        fastest = [
            min(own, key=lambda run: (self.is_right(run), run.kernel_seconds)) for own in runs
        ]
        return [fastest[distinct.index(choices)] for choices in rivals]

    def is_right(self, run: Rehearsal) -> bool:
        return run.digest == self.base.digest


def tune(
    simulate: Simulation,
    settings: Input,
    minutes: float,
    against: str | Path | None,
    out: str | Path | None,
) -> dict[str, Any]:
    if world.size > 1:
        raise FieldwrightError("tune runs in one process; start it without mpiexec")
    if not current_backend().can_compile:
        raise FieldwrightError("tune needs a C compiler, and this node has none")
    if not 0 < minutes < math.inf:
        raise FieldwrightError(f"--minutes must be above 0, not {minutes}")
    if out and Path(out).exists() and any(Path(out).iterdir()):
        raise FieldwrightError(f"{out} is not empty; give another folder")
    if (measured := read_profile(against) if against else None) and not measured.is_own:
        raise FieldwrightError(f"{against} is not the profile of a Fieldwright run")
    if out:
        Path(out).mkdir(parents=True, exist_ok=True)

    tuner = _Tuner(simulate, settings, 60 * minutes)
    costs = own_costs(tuner.base.profile.to_dict())
    production = in_kernels(measured, {}) if measured else in_kernels(costs, tuner.repeats)
    options, tried = tuner.try_options()
    outcomes = tuner.search(options, shares_by_name(production))
    rivals = [Choices(), *(_choices(options, outcomes, guided) for guided in (False, True))]
    runs, kept = tuner.race(rivals), 0
    for k in (1, 2):
        if not tuner.is_right(runs[k]):
            tuner.notes.append("Some choices changed the reduced run's results, and were dropped.")
        elif runs[k].gain_over(runs[kept]) > (1 - _FINAL_MARGIN) * runs[kept].kernel_seconds:
            kept = k
    stored = tunings.store(settings, rivals[kept])

    if out:
        with atomic_write(Path(out, "reduced.toml"), overwrite=False) as file:
            file.write(toml_text(tuner.reduced.model_dump(exclude_none=True)).encode())
        runs[0].profile.save(Path(out, "before.json"))
        runs[kept].profile.save(Path(out, "after.json"))
    before, gain = runs[0].kernel_seconds, runs[kept].gain_over(runs[0])
    guided_gain = min(gain, max(0.0, runs[2].gain_over(runs[1]))) if kept == 2 else 0.0
    return {
        "before": {"seconds": runs[0].seconds, "kernel_seconds": before},
        "after": {"seconds": runs[kept].seconds, "kernel_seconds": runs[kept].kernel_seconds},
        "saved": gain / before,
        "saved_by_guided_builds": guided_gain / before,
        "kept": bool(kept),
        "stored": str(stored),
        "options": tried,
        "kernels": [
            {"name": o.name, "trials": o.trials, "searched": o.searched, "guided": o.guided}
            | {"changes": _changes(o)}
            for o in outcomes
        ],
        "likeness": likeness(in_kernels(costs, {}), production) | {"is_measured": bool(measured)},
        "notes": list(dict.fromkeys(tuner.notes)),
    }
