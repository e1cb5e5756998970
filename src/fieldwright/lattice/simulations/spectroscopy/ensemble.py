"""The configurations of a campaign that are analysed, and their means."""

from __future__ import annotations

import warnings

import numpy as np

import fieldwright as fw
from fieldwright.lattice.analysis import Bootstrap, Measurements, Resampled
from fieldwright.lattice.gauge.field import is_open
from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.plan import (
    Plan,
)


def analysed_rows(settings: SpectroscopyInput, stored: Measurements, plan: Plan) -> np.ndarray:
    """Which configurations pass the cuts, and have all that the input measures."""
    cuts, numbers = settings.analysis, stored.trajectories
    for number in sorted(set(cuts.exclude) - set(numbers.tolist())):
        raise fw.FieldwrightError(f"`analysis.exclude`: no configuration has the number {number}")
    wanted = ~np.isin(numbers, cuts.exclude)
    if cuts.thermalise:
        wanted &= numbers > cuts.thermalise
        if not wanted.any():
            raise fw.FieldwrightError(
                f"`analysis.thermalise` leaves nothing: the last trajectory is {numbers.max()}"
            )
    lacking = {group: wanted & ~stored._has(group) for group in plan.groups}
    worst = max(lacking, key=lambda group: lacking[group].sum())
    if lacking[worst].sum() == wanted.sum():
        raise fw.FieldwrightError(
            f"no configuration has {worst}; measure it with `fieldwright run`"
        )
    incomplete = np.any(list(lacking.values()), axis=0)
    if incomplete.any():
        message = f"{incomplete.sum()} configurations are left out, since they lack {worst} or more"
        warnings.warn(message, stacklevel=1)
    return np.asarray(wanted & ~incomplete)


class Ensemble:
    """The `rows` of the stored measurements, with the bootstrap samples that all means share.

    Attributes:
        period: The lattice's extent in time, or None with open boundaries.
        signs: For each configuration, that of the sea quarks' determinant. It weighs every mean.
    """

    def __init__(
        self, settings: SpectroscopyInput, stored: Measurements, plan: Plan, rows: np.ndarray
    ) -> None:
        self._stored, self._rows = stored, rows
        about, options = stored._contents.lattice, settings.analysis
        self.lattice = fw.Lattice(about["shape"], boundaries=about["boundaries"])
        self.group: str = about["group"]
        self.period = None if is_open(self.lattice) else self.lattice.shape[3]
        signs = [self.array(f"{group}/sign") for group in plan.signs.values()]
        self.signs = np.prod([np.ones(rows.sum()), *signs], axis=0)
        self.bootstrap = Bootstrap(
            int(rows.sum()),
            bin_size=options.bin_size,
            samples=options.samples,
            seed=options.seed,
            weights=self.signs,
        )

    def array(self, name: str) -> np.ndarray:
        """The real part of a dataset, with a row for each configuration."""
        return np.asarray(self._stored[name][self._rows].real)

    def arrays(self, group: str) -> dict[str, np.ndarray]:
        """The same for all the datasets of a group."""
        return {
            name: self.array(f"{group}/{name}") for name in self._stored._contents.arrays[group]
        }

    def mean(self, name: str) -> Resampled:
        return self.bootstrap.mean(self.array(name))
