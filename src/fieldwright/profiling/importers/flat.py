"""Profiles without stacks: gprof's flat profile, and the counters of LLVM."""

import re

from fieldwright.profiling.costs import ROOT, Costs, Function
from fieldwright.profiling.importers.lines import Lines

_GPROF_HEADER = re.compile(r"\s*time\s+seconds\s+seconds\s+calls\s")
_NUMBER = r"\d{1,12}[.,]\d+"
_GPROF_ROW = re.compile(
    rf"\s*({_NUMBER})\s+{_NUMBER}\s+({_NUMBER})\s+(?:(\d{{1,19}})\s+{_NUMBER}\s+{_NUMBER}\s+)?"
    r"([^\d\s].*)"
)
_LLVM_LINE = re.compile(r"(Function count|Block counts): \[?((?:\d{1,20}(?:, ?\d{1,20})*)?)\]?")


def gprof(lines: Lines) -> Costs | None:
    """Read gprof's flat profile, or return None if the file is not one."""
    header = next((k for k, line in enumerate(lines.head) if _GPROF_HEADER.match(line)), None)
    if header is None:
        return None
    builder, percent, rows = lines.builder("gprof", "seconds"), 0.0, 0
    for line in lines.starting_at(header + 1):
        if re.match(r"\s*(%\s+the percentage|Call graph|Index by)", line):
            break
        if line.strip():
            if not (match := _GPROF_ROW.match(line)):
                raise lines.bad_line("a row of gprof's flat profile")
            share, seconds = (float(text.replace(",", ".")) for text in match.group(1, 2))
            function = Function(match[4].rstrip(), calls=int(match[3]) if match[3] else None)
            builder.frame(ROOT, builder.merge(function), seconds)
            percent, rows = percent + share, rows + 1
    lines.check_last_line()
    if 0 < percent < 99.5 - 0.005 * rows:
        raise lines.error(f"the file is cut off: its rows have only {percent:.1f}% of the time")
    builder.costs.notes.append("gprof does not see the time spent in shared libraries.")
    return builder.costs


def llvm(lines: Lines) -> Costs | None:
    """Read the output of `llvm-profdata show`, or return None if the file is not that."""
    start = next((k for k, line in enumerate(lines.head) if line.strip() == "Counters:"), None)
    if start is None:
        if any(line.startswith("Total functions:") for line in lines.head):
            raise lines.error(
                "it lists no functions; give llvm-profdata --all-functions --counts", 1
            )
        return None
    builder, function, has_blocks = lines.builder("llvm-profdata", "counts"), None, False
    for line in lines.starting_at(start + 1):
        if line.startswith(("Functions shown:", "Total functions:")):
            break
        if line.lstrip().startswith(("Function count", "Block counts")) and function is not None:
            if not (match := _LLVM_LINE.fullmatch(line.strip())):
                raise lines.bad_line("a line of whole counts")
            counts = [int(count) for count in re.findall(r"\d{1,20}", match[2])]
            if match[1] == "Function count":
                builder.costs.functions[function].calls = sum(counts)
            has_blocks |= match[1] == "Block counts"
            builder.frame(ROOT, function, sum(counts))
        elif name := re.fullmatch(r"(\S+):", line.strip()):
            function = builder.function(name[1])
    else:
        raise lines.error("the file is cut off: llvm-profdata ends with the total of functions")
    if not has_blocks:
        raise lines.error("it has no block counts; give llvm-profdata show the option --counts")
    builder.costs.notes.append(
        "This profile holds counts, not time: how often the blocks of each function ran. "
        "Calls into libraries, such as cos, are not seen."
    )
    return builder.costs
