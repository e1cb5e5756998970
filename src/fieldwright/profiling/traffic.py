"""The traffic that Nsight Compute measured, beside the bytes that we counted."""

from collections import defaultdict

from fieldwright.backends.cfamily import identifier
from fieldwright.errors import FieldwrightError
from fieldwright.profiling.analysis import grouped
from fieldwright.profiling.costs import Costs


def with_measured_traffic(own: Costs, measured: Costs) -> Costs:
    """Add the measured traffic to the profile of a run, and return that.

    Nsight Compute may have seen only some launches of a kernel, so their mean stands for all.
    """
    if not own.is_own:
        raise FieldwrightError(f"{own.title} is not the profile of a Fieldwright run")
    if measured.is_own or not any(function.bytes for function in measured.functions):
        raise FieldwrightError(
            f"{measured.title} holds no DRAM traffic from Nsight Compute; record it with "
            "--metrics dram__bytes_read.sum,dram__bytes_write.sum"
        )
    namesakes, matched = defaultdict(list), 0
    for function in own.functions:
        if function.kind == "kernel":
            namesakes[identifier(function.symbol.partition(" (")[0])].append(function)
    for seen in grouped(measured).functions:
        kernels = namesakes.get(seen.symbol, [])
        if len(kernels) > 1:
            own.notes.append(f"Nsight Compute cannot tell the kernels named {seen.symbol} apart.")
        elif kernels and seen.bytes is not None and seen.calls:
            kernels[0].measured_bytes = seen.bytes / seen.calls * (kernels[0].calls or 0)
            matched += 1
    if not matched:
        raise FieldwrightError(f"no kernel of {measured.title} is one of {own.title}")
    own.notes.append(f"Measured traffic is that of a mean launch in {measured.title}.")
    return own
