"""The kernel summary of Nsight Systems, `cuda_gpu_kern_sum`, as CSV or in columns."""

import re
from collections.abc import Iterator
from itertools import takewhile

from fieldwright.profiling.costs import ROOT, Costs, Function
from fieldwright.profiling.importers.lines import Lines
from fieldwright.profiling.importers.sheets import Numbers, Sheet, find_sheet, seconds_in

_TOTAL = re.compile(r"total time ?\((\w+)\)")
_NEXT_REPORT = re.compile(r"\W*Processing \[|\s*\*\* |SKIPPED|\[\d+/\d+\]")


def _is_header(header: list[str]) -> bool:
    return {"instances", "name"} <= set(header) and any(map(_TOTAL.fullmatch, header))


def _in_columns(lines: Lines) -> Sheet | None:
    for index, line in enumerate(lines.head):
        if "Instances" in line and _is_header(header := re.split(r"\s{2,}", line.strip().lower())):
            return Sheet(lines, index, ",", header)
    return None


def _aligned_rows(sheet: Sheet) -> Iterator[list[str]]:
    """Yield the rows of a table in columns, from the rule below its header to an empty line."""
    for line in takewhile(str.strip, sheet.lines.starting_at(sheet.start + 2)):
        row = re.split(r"\s{2,}", line.strip(), maxsplit=len(sheet.header) - 1)
        if len(row) < len(sheet.header):
            raise sheet.lines.bad_line(f"a row of {len(sheet.header)} columns")
        yield row
    sheet.lines.check_last_line()


def nsight_systems(lines: Lines) -> Costs | None:
    """Read the kernel summary, or return None if the file has none."""
    if sheet := find_sheet(lines, "instances", _is_header):
        text = lines.starting_at(sheet.start + 1)
        rows = sheet.rows(takewhile(lambda line: not _NEXT_REPORT.match(line), text))
    elif sheet := _in_columns(lines):
        rows = _aligned_rows(sheet)
    else:
        return None
    total = next(filter(None, map(_TOTAL.fullmatch, sheet.header)))
    percent = next((name for name in sheet.header if name.replace(" ", "") == "time(%)"), None)
    numbers, kernels, shares = Numbers(sheet), [], []
    for cells in rows:
        row = dict(zip(sheet.header, cells, strict=False))
        if not row["name"].strip():
            raise lines.error("`name` is empty")
        time = numbers.collect(row[total[0]], total[0], seconds_in(total[1], lines))
        kernels.append((row["name"].strip(), numbers.collect(row["instances"], "instances"), time))
        if percent:
            shares.append(numbers.collect(row[percent].rstrip("% "), percent))
    builder = lines.builder("Nsight Systems", "seconds")
    for name, calls, time in kernels:
        function = Function(name, "kernel", round(numbers.value(calls)))
        builder.frame(ROOT, builder.merge(function), numbers.value(time))
    present = sum(map(numbers.value, shares))
    if 0 < present < 99.9 - 0.1 * len(shares):
        builder.costs.notes.append(
            f"The file is cut off or filtered: its rows had {present:.0f}% of the kernels' time. "
            "Shares are of these rows."
        )
    return builder.costs
