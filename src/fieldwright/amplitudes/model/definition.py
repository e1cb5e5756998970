"""What a model is: particles, and vertices of colour and Lorentz structures, as in a UFO model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fieldwright.amplitudes.model import lorentz
from fieldwright.amplitudes.model.param_card import ParamCard


@dataclass(frozen=True)
class Particle:
    name: str
    antiname: str
    pdg: int
    #: 2 s + 1
    spin: int
    #: 1, 3, -3 or 8
    colour: int = 1
    #: In thirds of the proton's.
    charge: int = 0
    #: The names of parameters, or None for zero.
    mass: str | None = None
    width: str | None = None

    @property
    def anti(self) -> Particle:
        if self.name == self.antiname:
            return self
        colour = -self.colour if abs(self.colour) == 3 else self.colour
        changes: Any = {"pdg": -self.pdg, "colour": colour, "charge": -self.charge}
        return replace(self, name=self.antiname, antiname=self.name, **changes)

    @property
    def helicities(self) -> tuple[int, ...]:
        """Twice the helicity for fermions."""
        return (0,) if self.spin == 1 else (-1, 0, 1) if self.spin == 3 and self.mass else (-1, 1)

    @property
    def propagator(self) -> Callable[..., lorentz.Four]:
        if self.spin == 3:
            return lorentz.massive_vector if self.mass else lorentz.massless_vector
        return (
            lorentz.scalar
            if self.spin == 1
            else lorentz.fermion
            if self.pdg > 0
            else lorentz.antifermion
        )


@dataclass(frozen=True)
class Term:
    """factor * coupling * colour * Lorentz structure, with g_s left out of the coupling."""

    lorentz: Callable[..., Any]
    #: The name of a parameter, or None for 1.
    coupling: str | None = None
    factor: complex = 1
    #: A key of `colour.STRUCTURES`.
    colour: str = "1"
    #: Which legs of the vertex each structure takes, if not all in their order.
    lorentz_legs: tuple[int, ...] = (0, 1, 2, 3)
    colour_legs: tuple[int, ...] = (0, 1, 2, 3)


@dataclass(frozen=True)
class Vertex:
    """A term of the Lagrangian. Particles are incoming, an antifermion before its fermion."""

    particles: tuple[Particle, ...]
    terms: tuple[Term, ...]
    #: The power of g_s. All other powers, of which a vertex has two fewer than legs, count as QED.
    qcd: int = 0


@dataclass(frozen=True, eq=False)
class Model:
    particles: tuple[Particle, ...]
    vertices: tuple[Vertex, ...]
    #: The value of each mass, width and coupling, and of "alpha_s". Without a card they are
    #: typical ones.
    parameters: Callable[[ParamCard | None], Mapping[str, float]]

    @cached_property
    def by_name(self) -> dict[str, Particle]:
        return {p.name: p for particle in self.particles for p in (particle, particle.anti)}
