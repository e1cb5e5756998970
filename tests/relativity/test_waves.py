"""Waves at infinity and their momentum, for waves that are known."""

import numpy as np
import pytest
from helpers import DATA
from scipy.integrate import solve_ivp
from waveforms import MODELS, mismatch

from fieldwright.relativity.diagnostics import eccentricity, waves
from fieldwright.relativity.diagnostics.harmonics import modes


def outgoing(ell, omega, radius, M):
    """Return r Psi4 at an isotropic radius over that at infinity, for exp(-i omega t).

    The equation of Regge and Wheeler is integrated inwards, and Chandrasekhar's transformation
    turns its solution X into that of Teukolsky's equation.
    """

    def potential(r):
        return (1 - 2 * M / r) * (ell * (ell + 1) / r**2 - 6 * M / r**3)

    def rates(r, state):
        X, dX = state.reshape(2, -1)  # The derivative is by the tortoise coordinate.
        return np.concatenate([dX, (potential(r) - omega**2) * X]) / (1 - 2 * M / r)

    def phase(r):
        return np.exp(1j * omega * (r + 2 * M * np.log(r / (2 * M) - 1)))

    far, r = 3000, radius * (1 + M / (2 * radius)) ** 2
    first = 1j * ell * (ell + 1) / (2 * omega * far)
    X = phase(far) * np.exp(first)
    start = np.concatenate([X, (1j * omega - first / far) * X])
    X, dX = solve_ivp(rates, (far, r), start, "DOP853", [r], rtol=1e-8).y.reshape(2, -1)
    f, W = 1 - 2 * M / r, dX + 1j * omega * X
    R = r**2 * ((2 * f - 2 * M / r) * W + r * (potential(r) * X + 2j * omega * W))
    return radius * R / r**4 / f / (-4 * omega**2 * phase(r))


@pytest.mark.parametrize(("ell", "omega"), [(2, 0.07), (3, 0.1), (4, 0.5)])
def test_a_wave_around_a_hole_is_carried_to_infinity(ell, omega):
    t, radius, mode = np.arange(0, 12000.0, 2), 40, modes(2, 4).index((ell, 2))
    u = t - waves.tortoise(radius, 1)
    at_infinity = np.exp(-(((u - 6000) / 2000) ** 4) - 1j * omega * u)
    factor = outgoing(ell, np.array([omega]), radius, 1)
    psi4 = np.outer(factor * at_infinity, np.eye(21)[mode])
    found, middle = waves.at_infinity(t, psi4, 4, 0.02, radius, 1), slice(2900, 3100)
    assert abs(factor - 1) > 0.3
    assert found.psi4[middle, mode] == pytest.approx(at_infinity[middle], abs=3e-3)
    assert found.strain[middle, mode] * omega**2 == pytest.approx(-at_infinity[middle], abs=3e-3)


def test_the_strain_of_gw150914_survives_a_detector():
    """A model's wave is switched on at t = 0, taken to r = 60 and back, with the default cutoff."""
    model, t = MODELS["SEOBNRv4HM_PA"], np.arange(0, 1064, 0.67)
    u = t - waves.tortoise(60, 0.99)
    h = model(u - 905) * (1 + np.tanh(u / 10)) / 2
    omega = -2 * np.pi * np.fft.fftfreq(4 * len(t), 0.67)
    known = np.geomspace(0.02, 0.7, 20)
    factor = np.interp(-1 / np.maximum(omega, 0.02), -1 / known, outgoing(2, known, 60, 0.99))
    psi4 = np.fft.ifft(-(omega**2) * factor * np.fft.fft(h, len(omega)))[: len(t)]
    psi4, kept = np.outer(psi4, np.eye(5)[4]), (u > 150) & (u < 955)
    near = waves.at_detector(t, psi4, 2, 0.047).strain[kept, 4]
    far = waves.at_infinity(t, psi4, 2, 0.047, 60, 0.99).strain[kept, 4]
    print([mismatch(u[kept], own, model) for own in (near, far)], np.abs(far).max())
    assert mismatch(u[kept], far, model) < 2e-4 < 1e-3 < mismatch(u[kept], near, model)
    assert np.abs(far).max() == pytest.approx(0.389, rel=5e-3)
    assert abs(eccentricity.of_waves(u, psi4[:, 4])) < 1e-4


def test_two_noisy_detectors_agree_on_the_eccentricity():
    t, *parts = np.loadtxt(DATA / "gw150914_psi4.txt").T
    near, far = (
        eccentricity.of_waves(t - waves.tortoise(r, 0.99), real + 1j * imag)
        for r, real, imag in ((40, *parts[:2]), (60, *parts[2:]))
    )
    assert abs(near - far) < 1e-4 < abs(far) < 1e-3


def test_the_momentum_flux_of_a_newtonian_binary():
    """It is Fitchett's, Mon. Not. R. Astron. Soc. 203, 1049 (1983), along the lighter hole's path.

    The modes are those of Kidder, Phys. Rev. D 77, 044016 (2008), with the heavier hole on +x.
    """
    nu, delta, v = 2 / 9, 1 / 3, 0.1
    amplitudes = {
        (2, 2): -8 * np.sqrt(np.pi / 5),
        (2, 1): -8j / 3 * np.sqrt(np.pi / 5) * delta * v,
        (3, 3): 3j * np.sqrt(6 * np.pi / 7) * delta * v,
        (3, 1): -1j / 3 * np.sqrt(2 * np.pi / 35) * delta * v,
    }
    amplitudes |= {(ell, -m): (-1) ** ell * np.conj(a) for (ell, m), a in amplitudes.items()}
    h = nu * v**2 * np.array([[amplitudes.get(mode, 0) for mode in modes(2, 3)]] * 2)
    news = -1j * v**3 * np.array([m for _, m in modes(2, 3)]) * h
    found = waves.radiated(waves.Waves(np.array([0, 1.0]), h, news, news))
    flux = 464 / 105 * nu**2 * delta * v**11
    assert np.divide(found["radiated_momentum"], flux) == pytest.approx([0, -1, 0], abs=1e-9)
    assert found["radiated_energy"] == pytest.approx(32 / 5 * nu**2 * v**10, rel=0.01, abs=0)
