"""The hotspots and top-down reports of VTune, as CSV."""

import re

from fieldwright.profiling.costs import ROOT, Costs
from fieldwright.profiling.importers.lines import Lines
from fieldwright.profiling.importers.sheets import Numbers, find_sheet, scale_of

_BOTTOM_UP = "function / call stack"
_NAMES = ("function stack", "function", _BOTTOM_UP, "source function")
_TIMES = ("cpu time:self", "cpu time: self", "cpu time")
#: The command line writes bare seconds, and the window adds a unit.
_WITH_UNIT = re.compile(r"(.*?)([mnuµμ]?s(?:ec)?)?", re.DOTALL)


def _columns(header: list[str]) -> tuple[int, int] | None:
    """The indices of the columns with the name and the time, if the header has both."""
    name, time = ([header.index(key) for key in keys if key in header] for keys in (_NAMES, _TIMES))
    return (name[0], time[0]) if name and time else None


def vtune(lines: Lines) -> Costs | None:
    """Read either report, or return None if the file is neither."""
    sheet = find_sheet(lines, "cpu time", _columns)
    if not sheet or not (columns := _columns(sheet.header)):
        return None
    name_column, time_column = (sheet.header[column] for column in columns)
    is_tree = name_column == "function stack"
    if is_tree and "function" in sheet.header:
        raise lines.error("this is VTune's report of call stacks; give `top-down`", sheet.start + 1)
    builder, numbers, frames = lines.builder("VTune", "seconds"), Numbers(sheet), []
    path = [(-1, ROOT)]  # The indent and the frame of each caller.
    for row in sheet.rows():
        name, time = (row[column].strip() for column in columns)
        # VTune indents before a quote, and a spreadsheet within it.
        start = re.match(r' *"? *', lines.last)
        indent = start[0].count(" ") if start else 0
        if name_column == _BOTTOM_UP and (indent or name.startswith(("↖", "←"))):
            continue  # A caller, which repeats a part of the time above it.
        if not is_tree and name.lower() == "total":
            continue  # A sum that was added in a spreadsheet.
        if not name:
            raise lines.error(f"`{name_column}` is empty")
        while len(path) > 1 and (not is_tree or path[-1][0] >= indent):
            path.pop()
        path.append((indent, builder.frame(path[-1][1], builder.function(name))))
        match = _WITH_UNIT.fullmatch(time)
        assert match
        cell = numbers.collect(match[1], time_column, scale_of(match[2] or "s", lines))
        frames.append((path[-1][1], cell))
    costs = builder.costs
    for frame, cell in frames:
        costs.own_costs[frame] += numbers.value(cell)
    if is_tree and time_column == "cpu time" and len(frames) > 1 and costs.own_costs[0]:
        raise lines.error(
            "`cpu time` includes the callees; give the column `CPU Time:Self`", sheet.start + 1
        )
    return costs
