"""The input of a simulation of events. docs/events.md explains each key."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from fieldwright import runs
from fieldwright.amplitudes.events.cuts import check_cut, is_number
from fieldwright.amplitudes.events.kinematics import HISTOGRAMMED, SCALES
from fieldwright.amplitudes.events.run_card import with_run_card

#: Above it, double precision cannot tell a forward W from the beam.
MAX_ENERGY = 2e5
MAX_EVENTS = 10**12
Z_MASS = 91.188


def _scale(value: Any) -> float | str:
    if is_number(value) and 0 < value <= MAX_ENERGY:
        return float(value)
    if isinstance(value, str) and value in SCALES:
        return value
    raise ValueError(f"a scale is a number of GeV or one of {', '.join(SCALES)}, not {value!r:.80}")


Scale = Annotated[Any, AfterValidator(_scale)]
_TWO = Field(min_length=2, max_length=2)


class BeamSection(runs.Section):
    energies: Annotated[list[Annotated[float, Field(gt=0, le=MAX_ENERGY / 2)]], _TWO]
    kinds: Annotated[list[Literal["proton", "antiproton", "fixed"]], _TWO] | None = None
    pdf: str | None = None

    @field_validator("pdf")
    @classmethod
    def _if_a_folder(cls, pdf: str | None, info: ValidationInfo) -> str | None:
        if pdf and any(
            (cls.folder_of(info) / part).is_dir() for part in (pdf, pdf.rpartition("/")[0] or pdf)
        ):
            return str((cls.folder_of(info) / pdf).resolve())
        return pdf


class ScaleSection(runs.Section):
    renormalisation: Scale = Z_MASS
    factorisation: Annotated[list[Scale], _TWO] | None = None
    factor: Annotated[float, Field(ge=1e-3, le=1e3)] = 1.0

    @field_validator("factorisation", mode="before")
    @classmethod
    def _for_both_beams(cls, value: Any) -> Any:
        return value if value is None or isinstance(value, list) else [value, value]


class HistogramSection(runs.Section):
    observable: str
    particles: Annotated[list[str], Field(max_length=5)] = []
    range: Annotated[list[float], _TWO]
    bins: Annotated[int, Field(ge=1, le=1000)] = 40

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.observable not in HISTOGRAMMED:
            raise ValueError(
                f"the observables are {', '.join(HISTOGRAMMED)}, not {self.observable!r:.80}"
            )
        if self.observable.startswith("delta") and len(self.particles) != 2:
            raise ValueError(f"{self.observable} needs two `particles`")
        if not 0 < self.range[1] - self.range[0] < math.inf:
            raise ValueError("`range` must ascend")
        return self


class EventInput(runs.Input):
    simulation: Literal["events"] = "events"
    process: str
    param_card: str | None = None
    events: Annotated[int, Field(ge=0, le=MAX_EVENTS)] = 0
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    accuracy: Annotated[float, Field(ge=1e-6, le=0.5)] = 0.002
    overweight: Annotated[float, Field(ge=0, le=0.1)] = 0.002
    normalisation: Literal["average", "sum", "unity"] = "average"
    phase_space: Literal["branchings", "rambo"] = "branchings"
    beams: BeamSection
    scales: ScaleSection = ScaleSection()
    cuts: dict[str, Any] = {}
    histograms: Annotated[list[HistogramSection], Field(max_length=50)] = []

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """A rougher integration, and a thousand events for each unit of `length`."""
        accuracy, events = max(self.accuracy, 0.02 / length**0.5), min(self.events, 1000 * length)
        repeats = dict.fromkeys(("unweighting", "event records"), self.events / max(events, 1))
        repeats["integration"] = (accuracy / self.accuracy) ** 2
        return self.model_copy(update={"accuracy": accuracy, "events": events}), repeats

    @model_validator(mode="before")
    @classmethod
    def _with_run_card(cls, table: Any, info: ValidationInfo) -> Any:
        """The card gives what the input leaves open, and is then no longer needed."""
        if not isinstance(path := table.get("run_card", ""), str):
            raise ValueError("`run_card` must be the name of a file")
        rest = {key: value for key, value in table.items() if key != "run_card"}
        return with_run_card(cls.folder_of(info) / path, rest) if path else rest

    @field_validator("param_card")
    @classmethod
    def _resolve(cls, path: str | None, info: ValidationInfo) -> str | None:
        return path and str((cls.folder_of(info) / path).resolve())

    @field_validator("cuts")
    @classmethod
    def _check_cuts(cls, table: dict[str, Any]) -> dict[str, Any]:
        for name, value in table.items():
            check_cut(name, value)
        return table
