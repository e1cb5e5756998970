"""Means of Markov chains, by the Gamma method with automatic windowing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

#: The assumed ratio of the slowest mode's time to the integrated one.
_SLOWEST_MODE = 2.0


class Estimate(NamedTuple):
    """The mean of a Markov chain, with its error.

    Attributes:
        mean: The mean of the samples.
        error: One standard deviation of the mean. It is NaN if there is only one sample.
        tau_int: The integrated autocorrelation time in samples, 0.5 if they are independent.
    """

    mean: float
    error: float
    tau_int: float

    def __str__(self) -> str:
        return f"{self.mean:.7g} +- {self.error:.2g}  (tau_int {self.tau_int:.1f})"


@np.errstate(over="ignore", invalid="ignore")
def estimate(samples: ArrayLike) -> Estimate:
    """Estimate a mean, with an error that allows for autocorrelation.

    This is the Gamma method with automatic windowing of U. Wolff, "Monte Carlo errors with less
    errors", Comput. Phys. Commun. 156 (2004) 143, arXiv:hep-lat/0306017.

    Args:
        samples: Consecutive measurements of one number.

    Returns:
        Their `Estimate`.

    Example:
        >>> mean, error, tau_int = runs.estimate(history.column("plaquette"))
    """
    values = np.asarray(samples, dtype=float)
    count = len(values)
    if count < 2:
        return Estimate(float(values[0]) if count else math.nan, math.nan, math.nan)
    mean = float(values.mean())
    spectrum = np.abs(np.fft.rfft(values - mean, 2 * count)) ** 2
    lags = np.arange(count // 2 + 1)
    covariance = np.fft.irfft(spectrum)[lags] / (count - lags)
    if covariance[0] == 0:
        return Estimate(mean, 0.0, 0.5)
    windows = lags[1:]
    tau = np.maximum(0.5 + np.cumsum(covariance[1:]) / covariance[0], 0.5 + 1e-12)
    # Stop where the bias from cutting off the tail falls below the noise of summing further.
    decay = _SLOWEST_MODE / np.log((2 * tau + 1) / (2 * tau - 1))
    enough = np.exp(-windows / decay) < decay / np.sqrt(windows * count)
    k = int(np.argmax(enough)) if enough.any() else len(windows) - 1
    tau_int = float(tau[k] * (1 + (2 * windows[k] + 1) / count))  # Corrects for the fitted mean.
    return Estimate(mean, math.sqrt(2 * tau_int * covariance[0] / count), tau_int)
