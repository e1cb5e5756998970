"""Sample events in the places where a propagator may be singular: soft, collinear or on its pole.

Outgoing particles are counted from 0, and momenta are those in the rest frame of the two partons.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.beams.beams import Beams
from fieldwright.amplitudes.model.lorentz import Four
from fieldwright.amplitudes.phase_space.kinematics import boosted, breakup_momentum

_SAMPLES = 4096
#: The energy of a soft particle, as a part of that of the beams.
_SOFT = 1e-9
#: The momenta by particle. Without any, the limit is out of reach.
Events = dict[int, Four]


def _only(events: Events, wanted: np.ndarray) -> Events:
    if not wanted.any():
        return {}
    return {leg: fw.Vector(x[wanted] for x in p) for leg, p in events.items()}


def _on_shell(mass: np.ndarray, momentum: np.ndarray) -> Four:
    return fw.Vector([np.sqrt(mass**2 + (momentum**2).sum(axis=0)), *momentum])


class SingularLimits:
    """Sample events for these masses of the two incoming and of the outgoing particles."""

    def __init__(self, incoming: Sequence[float], outgoing: Sequence[float], beams: Beams) -> None:
        self._incoming, self._masses, self._beams = incoming, outgoing, beams
        self._rng = np.random.default_rng(0)

    def _between(self, low: Any, high: Any) -> np.ndarray:
        """Random numbers that crowd towards both ends, since a cut may leave little else."""
        share = 1 / (1 + np.exp(self._rng.normal(0, 4, _SAMPLES)))
        return np.asarray(low + (high - low) * share)

    def _directions(self, cosine: np.ndarray | None = None) -> np.ndarray:
        cosine = self._between(-1, 1) if cosine is None else cosine
        sine, phi = np.sqrt(1 - cosine**2), self._rng.uniform(0, 2 * math.pi, _SAMPLES)
        return np.array([sine * np.cos(phi), sine * np.sin(phi), cosine])

    def _energy(self, least: float = 0) -> np.ndarray:
        """Random energies of the two partons, from `least` or their threshold on."""
        least, most = max(least, sum(self._masses), sum(self._incoming)), self._beams.energy
        return self._between(least if self._beams.has_partons else most, most)

    def _others(self, legs: Sequence[int]) -> list[int]:
        return [leg for leg in range(len(self._masses)) if leg not in legs]

    def _least(self, legs: Sequence[int]) -> float:
        return sum(self._masses[leg] for leg in legs)

    def _mass(self, legs: Sequence[int], low: Any, high: Any) -> tuple[np.ndarray, np.ndarray]:
        """A mass of these particles together within the bounds, and whether there is one."""
        least = self._least(legs)
        if len(legs) == 1:
            return np.full(_SAMPLES, least), np.resize((low <= least) & (least <= high), _SAMPLES)
        low = np.maximum(low, least)
        return self._between(low, high), np.resize(low < high, _SAMPLES)

    def _at_rest(self, legs: Sequence[int], energy: np.ndarray) -> Events:
        """Momenta for these particles that together are at rest with this energy.

        Any one of them recoils against the others, so that each pair's mass has its full range.
        """
        order = self._rng.permuted(np.tile(np.arange(len(legs)), (_SAMPLES, 1)), axis=1).T
        masses = np.array([self._masses[leg] for leg in legs])[order]
        in_order = np.array([list(p) for p in self._cascade(masses, energy)])
        momenta = np.take_along_axis(in_order, np.argsort(order, axis=0)[:, None], axis=0)
        return {leg: fw.Vector(p) for leg, p in zip(legs, momenta, strict=True)}

    def _cascade(self, masses: np.ndarray, energy: np.ndarray) -> list[Four]:
        """Momenta with a row of masses for each. The first recoils against the rest, and so on."""
        mass, rest = masses[0], masses[1:]
        if not len(rest):
            return [fw.Vector([mass, *np.zeros((3, _SAMPLES))])]
        recoil = rest[0] if len(rest) == 1 else self._between(rest.sum(axis=0), energy - mass)
        p = breakup_momentum(energy**2, mass**2, recoil**2) * self._directions()
        first, frame = _on_shell(mass, p), _on_shell(recoil, -p)
        if len(rest) == 1:
            return [first, frame]
        return [first, *(boosted(q, frame, recoil) for q in self._cascade(rest, recoil))]

    def _flying(self, legs: Sequence[int], mass: np.ndarray, momentum: np.ndarray) -> Events:
        """Momenta for these particles that together have this mass and this spatial momentum."""
        frame = _on_shell(mass, momentum)
        if len(legs) == 1:
            return {legs[0]: frame}
        return {leg: boosted(p, frame, mass) for leg, p in self._at_rest(legs, mass).items()}

    def _back_to_back(
        self, energy: Any, legs: Sequence[int], mass: Any, recoil: Any, direction: np.ndarray
    ) -> Events:
        """Events in which `legs` have this mass and direction, and the others the mass `recoil`."""
        p = breakup_momentum(energy**2, mass**2, recoil**2) * direction
        return self._flying(legs, mass, p) | self._flying(self._others(legs), recoil, -p)

    def boosts(self, events: Events) -> np.ndarray:
        """Rapidities that the rest frame of the partons may have in the laboratory."""
        energy, hadrons = sum(p[0] for p in events.values()), self._beams.hadrons
        room = np.log(self._beams.energy / energy)
        share = self._between(-1 if 0 in hadrons else 0, 1 if 1 in hadrons else 0)
        return np.asarray(self._beams.rapidity + room * share[: len(room)])

    def soft(self, *legs: int) -> Events:
        """Events in which these particles are soft."""
        others = self._others(legs)
        if len(others) < 2 and not self._beams.has_partons:
            return {}
        if len(others) == 1 and not self._least(others):
            return {}
        hard = self._at_rest(others, self._energy()) if others else {}
        energy = np.full(_SAMPLES, _SOFT * self._beams.energy)
        return hard | {leg: fw.Vector([energy, *energy * self._directions()]) for leg in legs}

    def along_beam(self, leg: int, beam: int, slack: float) -> Events:
        """Events in which a particle goes along a beam.

        The squared mass of the others is within `slack` of that of the other beam.
        """
        energy, mass = self._energy(), np.full(_SAMPLES, self._masses[leg])
        target = self._incoming[1 - beam] ** 2
        low, high = math.sqrt(max(0, target - slack)), math.sqrt(target + slack)
        recoil, exists = self._mass(self._others([leg]), low, np.minimum(high, energy - mass))
        direction = self._directions(np.full(_SAMPLES, 1.0 - 2 * beam))
        return _only(self._back_to_back(energy, [leg], mass, recoil, direction), exists)

    def collinear(self, i: int, k: int) -> Events:
        """Events in which two massless particles are collinear."""
        others = self._others([i, k])
        if not others:
            return {}
        energy, share = self._energy(), self._between(0, 1)
        recoil, _ = self._mass(others, 0, energy)
        p = breakup_momentum(energy**2, 0, recoil**2) * self._directions()
        first = self._flying([i], np.zeros(_SAMPLES), share * p)
        second = self._flying([k], np.zeros(_SAMPLES), p - share * p)
        return first | second | self._flying(others, recoil, -p)

    def resonance(self, legs: Sequence[int], mass: float) -> Events:
        """Events in which these particles have this mass together."""
        masses, others = np.full(_SAMPLES, mass), self._others(legs)
        if not others:
            is_tuned = math.isclose(mass, self._beams.energy, rel_tol=1e-9)
            is_passed = self._beams.has_partons and mass < self._beams.energy
            return self._at_rest(legs, masses) if is_tuned or is_passed else {}
        energy = self._energy(mass + self._least(others))
        recoil, exists = self._mass(others, 0, energy - mass)
        return _only(self._back_to_back(energy, legs, masses, recoil, self._directions()), exists)

    def decay_of_beam(self, beam: int, legs: Sequence[int], m: float) -> Events:
        """Events in which a beam decays to `legs` and a particle of mass m that meets the other."""
        m_a, m_b, energy = self._incoming[beam], self._incoming[1 - beam], self._energy()
        mass, decays = self._mass(legs, 0, m_a - m)
        # In the rest frame of the beam that decays, the other meets that particle at any angle.
        E_b, E = (energy**2 - m_a**2 - m_b**2) / (2 * m_a), (m_a**2 + m**2 - mass**2) / (2 * m_a)
        along = np.sqrt((E_b**2 - m_b**2) * (E**2 - m**2))
        low, high = (np.sqrt(m_b**2 + m**2 + 2 * (E_b * E + x)) for x in (-along, along))
        recoil, is_absorbed = self._mass(self._others(legs), low, high)
        # In the rest frame of the partons, the angle follows from t = m^2.
        p_a, p = (breakup_momentum(energy**2, a**2, b**2) for a, b in ((m_a, m_b), (mass, recoil)))
        product = np.hypot(m_a, p_a) * np.hypot(mass, p) - (m_a**2 + mass**2 - m**2) / 2
        direction = self._directions((1 - 2 * beam) * np.clip(product / (p_a * p), -1, 1))
        return _only(
            self._back_to_back(energy, legs, mass, recoil, direction), decays & is_absorbed
        )
