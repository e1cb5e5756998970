"""The fit of a model in one range of times, with a covariance that comes from the data."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

import fieldwright as fw
from fieldwright.lattice.analysis import least_squares
from fieldwright.lattice.analysis.resampling import Resampled

#: A covariance matrix is trusted with one degree of freedom for so many independent bins.
_BINS_PER_DEGREE = 4


@dataclass(frozen=True)
class Model:
    """A sum of states, or a constant if there are none."""

    states: int = 0
    oscillating: int = 0
    period: int | None = None
    odd: bool = False

    @property
    def energies(self) -> int:
        return self.states + self.oscillating

    @property
    def parameters(self) -> int:
        return 2 * self.energies or 1

    def nearest(self, t: np.ndarray) -> int:
        """The least distance from the source. States are 1 there, so that they cannot underflow."""
        return int(t.min() if self.period is None else min(t.min(), self.period - t.max()))

    def basis(self, energies: np.ndarray, t: np.ndarray) -> np.ndarray:
        """For each row of `energies`, a matrix of each state's value at each time."""
        if not self.energies:
            return np.ones((len(energies), len(t), 1))
        E, start, t = energies[:, None, :], self.nearest(t), t[:, None]
        states = np.exp(-E * (t - start))
        if self.period is not None:
            states += (-1 if self.odd else 1) * np.exp(-E * (self.period - t - start))
        states[..., self.states :] *= (-1) ** t
        return np.asarray(states)


class RangeFit:
    """The fit of the ensemble's own data from one time to another."""

    def __init__(
        self, data: Resampled, model: Model, first: int, last: int, correlated: bool
    ) -> None:
        from scipy.special import fdtrc

        self.model, self.times = model, (first, last)
        t = np.arange(first, last + 1)
        self.t = t = t[data._spread[t] > 0]  # Folding makes an odd correlator 0 at T / 2.
        if len(t) < model.parameters:
            raise fw.FieldwrightError(
                f"{model.parameters} parameters cannot be fitted to the {len(t)} times from "
                f"{first} to {last} that have an error"
            )
        self.weights = np.diag(1 / data._spread[t])
        if correlated:
            independent = data.bootstrap.bins / (2 * float(data.tau_int[t].mean()))
            self._decorrelate(data, model.parameters + max(1, int(independent / _BINS_PER_DEGREE)))
        self.data = Resampled(data.bootstrap, self.weights @ data._all[t])
        self.energies, chi2 = least_squares.search(self._basis, model.energies, self.data.value)
        self.dof = dof = len(self.weights) - model.parameters
        self.chi2, self.p_value, self.widening = math.nan, math.nan, 1.0
        if correlated:
            slowing = 2 * float(self.data.tau_int.mean())
            n = max(min(independent, data.bootstrap.bins / slowing), 2 * dof + 3)
            self.chi2 = chi2 / slowing
            # With n independent samples, chi^2 has Hotelling's distribution.
            if dof:
                self.p_value = float(fdtrc(dof, n - dof, self.chi2 * (n - dof) / (dof * (n - 1))))
            # Weights that come from the data follow their noise. That adds to the true variance,
            # and hides some of it from the samples. For Gaussian data these are the two factors.
            self.widening = math.sqrt((n - 2) / (n - 2 - dof) * (n - 1) / (n - 1 - dof))

    def _decorrelate(self, data: Resampled, points: int) -> None:
        """Make the weights give uncorrelated numbers, and no more than `points` of them."""
        if points < len(self.t):  # Neighbouring times say much the same, so they are summed.
            order = np.arange(len(self.t))
            if self.model.oscillating:
                groups = _groups(order[::2], (points + 1) // 2) + _groups(order[1::2], points // 2)
            else:
                groups = _groups(order, points)
            self.weights = np.array([self.weights[group].sum(axis=0) for group in groups])
        # The factor of the samples is that of their covariance, without squaring its condition.
        deviations = self.weights @ data._deviations[self.t]
        deviations -= deviations.mean(axis=1, keepdims=True)
        root = np.linalg.qr(deviations.T).R.T / math.sqrt(deviations.shape[1])
        if np.abs(np.diag(root)).min() < 1e-10:
            raise fw.FieldwrightError(
                f"the covariance of the times {self.times[0]} to {self.times[1]} is singular; "
                "take a shorter range, or an uncorrelated fit"
            )
        self.weights = np.linalg.solve(root, self.weights)

    def _basis(self, energies: np.ndarray) -> np.ndarray:
        return np.asarray(self.weights @ self.model.basis(energies, self.t))

    def resampled(self) -> tuple[Resampled, Resampled]:
        """The energies and the amplitudes, from a fit of each sample with the same weights."""
        y = self.data.value + np.vstack([0 * self.data.value, self.data._deviations.T])
        E, _ = least_squares.minimise(self._basis, np.tile(self.energies, (len(y), 1)), y)
        E[:, : self.model.states].sort(axis=1)
        E[:, self.model.states :].sort(axis=1)
        A = least_squares.amplitudes(self._basis, E, y)
        if self.model.energies:
            with np.errstate(over="ignore"):
                A *= np.exp(E * self.model.nearest(self.t))
        return self._widened(E), self._widened(A)

    @np.errstate(invalid="ignore")
    def _widened(self, rows: np.ndarray) -> Resampled:
        return Resampled(self.data.bootstrap, (rows[0] + self.widening * (rows - rows[0])).T)


def _groups(places: np.ndarray, count: int) -> list[np.ndarray]:
    """Split into `count` runs that grow longer, since early times have the most to tell."""
    k = np.arange(1, count)
    return np.split(places, k + (len(places) - count) * k**2 // count**2)
