"""The wavefunctions of external particles with definite helicity. At rest, spin is along z.

A sum over spins is the same in any basis, and there is a cheaper one than that of helicity. Linear
polarisations are real, and so then are all currents of gluons alone (Bothmann et al.,
arXiv:2106.06507). A massive spinor on the light cone has four real numbers in place of eight.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.model.definition import FERMION, SCALAR, VECTOR, Particle
from fieldwright.amplitudes.model.lorentz import Four

_ROOT_HALF = 0.5**0.5
_ALONG_X, _ALONG_Z = fw.Vector([1.0, 0.0, 0.0]), fw.Vector([0.0, 0.0, 1.0])


def _spin_states(p: Four) -> tuple[fw.Scalar, dict[int, tuple[Any, Any]]]:
    """|p|, and the two-spinors with spin along and against p, for any direction of p."""
    size = fw.sqrt(p[1] * p[1] + p[2] * p[2] + p[3] * p[3])
    length = fw.where(size > 0, size, 1.0)
    forward = length + fw.where(size > 0, abs(p[3]), 1.0)
    scale = 1 / fw.sqrt(2 * length * forward)
    large, small = forward * scale, fw.Complex(p[1], p[2]) * scale
    a, b = fw.where(p[3] >= 0, (large, small), (small.conjugate(), large))
    return size, {1: (a, b), -1: (-b.conjugate(), a.conjugate())}


def _spinors(p: Four, mass: fw.Scalar, antiparticle: bool) -> dict[int, Four]:
    """The spinor u, or v for an antiparticle, for each helicity."""
    size, chi = _spin_states(p)
    omega = {1: fw.sqrt(p[0] + size)}
    omega[-1] = mass / omega[1]
    if antiparticle:
        return {
            h: fw.Vector([w * c for w in (-h * omega[h], h * omega[-h]) for c in chi[-h]])
            for h in chi
        }
    return {h: fw.Vector([w * c for w in (omega[-h], omega[h]) for c in chi[h]]) for h in chi}


def _light_cone_spinors(p: Four, mass: fw.Scalar, antiparticle: bool) -> dict[int, Four]:
    """The two spinors u or v of Lepage and Brodsky (Phys. Rev. D 22 (1980) 2157), up to phases."""
    # The roots of E + pz and E - pz. The smaller comes from their product, which loses no digits.
    m_t = fw.sqrt(mass * mass + p[1] * p[1] + p[2] * p[2])
    large = fw.sqrt(p[0] + abs(p[3]))
    plus, minus = fw.where(p[3] >= 0, (large, m_t / large), (m_t / large, large))
    px, py, m = fw.where(m_t > 0, fw.Vector([p[1], p[2], mass]) * (minus / m_t), _ALONG_X * minus)
    across, m = fw.Complex(px, py), -m if antiparticle else m
    return {1: fw.Vector([m, 0, plus, across]), -1: fw.Vector([-across.conjugate(), plus, 0, m])}


def _linear_polarisations(p: Four) -> dict[int, Four]:
    """Two real unit vectors across p, for any direction (Duff et al., JCGT 6 (2017) 1)."""
    size = fw.sqrt(p[1] * p[1] + p[2] * p[2] + p[3] * p[3])
    x, y, z = fw.where(size > 0, fw.Vector([p[1], p[2], p[3]]) * (1 / size), _ALONG_Z)
    sign = fw.where(z >= 0, 1.0, -1.0)
    a = -1 / (sign + z)
    return {
        1: fw.Vector([0, 1 + sign * a * x * x, sign * a * x * y, -sign * x]),
        -1: fw.Vector([0, a * x * y, sign + a * y * y, -y]),
    }


def _barred(psi: Four) -> Four:
    """The Dirac adjoint of a spinor."""
    return fw.Vector([psi[2], psi[3], psi[0], psi[1]]).conjugate()  # type: ignore[no-any-return]


def _polarisations(p: Four, mass: fw.Scalar | None) -> dict[int, Four]:
    """The polarisation vector for each helicity. Transverse ones have no time component."""
    size, chi = _spin_states(p)
    a, b = chi[1]
    plus = _ROOT_HALF * fw.Vector([0, a * a - b * b, 1j * (a * a + b * b), -2 * a * b])
    states = {1: plus, -1: plus.conjugate()}
    if mass is not None:
        across = 2 * a.conjugate() * b
        direction = across.real, across.imag, fw.norm2(a) - fw.norm2(b)
        states[0] = fw.Vector([size, *(p[0] * n for n in direction)]) / mass
    return states


#: The symbols of external wavefunctions, each with the helicities that it may have.
SYMBOLS = {
    "1": (0,), "u": (-1, 1), "v": (-1, 1), "u-bar": (-1, 1), "v-bar": (-1, 1),
    "epsilon": (-1, 0, 1), "epsilon*": (-1, 0, 1),
}  # fmt: skip


def wavefunctions(symbol: str, p: Four, mass: fw.Scalar | None) -> dict[int, Four]:
    """The wavefunction with one of the `SYMBOLS`, for each helicity."""
    if symbol == "1":
        return {0: fw.Vector([1, 0, 0, 0])}
    if symbol.startswith("epsilon"):
        states = _polarisations(p, mass)
        return {h: e.conjugate() if symbol.endswith("*") else e for h, e in states.items()}
    states = _spinors(p, 0 if mass is None else mass, symbol.startswith("v"))
    return {h: _barred(psi) if symbol.endswith("bar") else psi for h, psi in states.items()}


@dataclass(frozen=True)
class Legs:
    """The external particles of a process, of which the first `incoming` come in."""

    particles: tuple[Particle, ...]
    incoming: int
    #: The legs whose spins are only summed over, and which take the cheaper basis.
    summed: tuple[int, ...] = ()

    def is_real(self, leg: int) -> bool:
        """Whether all wavefunctions of a leg are real."""
        spin = self.particles[leg].spin
        return spin == SCALAR or (spin == VECTOR and leg in self.summed)

    def symbol(self, leg: int) -> str:
        """Which of the `SYMBOLS` a leg has."""
        particle, is_incoming = self.particles[leg], leg < self.incoming
        if particle.spin == SCALAR:
            return "1"
        if particle.spin != FERMION:
            return "epsilon" if is_incoming else "epsilon*"
        # A Majorana fermion is always a column: u as it comes in, and v as it goes out.
        if particle.pdg < 0 or (particle.is_majorana and not is_incoming):
            return "v-bar" if is_incoming else "v"
        return "u" if is_incoming else "u-bar"

    def wavefunctions(
        self, leg: int, p: Four, parameter: Callable[[str | None], Any]
    ) -> dict[int, Four]:
        """The wavefunction of one leg with the momentum p, for each of its helicities."""
        symbol, name = self.symbol(leg), self.particles[leg].mass
        mass = parameter(name) if name else None
        if leg not in self.summed:
            return wavefunctions(symbol, p, mass)
        if self.particles[leg].spin == VECTOR:
            return wavefunctions(symbol, p, mass) | _linear_polarisations(p)
        states = _light_cone_spinors(p, mass, symbol.startswith("v"))
        return {h: _barred(psi) if symbol.endswith("bar") else psi for h, psi in states.items()}

    def inflow(self, legs: Sequence[int], momenta: Sequence[Four]) -> Any:
        """The momentum that flows in through these legs together."""
        return sum(momenta[k] if k < self.incoming else -momenta[k] for k in legs)
