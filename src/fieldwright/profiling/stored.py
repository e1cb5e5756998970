"""The two stored formats, profile.json and an imported profile, as costs."""

import dataclasses
import json
import math
from collections import Counter
from pathlib import Path
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line
from fieldwright.files.tables import parse_json
from fieldwright.profiling.costs import (
    MAX_DEPTH,
    ROOT,
    Builder,
    Ceilings,
    Costs,
    Excerpt,
    Function,
    Listing,
)

OWN, IMPORTED, VERSION = "fieldwright-profile", "fieldwright-imported-profile", 1
_CEILINGS = ("bandwidth_gb_s", "peak_gflops", "cache_gb_s")


def _kernels(profile: dict[str, Any], builder: Builder) -> dict[int, int]:
    """Add the kernels as functions, and return their numbers by the kernels' ids.

    A name says more only where that is needed to tell two kernels apart.
    """
    rows, backends = profile["kernels"], [b["name"] for b in profile["backends"]]
    homes = Counter(name for name, *_ in {(r["name"], r["file"], r["line"]) for r in rows})
    functions = {}
    for row in rows:
        marks = []
        if row["precision"] == "single":
            marks.append("single")
        if row["backend"] != rows[0]["backend"]:
            marks.append(row["backend"])
        if homes[row["name"]] > 1:
            marks.append(f"{Path(row['file']).name}:{row['line']}")
        function = Function(
            row["name"] + (f" ({', '.join(marks)})" if marks else ""),
            "kernel",
            device=backends.index(row["backend"]),
            waves=row.get("waves"),
            **{
                key: row[key]
                for key in ("calls", "precision", "flops", "bytes", "registers", "local_bytes")
            },
        )
        if source := row.get("source"):
            excerpts = [Excerpt(**excerpt) for excerpt in source["python"]]
            function.listing = Listing(excerpts, source["generated"])
        functions[row["id"]] = builder.merge(function)
    return functions


def own_costs(profile: dict[str, Any], title: str = "") -> Costs:
    """The costs in the content of a profile.json. A region's own is its time outside kernels."""
    costs = Costs(title, "Fieldwright", "seconds", 1.0, is_own=True)
    builder = Builder(costs)
    costs.environment |= profile["versions"]
    for backend in profile["backends"]:
        facts = {key: x for key, x in backend.items() if key not in ("name", *_CEILINGS)}
        costs.environment |= {f"{backend['name']} {key}": str(x) for key, x in facts.items()}
        limits = {key: backend[key] for key in _CEILINGS if key in backend}
        costs.ceilings.append(Ceilings(f"{backend['name']} ({backend['device']})", **limits))
    costs.ranks, costs.never_run = profile.get("ranks", []), profile.get("never_run", [])
    kernels = _kernels(profile, builder)

    def add(region: dict[str, Any], parent: int) -> None:
        inside = sum(part["seconds"] for part in region["kernels"] + region["regions"])
        kind: Any = "wait" if region.get("is_waiting") else "region"
        function = builder.merge(Function(region["name"], kind, region["calls"]))
        frame = builder.frame(parent, function, max(0.0, region["seconds"] - inside))
        costs.visits[frame] = region["calls"]
        for kernel in region["kernels"]:
            builder.frame(frame, kernels[kernel["id"]], kernel["seconds"])
        for inner in region["regions"]:
            add(inner, frame)

    add(profile["root"], ROOT)
    return costs


def as_json(costs: Costs) -> bytes:
    """The stored form of an imported profile."""
    content = {"format": IMPORTED, "version": VERSION, **vars(costs)}
    return json.dumps(content, default=vars).encode()


def _real(text: str) -> float:
    """Parse a number, within bounds that let no sum or rate of a report overflow."""
    if (value := float(text)) and not 1e-60 < abs(value) < 1e60:
        raise ValueError(f"it holds {text:.40}")
    return value


def _whole(text: str) -> int:
    _real(text)
    return int(text)


def _check(costs: Costs) -> None:
    """Raise a ValueError unless the frames form a tree and all numbers make sense."""
    frames = zip(costs.parents, costs.callees, costs.own_costs, strict=True)
    depths = {ROOT: 0}
    for frame, (parent, callee, cost) in enumerate(frames):
        if not (ROOT <= parent < frame and 0 <= callee < len(costs.functions)):
            raise ValueError(f"frame {frame} has no such parent or function")
        depths[frame] = depths[parent] + 1
        if depths[frame] > MAX_DEPTH + 1:  # perf adds the command.
            raise ValueError(f"a stack has at most {MAX_DEPTH:,} frames")
        if not 0 <= cost < math.inf:
            raise ValueError(f"frame {frame} has a cost of {cost}")
    for function in costs.functions:
        if function.device not in (None, *range(len(costs.ceilings))):
            raise ValueError(f"{function.symbol} has no such device")
    for limits in costs.ceilings:
        rates = limits.bandwidth_gb_s, *limits.peak_gflops.values(), *limits.cache_gb_s.values()
        if not limits.peak_gflops or min(rates) <= 0:
            raise ValueError(f"{limits.device} has a ceiling that is not positive")


def from_json(text: str, path: Path) -> Costs:
    """Read either stored format. `path` is for titles and errors."""
    from pydantic import TypeAdapter, ValidationError

    try:
        content = parse_json(text, path, parse_float=_real, parse_int=_whole, parse_constant=_real)
        if "speedscope" in str(content.get("$schema")) or "traceEvents" in content:
            raise FieldwrightError(
                f"{path} is for a viewer; give folded stacks, as from `py-spy record --format raw`"
            )
        if content.get("format") not in (OWN, IMPORTED):
            raise FieldwrightError(f"{path} is JSON, but not a profile; a run's is profile.json")
        if content["version"] != VERSION:
            raise FieldwrightError(
                f"{path} has version {content['version']!r:.20}, and this release reads {VERSION}"
            )
        if content["format"] == OWN:
            title = path.resolve().parent.name if path.name == "profile.json" else path.name
            content = dataclasses.asdict(own_costs(content, title))
        _check(costs := TypeAdapter(Costs).validate_python(content))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FieldwrightError(f"{path} is damaged: `{one_line(place)}`: {first['msg']}") from None
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FieldwrightError(f"{path} is cut off or damaged: {one_line(why)}") from None
    return costs
