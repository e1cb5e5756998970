"""Correlated fits of correlators and plateaus."""

from __future__ import annotations

import warnings
from typing import NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright.lattice.analysis import least_squares
from fieldwright.lattice.analysis.range_choice import Times, fit_in_range
from fieldwright.lattice.analysis.range_fit import Model
from fieldwright.lattice.analysis.resampling import Resampled

MAX_STATES = 4


class Fit(NamedTuple):
    """A fit of a correlator by a sum of states.

    Attributes:
        energies: Those of the states that keep their sign, rising.
        amplitudes: Their coefficients.
        oscillating_energies: Those of the states with a factor (-1)^t, rising.
        oscillating_amplitudes: Their coefficients.
        times: The first and the last time of the range.
        chi2: The correlated chi^2, or NaN if the fit was uncorrelated.
        dof: Its degrees of freedom.
        p_value: The chance of a larger chi^2, given that the covariance is itself estimated.
    """

    energies: Resampled
    amplitudes: Resampled
    oscillating_energies: Resampled
    oscillating_amplitudes: Resampled
    times: tuple[int, int]
    chi2: float
    dof: int
    p_value: float

    @property
    def mass(self) -> Resampled:
        """The lowest of `energies`."""
        return self.energies[0]


class Plateau(NamedTuple):
    """A fit by a constant.

    Attributes:
        constant: The result.
        times: The first and the last time of the range.
        chi2: The correlated chi^2, or NaN if the fit was uncorrelated.
        dof: Its degrees of freedom.
        p_value: The chance of a larger chi^2, given that the covariance is itself estimated.
    """

    constant: Resampled
    times: tuple[int, int]
    chi2: float
    dof: int
    p_value: float


def fit_correlator(
    C: Resampled,
    times: Times = (None, None),
    *,
    period: int | None,
    states: int = 1,
    oscillating: int = 0,
    odd: bool = False,
    correlated: bool = True,
) -> Fit:
    """Fit a correlator by a sum of states A (exp(-E t) + exp(-E (T - t))).

    If the configurations are too few for the covariance of all times, neighbouring times are
    summed, and `dof` is smaller. The errors allow for the noise of the covariance.

    Args:
        C: The correlator from t = 0 on. Fold it first if it is periodic.
        times: The first and the last time to fit. By default the last is where the signal ends,
            and the first is 1 + 1.5 times the earliest that gives a good chi^2, as far as the
            range has room for that.
        period: T, or None if the states do not come back, as with open boundaries and baryons.
        states: How many states keep their sign, from 1 to 4.
        oscillating: How many more have a factor (-1)^t, as the parity partners of staggered mesons.
        odd: Whether the states come back with a minus sign.
        correlated: Whether to weigh by the covariance. If not, or if there are fewer bins than six
            more than the parameters, there is no chi^2, and the range starts half-way by default.

    Returns:
        The `Fit`.

    Raises:
        FieldwrightError: If the range or the signal is too short, or C does not fall.

    Example:
        >>> fit = fit_correlator(fold(bootstrap.mean(pions)), period=32)
        >>> print(fit.mass, fit.times, fit.chi2 / fit.dof)
    """
    if not (1 <= states <= MAX_STATES and 0 <= oscillating <= MAX_STATES):
        raise fw.FieldwrightError(
            f"a fit has 1 to {MAX_STATES} states and up to {MAX_STATES} oscillating ones, not "
            f"{states} and {oscillating}"
        )
    if period is not None and period < np.size(C.value):
        raise fw.FieldwrightError(f"a period of {period} is shorter than the correlator")
    found = fit_in_range(C, Model(states, oscillating, period, odd), times, correlated)
    E, A = found.resampled()
    if not 2 * least_squares.LOWEST_ENERGY < E.value[0] < least_squares.HIGHEST_ENERGY / 1.01:
        raise fw.FieldwrightError(
            f"the correlator does not fall like a state from t = {found.times[0]} to "
            f"{found.times[1]}"
        )
    if states > 1 and not np.all(np.abs(A.value[:states]) > A.error[:states]):
        warnings.warn(f"the range does not tell {states} states apart", stacklevel=2)
    parts = E[:states], A[:states], E[states:], A[states:]
    return Fit(*parts, found.times, found.chi2, found.dof, found.p_value)


def fit_plateau(
    values: Resampled, times: Times = (None, None), *, correlated: bool = True
) -> Plateau:
    """Fit a constant to a function of time, such as the PCAC mass.

    Args:
        values: The function from t = 0 on. It may be NaN at either end.
        times: The first and the last time to fit. Defaults are chosen as by `fit_correlator`.
        correlated: As for `fit_correlator`.

    Returns:
        The `Plateau`.
    """
    found = fit_in_range(values, Model(), times, correlated)
    return Plateau(found.resampled()[1][0], found.times, found.chi2, found.dof, found.p_value)
