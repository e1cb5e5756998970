"""The raw and the details page of Nsight Compute, as CSV."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator

from fieldwright.profiling.costs import ROOT, Ceilings, Costs, Function
from fieldwright.profiling.importers.lines import Lines
from fieldwright.profiling.importers.sheets import (
    Cell,
    Numbers,
    Sheet,
    find_sheet,
    scale_of,
    seconds_in,
)

_TIME, _TRAFFIC = "gpu__time_duration.sum", "dram__bytes.sum.per_second"
#: The labels of the details page.
_LABELS = {
    "duration": _TIME,
    "memory throughput": _TRAFFIC,
    "registers per thread": "launch__registers_per_thread",
    "waves per sm": "launch__waves_per_multiprocessor",
}
_WANTED = re.compile(
    r"gpu__time_duration\.sum|launch__(registers_per_thread|waves_per_multiprocessor)"
    r"|dram__bytes(_read|_write)?\.sum|dram__bytes\.sum\.(per_second|peak_sustained)"
    r"|(dram|sm|smsp)__cycles_elapsed\.avg(\.per_second)?"
    r"|smsp__sass_inst_executed_op_local_(ld|st)\.sum"
    r"|sm(sp)?__sass_thread_inst_executed_op_[df](add|mul|fma)_pred_on\.sum"
    r"(\.per_cycle_elapsed|\.peak_sustained)?"
)
MAX_LAUNCHES = 500_000
_ABSENT = ("", "n/a", "no data", "nan")
_Metrics = dict[str, float]
#: A launch, its kernel, a metric, its unit and its value. The metric is empty if it is not wanted.
_Reading = tuple[str, str, str, str, str]


def _raw(sheet: Sheet, environment: dict[str, str]) -> Iterator[_Reading]:
    """Read the raw page, where a row holds a launch, and the first row the units."""
    wanted = [k for k, metric in enumerate(sheet.header) if _WANTED.fullmatch(metric)]
    name, units = sheet.header.index("kernel name"), None
    for row in sheet.rows():
        if not row[name].strip():
            if row[sheet.header.index("id")].strip():
                raise sheet.lines.error("`kernel name` is empty")
            units = row
            continue
        if units is None:
            raise sheet.lines.error("the row of units is missing below the header")
        if "device__attribute_display_name" in sheet.header and not environment:
            environment["device"] = row[sheet.header.index("device__attribute_display_name")]
        yield str(sheet.lines.number), row[name], "", "", ""
        for k in wanted:
            yield str(sheet.lines.number), row[name], sheet.header[k], units[k], row[k]


def _details(sheet: Sheet) -> Iterator[_Reading]:
    """Read the details page, where a row holds one metric, or a rule with columns of its own."""
    keys = "id", "kernel name", "metric name", "metric unit", "metric value"
    columns = [sheet.header.index(key) for key in keys]
    for row in sheet.rows(least=1):
        if len(row) <= max(columns):
            if sheet.lines.last.endswith("\n"):
                continue  # Some sections print sentences and small tables among the rows.
            raise sheet.lines.bad_line("a whole row")
        launch, name, metric, unit, value = (row[k].strip() for k in columns)
        metric = _LABELS.get(metric.lower(), metric)
        is_wanted = _WANTED.fullmatch(metric) and unit != "%"
        if name:
            yield launch, name, metric if is_wanted else "", unit, value
        elif is_wanted:
            raise sheet.lines.error("`kernel name` is empty")


def _total(metrics: _Metrics, *names: str) -> float | None:
    found = [metrics[name] for name in names if name in metrics]
    return sum(found) if found else None


def _known(value: float | None) -> float | None:
    """None for NaN, which stands for an empty cell and spreads to all that is computed from it."""
    return None if value is None or math.isnan(value) else value


def _flops(metrics: _Metrics, letter: str) -> float | None:
    """The operations of a launch in one precision, whose letter is "d" or "f"."""
    counts = []
    for operation, flops in ("add", 1), ("mul", 1), ("fma", 2):
        stem = f"__sass_thread_inst_executed_op_{letter}{operation}_pred_on.sum"
        rate, cycles = metrics.get(f"smsp{stem}.per_cycle_elapsed"), "smsp__cycles_elapsed.avg"
        elapsed = metrics.get(
            cycles, metrics.get(f"{cycles}.per_second", 0) * metrics.get(_TIME, 0)
        )
        derived = rate * elapsed if rate is not None and elapsed else None
        if (count := metrics.get(f"smsp{stem}", metrics.get(f"sm{stem}", derived))) is not None:
            counts.append(flops * count)
    return sum(counts) if counts else None


def _launch(name: str, metrics: _Metrics) -> Function:
    """One launch of a kernel, with whatever its metrics tell."""
    double, single = _flops(metrics, "d"), _flops(metrics, "f")
    traffic = metrics.get("dram__bytes.sum")
    if traffic is None:
        traffic = _total(metrics, "dram__bytes_read.sum", "dram__bytes_write.sum")
    if traffic is None and _TRAFFIC in metrics and _TIME in metrics:
        traffic = metrics[_TRAFFIC] * metrics[_TIME]
    registers = _known(metrics.get("launch__registers_per_thread"))
    local = (f"smsp__sass_inst_executed_op_local_{way}.sum" for way in ("ld", "st"))
    return Function(
        name.strip(),
        "kernel",
        calls=1,
        precision="single" if (single or 0) > (double or 0) else "double",
        flops=None if double is None and single is None else _known((double or 0) + (single or 0)),
        bytes=_known(traffic),
        registers=None if registers is None else round(registers),
        local_accesses=_known(_total(metrics, *local)),
        waves=_known(metrics.get("launch__waves_per_multiprocessor")),
    )


def _ceilings(launches: list[_Metrics], device: str) -> list[Ceilings]:
    """The device's own limits for one cycle, at the median of the clocks that it ran at."""

    def peak(each_cycle: str, unit: str) -> float:
        clock = f"{unit}__cycles_elapsed.avg.per_second"
        rates = [m[each_cycle] * m[clock] for m in launches if each_cycle in m and clock in m]
        return statistics.median(list(filter(_known, rates)) or [0]) / 1e9

    flops = {
        precision: 2
        * peak(f"sm__sass_thread_inst_executed_op_{x}fma_pred_on.sum.peak_sustained", "sm")
        for precision, x in (("double", "d"), ("single", "f"))
    }
    flops = {precision: rate for precision, rate in flops.items() if rate}
    bandwidth = peak("dram__bytes.sum.peak_sustained", "dram")
    return [Ceilings(device, bandwidth, flops)] if bandwidth and flops else []


