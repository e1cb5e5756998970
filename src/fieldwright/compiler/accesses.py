"""What a kernel's loads and stores imply: races, its traffic, and what it overwrites."""

import itertools
import math
from collections import defaultdict
from typing import Any

import numpy as np

from fieldwright.compiler.handles.base import Place
from fieldwright.compiler.walk import Walk
from fieldwright.geometry.directions import Direction
from fieldwright.geometry.domains import LinkDomain
from fieldwright.geometry.site import GridSite
from fieldwright.ir.graph import NUMPY_TYPES, Graph, Memory, Node, all_nodes, kernel_error
from fieldwright.ir.values import Value


def check_races(graph: Graph, walk: Walk) -> None:
    """Refuse a kernel whose result would depend on the order in which its points are done."""
    accesses = [
        node
        for node in all_nodes(graph.root)
        if node.op in ("load", "store", "sum") and node.access.place is not None
    ]
    # What tells apart the points that share a site.
    spread = {
        f"batch axis {axis!r}": walk.members[axis]
        for axis, size in walk.used_batch.items()
        if size > 1
    }
    if walk.index is not None:
        spread["direction" if isinstance(walk.domain, LinkDomain) else "index"] = walk.index.index
    for node in accesses:
        name = node.access.memory.name
        if node.access.memory.summed and node.op != "sum":
            raise kernel_error(
                f"`{name}` is a sum that is not complete until the kernel ends", node.location
            )
        if node.op != "store":
            continue
        written = node.access.place
        for what, variable in spread.items():
            if not any(key.index is variable for key in written.keys):
                message = f"all points along the {what} write the same element of `{name}`"
                raise kernel_error(message, node.location)
        for other in accesses:
            is_same_array = other.access.memory is node.access.memory
            if is_same_array and not _safe(written, other.access.place, spread, walk):
                raise kernel_error(
                    f"race: this uses an element of `{name}` that another site, direction or batch "
                    f"member may be writing (line {node.location[1]}); write to a second field, or "
                    "update one parity or one direction at a time",
                    other.location,
                )


def _is_constant(key: Direction) -> bool:
    return not isinstance(key.index, Value) or not key.index.depends


def _safe(written: Place, used: Place, spread: dict[str, Any], walk: Walk) -> bool:
    pairs = list(zip(written.keys, used.keys, strict=True))
    if any(_is_constant(w) and w._differs_from(u) for w, u in pairs):
        return True
    if used.site is not None and not used.site._is_own:
        if used.site._outside_within is not None:
            return True
        # Even and odd sites exist only on even extents, where they do alternate.
        return walk.domain.parity is not None and used.site._parity_change == 1
    return all(u.index is w.index for w, u in pairs if any(w.index is v for v in spread.values()))


def compulsory_bytes(graph: Graph, walk: Walk) -> int:
    """The traffic if each number that is needed is read once and each result is written once."""
    touched: defaultdict[tuple[Any, ...], set[Any]] = defaultdict(set)
    # For each load and store, which numbers of the element it moves.
    moved: defaultdict[Node, list[int]] = defaultdict(list)
    for node in all_nodes(graph.root):
        if node.op == "part" and node.args[0].op == "load":
            moved[node.args[0]].append(node.attr)
        elif node.op == "store":
            moved[node] += range(node.access.memory.size)
    for node, numbers in moved.items():
        if node.access.memory.kind == "field":
            place, values = node.access.place, list(_index_values(node.access.place))
            for number, sites in itertools.product(numbers, _site_sets(place, walk)):
                touched[place.handle, node.op, number, sites].update(values)
    return sum(
        np.dtype(NUMPY_TYPES[handle._memory.dtype]).itemsize
        * count
        * min(len(values), math.prod(handle.indices) * math.prod(handle.batch.values()))
        for (handle, _, _, (_, count)), values in touched.items()
    )


def _site_sets(place: Place, walk: Walk) -> list[tuple[Any, int]]:
    """Labels and sizes of disjoint sets of sites that the access sweeps."""
    assert place.site is not None
    change, domain = place.site._parity_change, walk.domain
    if change is None:
        whole = place.handle.domain._sites_per_rank  # type: ignore[attr-defined]
        is_on_grid = isinstance(place.site, GridSite)
        return [(0, min(whole, domain._sites_per_rank) if is_on_grid else whole)]
    return [(0 if domain.parity is None else change, domain._sites_per_rank)]


def _index_values(place: Place) -> Any:
    """An index that is fixed for the launch counts once, and any other over its whole range."""
    sizes = (*place.handle.indices, *place.handle.batch.values())
    pairs = zip(place.keys, sizes, strict=True)
    return itertools.product(*([key._key] if _is_constant(key) else range(n) for key, n in pairs))


def writes_every_element(graph: Graph, walk: Walk, memory: Memory) -> bool:
    """Whether the kernel is sure to write all indices and members at each site of its domain."""
    if memory.summed:
        return True
    stores = (node.access for node in graph.root.nodes if node.op == "store")
    places = [access.place for access in stores if access.memory is memory and access.place]
    own, written = set(map(id, walk.own_indices)), set[tuple[int, ...]]()
    for keys in (place.keys for place in places):
        # Each of the point's own indices takes all its values, and a constant takes one.
        running = {id(key.index) for key in keys} & own
        if len(running) + sum(isinstance(key.index, int) for key in keys) == len(keys):
            values = (range(k._ndim) if id(k.index) in running else [k.index] for k in keys)
            written.update(itertools.product(*values))
    if not places:
        return False
    handle = places[0].handle
    return len(written) == math.prod((*handle.indices, *handle.batch.values()))
