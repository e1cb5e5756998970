"""How many iterations to launch before the next look at the residual.

The device itself stops each member at its goal, so the host looks only to learn when to stop
launching. A look drains a GPU's queue, and an iteration past the goal is wasted. The host therefore
extrapolates the fall of the residual, and looks a little before the goal should be reached.

The pace depends only on the residuals of the present solve, and never on timings or on earlier
solves. Reliable updates happen at looks, and a resumed run must place them as an unbroken one does.
"""

import math
import sys

#: The fall of log |r|^2 in an iteration that is assumed at first. Few solves are faster.
_FIRST_RATE = math.log(10)
#: The share of the predicted iterations that is launched, since convergence often speeds up.
_CAUTION = 0.85
#: Far from the goal, looks are this many iterations apart.
_FEWEST_STEPS, _MOST_STEPS = 8, 32


class _Member:
    """The squared residual of one member of the batch, as far as it has been seen."""

    def __init__(self, first: float, goal: float) -> None:
        self.first = self.now = self.peak = first
        self.goal, self.rate = goal, _FIRST_RATE

    @property
    def is_running(self) -> bool:
        return self.goal < self.now < math.inf

    def steps_to(self, level: float) -> float:
        return _fall(self.now, level) / self.rate


class Pace:
    """Follows the squared residuals of one solve."""

    def __init__(self, squared: list[float], goals: list[float]) -> None:
        self._members = [_Member(*pair) for pair in zip(squared, goals, strict=True)]
        self._running = [member for member in self._members if member.is_running]
        #: The iterations that have been launched.
        self.steps = 0

    @property
    def is_running(self) -> bool:
        """Whether some member has yet to reach its goal."""
        return bool(self._running)

    @property
    def squared_residuals(self) -> list[float]:
        """What the last look has found."""
        return [member.now for member in self._members]

    def observe(self, squared: list[float], steps: int) -> None:
        """Take note of the squared residuals after `steps` more iterations."""
        self.steps += steps
        for member, now in zip(self._members, squared, strict=True):
            if steps and member.is_running and now < math.inf:
                # The faster of two estimates: BiCGStab's residual can rise just before its end.
                recent = _fall(member.now, now) / steps
                overall = _fall(member.first, now) / self.steps
                member.rate = max(recent, overall, 1e-9)
            member.now, member.peak = now, max(member.peak, now)
        self._running = [member for member in self._members if member.is_running]

    def forget_peaks(self) -> None:
        """Measure the next drop from the present residuals."""
        for member in self._members:
            member.peak = member.now

    def has_dropped(self, drop: float) -> bool:
        """Whether the residual of a running member has fallen to `drop` times its peak."""
        return any(member.now < drop**2 * member.peak for member in self._running)

    def next_steps(self, drop: float) -> int:
        """How many iterations to launch now. With a `drop`, they end soon after it is reached."""
        to_goal = max(member.steps_to(member.goal) for member in self._running)
        steps = min(_CAUTION * to_goal, max(self.steps, 2 * _FEWEST_STEPS), _MOST_STEPS)
        if drop:
            to_drop = min(member.steps_to(drop**2 * member.peak) for member in self._running)
            steps = min(steps, max(1.5 * to_drop, _FEWEST_STEPS))
        return max(1, math.ceil(steps))


def _fall(start: float, end: float) -> float:
    """The logarithm of start / end, which stays finite if either is zero."""
    return math.log(max(start, sys.float_info.min)) - math.log(max(end, sys.float_info.min))
