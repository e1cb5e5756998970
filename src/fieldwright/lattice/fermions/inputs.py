"""The input that measures mesons on stored configurations. docs/inputs.md explains each key."""

import cmath
import glob
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

import fieldwright as fw
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.domain_wall import DomainWall
from fieldwright.lattice.fermions.even_odd import EvenOdd
from fieldwright.lattice.fermions.mesons import check_channels
from fieldwright.lattice.fermions.staggered import HISQ, Staggered
from fieldwright.lattice.fermions.wilson import Wilson
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group
from fieldwright.lattice.inputs import Count, PositiveCount, checked
from fieldwright.lattice.solvers.bicgstab import BiCGStab
from fieldwright.lattice.solvers.cg import CG
from fieldwright.lattice.solvers.mixed import MixedPrecision
from fieldwright.lattice.solvers.slices import BySlices
from fieldwright.lattice.solvers.solver import Solver
from fieldwright.runs import Input, Section

MAX_FILES = 5000
#: On fewer sites, compiling the kernels of a second precision takes longer than it saves.
_MIXED_FROM_SITES = 2**14
#: Each action's operator, and the keys that it takes with their defaults.
_ACTIONS: dict[str, tuple[Any, dict[str, Any]]] = {
    "wilson": (Wilson, {"csw": 0.0, "exponential": False, "twisted_mass": 0.0}),
    "staggered": (Staggered, {}),
    "hisq": (HISQ, {"naik_epsilon": 0.0}),
    "domain_wall": (DomainWall, {"extent": 12, "m5": 1.8, "b": 1.0, "c": 0.0}),
}


def _by_number(name: str) -> list[Any]:
    """Sorts `lat.20` before `lat.100`, so that autocorrelations are seen."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


class ConfigurationsSection(Section):
    files: Annotated[list[str], Field(min_length=1)]
    group: str | None = None

    @field_validator("group")
    @classmethod
    def _known_group(cls, name: str | None) -> Any:
        return name and checked(Group, name).name

    @field_validator("files")
    @classmethod
    def _expand(cls, patterns: list[str], info: ValidationInfo) -> list[str]:
        folder, files = (info.context or {}).get("folder", Path()), []
        for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
            names = [pattern]
            if re.search(r"[*?[]", pattern) and not (folder / pattern).exists():
                names = sorted(glob.glob(pattern, root_dir=folder), key=_by_number) or names
            files += [str((folder / name).resolve()) for name in names]
        if len(files) > MAX_FILES:
            raise ValueError(f"{len(files):,} files are more than the limit of {MAX_FILES:,}")
        if len(set(files)) < len(files):
            raise ValueError(f"{max(files, key=files.count)} is listed twice")
        return files


class FermionSection(Section):
    action: Literal["wilson", "staggered", "hisq", "domain_wall"]
    mass: Annotated[list[float], Field(min_length=1, max_length=100)]
    representation: Literal["fundamental", "antisymmetric", "symmetric", "adjoint"] = "fundamental"
    time_boundary: Literal["antiperiodic", "periodic"] = "antiperiodic"
    twist: Annotated[list[float], Field(min_length=3, max_length=3)] = [0.0, 0.0, 0.0]
    csw: float | None = None
    exponential: bool | None = None
    twisted_mass: float | None = None
    naik_epsilon: float | None = None
    extent: PositiveCount | None = None
    m5: float | None = None
    b: float | None = None
    c: float | None = None

    @field_validator("mass", mode="before")
    @classmethod
    def _one_or_several(cls, mass: Any) -> Any:
        return mass if isinstance(mass, list) else [mass]

    @model_validator(mode="after")
    def _keys_of_the_action(self) -> Self:
        for action, (_, defaults) in _ACTIONS.items():
            for key, default in defaults.items():
                if action == self.action and getattr(self, key) is None:
                    setattr(self, key, default)
                elif action != self.action and getattr(self, key) is not None:
                    raise ValueError(f"`{key}` is for the action {action}, not {self.action}")
        if self.action == "hisq" and self.representation != "fundamental":
            raise ValueError("hisq quarks are in the fundamental representation")
        return self

    @property
    def is_staggered(self) -> bool:
        return self.action in ("staggered", "hisq")

    def operator(self, U: GaugeField, mass: float) -> Dirac:
        make, defaults = _ACTIONS[self.action]
        options = {key: getattr(self, key) for key in defaults}
        if self.action != "hisq":
            options["representation"] = self.representation
        in_time = 1 if self.time_boundary == "periodic" else -1
        boundary = [*(cmath.exp(1j * math.pi * angle) for angle in self.twist), in_time]
        with fw.region("set up operator"):
            return make(U, mass, boundary=boundary, **options)  # type: ignore[no-any-return]


class SolverSection(Section):
    method: Literal["cg", "bicgstab"] = "cg"
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 1e-12
    max_iterations: PositiveCount = 100_000
    precision: Literal["auto", "double", "single", "half"] = "auto"
    reals: Literal[12, 13] | None = None
    even_odd: bool = True
    by_slices: bool = True

    def for_lattice(self, lattice: fw.Lattice) -> Solver | BySlices:
        krylov = (CG if self.method == "cg" else BiCGStab)(self.tolerance, self.max_iterations)
        solver: Solver = krylov
        precision: str = self.precision
        if precision == "auto":
            precision = "single" if lattice.volume >= _MIXED_FROM_SITES else "double"
        if precision != "double" or self.reals:
            solver = MixedPrecision(krylov, precision, reals=self.reals)
        if self.even_odd and not any(n % 2 for n in lattice.shape):
            solver = EvenOdd(solver)
        return BySlices(solver) if self.by_slices else solver


class SourceSection(Section):
    kind: Literal["point", "wall", "random"] = "point"
    position: Annotated[list[Count], Field(min_length=4, max_length=4)] = [0, 0, 0, 0]
    samples: PositiveCount = 1
    seed: int = 1


class MeasureSection(Section):
    channels: Annotated[list[str], Field(min_length=1)] = ["pseudoscalar"]


class MesonInput(Input):
    simulation: Literal["mesons"] = "mesons"
    configurations: ConfigurationsSection
    fermions: FermionSection
    source: SourceSection = Field(default_factory=SourceSection)
    solver: SolverSection = Field(default_factory=SolverSection)
    measure: MeasureSection = Field(default_factory=MeasureSection)

    may_change = (
        "configurations.files",
        *(
            f"solver.{key}"
            for key in ("method", "max_iterations", "precision", "reals", "even_odd")
        ),
    )

    @model_validator(mode="after")
    def _channels_exist(self) -> Self:
        self.measure.channels = list(dict.fromkeys(self.measure.channels))
        checked(check_channels, self.measure.channels, self.fermions.is_staggered, self.source.kind)
        return self
