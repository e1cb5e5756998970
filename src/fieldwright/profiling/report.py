"""A profile as one HTML page that needs nothing else."""

from importlib.resources import files
from typing import Any

from fieldwright.profiling import sections
from fieldwright.profiling.analysis import Analysis
from fieldwright.profiling.categories import OTHER
from fieldwright.profiling.findings import findings

#: Smaller frames are left out of the flame graph, which keeps the page small.
_LEAST_FRAME = 1e-4
#: Smaller functions are left out of the roofline.
_LEAST_POINT = 1e-3
_PALETTE = (
    "#6f9fd8", "#f0a35e", "#78bd86", "#e58585", "#b39ddb",
    "#5fc0c4", "#dcc15c", "#e39ac4", "#b99c7d", "#a9c56b",
)  # fmt: skip
_GREY = "#c3c8cf"


def _colours(analysis: Analysis) -> dict[str, str]:
    named = (name for name in analysis.categories if name != OTHER)
    colours = {name: _PALETTE[k % len(_PALETTE)] for k, name in enumerate(named)}
    return colours | {OTHER: _GREY if colours else _PALETTE[0]}


def _flames(analysis: Analysis, colours: dict[str, str]) -> dict[str, Any]:
    """The data of the flame graph: each frame's depth, cost, name and colour, after its parent."""
    frames, numbers = [], dict[int, int]()
    for frame, depth in analysis.walk(_LEAST_FRAME):
        name = numbers.setdefault(analysis.costs.callees[frame], len(numbers))
        colour = colours.get(analysis.frame_categories[frame], _GREY)
        frames.append([depth, analysis.totals[frame], name, colour])
    names = [analysis.rows[function].name for function in numbers]
    return {"frames": frames, "names": [[name.label, name.demangled] for name in names]}


def _rooflines(analysis: Analysis, colours: dict[str, str]) -> list[dict[str, Any]]:
    """The data of a roofline chart for each device that has kernels to show."""
    charts = []
    for limits in analysis.costs.ceilings:
        points = [
            {
                "name": row.name.label,
                "x": row.intensity,
                "y": row.gflops,
                "share": row.share,
                "colour": colours.get(row.category, _GREY),
            }
            for row in analysis.ranking
            if row.ceilings is limits and row.intensity and row.gflops and row.share >= _LEAST_POINT
        ]
        if points:
            bandwidths = {"memory": limits.bandwidth_gb_s, **limits.cache_gb_s}
            charts.append({"bandwidths": bandwidths, "peaks": limits.peak_gflops, "points": points})
    return charts


def as_html(analysis: Analysis, top: int) -> str:
    """The page, with the `top` largest hot spots."""
    import jinja2

    def part(name: str) -> str:
        return files(__package__).joinpath("page", name).read_text(encoding="utf-8")

    colours, costs = _colours(analysis), analysis.costs
    listed = [row for row in analysis.ranking if row.function.listing]
    data = {
        "total": analysis.total,
        "unit": costs.unit,
        **_flames(analysis, colours),
        "rooflines": _rooflines(analysis, colours),
        "generated": [row.function.listing.generated for row in listed if row.function.listing],
    }
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(part("page.html"))
    return template.render(
        analysis=analysis,
        sections=sections,
        top=top,
        colours=colours,
        listed=listed,
        findings=findings(analysis),
        data=data,
        style=part("page.css"),
        script="\n".join(map(part, ("flames.js", "roofline.js", "source.js"))),
    )
