"""The input of a simulation of events. docs/events.md explains each key."""

from __future__ import annotations

import itertools
import math
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

import fieldwright as fw
from fieldwright import runs
from fieldwright.amplitudes.beams.running import Z_MASS
from fieldwright.amplitudes.phase_space.cuts import ON_DECAYS, check_cut, is_number
from fieldwright.amplitudes.phase_space.kinematics import HISTOGRAMMED, SCALE_CHOICES
from fieldwright.amplitudes.settings.run_card import NEW_SEED, RunCard, located
from fieldwright.amplitudes.settings.systematics import SystematicsSection

#: In GeV. Above this energy, double precision cannot tell a forward W from the beam.
MAX_ENERGY = 2e5
MAX_EVENTS, MAX_PROCESSES = 10**12, 100
#: A new seed is below this, so that any reader of JSON holds it exactly.
_NEW_SEEDS = 2**53


def _scale(value: Any) -> float | str:
    if is_number(value) and 0 < value <= MAX_ENERGY:
        return float(value)
    names = list(SCALE_CHOICES.values())
    if isinstance(value, str) and value in names:
        return value
    raise ValueError(f"a scale is a number of GeV or one of {', '.join(names)}, not {value!r:.80}")


def _seed(value: Any) -> int | str:
    if value == NEW_SEED or (type(value) is int and 0 <= value < 2**63):
        return value  # type: ignore[no-any-return]
    raise ValueError(f'a seed is an integer from 0 to 2^63 - 1, or "{NEW_SEED}", not {value!r:.80}')


def _processes(value: Any) -> str | list[str]:
    texts = value if isinstance(value, list) else [value]
    if not (0 < len(texts) <= MAX_PROCESSES and all(isinstance(text, str) for text in texts)):
        raise ValueError(f"it is the text of a process, or a list of 1 to {MAX_PROCESSES} of those")
    return value  # type: ignore[no-any-return]


def located_model(name: str, folder: Path) -> str:
    """The name of a model, in which each part that is a folder as seen from `folder` is absolute.

    `+` joins the parts, and `-` puts a restriction after one.
    """
    if name != "sm" and (folder / name).is_dir():
        return str((folder / name).resolve())

    def located_part(part: str) -> str:
        for base in (part, part.rpartition("-")[0]):
            if base not in ("", "sm") and (folder / base).is_dir():
                return str((folder / base).resolve()) + part[len(base) :]
        return part

    return "+".join(map(located_part, name.split("+")))


Scale = Annotated[Any, AfterValidator(_scale)]
_TWO = Field(min_length=2, max_length=2)


class BeamSection(runs.Section):
    """The table [beams] of an input, which describes what collides."""

    energies: Annotated[list[Annotated[float, Field(gt=0, le=MAX_ENERGY / 2)]], _TWO]
    kinds: Annotated[list[Literal["proton", "antiproton", "fixed"]], _TWO] | None = None
    pdf: str | None = None
    polarisations: Annotated[list[Annotated[float, Field(ge=-100, le=100)]], _TWO] | None = None

    @field_validator("pdf")
    @classmethod
    def _if_a_folder(cls, pdf: str | None, info: ValidationInfo) -> str | None:
        return located(pdf, cls.folder_of(info)) if pdf else pdf


class ScaleSection(runs.Section):
    """The table [scales] of an input, for renormalisation and factorisation."""

    renormalisation: Scale = Z_MASS
    factorisation: Annotated[list[Scale], _TWO] | None = None
    factor: Annotated[float, Field(ge=1e-3, le=1e3)] = 1.0
    channels: Literal["amplitudes", "propagators"] = "amplitudes"

    @field_validator("factorisation", mode="before")
    @classmethod
    def _for_both_beams(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list) else [value, value]

    @property
    def all_three(self) -> tuple[Any, ...]:
        """The scale of alpha_s, and the factorisation scale of each beam."""
        return self.renormalisation, *(self.factorisation or [self.renormalisation] * 2)

    @property
    def are_fixed(self) -> bool:
        return not any(isinstance(scale, str) for scale in self.all_three)


