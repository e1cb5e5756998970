"""A profile for other viewers. It holds sums and no timeline, so frames lie in order of cost."""

import json

from fieldwright.profiling.analysis import Analysis

#: Each stack is written out in full, so the smallest frames are counted with their callers.
_LEAST_FRAME = 1e-5


def as_speedscope(analysis: Analysis) -> str:
    costs, stacks, weights = analysis.costs, list[list[int]](), list[float]()
    path: list[tuple[int, int]] = []  # The stack and the function of each caller.
    for frame, depth in analysis.walk(_LEAST_FRAME):
        path[depth:] = [(len(stacks), costs.callees[frame])]
        stacks.append([function for _, function in path])
        weights.append(analysis.totals[frame])
        if depth:
            weights[path[-2][0]] -= analysis.totals[frame]
    kept = [k for k, weight in enumerate(weights) if weight > 1e-12 * analysis.total]
    profile = {
        "type": "sampled",
        "name": costs.title,
        "unit": costs.unit if costs.unit in ("seconds", "bytes") else "none",
        "startValue": 0,
        "endValue": analysis.total,
        "samples": [stacks[k] for k in kept],
        "weights": [weights[k] for k in kept],
    }
    return json.dumps(
        {
            "$schema": "https://www.speedscope.app/file-format-schema.json",
            "shared": {"frames": [{"name": row.name.label} for row in analysis.rows]},
            "profiles": [profile],
        }
    )


def as_perfetto(analysis: Analysis) -> str:
    """In the trace event format. Whole microseconds nest exactly, and a count stands for one."""
    events, starts, scale = [], [0.0], 1e6 * (analysis.costs.unit_seconds or 1e-6)
    for frame, depth in analysis.walk(_LEAST_FRAME):
        start, end = starts[depth], starts[depth] + scale * analysis.totals[frame]
        starts[depth:] = [end, start]
        name, category = analysis.row_of(frame).name.label, analysis.frame_categories[frame]
        span = {"ts": round(start), "dur": round(end) - round(start), "pid": 1, "tid": 1}
        events.append({"name": name, "cat": category, "ph": "X", **span})
    return json.dumps({"traceEvents": events})
