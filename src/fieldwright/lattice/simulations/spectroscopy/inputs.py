"""The input of a campaign. docs/spectroscopy.md explains each key."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fieldwright.lattice.analysis.fits import MAX_STATES
from fieldwright.lattice.analysis.resampling import MAX_SAMPLES, MIN_SAMPLES
from fieldwright.lattice.measurements.wuppertal import MAX_STEPS
from fieldwright.lattice.simulations.gauge_observables import (
    FlowMeasurement,
    GaugeMeasurement,
    GlueballMeasurement,
    WilsonLoopMeasurement,
)
from fieldwright.lattice.simulations.input_types import Count, Positive, PositiveCount
from fieldwright.lattice.simulations.meson_input import ConfigurationsSection, ValenceSection
from fieldwright.lattice.simulations.operator_input import RepresentationName
from fieldwright.lattice.simulations.smearing_input import LinkSmearingSection
from fieldwright.lattice.simulations.solver_input import SolverSection
from fieldwright.runs import Input, Section


def _distinct_list(value: Any) -> Any:
    """One value stands for a list of it, and what is repeated counts once."""
    values = value if isinstance(value, list) else [value]
    if len(values) > 1000:
        raise ValueError(f"{len(values):,} entries are more than the limit of 1,000")
    return [x for k, x in enumerate(values) if x not in values[:k]]


def _one_or_several_lists(value: Any) -> Any:
    values = value if isinstance(value, list) else [value]
    return _distinct_list(values if any(isinstance(x, list) for x in values) else [values])


_SEVERAL, _SOME = BeforeValidator(_distinct_list), Field(min_length=1)
_SEVERAL_LISTS = BeforeValidator(_one_or_several_lists)
#: A name becomes part of a path, in which "-" joins the quarks of a hadron.
_Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,19}$")]
_Names = Annotated[list[str], _SOME, _SEVERAL]
_Steps = Annotated[list[Annotated[int, Field(ge=0, le=MAX_STEPS)]], _SOME, _SEVERAL]
_Momentum = Annotated[
    list[Annotated[int, Field(ge=-1000, le=1000)]], Field(min_length=3, max_length=3)
]
_Pair = Annotated[list[str], Field(min_length=2, max_length=2)]


class QuarkSection(ValenceSection):
    mass: Annotated[float, Field(ge=-1e6, le=1e6)]
    flavours: Annotated[int, Field(ge=0, le=1000)] = 0

    analysis_keys: ClassVar = ("flavours",)

    @property
    def has_sign(self) -> bool:
        """Whether the ensemble was made with |det D| in the place of an odd power of det D."""
        return self.flavours % 2 == 1 and self.action == "wilson" and not self.twisted_mass


class SmearingSection(Section):
    epsilon: Positive | dict[RepresentationName, Positive]
    steps: _Steps
    sink_steps: _Steps | None = None
    links: LinkSmearingSection | None = None

    analysis_keys: ClassVar = ("steps", "sink_steps")

    def epsilon_of(self, quark: QuarkSection) -> float:
        """The weight of a neighbour, which may differ between representations."""
        if not isinstance(self.epsilon, dict):
            return self.epsilon
        if quark.representation not in self.epsilon:
            raise ValueError(f"`smearing.epsilon` has no value for {quark.representation} quarks")
        return self.epsilon[quark.representation]


class SourceSection(Section):
    kind: Literal["point", "wall", "random"] = "point"
    count: Annotated[int, Field(ge=1, le=10_000)] = 1
    position: Annotated[list[Count], Field(min_length=4, max_length=4)] | None = None
    seed: int = 1
    dilution: Annotated[list[Literal["spin", "colour", "even_odd"]], _SEVERAL] = ["spin"]
    smearing: SmearingSection | None = None

    analysis_keys: ClassVar = ("smearing",)

    @model_validator(mode="after")
    def _keys_of_the_kind(self) -> Self:
        if self.kind != "random" and self.dilution != ["spin"]:
            raise ValueError('`dilution` is for kind = "random"')
        if "spin" not in self.dilution:
            raise ValueError('mesons need "spin" in `dilution`')
        if self.position and self.kind != "point" and any(self.position[:3]):
            raise ValueError(f"a {self.kind} source fills a slice, so `position` is [0, 0, 0, t]")
        if self.position and self.kind != "random" and (self.count, self.seed) != (1, 1):
            raise ValueError("`position` is that of a single source, without `count` and `seed`")
        return self

    @property
    def levels(self) -> list[tuple[int, int]]:
        """Each pair of the numbers of smearing steps at the source and at the sink."""
        at_source = self.smearing.steps if self.smearing else [0]
        at_sink = (self.smearing and self.smearing.sink_steps) or at_source
        return [(i, j) for i in sorted(at_source) for j in sorted(at_sink)]


class HadronSection(Section):
    """What the tables of mesons and baryons share. `channels` are fitted, and all are stored."""

    sources: _Names | None = None
    momenta: Annotated[list[_Momentum], _SOME, _SEVERAL_LISTS] = [[0, 0, 0]]
    channels: _Names | None = None


class MesonSection(HadronSection):
    quarks: Annotated[list[_Pair], _SOME, _SEVERAL_LISTS] | None = None


class BaryonSection(HadronSection):
    quarks: Annotated[
        list[Annotated[list[str], Field(min_length=1, max_length=2)]], _SOME, _SEVERAL_LISTS
    ]


class ChimeraSection(HadronSection):
    quarks: Annotated[list[_Pair], _SOME, _SEVERAL_LISTS]


class LoopSection(Section):
    quarks: _Names
    samples: Annotated[int, Field(ge=2, le=100_000)] = 4
    dilution: Annotated[list[Literal["time", "spin", "colour", "even_odd"]], _SEVERAL] = [
        "time",
        "spin",
    ]
    seed: int = 1

    analysis_keys: ClassVar = ("quarks",)


class FitSection(Section):
    first: Count | None = None
    last: Count | None = None
    states: Annotated[int, Field(ge=1, le=MAX_STATES)] | None = None
    oscillating: Annotated[int, Field(ge=0, le=MAX_STATES)] | None = None
    correlated: bool | None = None
    t0: Count | None = None


class AnalysisSection(Section):
    thermalise: Count = 0
    exclude: Annotated[list[Count], _SEVERAL] = []
    bin_size: PositiveCount | None = None
    samples: Annotated[int, Field(ge=MIN_SAMPLES, le=MAX_SAMPLES)] = 1000
    seed: Count = 1
    beta: Positive | None = None
    gevp_states: Annotated[int, Field(ge=1, le=20)] = 1
    fits: Annotated[dict[str, FitSection], Field(max_length=1000)] = {}


class SpectroscopyInput(Input):
    simulation: Literal["spectroscopy"] = "spectroscopy"
    configurations: ConfigurationsSection
    quarks: Annotated[dict[_Name, QuarkSection], Field(max_length=100)] = {}
    sources: Annotated[dict[_Name, SourceSection], Field(max_length=100)] = {}
    solver: SolverSection = Field(default_factory=SolverSection)
    mesons: MesonSection | None = None
    baryons: BaryonSection | None = None
    chimeras: ChimeraSection | None = None
    loops: LoopSection | None = None
    flow: FlowMeasurement | None = None
    wilson_loops: WilsonLoopMeasurement | None = None
    glueballs: GlueballMeasurement | None = None
    analysis: AnalysisSection = Field(default_factory=AnalysisSection)

    paths = ("configurations.files",)
    #: The file of measurements knows what its numbers depend on, and refuses changes to that.
    may_change = ("*",)

    @property
    def hadron_tables(self) -> dict[str, MesonSection | BaryonSection | ChimeraSection]:
        tables = {"mesons": self.mesons, "baryons": self.baryons, "chimeras": self.chimeras}
        return {kind: table for kind, table in tables.items() if table}

    @property
    def gauge_tables(self) -> dict[str, GaugeMeasurement]:
        tables = {"flow": self.flow, "wilson_loops": self.wilson_loops, "glueballs": self.glueballs}
        return {kind: table for kind, table in tables.items() if table}

    @model_validator(mode="after")
    def _can_be_measured(self) -> Self:
        from fieldwright.lattice.simulations.spectroscopy.plan import check_input

        if self.hadron_tables and not self.sources:
            self.sources = {"point": SourceSection()}
        check_input(self)
        return self

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """A short run for the tuner: the first `length` files, with one source of each table."""
        short, files = self.model_copy(deep=True), self.configurations.files
        short.configurations.files, short.analysis = files[:length], AnalysisSection()
        for source in short.sources.values():
            source.count = 1
        count = max((source.count for source in self.sources.values()), default=1)
        repeats = len(files) / len(files[:length])
        return short, {"run": repeats, "hadrons": count * repeats}
