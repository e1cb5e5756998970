"""The eccentricity of an inspiral, from its waves or its tracks, and momenta that remove it.

The orbit's angular velocity is fitted as a smooth chirp times 1 + 2 e cos(psi - psi0), where psi is
the phase of the radial oscillation, as in Ramos-Buades, Husa and Pratten, Phys. Rev. D 99, 023003
(2019). An eccentricity here is the complex number e exp(i psi0) at t = 0. The total mass is 1.

The gauge shakes the punctures as much as an eccentricity of 2e-3 does, so smaller ones need the
waves; see Puerrer, Husa and Hannam, Phys. Rev. D 85, 124051 (2012).
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldwright.relativity.initial_data.post_newtonian import Inspiral, slope

#: The fit begins after the first burst of waves, and ends at this angular velocity.
_SETTLED, _FASTEST = 100.0, 0.045
#: It needs the first number of radial oscillations, and uses at most the second.
_FEWEST_CYCLES, _MOST_CYCLES = 1.2, 2.5
#: A phase that scatters by more than this many radians around the fit is not that of an inspiral.
_LARGEST_SCATTER = 0.05
#: The residuals of a fit are correlated, and count as this many independent ones.
_SAMPLES = 30
#: Refinement boundaries echo the first burst at frequencies above this, as loudly as the inspiral.
_NOISE_ABOVE = 0.3
#: The filter that removes the echoes spoils this much time at the end.
_FILTER_LENGTH = 30.0


def _radial_frequency(omega: Any) -> Any:
    """Return that of a test particle around a Schwarzschild hole. The fit adjusts it."""
    return omega * np.sqrt(np.maximum(1 - 6 * omega ** (2 / 3), 0.1))


def time_needed(omega: float) -> float:
    """Return how long to follow an orbit that begins with this angular velocity, for a good fit."""
    return _SETTLED + 1.9 * 2 * math.pi / float(_radial_frequency(omega))


def lasts_long_enough(orbit: Inspiral, r: float) -> bool:
    """Tell whether an inspiral from the separation r has enough slow oscillations for a fit."""
    # The fit ends about 50 / nu before the merger, and needs about 450.
    return orbit.time_left(r) - 50 / orbit.nu > _SETTLED + 450


def _integral(t: np.ndarray, rate: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.diff(t) * (rate[1:] + rate[:-1]) / 2)])


def orbital_phase(separation: np.ndarray) -> np.ndarray:
    """Return the angle through which the vectors between two punctures have turned."""
    before, after = separation[:-1], separation[1:]
    turns = np.arctan2(np.linalg.norm(np.cross(before, after), axis=1), (before * after).sum(1))
    return np.concatenate([[0], np.cumsum(turns)])


def of_tracks(t: np.ndarray, separation: np.ndarray) -> complex | None:
    """Fit the vectors between two punctures, or return None if they show no slow inspiral."""
    fitted = _fit(t, orbital_phase(separation))
    return None if fitted is None else fitted[0]


def _without_echoes(t: np.ndarray, psi4: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the low frequencies, by a filter that shifts no phase."""
    from scipy.signal import butter, sosfiltfilt

    sampling = 2 * math.pi / (t[1] - t[0])
    if sampling <= 2 * _NOISE_ABOVE:
        return t, psi4
    low_pass, kept = butter(4, _NOISE_ABOVE, fs=sampling, output="sos"), t < t[-1] - _FILTER_LENGTH
    return t[kept], sosfiltfilt(low_pass, psi4, padlen=0)[kept]


def of_waves(retarded_time: np.ndarray, psi4: np.ndarray) -> complex | None:
    """Fit the phase of the (2, 2) mode of Psi4, or return None if it shows no slow inspiral."""
    if retarded_time[-1] < _SETTLED:
        return None
    t, psi4 = _without_echoes(retarded_time, psi4)
    phase = np.unwrap(np.angle(psi4[t >= 0])) / 2
    fitted = _fit(t[t >= 0], phase * np.sign(phase[-1] - phase[0]))
    if fitted is None:
        return None
    # By the quadrupole formula the strain has side bands at 2 + k and 2 - k times the orbit's
    # frequency, and Psi4 weights them with the squares of those.
    found, k = fitted
    upper, lower = (2 + k / 4) * (1 + k / 2) ** 2, (2 - 5 * k / 4) * (1 - k / 2) ** 2
    return 4 * found / (upper + lower)


