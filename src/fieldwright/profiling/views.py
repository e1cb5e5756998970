"""The functions behind `fieldwright profile`. Each takes a run's folder or any profiler's file.

`categories` is a preset or a file of patterns, and `group` merges symbols of one folded name.
"""

from pathlib import Path
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write, refuse_existing
from fieldwright.profiling import sections
from fieldwright.profiling.analysis import Analysis, grouped
from fieldwright.profiling.comparison import compare
from fieldwright.profiling.export import as_perfetto, as_speedscope
from fieldwright.profiling.findings import findings
from fieldwright.profiling.importers import read_profile
from fieldwright.profiling.options import FORMATS, TOP
from fieldwright.profiling.report import as_html
from fieldwright.profiling.stored import as_json
from fieldwright.profiling.table import as_markdown, as_text
from fieldwright.profiling.traffic import with_measured_traffic

_Path = str | Path


def analyse(
    path: _Path,
    categories: _Path | None = None,
    group: bool = False,
    onto: _Path | None = None,
    out: _Path | None = None,
    overwrite: bool = False,
) -> Analysis:
    refuse_existing(out, overwrite)
    costs = read_profile(path)
    if onto:
        costs = with_measured_traffic(read_profile(onto), costs)
    analysis = Analysis(grouped(costs) if group else costs, categories)
    if out:
        with atomic_write(out, overwrite=overwrite) as file:
            file.write(as_json(costs))
    return analysis


def summary(analysis: Analysis) -> dict[str, Any]:
    costs = analysis.costs
    return {
        "profiler": costs.profiler,
        "unit": costs.unit,
        "total": analysis.total,
        "notes": costs.notes,
        "functions": [row.summary() for row in analysis.ranking],
        "categories": analysis.categories,
        "ceilings": list(map(vars, costs.ceilings)),
        "findings": [finding._asdict() for finding in findings(analysis)],
    }


def import_profile(
    path: _Path,
    out: _Path | None = None,
    *,
    onto: _Path | None = None,
    categories: _Path | None = None,
    group: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`functions` by their own cost, `categories` and `findings`. `out` keeps the whole profile.

    With `onto`, the traffic in a file of Nsight Compute is added to that profile of a run.
    """
    return summary(analyse(path, categories, group, onto, out, overwrite))


def show_profile(
    path: _Path, *, top: int = TOP, categories: _Path | None = None, group: bool = False
) -> str:
    """The tables and findings as text."""
    return as_text(sections.whole(analyse(path, categories, group), top))


def report_profile(
    path: _Path,
    out: _Path | None = None,
    *,
    format: str | None = None,
    top: int = TOP,
    categories: _Path | None = None,
    group: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write a report, and return its path. By default the ending of `out` tells the format."""
    ending = Path(out).suffix.lower() if out else ".html"
    format = format or next((name for name, own in FORMATS.items() if own == ending), "html")
    if format not in FORMATS:
        raise FieldwrightError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    stem = Path(path, "profile") if Path(path).is_dir() else Path(path).stem
    out = Path(out or f"{stem}{f'.{format}' * (FORMATS[format] == '.json')}{FORMATS[format]}")
    refuse_existing(out, overwrite)
    analysis = analyse(path, categories, group)
    if format == "html":
        text = as_html(analysis, top)
    elif format == "markdown":
        text = as_markdown(analysis.costs.title, sections.whole(analysis, top))
    else:
        text = (as_speedscope if format == "speedscope" else as_perfetto)(analysis)
    with atomic_write(out, overwrite=overwrite) as file:
        file.write(text.encode(errors="replace"))
    return out


def compare_profiles(
    a: _Path,
    b: _Path,
    *,
    fail_above: float | None = None,
    categories: _Path | None = None,
    group: bool = False,
) -> dict[str, Any]:
    """`functions` with their `ratio` of b to a, `categories`, and the `regressions` among them."""
    if fail_above is not None and not fail_above > 0:
        raise FieldwrightError(f"--fail-above is a ratio such as 1.1, not {fail_above}")
    first = analyse(a, categories, group)
    return compare(first, analyse(b, categories or first.preset, group), fail_above)
