"""The kernels that make trial events, and the fields that hold them."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.phase_space.kinematics import breakup_momentum

#: (hbar c)^2 in pb GeV^2
PICOBARN = 0.3893793721e9


class Points(NamedTuple):
    """The fields of some trial events.

    An event is known by its `number` within a series. A site that holds no event has -1.
    """

    number: Any
    #: The momenta in the rest frame of the two partons, and its rapidity in the laboratory.
    momenta: Any
    boost: Any
    #: The logarithm of each parton's share of its beam.
    log_x: Any
    #: The weight from the flux and from the partons' variables, in pb.
    measure: Any
    #: The slot that each random variable or choice has used, or -1.
    slots: Any

    @classmethod
    def around(cls, momenta: fw.Field, has_slots: bool = True) -> Points:
        """The fields for the events whose momenta go into this field."""
        real, outgoing = momenta.like(fw.REAL, indices=()), momenta.indices[0] - 2
        # The partons use two slots, and each branching four.
        slots = real.like(fw.INTEGER, indices=2 + 4 * (outgoing - 1) if has_slots else ())
        return cls(real.like(fw.INTEGER), momenta, real, real.like(indices=2), real.like(), slots)


class Collision(NamedTuple):
    """What a kernel needs to know of the beams, and the masses of all particles."""

    masses: tuple[float, ...]
    #: For each beam, whether it has partons.
    hadrons: tuple[bool, ...]
    #: The squared energy of the beams in their rest frame, and the rapidity of that frame.
    s: float
    rapidity: float
    #: The cross section of the beams as they are polarised, over that of unpolarised ones.
    polarisation: float
    #: The indices of the variables for the partons' squared energy and for their rapidity.
    of_s: int
    of_rapidity: int


@fw.kernel(checked=False)
def number_trials(x: fw.Site, number: Any, span: Any) -> None:
    """Number the sites from span[0] on. Those from span[1] on hold no event."""
    own = span[0] + x.coordinates[0]
    number[x] = fw.where(own < span[1], own, -1)


@fw.kernel(checked=False)
def make_points(
    x: fw.Site, out: Points, random: Any, series: Any, collision: Collision, slots: Any, space: Any
) -> None:
    """Draw the partons' energy and rapidity, and then the outgoing momenta from `space`."""
    random = random.of_event(out.number[x], series[...])
    (m_a, m_b, *masses), S = collision.masses, collision.s
    s, y, measure, chosen = S, 0.0, PICOBARN * collision.polarisation, [-1, -1]
    if any(collision.hadrons):
        r, v = random.uniform(2), slots.variable(collision.of_s)
        s, chosen[0] = slots.draw(v, S, r[0])
        measure *= (1 / slots.density(v, S, s) if len(masses) > 1 else 2 * math.pi) / s
        # With one hadron, s decides its parton's share and so the rapidity.
        y = (collision.hadrons[0] - collision.hadrons[1]) * fw.log(s / S) / 2
    if all(collision.hadrons):
        v = slots.variable(collision.of_rapidity)
        share, chosen[1] = slots.draw(v, 1.0, r[1])
        y = share * fw.log(S / s) / 2
        measure *= fw.log(S / s) / 2 / slots.density(v, 1.0, share)
    p = breakup_momentum(s, m_a**2, m_b**2)
    a, b = (fw.Vector([fw.sqrt(m**2 + p**2), 0.0, 0.0, q]) for m, q in ((m_a, p), (m_b, -p)))
    out.slots[0, x], out.slots[1, x] = chosen

    def note(k: fw.Scalar, slot: fw.Scalar) -> None:
        out.slots[2 + k, x] = slot

    for leg, momentum in enumerate([a, b, *space.generate(slots, b, s, masses, random, note)]):
        out.momenta[leg, x] = momentum
    out.boost[x], out.measure[x] = y + collision.rapidity, measure / (4 * p * fw.sqrt(s))
    out.log_x[0, x], out.log_x[1, x] = fw.log(s / S) / 2 + y, fw.log(s / S) / 2 - y


@fw.kernel(checked=False)
def queue_points(x: fw.Site, queue: Any, trials: Any, kept: Any, places: Any, lattice: Any) -> None:
    """Add the trials that were kept to a queue.

    Its first `places[0]` events stay. The trials follow from entry `places[1]` of `kept` on.
    """
    stays, rank = x.coordinates[0] < places[0], x.coordinates[0] - places[0] + places[1]
    source = fw.where(rank < lattice.volume, kept[lattice.site(rank)], -1)
    site = lattice.site(source)
    for target, field in zip(queue, trials, strict=True):
        for k in itertools.product(*map(range, field.indices)):
            if target is queue.number:
                new = fw.where(source < 0, -1, field[site])
            else:
                new = field[*k, site]
            target[*k, x] = fw.where(stays, target[*k, x], new)


@fw.kernel(checked=False)
def phase_space_weight(
    x: fw.Site, factor: Any, points: Points, collision: Collision, slots: Any, space: Any
) -> None:
    """Multiply `factor` by the measure of each event, and divide by its density in any `space`."""
    _, b, *outgoing = (points.momenta[leg, x] for leg in range(len(collision.masses)))
    density = 1 if space is None else space.density(slots, b, outgoing, collision.masses[2:])
    factor[x] *= points.measure[x] / density


def is_mirror_image(members: Any, member: fw.Scalar, r: fw.Scalar) -> fw.Scalar:
    """Whether the beams are exchanged, as in half of the events of a member that counts twice."""
    _, _, count = members[member]
    return r < (count - 1) / 2
