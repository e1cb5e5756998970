"""The keys of an input that define a Dirac operator, and the precision to solve it in."""

import cmath
import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.domain_wall import DomainWall
from fieldwright.lattice.fermions.staggered import HISQ, Staggered
from fieldwright.lattice.fermions.wilson import Wilson
from fieldwright.lattice.gauge.field import GaugeField, is_open
from fieldwright.lattice.gauge.stout import MAX_STOUT_STEPS, StoutLinks
from fieldwright.lattice.simulations.input_types import Positive
from fieldwright.runs import Section

RepresentationName = Literal["fundamental", "antisymmetric", "symmetric", "adjoint"]
InnerPrecision = Literal["auto", "double", "single", "half"]
#: Each action's operator, and the keys that it takes with their defaults.
_ACTIONS: dict[str, tuple[Any, dict[str, Any]]] = {
    "wilson": (Wilson, {"csw": 0.0, "cf": 1.0, "exponential": False, "twisted_mass": 0.0}),
    "staggered": (Staggered, {}),
    "hisq": (HISQ, {"naik_epsilon": 0.0}),
    "domain_wall": (DomainWall, {"extent": 12, "m5": 1.8, "b": 1.0, "c": 0.0}),
}


class StoutSection(Section):
    rho: Annotated[float, Field(ge=0, le=1)]
    steps: Annotated[int, Field(ge=1, le=MAX_STOUT_STEPS)] = 1


class OperatorSection(Section):
    """The keys that sea and valence quarks share. Those of other actions stay None."""

    action: Literal["wilson", "staggered", "hisq", "domain_wall"]
    representation: RepresentationName = "fundamental"
    time_boundary: Literal["antiperiodic", "periodic"] = "antiperiodic"
    twist: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.0, 0.0, 0.0]
    csw: float | None = None
    cf: Positive | None = None
    exponential: bool | None = None
    twisted_mass: float | None = None
    naik_epsilon: float | None = None
    stout: StoutSection | None = None

    @model_validator(mode="after")
    def _keys_of_the_action(self) -> Self:
        for action, (_, defaults) in _ACTIONS.items():
            for key, default in defaults.items():
                if action == self.action and getattr(self, key) is None:
                    setattr(self, key, default)
                elif action != self.action and getattr(self, key, None) is not None:
                    raise ValueError(f"`{key}` is for the action {action}, not {self.action}")
        if self.exponential and not self.csw:
            raise ValueError("`exponential` is a form of the clover term, so it needs a `csw`")
        if self.action == "hisq" and self.representation != "fundamental":
            raise ValueError("hisq quarks are in the fundamental representation")
        return self

    @property
    def is_staggered(self) -> bool:
        return self.action in ("staggered", "hisq")

    def operator(self, U: GaugeField, mass: float) -> Dirac:
        """The operator that this table describes, on the links `U`."""
        if is_open(U.lattice) and self.time_boundary == "periodic":
            raise fw.FieldwrightError(
                'the quarks cannot have `time_boundary = "periodic"` on links that are open in time'
            )
        make, defaults = _ACTIONS[self.action]
        options = {key: getattr(self, key) for key in defaults}
        if self.action != "hisq":
            options["representation"] = self.representation
        in_time = 1 if self.time_boundary == "periodic" else -1
        boundary = [*(cmath.exp(1j * math.pi * angle) for angle in self.twist), in_time]
        with fw.region("set up operator"):
            links = StoutLinks(U, self.stout.rho, self.stout.steps) if self.stout else U
            return make(links, mass, boundary=boundary, **options)  # type: ignore[no-any-return]
