"""Two profiles side by side."""

from collections.abc import Mapping
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.profiling.analysis import Analysis, Row
from fieldwright.profiling.table import Table, amount, figure

#: A category that gains or loses this much of the whole has shifted.
SHIFT = 0.05
#: A smaller kernel is too noisy to fail a comparison.
_LEAST_SHARE = 0.01
_FIGURES = {
    "calls": ("Calls", "d"),
    "gflops": ("GFlop/s", ".1f"),
    "gb_s": ("GB/s", ".1f"),
    "intensity": ("Flop/B", ".2f"),
    "registers": ("Registers", "d"),
    "local_bytes": ("Local B", "d"),
    "local_accesses": ("Local accesses", ",.0f"),
}


def _side(row: Row, in_seconds: bool) -> dict[str, Any]:
    """The figures of one function in one of the two profiles."""
    figures = row.summary() | ({"cost": row.seconds} if in_seconds else {})
    return {key: figures[key] for key in ("cost", "share", *_FIGURES)}


def _ratio(a: dict[str, Any] | None, b: dict[str, Any] | None) -> float | None:
    """The cost in b over that in a. It is for one call, if both profiles count the calls."""
    if not (a and b and a["cost"]):
        return None
    calls = a["calls"] / b["calls"] if a["calls"] and b["calls"] else 1
    return float(calls * b["cost"] / a["cost"])


def balance(a: Mapping[str, float], b: Mapping[str, float]) -> list[dict[str, Any]]:
    """The shares of each category in two runs. Compiling is left out: it depends on the cache."""
    names = [name for name in {**a, **b} if name != "compiling"]
    totals = [sum(own.get(name, 0) for name in names) or 1 for own in (a, b)]
    shares = [(name, a.get(name, 0) / totals[0], b.get(name, 0) / totals[1]) for name in names]
    return [{"name": name, "a": x, "b": y, "shifted": abs(x - y) >= SHIFT} for name, x, y in shares]


def compare(a: Analysis, b: Analysis, fail_above: float | None) -> dict[str, Any]:
    """The result of `compare_profiles`."""
    in_seconds = bool(a.costs.unit_seconds and b.costs.unit_seconds)
    if not in_seconds and a.costs.unit != b.costs.unit:
        raise FieldwrightError(
            f"{a.costs.title} holds {a.costs.unit} and {b.costs.title} holds {b.costs.unit}, "
            "which cannot be compared"
        )
    first, second = (
        {
            row.name.label: _side(row, in_seconds)
            for row in side.ranking
            if row.function.kind in ("function", "kernel")
        }
        for side in (a, b)
    )
    pairs = {name: (first.get(name), second.get(name)) for name in first | second}
    functions: list[dict[str, Any]] = [
        {"name": name, "ratio": _ratio(x, y), "a": x, "b": y} for name, (x, y) in pairs.items()
    ]

    def weight(function: dict[str, Any]) -> float:
        return float(max(function[side]["share"] for side in "ab" if function[side]))

    totals = [sum(own["cost"] for own in side.values()) for side in (first, second)]
    whole = {"name": "all together", "ratio": totals[1] / totals[0] if totals[0] else None}
    judged: list[Any] = [whole, *(f for f in functions if weight(f) >= _LEAST_SHARE)]
    categories = balance(a.categories, b.categories)
    return {
        "a": a.costs.title,
        "b": b.costs.title,
        "unit": "seconds" if in_seconds else a.costs.unit,
        "totals": totals,
        "ratio": whole["ratio"],
        "functions": sorted(functions, key=weight, reverse=True),
        "categories": categories,
        "balance_shifted": any(category["shifted"] for category in categories),
        "regressions": [f["name"] for f in judged if fail_above and (f["ratio"] or 0) > fail_above],
    }


def balance_table(categories: list[dict[str, Any]], first: str, second: str) -> Table:
    rows = [[c["name"], f"{c['a']:.1%}", f"{c['b']:.1%}"] for c in categories]
    shifts = [f"{c['name']} from {c['a']:.0%} to {c['b']:.0%}" for c in categories if c["shifted"]]
    verdict = f"The balance has shifted: {', '.join(shifts)}."
    steady = f"The balance is the same: no category differs by {100 * SHIFT:.0f} points."
    remarks = [verdict if shifts else steady]
    return Table("Categories", ["Category", first, second], rows, remarks if rows else [])


def comparison_tables(comparison: dict[str, Any], top: int) -> list[Table]:
    """The tables of a comparison, with its `top` largest functions."""
    unit, rows = comparison["unit"], []
    for function in comparison["functions"][:top]:
        sides = [function[side] or {} for side in "ab"]
        row = [function["name"], *(amount(own["cost"], unit) if own else "" for own in sides)]
        row.append(figure(function["ratio"], ".2f"))
        for key, (_, form) in _FIGURES.items():
            both = [figure(own.get(key), form) for own in sides]
            row.append(" / ".join(text or "-" for text in both) if any(both) else "")
        rows.append(row)
    header = ["Name", "A", "B", "B/A", *(title for title, _ in _FIGURES.values())]
    a, b = (amount(total, unit) for total in comparison["totals"])
    remarks = [
        f"A is {comparison['a']} and B is {comparison['b']}. B/A is for one call, where calls are "
        "counted, and pairs are A / B.",
        f"All together: {a} and {b}, a ratio of {figure(comparison['ratio'], '.2f') or '-'}.",
    ]
    tables = [
        Table("Kernels and functions", header, rows, remarks).without_empty_columns(),
        balance_table(comparison["categories"], "A", "B"),
    ]
    return [table for table in tables if table.remarks]
