"""Arrays that are made while a sequence is recorded. Each replay must find them zero again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fieldwright.compiler.handles.places import nested_loops
from fieldwright.geometry.domains import ONCE
from fieldwright.launch.binding import Binding
from fieldwright.launch.kernel import Kernel
from fieldwright.storage.array import DeviceArray
from fieldwright.storage.field_array import FieldArray


@Kernel
def clear_scratch(x: Any, array: Any, is_field: bool) -> None:
    def clear(*indices: Any) -> None:
        array[(*indices, x) if is_field else indices] = 0

    nested_loops(array.indices, clear)


def clearing(array: DeviceArray, later_steps: Sequence[Any]) -> Binding | None:
    """The kernel that zeroes a new array, if it is scratch and the later steps need that."""
    is_field = isinstance(array, FieldArray)
    sites = array.domain.sites if isinstance(array, FieldArray) else ONCE
    # A host step may do anything with a field, and is listed without a use.
    uses: list[tuple[Any, DeviceArray, Any]] = []
    for step in later_steps:
        if isinstance(step, Binding):
            uses += [(step, view, use) for view, use in step.uses if view.whole is array.whole]
        elif is_field:
            uses.append((step, array, None))
    if not any(use is None or use.is_changed for _, _, use in uses):
        return None
    step, view, use = uses[0]
    is_overwritten = use and use.is_covered and not use.is_read and not view.picked
    if is_overwritten and (not is_field or step.domain.sites == sites):
        return None
    array.device.catch_up()
    with array.device.opened(array.numbers, False) as numbers:
        if numbers.any():  # The program has filled it, so it is state and no scratch.
            return None
    return clear_scratch._binding(sites, array, is_field)
