"""What a profile shows, in plain words. Each finding comes from a rule that it states."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fieldwright.profiling.analysis import Analysis, Row
from fieldwright.profiling.categories import OTHER
from fieldwright.profiling.costs import ROOT
from fieldwright.profiling.table import listed

_ALLOCATOR = re.compile(
    r"(_int_|__libc_|c|sys)?(malloc|free|calloc|realloc)\b.*|operator (new|del).*"
)
_MOST_NAMED = 5


class Finding(NamedTuple):
    """What a profile shows: a short name, the sentences for the user, and the rule behind them."""

    kind: str
    text: str
    rule: str


class _Rule(NamedTuple):
    """A finding that each function with enough of the cost is tested for."""

    kind: str
    least_share: float
    #: It gives the figure that shows the finding, or "" if the rule does not apply.
    evidence: Callable[[Row], str]
    advice: str
    #: The test in words.
    condition: str


def _local_memory(row: Row) -> str:
    function = row.function
    if function.local_bytes:
        return f"{function.local_bytes:,} bytes a thread"
    if function.local_accesses:
        return f"{function.local_accesses / (function.calls or 1):,.0f} instructions a launch"
    return ""


def _near(fraction: float | None, other: float | None, most: float = float("inf")) -> str:
    """The fraction of one ceiling as text, if it is high and above that of the `other` ceiling."""
    is_near = fraction is not None and max(0.6, other or 0) <= fraction <= most
    return f"{fraction:.0%}" if is_near else ""


def _far(row: Row) -> str:
    is_far = row.of_peak is not None and (row.roofline_fraction or 0) < 0.3
    return f"{row.roofline_fraction:.0%}" if is_far else ""


def _too_small(row: Row) -> str:
    waves = row.function.waves
    return f"fills {waves:.0%} of it" if waves is not None and waves < 1 else ""


def _excess_traffic(row: Row) -> str:
    counted, measured = row.function.bytes, row.function.measured_bytes
    ratio = measured / counted if counted and measured else 0
    return f"{ratio:.1f} times" if ratio > 1.25 else ""


_RULES = [
    _Rule(
        "spills to local memory",
        0.01,
        _local_memory,
        "Local memory is as slow as main memory; split the kernel, or avoid run-time indices.",
        "it uses local memory",
    ),
    _Rule(
        "bound by memory",
        0.05,
        lambda row: _near(row.of_bandwidth, row.of_peak, most=1.2),
        "Only fewer bytes will help: fuse kernels, store less, or take more right-hand sides.",
        "it reaches 60 to 120% of the memory bandwidth, and less of the peak rate",
    ),
    _Rule(
        "runs from a cache",
        0.05,
        lambda row: f"{row.of_bandwidth:.0%}" if (row.of_bandwidth or 0) > 1.2 else "",
        "A larger problem will be slower for each site.",
        "it passes 120% of the memory bandwidth",
    ),
    _Rule(
        "bound by arithmetic",
        0.05,
        lambda row: _near(row.of_peak, row.of_bandwidth),
        "Only fewer operations or a lower precision will help.",
        "it reaches 60% of the peak rate, and less of the bandwidth",
    ),
    _Rule(
        "far from both ceilings",
        0.05,
        _far,
        "The limit is elsewhere: latency, registers, gathers, or functions such as exp.",
        "it reaches less than 30% of the roofline",
    ),
    _Rule(
        "too small to fill the device",
        0.02,
        _too_small,
        "Give each launch more sites, events or right-hand sides.",
        "its mean launch has fewer points than the device works on at once",
    ),
    _Rule(
        "moves more than it must",
        0.01,
        _excess_traffic,
        "What neighbours share leaves the cache between their reads; try `fieldwright tune`.",
        "its measured traffic is over 1.25 times the counted bytes",
    ),
]


def _of_functions(analysis: Analysis) -> Iterator[Finding]:
    for kind, least, evidence, advice, rule in _RULES:
        rows = [row for row in analysis.ranking if row.share >= least and evidence(row)]
        if rows:
            named = listed([f"{row.name.label} ({evidence(row)})" for row in rows], _MOST_NAMED)
            text = (
                f"{kind.capitalize()}: {named}. That is {_share_of(rows):.0%} of the cost. {advice}"
            )
            yield Finding(kind, text, f"a kernel has {least:.0%} of the cost, and {rule}")


def _share_of(rows: list[Row]) -> float:
    return sum(row.share for row in rows)


def _leaders(analysis: Analysis) -> Iterator[Finding]:
    shares = [(name, share) for name, share in analysis.categories.items() if name != OTHER]
    if leading := [f"{name} ({share:.0%})" for name, share in shares if share >= 0.1]:
        groups = ", ".join(f"{name} {share:.0%}" for name, share in analysis.groups.items())
        text = f"Most goes to {listed(leading, _MOST_NAMED)}."
        if groups:
            text += f" In all: {groups}."
        yield Finding("largest categories", text, "a category has 10% of the cost")
    top = analysis.ranking[0] if analysis.ranking else None
    if top and top.share >= 0.5 and top.function.kind in ("function", "kernel"):
        text = f"{top.name.label} alone has {top.share:.0%} of the cost, so begin there."
        yield Finding("one hot spot", text, "a function has half of the cost")


def _outside_kernels(analysis: Analysis) -> Iterator[Finding]:
    regions = [row for row in analysis.ranking if row.function.kind == "region"]
    waits = [row for row in analysis.ranking if row.function.kind == "wait"]
    for kind, rows, least, advice in [
        ("waiting for halos", waits, 0.1, "Give each rank a larger block, or use fewer ranks."),
        ("outside kernels", regions, 0.2, "Compiling does not grow with the run, but Python does."),
    ]:
        if _share_of(rows) >= least:
            named = listed(
                [f"{r.name.label} ({r.share:.0%})" for r in rows if r.share >= 0.01], _MOST_NAMED
            )
            text = f"{_share_of(rows):.0%} of the time is spent {kind}: {named}. {advice}"
            yield Finding(kind, text, f"that is {least:.0%} of the time or more")
    if times := [rank.get("kernel_seconds", 0) for rank in analysis.costs.ranks]:
        excess = max(times) * len(times) / (sum(times) or 1) - 1
        if excess >= 0.1:
            text = f"Rank {times.index(max(times))} computes {excess:.0%} longer than the mean."
            yield Finding("imbalance", text, "a rank's kernels take 10% more than the mean")


def _of_libraries(analysis: Analysis) -> Iterator[Finding]:
    costs, callers, outermost = analysis.costs, Counter[str](), dict[int, int]()
    allocates = [bool(_ALLOCATOR.fullmatch(row.name.folded)) for row in analysis.rows]
    for frame, parent in enumerate(costs.parents):
        if parent in outermost or allocates[costs.callees[frame]]:
            caller = outermost[frame] = outermost.get(parent, parent)
            name = "" if caller == ROOT else analysis.row_of(caller).name.label
            callers[name] += costs.own_costs[frame]  # type: ignore[assignment]
    if (share := analysis.share(callers.total())) >= 0.1:
        name, most = callers.most_common(1)[0]
        whose = f", {most / callers.total():.0%} of it for {name}" if name else ""
        text = f"Allocating and freeing memory has {share:.0%} of the cost{whose}."
        yield Finding("allocation", text, "malloc, free and their kin have 10% of the cost")
    unnamed = _share_of([row for row in analysis.ranking if row.name.label == "[unknown]"])
    if unnamed >= 0.1:
        text = f"{unnamed:.0%} of the cost has no symbol; record a build that keeps its symbols."
        yield Finding("missing symbols", text, "[unknown] has 10% of the cost")


def findings(analysis: Analysis) -> list[Finding]:
    """The findings of all rules that apply."""
    rules = _leaders, _of_functions, _outside_kernels, _of_libraries
    return [finding for rule in rules for finding in rule(analysis)]
