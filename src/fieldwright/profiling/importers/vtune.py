"""The hotspots and top-down reports of VTune, as CSV."""

import re

from fieldwright.profiling.costs import ROOT, Costs
from fieldwright.profiling.importers.lines import Lines
from fieldwright.profiling.importers.sheets import Numbers, find_sheet

_NAMES = ("function stack", "function", "function / call stack", "source function")
_TIMES = ("cpu time:self", "cpu time: self", "cpu time")


def _columns(header: list[str]) -> tuple[int, int] | None:
    name, time = ([header.index(key) for key in keys if key in header] for keys in (_NAMES, _TIMES))
    return (name[0], time[0]) if name and time else None


def vtune(lines: Lines) -> Costs | None:
    sheet = find_sheet(lines, "cpu time", _columns)
    if not sheet or not (columns := _columns(sheet.header)):
        return None
    is_tree = "function stack" in sheet.header
    builder, numbers, frames = lines.builder("VTune", "seconds"), Numbers(sheet), []
    path = [(-1, ROOT)]  # The indent and the frame of each caller.
    for row in sheet.rows():
        name, time = (row[column] for column in columns)
        if not is_tree and name.strip().lower() == "total":
            continue  # A sum that was added in a spreadsheet.
        # VTune indents before a quote, and a spreadsheet within it.
        start = re.match(r' *"? *', lines.last)
        indent = start[0].count(" ") if start and is_tree else 0
        while path[-1][0] >= indent:
            path.pop()
        path.append((indent, builder.frame(path[-1][1], builder.function(name.strip()))))
        text = time.strip().removesuffix("s") or "0"
        frames.append((path[-1][1], numbers.collect(text, sheet.header[columns[1]])))
    for frame, cell in frames:
        builder.costs.own_costs[frame] += numbers.value(cell)
    return builder.costs
