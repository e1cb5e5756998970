"""A profile for other viewers. It holds sums and no timeline, so frames lie in order of cost."""

import json

from fieldwright.profiling.analysis import Analysis

#: Each stack is written out in full, so the smallest frames are counted with their callers.
_LEAST_FRAME = 1e-5


def as_speedscope(analysis: Analysis) -> str:
    """The profile in speedscope's format, with one weighted sample for each stack."""
    costs, stacks, weights = analysis.costs, list[list[int]](), list[float]()
    frames = list(analysis.walk(_LEAST_FRAME))
    own = {frame: analysis.totals[frame] for frame, _ in frames}
    for frame, depth in frames:
        if depth:
            own[costs.parents[frame]] -= analysis.totals[frame]
    path: list[int] = []
    for frame, depth in frames:
        path[depth:] = [costs.callees[frame]]
        if own[frame] > 1e-12 * analysis.total:
            stacks.append(path[:])
            weights.append(own[frame])
    profile = {
        "type": "sampled",
        "name": costs.title,
        "unit": costs.unit if costs.unit in ("seconds", "bytes") else "none",
        "startValue": 0,
        "endValue": analysis.total,
        "samples": stacks,
        "weights": weights,
    }
    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "shared": {"frames": [{"name": row.name.label} for row in analysis.rows]},
            "profiles": [profile],
        }
    )


def as_perfetto(analysis: Analysis) -> str:
    """The profile in the trace event format.

    Times are whole microseconds, which nest exactly. A count stands for one microsecond.
    """
    events, starts, scale = [], [0.0], 1e6 * (analysis.costs.unit_seconds or 1e-6)
    for frame, depth in analysis.walk(_LEAST_FRAME):
        start, end = starts[depth], starts[depth] + scale * analysis.totals[frame]
        starts[depth:] = [end, start]
        name, category = analysis.row_of(frame).name.label, analysis.frame_categories[frame]
        span = {"ts": round(start), "dur": round(end) - round(start), "pid": 1, "tid": 1}
        events.append({"name": name, "cat": category, "ph": "X", **span})
    return json.dumps({"traceEvents": events})