class CouplingSection(runs.Section):
    """The table [alpha_s] of an input, which says how the strong coupling runs."""

    at_mz: Annotated[float, Field(ge=0.01, le=0.3)]
    loops: Annotated[int, Field(ge=1, le=4)] = 2


class HistogramSection(runs.Section):
    """One of the tables [[histograms]]."""

    observable: str
    particles: Annotated[list[str], Field(max_length=5)] = []
    range: Annotated[list[float], _TWO] | None = None
    bins: Annotated[int, Field(ge=1, le=1000)] = 40
    edges: Annotated[list[float], Field(min_length=2, max_length=1001)] | None = None

    @property
    def all_edges(self) -> list[float]:
        low, high = self.range or (0, 1)
        return self.edges or np.linspace(low, high, self.bins + 1).tolist()

    @model_validator(mode="before")
    @classmethod
    def _count_bins(cls, table: Any) -> Any:
        if isinstance(table, dict) and isinstance(table.get("edges"), list):
            return {"bins": max(1, min(len(table["edges"]) - 1, 1000))} | table
        return table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.observable not in HISTOGRAMMED:
            raise ValueError(
                f"the observables are {', '.join(HISTOGRAMMED)}, not {self.observable!r:.80}"
            )
        if self.observable.startswith("delta") and len(self.particles) != 2:
            raise ValueError(f"{self.observable} needs two `particles`")
        if (self.range is None) == (self.edges is None):
            raise ValueError("a histogram needs either a `range` or `edges`")
        if self.edges and len(self.edges) != self.bins + 1:
            raise ValueError("`edges` decide the number of `bins`, so leave that out")
        edges = self.edges or self.range or []
        if not all(0 < high - low < math.inf for low, high in itertools.pairwise(edges)):
            raise ValueError(f"`{'edges' if self.edges else 'range'}` must ascend")
        return self


