"""The one way in which two rivals are timed against each other."""

import statistics
from collections.abc import Callable

#: A rival wins if its time is at most this much of the best one's, so that noise does not choose.
MARGIN = 0.98
_TURNS = 7


def race(rival: Callable[[], float], best: Callable[[], float]) -> tuple[float, bool]:
    """The rival's time over the best one's, and whether it wins. Each gives its own seconds.

    They take turns, since a shared machine's speed drifts. A winner loses at most one turn.
    """
    ratios: list[float] = []
    while len(ratios) < _TURNS and sum(ratio >= 1 for ratio in ratios) <= 1:
        if len(ratios) % 2:
            old, new = best(), rival()
        else:
            new, old = rival(), best()
        ratios.append(new / max(old, 1e-9))
    typical = statistics.median(ratios)
    return typical, typical <= MARGIN and sum(ratio >= 1 for ratio in ratios) <= 1
