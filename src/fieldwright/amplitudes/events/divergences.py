"""Refusing a cross section that is infinite, and saying which cut would make it finite.

The propagators tell which soft and collinear limits are singular. Sample events are built in each,
and a limit is harmless if one of the cuts rejects them all.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.cuts import OFF, Cut, least_masses
from fieldwright.amplitudes.events.kinematics import boosted, breakup_momentum
from fieldwright.amplitudes.events.subprocesses import Family
from fieldwright.amplitudes.lorentz import Four
from fieldwright.amplitudes.momenta import at_rest_together

_SAMPLES, _SOFT, _ANGLE = 4096, 1e-9, 1e-6


class _Limits:
    """Outgoing momenta by leg. An empty table means that the limit is out of reach."""

    def __init__(self, masses: Sequence[float], energy: float, has_partons: bool) -> None:
        self._masses, self._energy, self._has_partons = masses, energy, has_partons
        self._rng = np.random.default_rng(0)

    def _between(self, low: Any, high: Any) -> np.ndarray:
        return np.asarray(low + (high - low) * self._rng.uniform(0.01, 0.99, _SAMPLES))

    def _directions(self) -> np.ndarray:
        v = self._rng.normal(size=(3, _SAMPLES))
        return np.asarray(v / np.linalg.norm(v, axis=0))

    def _total_energy(self) -> np.ndarray:
        return self._between(sum(self._masses) if self._has_partons else self._energy, self._energy)

    def _at_rest(self, legs: Sequence[int], energy: np.ndarray) -> dict[int, Four]:
        p = at_rest_together([self._masses[k] for k in legs], energy[:, None], _SAMPLES, self._rng)
        return {leg: fw.Vector(p[:, k].T) for k, leg in enumerate(legs)}

    def _others(self, legs: Sequence[int]) -> list[int]:
        return [leg for leg in range(len(self._masses)) if leg not in legs]

    def _emission(self, legs: Sequence[int], direction: np.ndarray) -> tuple[Four, dict[int, Four]]:
        """The sum of `legs`, if that has the mass of the first, and the others that recoil."""
        others, mass, energy = self._others(legs), self._masses[legs[0]], self._total_energy()
        least = sum(self._masses[leg] for leg in others)
        recoil = self._between(least, energy - mass if len(others) > 1 else least)
        p = breakup_momentum(energy**2, mass**2, recoil**2) * direction
        own = np.sqrt(mass**2 + (p**2).sum(axis=0))
        frame, parts = fw.Vector([energy - own, *-p]), self._at_rest(others, recoil)
        moved = {
            k: boosted(q, frame, recoil) if len(others) > 1 else frame for k, q in parts.items()
        }
        return fw.Vector([own, *p]), moved

    def soft(self, *legs: int) -> dict[int, Four]:
        others = self._others(legs)
        if len(others) < 2 and not self._has_partons:
            return {}
        if len(others) == 1 and not self._masses[others[0]]:
            return {}
        hard = self._at_rest(others, self._total_energy()) if others else {}
        energy = np.full(_SAMPLES, _SOFT * self._energy)
        return hard | {leg: fw.Vector([energy, *energy * self._directions()]) for leg in legs}

    def along_beam(self, leg: int, sign: int) -> dict[int, Four]:
        direction = _ANGLE * self._directions() + [[0], [0], [sign]]
        own, others = self._emission([leg], direction / np.linalg.norm(direction, axis=0))
        return others | {leg: own}

    def collinear(self, i: int, k: int) -> dict[int, Four]:
        if not self._others([i, k]):
            return {}
        (pair, others), share = self._emission([i, k], self._directions()), self._between(0, 1)
        parts = {i: share, k: 1 - share}
        return others | {leg: fw.Vector(part * x for x in pair) for leg, part in parts.items()}


def _singular(family: Family, kinds: str, limits: _Limits) -> Iterator[tuple[Any, str, list[str]]]:
    """The events of each singular limit, what happens in it, and cuts that may remove it."""
    process, count = family.process, len(kinds)
    outgoing, everything = process.outgoing, frozenset(range(count + 2))

    def massless(*legs: int) -> list[Any]:
        side = everything - {*legs} if 0 in legs else frozenset(legs)
        return [particle for particle in family.propagators.get(side, ()) if not particle.mass]

    for k, particle in enumerate(outgoing):
        on_pt = "pt_min_pdg" if kinds[k] == "h" else f"pt{kinds[k]}"
        radiated = particle.colour == 8 or any(p.charge for p in process.particles)
        if particle.spin == 3 and not particle.mass and radiated:
            yield limits.soft(k), f"`{particle.name}` is soft", [on_pt]
        for beam, incoming in enumerate(process.incoming):
            elastic = count == 2 and outgoing[1 - k].mass == process.incoming[1 - beam].mass
            alike = particle.mass == incoming.mass and (elastic or not particle.mass)
            if alike and massless(beam, k + 2):
                what = f"`{particle.name}` goes along the beam"
                yield limits.along_beam(k, 1 - 2 * beam), what, [on_pt, f"eta{kinds[k]}"]
    for (i, a), (k, b) in itertools.combinations(enumerate(outgoing), 2):
        pair, between = f"`{a.name}` and `{b.name}`", massless(i + 2, k + 2)
        names = [
            cut + c for cut in ("dr", "mm") for c in (kinds[i] + kinds[k], kinds[k] + kinds[i])
        ]
        if not a.mass and not b.mass:
            if between:
                yield limits.collinear(i, k), f"{pair} are collinear", names
            exchanged = count == 2 and (massless(0, 2) or massless(0, 3))
            if exchanged or any(particle.spin == 3 for particle in between):
                yield limits.soft(i, k), f"{pair} are soft", [f"pt{kinds[i]}", *names[2:]]


@np.errstate(all="ignore")
def refuse_divergence(
    family: Family, cuts: Sequence[Cut], kinds: str, values: Mapping[str, float], beams: Any
) -> None:
    process = family.process
    masses = [values[p.mass] if p.mass else 0.0 for p in process.outgoing]
    limits, start = (
        _Limits(masses, beams.energy, beams.has_partons),
        f"the cross section of {process}",
    )
    for events, what, names in _singular(family, kinds, limits):
        outgoing = [p for _, p in sorted(events.items())]
        if events and all(np.any(cut.passes(outgoing, 0)) for cut in cuts):
            advice = " or ".join(f"`{n}`" for n in dict.fromkeys(names) if n in OFF or "pdg" in n)
            raise fw.FieldwrightError(
                f"{start} diverges where {what}; it needs a cut, such as {advice}, "
                "in a run card or under [cuts]"
            )
    least = least_masses(cuts, masses)
    for legs, particles in family.propagators.items():
        mask = sum(1 << leg - 2 for leg in legs if leg > 1)
        most = beams.energy - least[len(least) - 1 - mask]
        varies = 1 not in legs and (beams.has_partons or len(legs) < len(masses))
        for p in (p for p in particles if varies and not (p.width and values[p.width])):
            if p.mass and least[mask] * (1 + 1e-9) < values[p.mass] < most:
                raise fw.FieldwrightError(
                    f"{start} diverges where `{p.name}` is on shell, since it has no width; give "
                    "it one, or cut on the mass of its decay products"
                )
