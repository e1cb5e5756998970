"""What a run measures as it goes, each in a history of its own."""

import warnings
from itertools import groupby
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.relativity.diagnostics.detectors import ADM_NAMES, Detectors
from fieldwright.relativity.diagnostics.harmonics import modes
from fieldwright.relativity.diagnostics.horizons import Horizon, HorizonFinder
from fieldwright.relativity.diagnostics.ringdown import WAVELENGTH
from fieldwright.relativity.equations.curvature import Geometry
from fieldwright.relativity.equations.tensors import AXES
from fieldwright.relativity.initial_data.punctures import PunctureData
from fieldwright.relativity.inputs import BlackHoleInput
from fieldwright.relativity.mesh.boxes import Frame, cell_of
from fieldwright.relativity.mesh.spacetime import Spacetime
from fieldwright.relativity.mesh.stencils import differences

CONSTRAINT_NAMES = ["hamiltonian", "mx", "my", "mz", "gx", "gy", "gz"]
CONSTRAINT_NAMES += ["hamiltonian_outside", "momentum_outside"]
#: A horizon lies at about this lapse.
_HORIZON_LAPSE = 0.3
#: A common horizon is sought once the punctures lie within this many total masses of their centre.
_COMMON_WITHIN = 1.25
_LEAST_POINTS_PER_WAVE = 6


@fw.kernel(static="order", checked=False)
def constraints(
    x: fw.Site, variables: Any, corners: Any, finer: tuple[Any, Frame], h: fw.Scalar, order: int
) -> fw.Vector:
    """Their squares, and again those of H and M if the cell is outside holes and finer boxes."""
    u, cell = differences(variables, x, order, h), cell_of(x, corners)
    squares, (boxes, frame) = [c**2 * h**3 for c in Geometry(u).constraints()], finer
    is_outside = u.alpha() > _HORIZON_LAPSE
    for box in range(boxes.indices[0]):
        is_outside &= frame.depth([2 * cell[a] - boxes[box, a] for a in AXES]) < 0
    outside = (fw.where(is_outside, c, 0) for c in (squares[0], sum(squares[1:4])))
    return fw.Vector([*squares, *outside])


def is_due(spacetime: Spacetime, every: float) -> bool:
    """Whether the last step has reached a multiple of `every`."""
    dt = spacetime.plans[0].dt
    return every > 0 and (spacetime.time + 1e-9 * dt) % every < dt


class Diagnostics:
    def __init__(
        self, settings: BlackHoleInput, run: runs.Run, spacetime: Spacetime, data: PunctureData
    ) -> None:
        self._output, self._spacetime = settings.output, spacetime
        self._masses, self._finder = np.array(data.puncture_masses), HorizonFinder(spacetime)
        #: Whether a common horizon has been found. It is all that a checkpoint needs to keep.
        self.has_merged = False
        self._detectors = []
        radii, has_warned = sorted(set(settings.waves.radii)), False
        for plan, (*own,) in groupby(radii, settings.detector_level):
            assert plan
            level = spacetime.levels[plan.number]
            self._detectors.append(Detectors(own, level, settings.waves.l_max))
            points = WAVELENGTH * data.adm_mass / plan.spacing
            if points < _LEAST_POINTS_PER_WAVE and not has_warned:
                has_warned = True
                warnings.warn(
                    f"detectors from r = {own[0]:g} on have {points:.1f} points or fewer "
                    f"in a wavelength of the ringdown, and {_LEAST_POINTS_PER_WAVE} are needed",
                    stacklevel=1,
                )
        columns = {
            "track": [f"{axis}{n + 1}" for n in range(len(self._masses)) for axis in "xyz"],
            "psi4": [
                "radius",
                *(
                    f"{part}_{ell}_{m}"
                    for ell, m in modes(2, settings.waves.l_max)
                    for part in ("re", "im")
                ),
            ],
            "adm": ["radius", *ADM_NAMES],
            "constraints": ["level", *CONSTRAINT_NAMES],
            "horizons": ["hole", *Horizon._fields],
        }
        self.histories = {name: run.history(name, ["time", *own]) for name, own in columns.items()}

    def _append(self, name: str, *rows: Any) -> None:
        self.histories[name].append(*([self._spacetime.time, *row] for row in rows))

    def measure(self) -> None:
        spacetime = self._spacetime
        self._append("track", spacetime.positions.ravel().tolist())
        with fw.region("interpolation"):
            found = [sphere for detectors in self._detectors for sphere in detectors.measure()]
        self._append("psi4", *([r, *psi4.view(float).tolist()] for r, psi4, _ in found))
        self._append("adm", *([r, *adm.tolist()] for r, _, adm in found))
        if is_due(spacetime, self._output.constraints_every):
            with fw.region("constraints"):
                self._measure_constraints()
        if is_due(spacetime, self._output.horizons_every):
            horizons = self.horizons()
            self.has_merged |= 0 in horizons
            self._append("horizons", *([hole, *horizon] for hole, horizon in horizons.items()))

    def _measure_constraints(self) -> None:
        levels = self._spacetime.levels
        empty = levels[-1].corners, levels[-1].frame._replace(cells=(0, 0, 0))
        for level, finer in zip(
            levels, [*((lv.corners, lv.frame) for lv in levels[1:]), empty], strict=True
        ):
            h, order = level.plan.spacing, level.scheme.order
            sums = constraints(level.frame.part(), level.state, level.corners, finer, h, order)
            self._append("constraints", [level.plan.number, *np.sqrt(sums[0]).tolist()])

    def horizons(self) -> dict[int, Horizon]:
        """That around all the holes, numbered 0, or else those found around each, from 1."""
        positions, masses = self._spacetime.positions, self._masses
        centre = masses @ positions / masses.sum()
        reach = float(np.linalg.norm(positions - centre, axis=1).max())
        with fw.region("horizons"):
            if len(masses) > 1 and reach < _COMMON_WITHIN * masses.sum():
                common = self._finder.find(centre, 0.5 * reach + masses.sum(), positions)
                if common or self.has_merged:
                    return {0: common} if common else {}
            each = (
                self._finder.find(at, 0.7 * m, at[None])
                for at, m in zip(positions, masses, strict=True)
            )
            return {n: horizon for n, horizon in enumerate(each, 1) if horizon}
