"""The input of an evolution of black holes. docs/relativity.md explains each key."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

import fieldwright as fw
from fieldwright.relativity.equations.rates import Coefficients
from fieldwright.relativity.equations.variables import COUNTS
from fieldwright.relativity.initial_data.orbits import quasi_circular
from fieldwright.relativity.initial_data.punctures import MAX_RESOLUTION, RESOLUTION, Puncture
from fieldwright.relativity.mesh.boxes import MIRRORS, LevelPlan, default_buffers, plan_levels
from fieldwright.relativity.mesh.level import Scheme
from fieldwright.relativity.mesh.spacetime import nesting_fault, starting_corners
from fieldwright.relativity.mesh.stability import LONGEST_DECAY, largest_courant
from fieldwright.runs import Input, Section

MAX_LEVELS, MAX_CELLS, MAX_PUNCTURES, MAX_DETECTORS = 16, 1024, 8, 64
#: The finest level takes at most 2 to this power steps for each of level 0.
MAX_SUBCYCLING = 11
Number = Annotated[float, Field(gt=-1e9, lt=1e9)]
Length = Annotated[float, Field(gt=1e-9, lt=1e9)]
Vector = Annotated[list[Number], Field(min_length=3, max_length=3)]
_ZERO = [0.0, 0.0, 0.0]
_DEFAULTS = Coefficients()


class PunctureSection(Section):
    mass: Length | None = None
    bare_mass: Length | None = None
    position: Vector = _ZERO
    momentum: Vector = _ZERO
    spin: Vector = _ZERO

    @model_validator(mode="after")
    def _one_mass(self) -> Self:
        if (self.mass is None) == (self.bare_mass is None):
            raise ValueError("give either `mass` or `bare_mass`")
        return self


class BinarySection(Section):
    separation: Length
    mass_ratio: Length = 1.0
    spins: list[Vector] = [_ZERO, _ZERO]


class GridSection(Section):
    cells: Annotated[int, Field(ge=8, le=MAX_CELLS, multiple_of=2)]
    radii: Annotated[
        list[Annotated[list[Length], Field(min_length=3, max_length=3)]],
        Field(min_length=1, max_length=MAX_LEVELS),
    ]
    moving: Annotated[int, Field(ge=0)] = 0
    symmetry: Literal["none", "equatorial", "octant"] = "none"
    buffers: Annotated[int, Field(ge=0, le=32)] | None = None
    subcycle_after: Annotated[int, Field(ge=0, le=MAX_LEVELS)] | None = None

    @field_validator("radii", mode="before")
    @classmethod
    def _cubes(cls, radii: Any) -> Any:
        if not isinstance(radii, list):
            return radii
        return [r if isinstance(r, list) else [r] * 3 for r in radii]


class EvolutionSection(Section):
    formulation: Literal["bssn", "z4c"] = "bssn"
    order: Literal[4, 6, 8] = 4
    courant: Annotated[float, Field(ge=1e-3)] = 0.4
    dissipation: Annotated[float, Field(ge=0, le=10)] = _DEFAULTS.dissipation
    eta: Annotated[float, Field(ge=0, lt=1e9)] = _DEFAULTS.eta
    kappa: Annotated[float, Field(ge=0, lt=1e9)] = _DEFAULTS.kappa


class WaveSection(Section):
    radii: Annotated[list[Length], Field(max_length=MAX_DETECTORS)] = []
    l_max: Annotated[int, Field(ge=2, le=12)] = 4
    cutoff: PositiveFloat | None = None
    level: Annotated[int, Field(ge=0, lt=MAX_LEVELS)] | None = None


class OutputSection(Section):
    constraints_every: NonNegativeFloat = 5.0
    horizons_every: NonNegativeFloat = 5.0
    checkpoint_every: NonNegativeFloat = 0.0
    checkpoint_minutes: PositiveFloat = 15.0


class BlackHoleInput(Input):
    simulation: Literal["black_holes"] = "black_holes"
    end_time: Annotated[float, Field(ge=0, lt=1e9)]
    resolution: Annotated[
        list[Annotated[int, Field(ge=4, le=MAX_RESOLUTION)]], Field(min_length=3, max_length=3)
    ] = list(RESOLUTION)
    punctures: Annotated[list[PunctureSection], Field(max_length=MAX_PUNCTURES)] | None = None
    binary: BinarySection | None = None
    grid: GridSection
    evolution: EvolutionSection = EvolutionSection()
    waves: WaveSection = WaveSection()
    output: OutputSection = OutputSection()

    may_change = ("end_time", "waves.cutoff", "output.*")
    _is_of_amss_ncku: bool = False

    @classmethod
    def from_dict(cls, table: Mapping[str, Any], file: Path | None = None) -> Self:
        settings = super().from_dict(table, file)
        settings._is_of_amss_ncku = file is not None and file.suffix.lower() == ".par"
        return settings

    def resumed(self, earlier: Mapping[str, Any]) -> Self:
        """The run of an input.par that began without `waves.level` keeps its detectors' levels."""
        if self._is_of_amss_ncku and earlier.get("waves", {}).get("level") is None:
            return self.model_copy(update={"waves": self.waves.model_copy(update={"level": None})})
        return self

    @property
    def holes(self) -> list[Puncture]:
        if binary := self.binary:
            return quasi_circular(binary.separation, binary.mass_ratio, binary.spins)
        return [
            Puncture(hole.mass or hole.bare_mass or 0, hole.position, hole.momentum, hole.spin)
            for hole in self.punctures or ()
        ]

    @property
    def is_bare(self) -> bool:
        return any(hole.bare_mass for hole in self.punctures or ())

    @property
    def scheme(self) -> Scheme:
        e = self.evolution
        coefficients = Coefficients(eta=e.eta, kappa=e.kappa, dissipation=e.dissipation)
        return Scheme(e.order, COUNTS[e.formulation], coefficients)

    @property
    def plans(self) -> list[LevelPlan]:
        grid, e = self.grid, self.evolution
        # By default the longest step is at most 1 / eta.
        damping = e.eta * e.courant * 2 * grid.radii[0][0] / grid.cells
        shared = grid.subcycle_after
        shared = math.ceil(math.log2(max(damping, 1))) if shared is None else shared
        buffers = default_buffers(e.order) if grid.buffers is None else grid.buffers
        return plan_levels(
            grid.radii, grid.cells, grid.symmetry, grid.moving, e.order, buffers, e.courant, shared
        )

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """`length` steps of level 0, with horizons and constraints before and after them."""
        dt = self.plans[0].dt
        total = max(1, math.ceil(self.end_time / dt))
        steps = min(length, total)
        repeats = {"evolution": total / steps, "interpolation": (total + 1) / (steps + 1)}
        output = OutputSection()
        for name in ("constraints", "horizons"):
            every = getattr(self.output, f"{name}_every")
            setattr(output, f"{name}_every", every and steps * dt)
            repeats[name] = (1 + min(total, self.end_time // every)) / 2 if every else 1
        return self.model_copy(update={"end_time": steps * dt, "output": output}), repeats

    def detector_level(self, radius: float) -> LevelPlan | None:
        """`waves.level`, or else the finest level, if it stays in place and holds the sphere."""
        for plan in reversed(self.plans):
            holds_it = not plan.moves and radius < plan.radii.min()
            if holds_it and self.waves.level in (None, plan.number):
                return plan
        return None

    def refuse_idle_settings(self) -> None:
        """Before a new run: a key that differs from its default must have an effect."""
        if self.evolution.formulation != "z4c" and self.evolution.kappa != _DEFAULTS.kappa:
            raise fw.FieldwrightError(
                "`evolution.kappa` damps the constraints of Z4c only; set `evolution.formulation = "
                '"z4c"`, or remove it'
            )
        for key, default in WaveSection():
            if not self.waves.radii and getattr(self.waves, key) != default:
                raise fw.FieldwrightError(
                    f"`waves.{key}` has no effect without detectors in `waves.radii`"
                )

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if bool(self.punctures) == bool(self.binary):
            raise ValueError("give either [[punctures]] or [binary]")
        if self.is_bare and any(hole.mass for hole in self.punctures or ()):
            raise ValueError("give `mass` for all punctures, or `bare_mass` for all")
        try:
            holes = self.holes
        except fw.FieldwrightError as error:
            raise ValueError(f"`binary`: {error}") from None
        self._check_symmetry(holes)
        self._check_boxes(holes)
        self._check_steps()
        self._check_detectors()
        return self

    def _check_detectors(self) -> None:
        level, static = self.waves.level, [plan for plan in self.plans if not plan.moves]
        if level is not None and level >= len(static):
            raise ValueError(
                f"`waves.level`: the last level that stays in place is {len(static) - 1}"
            )
        for radius in self.waves.radii:
            if not self.detector_level(radius):
                place = f"level {level}" if level else "the grid"
                raise ValueError(
                    f"`waves.radii`: the detector at r = {radius:g} is outside {place}, "
                    f"which ends at {static[level or 0].radii.min():g}"
                )

    def _check_symmetry(self, holes: list[Puncture]) -> None:
        table = np.array([np.hstack(hole) for hole in holes])
        symmetry, moving = self.grid.symmetry, self.grid.moving
        for axis in np.flatnonzero(MIRRORS[symmetry]):
            flip, plane = 1 - 2 * np.eye(3)[axis], f"{'xyz'[axis]} = 0"
            images = table * np.hstack([1, flip, flip, -flip])  # A spin is an axial vector.
            for n, (own, image) in enumerate(zip(table, images, strict=True), 1):
                partner = table[np.abs(table - image)[:, 1:4].sum(1).argmin()]
                if (wrong := np.flatnonzero(np.abs(partner - image) > 1e-12 * own[0])).size:
                    what = ["mass", "position", "momentum", "spin"][
                        (wrong[wrong > 0].min(initial=10) + 2) // 3 % 4
                    ]
                    raise ValueError(
                        f"the {what} of puncture {n} breaks the {symmetry} symmetry, in the plane "
                        f'{plane}; `grid.symmetry = "none"` allows it'
                    )
                if moving and own[1 + axis]:
                    raise ValueError(
                        f"puncture {n} is off the plane {plane}, where no box can follow it "
                        f"in {symmetry} symmetry; set `grid.moving = 0`, or use less symmetry"
                    )

    def _check_boxes(self, holes: list[Puncture]) -> None:
        plans, positions = self.plans, np.array([hole.position for hole in holes])
        if self.grid.moving >= len(plans):
            raise ValueError(f"`grid.moving`: at most {len(plans) - 1} of {len(plans)} levels move")
        for plan in plans:
            if (
                not 2 * plan.frame.ghosts
                <= min(plan.frame.cells)
                <= max(plan.frame.cells)
                <= MAX_CELLS
            ):
                raise ValueError(
                    f"`grid.radii`: level {plan.number} has {plan.frame.cells} cells, and a side "
                    f"must have {2 * plan.frame.ghosts} to {MAX_CELLS}"
                )
        if (np.abs(positions) >= plans[0].radii).any():
            raise ValueError("a puncture is outside the grid")
        if fault := nesting_fault(plans, starting_corners(plans, positions), at_start=True):
            raise ValueError(f"`grid.radii`: {fault}")

    def _check_steps(self) -> None:
        e, plans = self.evolution, self.plans
        limit = largest_courant(e.order, e.dissipation)
        if (used := plans[-1].dt / plans[-1].spacing) > limit:
            raise ValueError(
                f"`evolution.courant`: {used:g} is unstable; at order {e.order} with a dissipation "
                f"of {e.dissipation:g} the limit is {limit:g}"
            )
        name, rate = "eta", e.eta
        if e.formulation == "z4c" and 2 * e.kappa > e.eta:
            name, rate = "kappa", 2 * e.kappa
        if rate * plans[0].dt > LONGEST_DECAY:
            raise ValueError(
                f"the step of {plans[0].dt:g} on level 0 is unstable for `evolution.{name}`, which "
                f"allows {LONGEST_DECAY / rate:.3g}; raise `grid.subcycle_after`"
            )
        if plans[0].dt > 2**MAX_SUBCYCLING * plans[-1].dt:
            raise ValueError(f"`grid.subcycle_after`: at most {MAX_SUBCYCLING} levels may subcycle")
