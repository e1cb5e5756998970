"""A profile as plain text."""

from collections.abc import Iterator, Sequence
from typing import Any


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Names on the left, and figures aligned on the right. Nothing is ever cut or wrapped."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (header, *rows)
    )


def duration(seconds: float) -> str:
    units = (1, "s"), (1e3, "ms"), (1e6, "us"), (1e9, "ns")
    scale, unit = next((pair for pair in units if seconds * pair[0] >= 1), units[-1])
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"


def _region_rows(region: dict[str, Any], total: float, depth: int) -> Iterator[list[str]]:
    share = region["seconds"] / total if total else 0.0
    yield [
        "  " * depth + region["name"],
        str(region["calls"]),
        duration(region["seconds"]),
        f"{share:.1%}",
    ]
    for inner in sorted(region["regions"], key=lambda inner: -inner["seconds"]):
        yield from _region_rows(inner, total, depth + 1)


def _kernel_row(kernel: dict[str, Any], on_gpu: bool) -> list[str]:
    resources = [
        "-" if kernel[key] is None else str(kernel[key]) for key in ("registers", "local_bytes")
    ]
    return [
        kernel["name"] + (" (single)" if kernel["precision"] == "single" else ""),
        str(kernel["calls"]),
        duration(kernel["seconds"]),
        f"{kernel['share']:.1%}",
        f"{kernel['gflops']:.1f}",
        f"{kernel['gb_s']:.1f}",
        f"{kernel['intensity']:.2f}",
        f"{kernel['roofline_fraction']:.0%}",
        *resources * on_gpu,
    ]


def _ranks_table(ranks: Sequence[dict[str, Any]]) -> str:
    rows = []
    for label in ("Kernel", "Packing", "Waiting"):
        times = [rank[f"{label.lower()}_seconds"] for rank in ranks]
        least, mean, most = min(times), sum(times) / len(times), max(times)
        excess = f"{most / mean - 1 if mean else 0:.0%}"
        rows.append(
            [f"{label} time", *map(duration, (least, mean, most)), str(times.index(most)), excess]
        )
    header = [f"{len(ranks)} ranks", "Least", "Mean", "Most", "On rank", "Imbalance"]
    sent = f"Rank 0 sent {ranks[0]['messages']:,} messages, {ranks[0]['bytes_sent'] / 1e6:,.1f} MB"
    return f"{text_table(header, rows)}\n{sent}"


def profile_table(profile: dict[str, Any]) -> str:
    regions = list(_region_rows(profile["root"], profile["root"]["seconds"], 0))
    on_gpu = any(kernel["registers"] is not None for kernel in profile["kernels"])
    header = ["Kernel", "Calls", "Time", "Share", "GFlop/s", "GB/s", "Flop/B", "Roofline"]
    header += ["Registers", "Local B"] * on_gpu
    rooflines = [
        f"Roofline of {b['name']} ({b['device']}): {b['bandwidth_gb_s']:.1f} GB/s, "
        f"{b['peak_gflops']['double']:.0f} GFlop/s in double precision"
        for b in profile["backends"]
    ]
    return "\n\n".join(
        [
            text_table(["Region", "Calls", "Time", "Share"], regions),
            text_table(header, [_kernel_row(kernel, on_gpu) for kernel in profile["kernels"]]),
            *([_ranks_table(profile["ranks"])] if "ranks" in profile else []),
            *rooflines,
        ]
    )
