"""The measurements of a campaign on one configuration."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

import fieldwright as fw
from fieldwright.lattice.fermions.determinant import determinant_sign
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.gauge.field import GaugeField, is_open
from fieldwright.lattice.gauge.fixing import fix_gauge
from fieldwright.lattice.gauge.observables import plaquette
from fieldwright.lattice.measurements.baryons import Baryons, ChimeraBaryons
from fieldwright.lattice.measurements.loops import Loops
from fieldwright.lattice.measurements.mesons import CHANNELS, Mesons
from fieldwright.lattice.measurements.propagators import Propagator
from fieldwright.lattice.measurements.sources import (
    default_position,
    momentum_source,
    point_source,
    random_source,
    source_position,
    wall_source,
)
from fieldwright.lattice.measurements.wuppertal import Wuppertal
from fieldwright.lattice.simulations.spectroscopy.inputs import SourceSection, SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.plan import (
    AT_REST,
    NEGATIVE,
    Hadrons,
    Plan,
    stored_channels,
)

Arrays = dict[str, Any]
#: A quark's name, and the momentum of its source.
Line = tuple[str, tuple[int, ...]]
Key = TypeVar("Key")


def fixed_time(source: SourceSection, lattice: fw.Lattice) -> int | None:
    """The time of all the sources of a table, or None if it varies.

    Open boundaries allow no mean over that time.
    """
    if source.position:
        return source.position[3]
    return default_position(lattice)[3] if is_open(lattice) else None


def check_links(settings: SpectroscopyInput, U: GaugeField) -> None:
    """Refuse what these links cannot give, before any solve."""
    if settings.baryons and U.group.name != "SU(3)":
        raise fw.FieldwrightError(f"[baryons] are those of SU(3), and the links are {U.group.name}")
    if settings.chimeras and U.group.family != "Sp":
        raise fw.FieldwrightError(
            f"[chimeras] are those of Sp(2N), and the links are {U.group.name}"
        )
    most_walls = 1 if is_open(U.lattice) else U.lattice.shape[3]
    for name, source in settings.sources.items():
        if source.kind == "wall" and source.count > most_walls:
            raise fw.FieldwrightError(
                f"`sources.{name}.count` is {source.count}, but this lattice has room for only "
                f"{most_walls} different wall sources"
            )


class Measurer:
    """Measures on the links `U`. `stream` names their noise and the places of their sources."""

    def __init__(self, settings: SpectroscopyInput, plan: Plan, U: GaugeField, stream: str) -> None:
        self._settings, self._plan, self._U, self._stream = settings, plan, U, stream
        self._solvers: dict[str, Any] = {}
        self._smeared_links: dict[str, GaugeField] = {}

    def measure(self, wanted: Collection[str]) -> Iterator[dict[str, Arrays]]:
        """Yield the arrays of the wanted groups, as soon as they are complete."""
        settings, plan, U = self._settings, self._plan, self._U
        if "plaquette" in wanted:
            yield {"plaquette": {"plaquette": plaquette(U)}}
        for kind, group in plan.gauge.items():
            if group in wanted:
                yield {group: settings.gauge_tables[kind].measure(U)}
        for name, group in plan.signs.items():
            if group in wanted:
                D: Any = self._operator(name)
                yield {group: {"sign": float(determinant_sign(D))}}
                del D
        planned = [hadrons for hadrons in plan.hadrons if hadrons.group in wanted]
        in_loops = [name for name, group in plan.loops.items() if group in wanted]
        for quarks in self._sets_of_quarks([h.quarks for h in planned] + [(q,) for q in in_loops]):
            operators = {name: self._operator(name) for name in quarks}
            own = [hadrons for hadrons in planned if hadrons.quarks[0] in quarks]
            for of_source in _by(own, lambda hadrons: hadrons.source).values():
                with fw.region("hadrons"):
                    found = self._from_source(of_source, operators)
                yield found
            for name in quarks:
                if name in in_loops:
                    yield {plan.loops[name]: self._loops(name, operators[name])}
            del operators  # Free their memory for the next quarks.

    def _sets_of_quarks(self, contents: Iterable[tuple[str, ...]]) -> list[list[str]]:
        """The quarks whose propagators must be held together, with the lightest first."""
        sets: list[set[str]] = []
        for quarks in contents:
            joined = set(quarks).union(*(own for own in sets if own.intersection(quarks)))
            sets = [own for own in sets if not own & joined] + [joined]

        def weight(name: str) -> tuple[float, str]:
            return self._settings.quarks[name].mass, name

        return sorted((sorted(own, key=weight) for own in sets), key=lambda own: weight(own[0]))

    def _operator(self, name: str) -> Dirac:
        quark = self._settings.quarks[name]
        return quark.operator(self._U, quark.mass)

    def _solver(self, name: str) -> Any:
        """Quarks that differ only in mass share a solver, and so whatever it has set up."""

        def family(name: str) -> str:
            quark = self._settings.quarks[name]
            return quark.model_dump_json(exclude={"mass", "naik_epsilon", "flavours"})

        if family(name) not in self._solvers:
            members = [other for other in self._settings.quarks if family(other) == family(name)]
            sources = sum(map(self._right_hand_sides, members))
            self._solvers[family(name)] = self._settings.solver.for_lattice(
                self._U.lattice, sources
            )
        return self._solvers[family(name)]

    def _right_hand_sides(self, name: str) -> int:
        """About how many columns a quark solves on a configuration, to judge a set-up's cost."""
        spins, colours = 1 if self._settings.quarks[name].is_staggered else 4, self._U.group.n
        sizes = {"time": self._U.lattice.shape[3], "spin": spins, "colour": colours, "even_odd": 2}
        solves = {
            (hadrons.source, hadrons.at_source, line)
            for hadrons in self._plan.hadrons
            for line in self._lines(hadrons)
            if line[0] == name
        }
        total = 0
        for source in (self._settings.sources[solve[0]] for solve in solves):
            dilution = source.dilution if source.kind == "random" else ["spin", "colour"]
            total += source.count * int(np.prod([sizes[part] for part in dilution]))
        if (loops := self._settings.loops) and name in loops.quarks:
            total += loops.samples * int(np.prod([sizes[part] for part in loops.dilution]))
        return total

    @cached_property
    def _coulomb_gauge(self) -> fw.Field:
        return fix_gauge(self._U, "coulomb").transformation

    def _lines(self, hadrons: Hadrons) -> list[Line]:
        """A hadron's propagators. If the source fills a slice, the first has the momentum."""
        first, *others = hadrons.quarks
        is_point = self._settings.sources[hadrons.source].kind == "point"
        return [(first, AT_REST if is_point else hadrons.momentum), *((q, AT_REST) for q in others)]

    def _source(self, name: str, number: int, D: Dirac, momentum: tuple[int, ...]) -> fw.Field:
        """One source of a table. All quarks get the same, so noise cancels between masses."""
        table, lattice = self._settings.sources[name], self._U.lattice
        stream = f"{self._stream} {name}"
        *space, time = table.position or source_position(lattice, number, table.seed, stream)
        if (fixed := fixed_time(table, lattice)) is not None:
            time = fixed
        if table.kind == "point":
            return point_source(D, (*space, time))
        if table.kind == "wall":
            source = wall_source(D, time, gauge=self._coulomb_gauge)
        else:
            random = fw.Random(table.seed, f"{stream} {number}", backend=D.backend)
            source = random_source(D, random, time, table.dilution)
        return momentum_source(source, momentum) if any(momentum) else source

    def _smearing(self, name: str, quark: str, D: Dirac) -> Callable[[Any, int], Any]:
        """A function that smears a source or a sink of this quark by some steps."""
        table = self._settings.sources[name].smearing
        if table is None:
            return lambda quarks, steps: quarks
        if name not in self._smeared_links:
            with fw.region("smearing"):
                self._smeared_links[name] = table.links.apply(self._U) if table.links else self._U
        epsilon = table.epsilon_of(self._settings.quarks[quark])
        return Wuppertal(D, self._smeared_links[name], epsilon)

    def _from_source(self, planned: list[Hadrons], D: dict[str, Dirac]) -> dict[str, Arrays]:
        """The mean correlators over the sources of one table. Each propagator is solved once."""
        name = planned[0].source
        count, used = self._settings.sources[name].count, {q for h in planned for q in h.quarks}
        smear = {q: self._smearing(name, q, D[q]) for q in D if q in used}
        found: dict[str, Arrays] = {hadrons.group: {"true_residual": 0.0} for hadrons in planned}
        by_level = _by(planned, lambda hadrons: hadrons.at_source)
        for number, at_source in itertools.product(range(count), by_level):
            lines = {line for hadrons in by_level[at_source] for line in self._lines(hadrons)}
            S: dict[Line, Propagator] = {}
            for q, p in sorted(lines, key=lambda line: (list(D).index(line[0]), line[1])):
                source = smear[q](self._source(name, number, D[q], p), at_source)
                S[q, p] = Propagator(D[q], source, self._solver(q))
            smeared = 0
            for hadrons in sorted(by_level[at_source], key=lambda hadrons: hadrons.at_sink):
                for q, p in lines:
                    S[q, p] = smear[q](S[q, p], hadrons.at_sink - smeared)
                smeared, sums = hadrons.at_sink, found[hadrons.group]
                for channel, C in self._contract(hadrons, S).items():
                    sums[channel] = sums.get(channel, 0) + C.astype(complex) / count
                residuals = [S[line].true_residual for line in self._lines(hadrons)]
                sums["true_residual"] = max(sums["true_residual"], *residuals)
        return found

    def _contract(self, hadrons: Hadrons, S: dict[Line, Propagator]) -> Arrays:
        first, *others = (S[line] for line in self._lines(hadrons))
        channels = stored_channels(self._settings, hadrons)
        if hadrons.kind == "mesons":
            mesons = Mesons(first, others[0], hadrons.momentum)
            found = {channel: mesons.correlator(channel) for channel in channels}
            if "axial_time" in channels:
                found["axial_pseudoscalar"] = mesons.correlator("axial_time", "pseudoscalar")
                found["pseudoscalar_axial"] = mesons.correlator("pseudoscalar", "axial_time")
            return found
        kind: Any = Baryons if hadrons.kind == "baryons" else ChimeraBaryons
        baryons = kind(first, *others, momentum=hadrons.momentum)
        return {
            name: baryons.correlator(name.removesuffix(NEGATIVE), -1 if NEGATIVE in name else 1)
            for name in channels
        }

    def _loops(self, name: str, D: Dirac) -> Arrays:
        table = self._settings.loops
        assert table
        random = fw.Random(table.seed, f"{self._stream} loops", backend=D.backend)
        with fw.region("loops"):
            loops = Loops(D, random, table.samples, table.dilution, self._solver(name))
        found: Arrays = {"true_residual": loops.true_residual}
        for channel in ["scalar"] if self._settings.quarks[name].is_staggered else CHANNELS:
            axes = [""] if len(CHANNELS[channel]) == 1 else ["_x", "_y", "_z"]
            found |= {f"trace_{channel}{axis}": loops.trace(channel + axis) for axis in axes}
            if not is_open(self._U.lattice):
                found[channel] = loops.disconnected(channel)
        return found


def _by(planned: Iterable[Hadrons], key: Callable[[Hadrons], Key]) -> dict[Key, list[Hadrons]]:
    groups: dict[Key, list[Hadrons]] = {}
    for hadrons in planned:
        groups.setdefault(key(hadrons), []).append(hadrons)
    return groups