def _end_of_fit(t: np.ndarray, phase: np.ndarray) -> int | None:
    """Return how many samples to fit, or None if there are too few oscillations."""
    # Differences over a tenth of an orbit or so are free of the grid's noise.
    knots = np.arange(_SETTLED, t[-1], _SETTLED / 4)
    if len(knots) < 4:
        return None
    omega = np.abs(np.gradient(np.interp(knots, t, phase), knots))
    cycles = _integral(knots, _radial_frequency(omega)) / (2 * math.pi)
    last = int((np.maximum.accumulate(omega) < _FASTEST).sum()) - 1
    if last < 0 or cycles[last] < _FEWEST_CYCLES:
        return None
    return int((t <= np.interp(_MOST_CYCLES, cycles[: last + 1], knots[: last + 1])).sum())


def _fit(t: np.ndarray, phase: np.ndarray) -> tuple[complex, float] | None:
    """Return the eccentricity of an orbital phase, and its radial over its orbital frequency."""
    end = _end_of_fit(t, phase)
    if end is None:
        return None
    from scipy.optimize import minimize

    t, phase = t[:end], phase[:end]
    used = t >= _SETTLED

    def linear_fit(rates: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of these parts of the angular velocity, and the phase's residuals."""
        design = np.column_stack([*(_integral(t, rate) for rate in rates), np.ones(end)])[used]
        weights = np.linalg.lstsq(design, phase[used])[0]
        return weights[:-1], design @ weights - phase[used]

    def fit(shape: Sequence[float]) -> tuple[np.ndarray, np.ndarray, float]:
        """Fit all else, for a time of the merger and a factor on the radial frequency."""
        tau = 1 - t / (t[-1] * (1 + math.exp(shape[0])))
        powers = [tau ** (-n / 8) for n in (3, 5, 6)]  # As in the post-Newtonian chirp.
        chirp = np.abs(linear_fit(powers[:2])[0] @ powers[:2])
        radial = shape[1] * _radial_frequency(chirp)
        psi, phi = _integral(t, radial), _integral(t, chirp)
        shrinking = 2 * chirp * (chirp / chirp[0]) ** (-19 / 18)  # Radiation rounds the orbit.
        # Twice in each orbit the gauge gives a fading push, and spins in the plane a lasting one.
        fading = chirp / (1 + t / _SETTLED) ** 2
        parts = (shrinking, psi), (fading, 2 * phi), (chirp, 2 * phi)
        waves = [size * f(angle) for size, angle in parts for f in (np.cos, np.sin)]
        return *linear_fit([*waves, *powers]), float(np.mean(radial / chirp))

    def badness(shape: Sequence[float]) -> float:
        """Return -2 ln(probability), in which a faint oscillation cannot drag the factor far."""
        return _SAMPLES * math.log(fit(shape)[1].var()) + ((shape[1] - 1) / 0.05) ** 2

    start = min(((later, 1.0) for later in (-1.5, -0.5, 0.5, 1.5, 3)), key=badness)
    best = minimize(badness, start, method="Nelder-Mead", bounds=[(-3, 8), (0.8, 1.25)])
    weights, residuals, k = fit(best.x)
    found = complex(*weights[:2])
    return (found, k) if residuals.std() < _LARGEST_SCATTER and abs(found) < 0.2 else None


def change_of_momenta(orbit: Inspiral, r: float, eccentricity: complex) -> np.ndarray:
    """Return the changes of the tangential and inward momentum that add a small eccentricity.

    More angular momentum L moves the circular orbit outwards, so the holes start at their closest.
    A radial speed starts the same oscillation a quarter of a period earlier.
    """

    def omega(r: float, L: float) -> float:
        return slope(lambda L: orbit.energy(r, L / r), L)

    def force(r: float, L: float) -> float:
        return -slope(lambda r: orbit.energy(r, L / r), r)

    L, dr = r * orbit.tangential_momentum(r), 1e-3
    stiffness = (force(r - dr, L) - force(r + dr, L)) / (2 * dr)
    # This is also the force per unit of L, since both are one second derivative of the energy.
    slowing = (omega(r - dr, L) - omega(r + dr, L)) / (2 * dr)
    amplitude = 2 * eccentricity * omega(r, L) / slowing  # That of the separation.
    tangential = amplitude.real * stiffness / slowing / r
    inward = amplitude.imag * math.sqrt(stiffness / orbit.speed_per_momentum(r))
    return np.array([orbit.nu * tangential, orbit.nu * inward])


def next_step(eccentricities: Sequence[complex], steps: Sequence[complex]) -> complex:
    """Return the eccentricity to add by `change_of_momenta`, after the earlier `steps` and results.

    The punctures answer a step a little weaker and later than post-Newtonian holes. From the second
    step on, the secant method allows for that.
    """
    response = (eccentricities[-1] - eccentricities[-2]) / steps[-1] if steps else 1
    is_credible = abs(response - 1) < 0.7
    return -eccentricities[-1] / (response if is_credible else 1)
