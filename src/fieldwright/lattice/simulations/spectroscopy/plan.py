"""What an input measures on each configuration, as the groups of measurements.h5."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import fieldwright as fw
from fieldwright.lattice.measurements.baryons import BARYONS, CHIMERAS
from fieldwright.lattice.measurements.mesons import CHANNELS, STAGGERED_CHANNELS
from fieldwright.lattice.simulations.solver_input import FREE_SOLVER_KEYS
from fieldwright.runs import Section

if TYPE_CHECKING:
    from fieldwright.lattice.simulations.spectroscopy.inputs import QuarkSection, SpectroscopyInput

MAX_GROUPS = 5000
AT_REST = (0, 0, 0)
#: The ending of the name of a baryon's partner of the other parity.
NEGATIVE = "_negative"


class Hadrons(NamedTuple):
    """The correlators of all channels that one contraction gives."""

    kind: str
    quarks: tuple[str, ...]
    source: str
    momentum: tuple[int, ...]
    #: The numbers of smearing steps.
    at_source: int
    at_sink: int

    @property
    def group(self) -> str:
        return "/".join(self._parts())

    def name(self, channel: str) -> str:
        """The name of a channel in the results. It leaves out a momentum or smearing of 0."""
        *start, momentum, smearing = self._parts()
        moving = [momentum] if any(self.momentum) else []
        smeared = [smearing] if self.at_source or self.at_sink else []
        return "/".join([*start, *moving, *smeared, channel])

    def _parts(self) -> list[str]:
        momentum = "p" + "_".join(map(str, self.momentum))
        smearing = f"source{self.at_source}_sink{self.at_sink}"
        return [self.kind, "-".join(self.quarks), self.source, momentum, smearing]


def hadrons_of(settings: SpectroscopyInput) -> list[Hadrons]:
    def each() -> Iterable[Hadrons]:
        for kind, table in settings.hadron_tables.items():
            contents = table.quarks or [[name, name] for name in settings.quarks]
            sources = table.sources or [
                name
                for name, source in settings.sources.items()
                if kind == "mesons" or source.kind != "random"
            ]
            if not (contents and sources):
                wanted = "[quarks.NAME]" if sources else "[sources.NAME] with a point or a wall"
                raise ValueError(f"[{kind}] needs a table {wanted}")
            _require_tables(f"{kind}.sources", sources, "sources", settings.sources)
            for quarks, source, p in itertools.product(contents, sources, table.momenta):
                _require_tables(f"{kind}.quarks", quarks, "quarks", settings.quarks)
                for levels in settings.sources[source].levels:
                    yield Hadrons(kind, tuple(quarks), source, tuple(p), *levels)

    found = list(itertools.islice(each(), MAX_GROUPS + 1))
    if len(found) > MAX_GROUPS:
        raise ValueError(
            f"the quarks, sources, momenta and smearings make more than {MAX_GROUPS:,} contractions"
        )
    return found


def _require_tables(key: str, names: list[str], kind: str, tables: Mapping[str, Any]) -> None:
    for name in names:
        if name not in tables:
            raise ValueError(f"`{key}` names {name!r:.40}, but there is no [{kind}.{name:.40}]")


def stored_channels(settings: SpectroscopyInput, hadrons: Hadrons) -> list[str]:
    """The channels that have the same operator at both ends."""
    if hadrons.kind == "mesons":
        if not settings.quarks[hadrons.quarks[0]].is_staggered:
            return list(CHANNELS)
        is_point = settings.sources[hadrons.source].kind == "point"
        return list(STAGGERED_CHANNELS) if is_point else ["pseudoscalar"]
    names = list(CHIMERAS if hadrons.kind == "chimeras" else BARYONS)
    if len(hadrons.quarks) == 1:
        names = [name for name in names if "s" not in "".join(BARYONS[name].flavours)]
    return [name + ending for name in names for ending in ("", NEGATIVE)]


def fitted_channels(settings: SpectroscopyInput, hadrons: Hadrons) -> list[str]:
    stored = stored_channels(settings, hadrons)
    usual = ["pseudoscalar", "vector"]
    if hadrons.kind != "mesons":
        usual = [name for name in stored if not name.endswith(NEGATIVE)]
    wanted = settings.hadron_tables[hadrons.kind].channels or usual
    return [name for name in wanted if name in stored]


def has_one_loop_z(quark: QuarkSection) -> bool:
    return quark.action == "wilson" and not (quark.csw or quark.stout or quark.twisted_mass)


def check_input(settings: SpectroscopyInput) -> None:
    """Raise a ValueError for what cannot be measured, and for tables that nothing would use."""
    planned = hadrons_of(settings)
    for hadrons in planned:
        _check_hadrons(settings, hadrons)
    for kind, table in settings.hadron_tables.items():
        own = (hadrons for hadrons in planned if hadrons.kind == kind)
        known = dict.fromkeys(name for h in own for name in stored_channels(settings, h))
        for channel in table.channels or ():
            if channel not in known:
                raise ValueError(
                    f"`{kind}.channels`: these quarks and sources have no {channel!r:.40}; choose "
                    f"{', '.join(known)}"
                )
    in_loops = settings.loops.quarks if settings.loops else []
    _require_tables("loops.quarks", in_loops, "quarks", settings.quarks)
    used = {*in_loops, *(name for hadrons in planned for name in hadrons.quarks)}
    for name, quark in settings.quarks.items():
        if name not in used and not quark.has_sign:
            raise ValueError(
                f"nothing uses [quarks.{name}]; add [mesons], [baryons], [chimeras] or [loops]"
            )
    for name in sorted(settings.sources.keys() - {hadrons.source for hadrons in planned}):
        raise ValueError(f"nothing uses [sources.{name}]")
    in_mesons = (settings.quarks[q] for h in planned if h.kind == "mesons" for q in h.quarks)
    if settings.analysis.beta and not any(map(has_one_loop_z, in_mesons)):
        raise ValueError(
            "`analysis.beta` gives the one-loop Z of mesons of Wilson quarks without a clover "
            "term, stout smearing or a twisted mass, and there are none"
        )


def _check_hadrons(settings: SpectroscopyInput, hadrons: Hadrons) -> None:
    quarks = [settings.quarks[name] for name in hadrons.quarks]
    source, representations = settings.sources[hadrons.source], [q.representation for q in quarks]
    place = f"`{hadrons.kind}.quarks` has {list(hadrons.quarks)}"
    if source.smearing:
        for quark in quarks:
            source.smearing.epsilon_of(quark)
    if len({quark.time_boundary for quark in quarks}) > 1:
        raise ValueError(f"{place}, which differ in `time_boundary`")
    if hadrons.kind == "mesons":
        if len({(quark.representation, quark.is_staggered) for quark in quarks}) > 1:
            raise ValueError(f"{place}, which differ in their representation or their spins")
        return
    wanted = ["fundamental", "antisymmetric" if hadrons.kind == "chimeras" else "fundamental"]
    if representations != wanted[: len(quarks)]:
        raise ValueError(f"{place}, which must be {' and '.join(wanted[: len(quarks)])}")
    if any(quark.is_staggered or quark.twisted_mass for quark in quarks):
        raise ValueError(f"{place}, but baryons take no staggered or twisted-mass quarks")
    if source.kind == "random" or (source.kind == "wall" and any(hadrons.momentum)):
        raise ValueError(
            f"[{hadrons.kind}] cannot use [sources.{hadrons.source}]: baryons need a point, or at "
            "rest a wall"
        )


class Plan:
    """The groups that an input asks for, given the `definitions` that a file holds already.

    Attributes:
        hadrons: The contractions.
        loops: For each quark in [loops], its group.
        signs: For each quark whose determinant has a sign, its group.
        gauge: For each table of a gauge observable, its group.
        groups: For every group, the definitions that its numbers depend on.
    """

    def __init__(self, settings: SpectroscopyInput, definitions: Mapping[str, Any]) -> None:
        self._definitions = definitions
        self.hadrons = hadrons_of(settings)
        self.groups: dict[str, dict[str, Any]] = {"plaquette": {}}
        self.gauge, self.loops, self.signs = {}, {}, {}
        for kind, table in settings.gauge_tables.items():
            self.gauge[kind] = group = self._variant(kind, table)
            self._add(group, {group: table})
        for name, quark in settings.quarks.items():
            if quark.has_sign:
                self.signs[name] = f"sign/{name}"
                self._add(self.signs[name], {f"quarks.{name}": quark})
            if settings.loops and name in settings.loops.quarks:
                variant = self._variant("loops", settings.loops)
                self.loops[name] = f"{variant}/{name}"
                tables = {variant: settings.loops, f"quarks.{name}": quark}
                self._add(self.loops[name], tables | {"solver": settings.solver})
        for hadrons in self.hadrons:
            source, key = settings.sources[hadrons.source], f"sources.{hadrons.source}"
            used: dict[str, Any] = {f"quarks.{q}": settings.quarks[q] for q in hadrons.quarks}
            if hadrons.at_source or hadrons.at_sink:
                used[f"{key}.smearing"] = source.smearing
            self._add(hadrons.group, used | {key: source, "solver": settings.solver})

    def _add(self, group: str, tables: Mapping[str, Any]) -> None:
        for name, table in tables.items():
            if change := self._change(name, table):
                remedy = "start a new run" if name == "solver" else "give the table another name"
                raise fw.FieldwrightError(
                    f"{change}, but there are measurements with the old value; keep it, or {remedy}"
                )
        self.groups[group] = {k: t.model_dump(exclude_none=True) for k, t in tables.items()}

    def _variant(self, kind: str, table: Section) -> str:
        """A table that has no name of its own gets a number when it changes, as in flow_2."""
        names = itertools.chain([kind], (f"{kind}_{k}" for k in itertools.count(2)))
        return next(name for name in names if not self._change(name, table))

    def _change(self, name: str, table: Any) -> str | None:
        """How a table differs from the stored one, in the keys that change a measurement."""
        if name not in self._definitions:
            return None
        # Reading it as a table gives it the defaults of keys that are newer than the file.
        old = type(table).model_validate(self._definitions[name]).model_dump()
        new, analysis_keys = table.model_dump(), getattr(table, "analysis_keys", ())
        for key in new:
            is_free = f"{name}.{key}" in FREE_SOLVER_KEYS or key in analysis_keys
            if old[key] != new[key] and not is_free:
                return f"`{name}.{key}` was {old[key]!r} and is now {new[key]!r}"
        return None
