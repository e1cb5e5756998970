"""The kernels that carry slopes from what one kernel wrote to what it read.

A read of f at x + s contributes to the slope of f there. The adjoint turns that round: each site y
works out the contribution of x = y - s, from only as much of the formula as that one needs. So it
writes its own site alone, and needs neither atomics nor a field for each read.

A GPU has no cache that could absorb one write for each contribution. There, each link of a link
field has a thread, which picks out its own contributions and adds them up in registers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, reduce
from typing import Any

from fieldwright.compiler.description import DERIVED_FROM
from fieldwright.compiler.handles.base import Place
from fieldwright.compiler.handles.places import for_each, for_each_place, read, write
from fieldwright.compiler.store import request_key
from fieldwright.compiler.trace import Trace
from fieldwright.fields.decorator import kernel
from fieldwright.geometry.directions import Direction
from fieldwright.geometry.domains import Domain, Grid
from fieldwright.geometry.schedule import Schedule
from fieldwright.geometry.site import Site
from fieldwright.ir.checks import Mode
from fieldwright.ir.derivative import LOCAL_ARRAYS, Sweep, addends, written_values
from fieldwright.ir.flow import Flow, closure, inputs
from fieldwright.ir.graph import FLOATS, LANE, Memory, Node, kernel_error, walk
from fieldwright.ir.memory import Local, accumulate
from fieldwright.ir.replay import Frame
from fieldwright.ir.values import Scalar, parameter, select
from fieldwright.launch.binding import Binding
from fieldwright.launch.kernel import Kernel
from fieldwright.launch.timing import compiling

_Path = tuple[tuple[Node, Scalar], ...]


def adjoint_of(binding: Binding) -> Adjoint:
    """That of a bound kernel. It needs the graph, so the formula is traced again."""
    request = binding.variants.request(binding.domain, binding.arguments)
    mode = Mode.WIDE if request.mode is Mode.GUARDED else None
    key, known = (binding.domain, mode), binding.variants.adjoints
    if key not in known:
        plain = replace(request, schedule=Schedule(), mode=mode)
        with compiling(binding.device):
            known[key] = Adjoint(Trace(plain, True), request_key(plain, binding.variants.options))
    return known[key]  # type: ignore[no-any-return]


class Adjoint:
    """What one traced kernel reads and writes, and the kernels of its derivative.

    They take `(arrays, numbers, seeds, target, fresh)`: the kernel's own arguments, the slopes of
    what it wrote (None where there are none), the slopes to add to, and 1 to zero those first.
    """

    def __init__(self, trace: Trace, key: str | None) -> None:
        self.trace, self.flow, self._key = trace, Flow(trace.graph), key
        self.loads: defaultdict[Memory, list[Node]] = defaultdict(list)
        self.effects: defaultdict[Memory, list[Node]] = defaultdict(list)
        for node in walk(trace.graph.root):
            if node.op in ("load", "store", "sum"):
                (self.loads if node.op == "load" else self.effects)[node.attr.memory].append(node)
        #: What the kernel only adds to. Its slopes are the same before and after.
        self.increased = {m for m in self.effects if self._only_increases(m)}
        self.gathers = cache(self._gathers)
        self.erasure = cache(self._erasure)

    def _only_increases(self, memory: Memory) -> bool:
        added = []
        for effect in self.effects[memory]:
            for k, value in enumerate(written_values(effect)):
                added += [
                    part
                    for part in [value, *addends(value)]
                    if part.op == "part" and part.attr == k and _same_element(part.args[0], effect)
                    if len(self.flow.users[part]) == len(self.flow.users[value]) == 1
                ][:1]
        parts = sum(len(self.flow.outputs[node]) for node in self.loads[memory])
        return len(added) == parts == memory.size * len(self.effects[memory])

    def _gathers(self, seeded: frozenset[Memory], target: Memory) -> list[tuple[Domain, Kernel]]:
        """A kernel for each set of sites that the reads of `target` reach."""
        effects = [effect for m in self.trace.memories if m in seeded for effect in self.effects[m]]
        needed = closure(effects, inputs)
        self._check([node for node in walk(self.trace.graph.root) if node in needed])
        if target in self.increased:
            return []
        by_domain: defaultdict[Domain, list[Node]] = defaultdict(list)
        for node in (node for node in self.loads[target] if node in needed):
            if target.dtype not in FLOATS:
                raise kernel_error(
                    f"`{target.name}` is in half precision, which has no derivative", node.location
                )
            by_domain[self._reach(node)].append(node)
        return [self._gather(domain, loads) for domain, loads in by_domain.items()]

    def _gather(self, domain: Domain, loads: list[Node]) -> tuple[Domain, Kernel]:
        def by_sites(
            y: Site, arrays: Any, numbers: Any, seeds: Any, target: Any, fresh: int
        ) -> None:
            if target._memory.kind == "field":
                for_each([fresh], lambda _: for_each_place(target, y, _zero))
            _Run(self, y, arrays, numbers, seeds, target).gather(loads)

        def by_links(
            y: Site, mu: Direction, arrays: Any, numbers: Any, seeds: Any, target: Any, fresh: int
        ) -> None:
            place, total = Place(target, y, (mu,), ()), Local([[0.0] * target._memory.size])
            _Run(self, y, arrays, numbers, seeds, target).gather(loads, (mu, total))
            for_each([1 - fresh], lambda _: _increase(total, read(place)))
            write(place, total[0])

        name = f"adjoint_{loads[0].attr.memory.name}"
        if not self.trace.device.is_simd and all(_reads_a_link(n.attr.place) for n in loads):
            return domain.links, self._kernel(name, by_links, loads)
        return domain, self._kernel(name, by_sites, loads)

    def _erasure(self, memory: Memory) -> Kernel:
        """Zeroes the slopes of the elements that the kernel overwrote."""

        def erase(y: Site, arrays: Any, numbers: Any, seeds: Any, target: Any, fresh: int) -> None:
            _Run(self, y, arrays, numbers, seeds, target).erase(self.effects[memory])

        return self._kernel("adjoint_erase", erase, self.effects[memory])

    def _kernel(self, suffix: str, formula: Any, accesses: list[Node]) -> Kernel:
        """The formula depends only on the trace, on these of its accesses and on its arguments."""
        formula.__name__ = f"{self.trace.graph.name}_{suffix}"
        formula.location = self.trace.graph.location
        own = formula.__qualname__, self.trace.walk.domain._key, [node.id for node in accesses]
        setattr(formula, DERIVED_FROM, self._key and repr((self._key, own)))
        return kernel(checked=False)(formula)

    def _reach(self, node: Node) -> Domain:
        site, domain = node.attr.place.site, self.trace.walk.domain
        if isinstance(domain.lattice, Grid):
            raise kernel_error("there are no derivatives of kernels over a grid", node.location)
        if any(not loop.args for loop in self.flow.loops[node.block]):
            raise kernel_error(
                f"a derivative needs `{node.attr.memory.name}` to be read before this loop, "
                "whose length differs between points",
                node.location,
            )
        if site is None:
            return domain.sites
        if site._own_member is None or (domain.parity is not None and site._parity_change is None):
            raise _no_way_back(node)
        lattice = domain.lattice
        return (
            lattice.sites
            if domain.parity is None
            else lattice._checkerboard(domain.parity ^ site._parity_change)
        )

    def _check(self, needed: list[Node]) -> None:
        """The derivative sees memory only as it was before the kernel, and as it is after."""
        for node in (node for node in needed if node.op in ("load", "store")):
            memory = node.attr.memory
            if memory.kind == "local":
                raise kernel_error(LOCAL_ARRAYS, node.location)
            if memory not in self.increased and any(
                self._follows(node, s) for s in self.effects[memory]
            ):
                raise kernel_error(
                    f"a derivative cannot follow an element of `{memory.name}` that is used again "
                    "after being written; keep its value in a variable and write it once",
                    node.location,
                )

    def _follows(self, access: Node, written: Node) -> bool:
        """Whether `access` may meet an element that the store has written earlier."""
        mine, theirs = access.attr.place, written.attr.place
        pairs = list(zip(mine.keys, theirs.keys, strict=True))
        elsewhere = mine.site is not None and not mine.site._is_own  # Else it would be a race.
        if elsewhere or any(isinstance(a.index, int) and a._differs_from(b) for a, b in pairs):
            return False
        counters = {a._given for a, b in pairs if a._given is b._given}
        shared = set(self.flow.loops[access.block]) & set(self.flow.loops[written.block])
        return written.id < access.id or any(loop.attr.index not in counters for loop in shared)


def _same_element(source: Node, effect: Node) -> bool:
    return (
        source.op == "load"
        and source.attr.memory is effect.attr.memory
        and source.args[0] is effect.args[0]
    )


def _reads_a_link(place: Place) -> bool:
    """In a direction that is the same at all sites."""
    if place.site is None or place.handle.batch or place.handle.indices != (len(place.site.shape),):
        return False
    return not getattr(place.indices[0].index, "depends", 0) & LANE


def _increase(total: Local, numbers: Sequence[Scalar]) -> None:
    total[0] = [old + new for old, new in zip(total[0], numbers, strict=True)]


def _zero(place: Place) -> None:
    write(place, [0.0] * place.handle._memory.size)


def _no_way_back(node: Node) -> Exception:
    return kernel_error(
        "a derivative must know which sites read a given one, so this read needs an offset from "
        "the kernel's own site that is the same everywhere, and of known parity on half a lattice",
        node.location,
    )


class _Run:
    """The formula of an adjoint kernel, at the site `y`."""

    def __init__(
        self, adjoint: Adjoint, y: Site, arrays: Any, numbers: Any, seeds: Any, target: Any
    ) -> None:
        self._trace, self._flow, self._y, self._target = adjoint.trace, adjoint.flow, y, target
        trace = self._trace
        self._arrays = dict(zip(trace.memories, arrays, strict=True))
        self._seeds = {m: seed for m, seed in zip(trace.memories, seeds, strict=True) if seed}
        self._known: dict[Node, Scalar] = {
            node: parameter(node.attr, node.dtype, value, owner=node.id)
            for node, value in trace.graph.parameters.items()
            if value is not None
        } | dict(zip(trace.numbers, numbers, strict=True))
        if isinstance(trace.graph.active, Node):
            self._known[trace.graph.active] = True

    def gather(self, loads: list[Node], link: tuple[Direction, Local] | None = None) -> None:
        """With a `link`, only what reaches that direction is added, and to that sum."""
        unseeded = {
            n
            for n in walk(self._trace.graph.root)
            if n.op in ("store", "sum") and n.attr.memory not in self._seeds
        }

        def contribute(group: list[Node], known: Any, anywhere: Frame, path: _Path) -> None:
            site = group[0].attr.place.site
            x = _moved(self._y, anywhere, site._steps if site else (), -1)
            varied = self._flow.varied_by(group) - unseeded
            sweep = Sweep(
                self._frame(known, x), self._flow, varied, lambda f, n: self._seed(f, n, x)
            )
            sweep.run(self._trace.graph.root, path, deliver)

        def deliver(frame: Frame, node: Node, slopes: list[Scalar]) -> None:
            return _increase(link[1], slopes) if link else self._deliver(frame, node, slopes)

        def if_own(group: list[Node], known: Any, anywhere: Frame, path: _Path) -> None:
            for node in group if link else ():
                own = link and link[0] == _direction(anywhere, node.attr.place.indices[0])
                for_each([select(own, 1, 0)], lambda _: contribute([node], known, anywhere, path))  # noqa: B023

        self._visit(loads, if_own if link else contribute)

    def erase(self, stores: list[Node]) -> None:
        def zero(group: list[Node], known: Any, _: Frame, path: _Path) -> None:
            frame = reduce(
                lambda outer, at: outer.inside(*at, None), path, self._frame(known, self._y)
            )
            for node in group:
                _zero(_place(frame, node, self._target, self._y))

        self._visit(stores, zero)

    def _visit(self, accesses: list[Node], body: Callable[..., None]) -> None:
        """Loop over the directions, members and iterations of the accesses at each offset."""
        groups: defaultdict[Any, defaultdict[Any, list[Node]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for node in accesses:
            site = node.attr.place.site
            steps = site._steps if site else ()
            offset = frozenset((s.direction._key, Direction(s.distance, 0)._key) for s in steps)
            groups[self._flow.loops[node.block]][offset].append(node)
        sizes = self._trace.walk.own_indices

        def descend(known: Any, frame: Frame, loops: tuple[Node, ...], path: _Path) -> None:
            if len(path) == len(loops):
                for group in groups[loops].values():
                    body(group, known, frame, path)
                return
            loop = loops[len(path)]
            for_each(
                [frame.count(loop)],
                lambda k: descend(known, frame.inside(loop, k, None), loops, (*path, (loop, k))),
            )

        def at_point(*position: Scalar) -> None:
            known = self._known | dict(zip(sizes, position, strict=True))
            for loops, by_offset in groups.items():
                first = next(iter(by_offset.values()))[0]
                descend(known, self._frame(known, None, first), loops, ())

        for_each(list(sizes.values()), at_point)

    def _frame(self, known: Any, x: Site | None, reason: Any = None) -> Frame:
        """The formula's values at `x`. Without a site, only those that are the same everywhere."""

        def supply(frame: Frame, node: Node) -> Any:
            if node.op != "load" or (x is None and node.attr.memory.kind != "buffer"):
                raise _no_way_back(reason or node)
            return read(_place(frame, node, self._arrays[node.attr.memory], x))

        if x is not None:
            known = known | dict(zip(self._trace.walk.site._origin, x.coordinates, strict=True))
        return Frame(known, supply)

    def _seed(self, frame: Frame, effect: Node, x: Site) -> tuple[Sequence[Scalar], Scalar]:
        active = effect.args[2 if effect.op == "store" else 1]
        mask = True if active.op == "const" or active in self._known else frame[active]
        if box := self._trace.walk.domain._window:
            for axis, (c, start, size) in enumerate(zip(x.coordinates, *box, strict=True)):
                offset = c - parameter(f"start{axis}", "i32", start)
                mask = mask & (offset >= 0) & (offset < parameter(f"size{axis}", "i32", size))
        return read(_place(frame, effect, self._seeds[effect.attr.memory], x)), mask

    def _deliver(self, frame: Frame, node: Node, slopes: list[Scalar]) -> None:
        place = _place(frame, node, self._target, None)
        if node.attr.place.site is None:
            access, offset = self._target._address(place)
            accumulate(access, slopes, offset)
        else:
            place = replace(place, site=self._y)
            write(place, [old + slope for old, slope in zip(read(place), slopes, strict=True)])


def _direction(frame: Frame, old: Direction) -> Direction:
    after = old._after and _direction(frame, old._after)
    return Direction(frame[old.index], old._ndim, after, old._shift)


def _moved(x: Site, frame: Frame, steps: Iterable[Any], sign: int = 1) -> Site:
    for step in steps:
        x += _direction(frame, step.direction) * (sign * frame[step.distance])
    return x


def _place(frame: Frame, access: Node, handle: Any, x: Site | None) -> Place:
    """The element that an access means when the formula is at `x`, in another array."""
    old, site = access.attr.place, None
    if old.site is not None and x is not None:
        if old.site._own_member is None:
            x = Site(old.site.shape, tuple(frame[c] for c in old.site._origin))
        site = _moved(x, frame, old.site._steps)
    indices, members = (
        tuple(_direction(frame, k) for k in keys) for keys in (old.indices, old.members)
    )
    return Place(handle, site, indices, members)