def nsight_compute(lines: Lines) -> Costs | None:
    """Read either page, or return None if the file is neither."""
    sheet = find_sheet(lines, "kernel name", lambda header: {"id", "kernel name"} <= set(header))
    if not sheet:
        return None
    numbers, environment = Numbers(sheet), dict[str, str]()
    cells: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    empty: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    has_details = {"metric name", "metric unit", "metric value"} <= set(sheet.header)
    first_lines: dict[tuple[str, str], int] = {}
    for launch, name, metric, unit, text in (
        _details(sheet) if has_details else _raw(sheet, environment)
    ):
        own = cells[launch, name]
        first_lines.setdefault((launch, name), lines.number)
        if len(cells) > MAX_LAUNCHES:
            raise lines.error(f"a profile has at most {MAX_LAUNCHES:,} launches")
        if metric and text.strip().lower() not in _ABSENT:
            scale = seconds_in(unit, lines) if metric == _TIME else scale_of(unit, lines)
            own[metric] = numbers.collect(text, metric, scale)
        elif metric:
            empty[launch, name].add(metric)
    measured = {metric for own in cells.values() for metric in own}
    launches = [
        dict.fromkeys(empty[key] & measured, math.nan)
        | {metric: numbers.value(cell) for metric, cell in own.items()}
        for key, own in cells.items()
    ]
    functions = [_launch(name, metrics) for (_, name), metrics in zip(cells, launches, strict=True)]

    if _TIME in measured:
        unit, amounts = "seconds", [_known(metrics.get(_TIME)) for metrics in launches]
    elif any(function.bytes for function in functions):
        unit, amounts = "bytes", [function.bytes for function in functions]
    else:
        unit, amounts = "launches", [1] * len(functions)
    builder = lines.builder("Nsight Compute", unit)
    costs = builder.costs
    costs.environment = environment
    costs.ceilings = _ceilings(launches, environment.get("device", "the GPU"))
    for function, cost, line in zip(functions, amounts, first_lines.values(), strict=True):
        if cost is None:
            lacking = "time" if unit == "seconds" else unit
            raise lines.error(
                f"this launch of {function.symbol:.80} has no {lacking}, as the others do; "
                "profile it again, or remove it",
                line,
            )
        function.device = 0 if costs.ceilings else None
        builder.frame(ROOT, builder.merge(function), cost)
    if unit != "seconds":
        costs.notes.append(f"This profile holds counts of {unit}, not time.")
    if costs.ceilings:
        costs.notes.append("Bytes are those measured at the DRAM. The ceilings are nominal.")
    return costs
