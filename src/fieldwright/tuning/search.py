"""The search of `fieldwright tune`: a contest for each hot kernel, in the middle of a run."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Mapping

from fieldwright.errors import FieldwrightError
from fieldwright.launch.binding import Binding
from fieldwright.launch.executable import Executable
from fieldwright.launch.timing import KernelFacts
from fieldwright.tuning.contest import Contest, Outcome


def identity(facts: KernelFacts) -> Hashable:
    """Tells a kernel on one domain from others, in any run."""
    return facts.source, facts.flops, facts.bytes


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
        self._deadline, self._report, self._searched = deadline, report, set[Executable]()
        self.outcomes: list[Outcome] = []
        #: Why there are no guided builds, if the compiler refused one.
        self.guidance_error = ""
        self.ran_out = False

    def __call__(self, binding: Binding, launches: int) -> None:
        """Half of a kernel's calls pass first, so that its rivals meet typical data."""
        if (key := identity(binding.facts)) not in self._weights:
            return
        self._calls_to_wait[key] -= launches
        if self._calls_to_wait[key] >= 0:
            return
        now, weight = time.monotonic(), self._weights.pop(key)
        allowed = (self._deadline - now) * weight / (weight + sum(self._weights.values()))
        self.ran_out |= allowed <= 0
        if allowed <= 0 or binding.plan.executable in self._searched:
            return
        self._searched.add(binding.plan.executable)
        contest = Contest(binding)
        contest.try_schedules(now + 0.7 * allowed)
        self.ran_out |= not contest.outcome.is_complete
        if not self.guidance_error:
            try:
                contest.try_guidance()
            except FieldwrightError as error:
                self.guidance_error = str(error)
        self.outcomes.append(contest.outcome)
        self._report(contest.outcome)