class EventInput(runs.Input):
    """The input of a cross section and its events, which a run card may fill in."""

    simulation: Literal["events"] = "events"
    process: Annotated[Any, AfterValidator(_processes)]
    define: Annotated[dict[str, str], Field(max_length=200)] = {}
    model: str = "sm"
    restrict: str | None = None
    param_card: str | None = None
    parameters: Annotated[dict[str, Any], Field(max_length=10_000)] = {}
    events: Annotated[int, Field(ge=0, le=MAX_EVENTS)] = 0
    seed: Annotated[Any, AfterValidator(_seed)] = 0
    accuracy: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.002
    overweight: Annotated[float, Field(ge=0, le=0.1)] = 0.002
    normalisation: Literal["average", "sum", "unity"] = "average"
    resonances: bool = True
    phase_space: Literal["automatic", "branchings", "rambo"] = "automatic"
    helicities: Literal["automatic", "sampled"] = "automatic"
    beams: BeamSection
    scales: ScaleSection = ScaleSection()
    alpha_s: CouplingSection | None = None
    systematics: SystematicsSection | None = None
    cuts: dict[str, Any] = {}
    histograms: Annotated[list[HistogramSection], Field(max_length=50)] = []

    cards: ClassVar[tuple[str, ...]] = ("param_card",)
    paths: ClassVar[tuple[str, ...]] = ("beams.pdf", "model", "restrict")
    _run_card: RunCard | None = PrivateAttr(None)
    _script: str | None = PrivateAttr(None)
    _has_new_seed: bool = PrivateAttr(False)

    @property
    def card(self) -> RunCard | None:
        """The run card that has filled this input in, if any."""
        return self._run_card

    @property
    def script(self) -> str | None:
        """The text of the MadGraph script that this input comes from, if any."""
        return self._script

    @classmethod
    def from_cards(cls, table: dict[str, Any], card: RunCard, script: str) -> Self:
        """The input of a script, whose run card is no file."""
        settings = cls.from_dict(card.completed(table, Path()))
        settings._run_card, settings._script = card, script
        return settings

    @property
    def processes(self) -> list[str]:
        return [self.process] if isinstance(self.process, str) else list(self.process)

    def seeded(self) -> Self:
        """This input with a number for its seed. A new seed is the same on all ranks."""
        if self.seed != NEW_SEED:
            return self
        seed = fw.world.first(lambda: 1 + secrets.randbelow(_NEW_SEEDS - 1))
        settings = self.model_copy(update={"seed": seed})
        settings._has_new_seed = True
        return settings

    def resumed(self, earlier: Mapping[str, Any]) -> Self:
        """This input with the run's own seed, and what it took from a card by older rules."""
        kept: dict[str, Any] = {}
        if self._has_new_seed and type(earlier.get("seed")) is int:
            kept["seed"] = earlier["seed"]
        if self.phase_space == "automatic" and earlier.get("phase_space") == "branchings":
            kept["phase_space"] = "branchings"  # Earlier releases had no other.
        if not any(symbol in text for text in self.processes for symbol in ",$"):
            # They change no weight then, and earlier releases did not store them.
            unknown = ON_DECAYS.keys() - earlier.get("cuts", {}).keys()
            kept["cuts"] = {key: x for key, x in self.cuts.items() if key not in unknown}
        left_open = self.card.left_open if self.card else set()
        before = earlier.get("scales", {})
        if "alpha_s" in left_open and "alpha_s" not in earlier:
            kept["alpha_s"] = None
        scales = self.scales
        only_a_label = self.beams.kinds == ["fixed", "fixed"]
        if "factorisation" in left_open and "factorisation" not in before and only_a_label:
            scales = scales.model_copy(update={"factorisation": None})
        if "factor" in left_open and scales.are_fixed:
            scales = scales.model_copy(update={"factor": before.get("factor", 1.0)})
        return self.model_copy(update=kept | {"scales": scales})

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """An input for the tuner, and how many times longer each region takes in the whole run.

        It has a rougher integration, and a thousand events for each unit of `length`.
        """
        accuracy, events = max(self.accuracy, 0.02 / length**0.5), min(self.events, 1000 * length)
        repeats = dict.fromkeys(("unweighting", "event records"), self.events / max(events, 1))
        repeats["integration"] = (accuracy / self.accuracy) ** 2
        return self.model_copy(update={"accuracy": accuracy, "events": events}), repeats

    @model_validator(mode="wrap")
    @classmethod
    def _with_run_card(cls, table: Any, validate: Any, info: ValidationInfo) -> Any:
        """Take what the input leaves open from its run card, so that the result needs no card."""
        path = table.get("run_card", "")
        if not isinstance(path, str):
            raise ValueError("`run_card` must be the name of a file")
        rest = {key: value for key, value in table.items() if key != "run_card"}
        card = RunCard(cls.folder_of(info) / path) if path else None
        settings = validate(card.completed(rest, cls.folder_of(info)) if card else rest)
        settings._run_card = card
        return settings

    @field_validator("param_card")
    @classmethod
    def _resolve(cls, path: str | None, info: ValidationInfo) -> str | None:
        return str((cls.folder_of(info) / path).resolve()) if path else path

    @field_validator("model")
    @classmethod
    def _find_model(cls, name: str, info: ValidationInfo) -> str:
        return located_model(name, cls.folder_of(info))

    @field_validator("restrict")
    @classmethod
    def _if_a_file(cls, name: str | None, info: ValidationInfo) -> str | None:
        path = cls.folder_of(info) / (name or "")
        return str(path.resolve()) if path.is_file() else name

    @field_validator("cuts")
    @classmethod
    def _check_cuts(cls, table: dict[str, Any]) -> dict[str, Any]:
        for name, value in table.items():
            check_cut(name, value)
        return table
