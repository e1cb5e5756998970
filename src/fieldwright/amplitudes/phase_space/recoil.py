"""A phase space for hadron collisions, in which one or two particles recoil against jets.

The variables are those that the cuts and the radiation follow: the pt, rapidity and azimuth of each
jet, as in Chili (Bothmann et al., arXiv:2302.10449). The other particles are the core. There is
only one way to make an event, so its weight comes with it, and a `LearntMap` can learn all that is
left. The partons' momenta follow from the outgoing ones.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.phase_space import kinematics
from fieldwright.amplitudes.phase_space.cuts import Cut, Quantity, lower_bound
from fieldwright.amplitudes.phase_space.kinematics import boosted, breakup_momentum
from fieldwright.amplitudes.phase_space.points import PICOBARN, Collision, Points
from fieldwright.amplitudes.processes.subprocesses import Family

#: With more jets there are collinear pairs that no variable follows.
MOST_JETS = 2
#: Half of the evenly drawn rapidities lie within about this many units, and none beyond the second.
_TYPICAL_RAPIDITY, _MOST_RAPIDITY = 2.0, 40.0


@dataclass(frozen=True)
class JetsAndCore:
    """The outgoing particles, counted from 0, that are jets, and those of the core."""

    jets: tuple[int, ...]
    core: tuple[int, ...]

    @property
    def dimensions(self) -> int:
        """The number of variables. The azimuth of the whole event is not among them."""
        return 3 * (len(self.jets) + len(self.core) - 1)


class Recoil(NamedTuple):
    """The phase space of one family, as its kernel sees it."""

    legs: JetsAndCore
    #: The least pt of each jet, and the least distance between the first and each of the others.
    least_pts: tuple[float, ...]
    least_distances: tuple[float, ...]
    #: The largest |rapidity| of each outgoing particle.
    most_rapidities: tuple[float, ...]

    @classmethod
    def of(
        cls, family: Family, cuts: Sequence[Cut], parameters: Mapping[str, float]
    ) -> Recoil | None:
        """The phase space, or None if the family has a peak that it would not follow."""
        process = family.process
        masses = [particle.mass_in(parameters) for particle in process.particles]
        outgoing = range(len(process.outgoing))
        jets = [
            leg
            for leg, particle in enumerate(process.outgoing)
            if particle.colour != 1 and not masses[2 + leg]
        ]
        core = [leg for leg in outgoing if leg not in jets]
        pts = [lower_bound(cuts, kinematics.pt, leg) for leg in jets]
        distances = [lower_bound(cuts, kinematics.delta_r, jets[0], leg) for leg in jets[1:]]
        fits = len(jets) <= MOST_JETS and (
            len(core) == 2 or (len(core) == 1 and jets and any(masses))
        )
        if not fits or any(masses[:2]) or not all(pts + distances):
            return None
        for legs, particles in family.propagators.items():
            inside = {leg - 2 for leg in legs}
            if 1 in legs or inside == set(core):
                continue
            least = sum(masses[leg] for leg in legs)
            for particle in particles:
                mass = particle.mass_in(parameters)
                is_collinear = not least and len(inside) == 2 and not inside <= set(jets)
                if mass > least or is_collinear:
                    return None

        def most_rapidity(leg: int) -> float:
            quantity = Quantity(kinematics.abs_rapidity, (leg,))
            return min([_MOST_RAPIDITY, *(cut.high for cut in cuts if cut.quantity == quantity)])

        legs_of = JetsAndCore(tuple(jets), tuple(core))
        return cls(legs_of, tuple(pts), tuple(distances), tuple(map(most_rapidity, outgoing)))


def _rapidity(r: fw.Scalar, typical: float = _TYPICAL_RAPIDITY) -> tuple[fw.Scalar, fw.Scalar]:
    """A number of any size for an r between 0 and 1, and its derivative."""
    inverse = 1 / fw.sqrt(fw.maximum(r * (1 - r), 1e-30))
    y = typical * (2 * r - 1) * inverse
    return fw.maximum(fw.minimum(y, _MOST_RAPIDITY), -_MOST_RAPIDITY), typical * inverse**3 / 2


def _along_beam(p: Any, growth: fw.Scalar) -> Any:
    """The momentum after a boost along z with the rapidity log(growth)."""
    plus, minus = (p[0] + p[3]) * growth / 2, (p[0] - p[3]) / growth / 2
    return fw.Vector([plus + minus, p[1], p[2], plus - minus])


def _jets(recoil: Recoil, S: fw.Scalar, draw: Any) -> tuple[list[Any], fw.Scalar]:
    """The pt, the rapidity from the core and the azimuth of each jet, and their measure."""
    found: list[Any] = []
    measure = 2 * math.pi if recoil.least_pts else 1.0  # The azimuth of the first.
    for k, least in enumerate(recoil.least_pts):
        span = fw.log(S / (2 * least) ** 2) / 2
        pt = least * fw.exp(span * draw())
        if k == 0:
            (y, dy), phi, dphi = _rapidity(draw()), 0.0, 1.0
        else:
            # Both variables crowd towards the first jet, and stay outside its cone.
            R, (level, slope) = recoil.least_distances[k - 1], _rapidity(draw(), 1.0)
            apart = level * fw.sqrt(R**2 + level**2)
            y, dy = found[0][1] + apart, slope * (R**2 + 2 * level**2) / fw.sqrt(R**2 + level**2)
            y = fw.maximum(fw.minimum(y, _MOST_RAPIDITY), -_MOST_RAPIDITY)
            low = fw.minimum(fw.sqrt(fw.maximum(R**2 - apart**2, 0)), math.pi)
            width = fw.sqrt(R**2 + apart**2)
            span_phi = fw.log((math.pi + width) / (low + width))
            phi = (low + width) * fw.exp(span_phi * draw()) - width
            dphi = 2 * (phi + width) * span_phi  # The reflection of the event gives -phi.
        found.append((pt, y, phi))
        measure *= pt**2 * span * dy * dphi / (2 * (2 * math.pi) ** 3)
    return found, measure


def _decay(
    core: Any, s: fw.Scalar, masses: Sequence[Any], draw: Any, jets: int
) -> tuple[list[Any], fw.Scalar]:
    """The two particles of a core that has no pz, and their measure."""
    eta, slope = _rapidity(draw(), 1.0)
    # With one jet, the reflection of the event gives the other half of the azimuth.
    growth, phi = fw.exp(eta), math.pi * jets * draw() if jets else 0.0
    sine = 2 / (growth + 1 / growth)
    cosine = (growth - 1 / growth) * sine / 2
    p, mass = breakup_momentum(s, masses[0] ** 2, masses[1] ** 2), fw.sqrt(s)
    # The azimuth is counted from the core's pt.
    size = kinematics.pt([core])
    c, d = fw.cos(phi), fw.sin(phi)
    ux, uy = (core[1] / size, core[2] / size) if jets > 1 else (1.0, 0.0)
    k = [p * sine * (c * ux - d * uy), p * sine * (c * uy + d * ux), p * cosine]
    pair = [
        boosted(fw.Vector([fw.sqrt(m**2 + p**2), *(sign * x for x in k)]), core, mass)
        for m, sign in zip(masses, (1, -1), strict=True)
    ]
    return pair, p / (8 * math.pi * mass) * sine**2 * slope


@fw.kernel(checked=False)
def make_recoil(
    x: fw.Site, out: Points, coordinates: Any, random: Any, series: Any, collision: Collision,
    slots: Any, recoil: Recoil,
) -> None:  # fmt: skip
    """Make each event from its coordinates, whose inverse density is in `out.measure`.

    One that needs more than the beams have, or cannot pass the cuts on rapidity, loses its number.
    """
    legs, masses, S = recoil.legs, collision.masses[2:], collision.s
    draw = iter([coordinates[k, x] for k in range(legs.dimensions)]).__next__
    measure = out.measure[x] / (2 * (2 * math.pi) ** 3)
    s_core = masses[legs.core[0]] ** 2
    if len(legs.core) == 2:
        v = slots.variable(collision.of_s)
        s_core, _ = slots.draw(v, S, draw())
        measure /= 2 * math.pi * slots.density(v, S, s_core)
    jets, of_jets = _jets(recoil, S, draw)

    # The core has no pz at first, and the first jet lies along x.
    p = {}
    for leg, (pt, y, phi) in zip(legs.jets, jets, strict=True):
        p[leg] = _along_beam(fw.Vector([pt, pt * fw.cos(phi), pt * fw.sin(phi), 0.0]), fw.exp(y))
    px, py = (-sum((jet[k] for jet in p.values()), 0.0) for k in (1, 2))
    p[legs.core[0]] = core = fw.Vector([fw.sqrt(s_core + px**2 + py**2), px, py, 0.0])
    if len(legs.core) == 2:
        pair, of_decay = _decay(core, s_core, [masses[k] for k in legs.core], draw, len(jets))
        p |= zip(legs.core, pair, strict=True)
        measure *= of_decay

    plus, minus = (sum(q[0] + sign * q[3] for q in p.values()) for sign in (1, -1))
    s, growth = plus * minus, fw.sqrt(minus / plus)
    outgoing = [_along_beam(p[leg], growth) for leg in range(len(masses))]
    # The rapidity of the partons is limited by their shares of the beams, and by the cuts.
    room = fw.log(S / s) / 2
    low, high = -room, room
    for q, most in zip(outgoing, recoil.most_rapidities, strict=True):
        own = kinematics.rapidity([q], collision.rapidity)
        low, high = fw.maximum(low, -most - own), fw.minimum(high, most - own)
    y = low + (high - low) * draw()

    r = random.of_event(out.number[x], series[...]).uniform(2)
    cos, sin = fw.cos(2 * math.pi * r[0]), fw.sin(2 * math.pi * r[0])
    mirror, E = fw.where(r[1] < 0.5, -1.0, 1.0), fw.sqrt(s) / 2
    out.momenta[0, x], out.momenta[1, x] = (fw.Vector([E, 0.0, 0.0, pz]) for pz in (E, -E))
    for leg, (energy, qx, qy, qz) in enumerate(outgoing, 2):
        turned = cos * qx - sin * qy, mirror * (sin * qx + cos * qy)
        out.momenta[leg, x] = fw.Vector([energy, *turned, qz])
    out.number[x] = fw.where((room > 0) & (low < high), out.number[x], -1)
    out.boost[x], out.log_x[0, x], out.log_x[1, x] = y + collision.rapidity, y - room, -y - room
    flux = PICOBARN * collision.polarisation * (2 * math.pi) ** 4 / s**2
    out.measure[x] = measure * of_jets * (high - low) * flux
