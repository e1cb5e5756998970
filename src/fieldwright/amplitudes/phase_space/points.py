"""The kernels that make trial events, and the fields that hold them."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.phase_space.kinematics import SCALES, breakup_momentum

#: (hbar c)^2 in pb GeV^2
PICOBARN = 0.3893793721e9
#: No label stands for more flavours.
_MAX_FLAVOURS = 11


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
    def around(cls, momenta: fw.Field) -> Points:
        """The fields for the events whose momenta go into this field."""
        real, outgoing = momenta.like(fw.REAL, indices=()), momenta.indices[0] - 2
        # The partons use two slots, and each branching four.
        slots = real.like(fw.INTEGER, indices=2 + 4 * (outgoing - 1))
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


class Luminosity(NamedTuple):
    """The fields that `scales_and_partons` fills."""

    #: The factor on |M|^2 in the weight: the parton luminosity, and later the phase space too.
    factor: Any
    #: The larger factorisation scale.
    scale: Any
    #: The subprocess of the family that the event belongs to.
    member: Any
    #: 1 where x or a scale lies beyond the tables, and otherwise 0.
    beyond: Any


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
    """Multiply `factor` by the measure of each event over its density."""
    _, b, *outgoing = (points.momenta[leg, x] for leg in range(len(collision.masses)))
    factor[x] *= points.measure[x] / space.density(slots, b, outgoing, collision.masses[2:])


def is_mirror_image(members: Any, member: fw.Scalar, r: fw.Scalar) -> fw.Scalar:
    """Whether the beams are exchanged, as in half of the events of a member that counts twice."""
    _, _, count = members[member]
    return r < (count - 1) / 2


def _luminosity(partons: Any, members: Any, r: fw.Scalar) -> tuple[fw.Scalar, fw.Scalar]:
    """The sum of |x f x f| over the members, and one member that is chosen by its share.

    The sum has the sign of that member's term.
    """

    def term(k: fw.Scalar) -> fw.Scalar:
        a, b, count = members[k]
        return count * partons[0][fw.integer(a)] * partons[1][fw.integer(b)]

    def choose(k: fw.Scalar, state: Any) -> Any:
        so_far, chosen = state
        return so_far + abs(term(k)), fw.where(so_far <= r * total, k, chosen)

    total = fw.sum_over(members.indices[0], lambda k: abs(term(k)))
    member = fw.fold(members.indices[0], choose, (0.0, 0))[1]
    return fw.where(term(member) < 0, -total, total), member


@fw.kernel(checked=False)
def scales_and_partons(
    x: fw.Site, out: Luminosity, alpha_s: Any, points: Points, random: Any, series: Any,
    scales: Any, factor: fw.Scalar, coupling: Any, densities: Any, flavours: Any, members: Any,
    has_qcd: bool,
) -> None:  # fmt: skip
    """alpha_s and the parton luminosity of each event.

    `scales` are that of alpha_s and one for each beam, and `factor` multiplies the dynamic ones.
    `flavours` has the places of each beam's partons in the grid, or None for a fixed beam. A row of
    `members` has the index of both partons among those, and how often the member counts.
    """
    outgoing = [points.momenta[leg, x] for leg in range(2, points.momenta.indices[0])]
    mu = [factor * SCALES[s](outgoing, 0) if isinstance(s, str) else s for s in scales]
    alpha_s[x], is_undefined = coupling.at(2 * fw.log(mu[0]))
    beyond = is_undefined if has_qcd else False
    partons = [fw.Local([1.0], _MAX_FLAVOURS) for _ in flavours]
    for beam, table in enumerate(flavours):
        if table is None:
            continue
        xf, outside = densities.at(points.log_x[beam, x], 2 * fw.log(mu[1 + beam]))

        def fill(k: fw.Scalar, nothing: Any, xf: Any = xf, beam: int = beam) -> Any:
            partons[beam][k] = xf(flavours[beam][k])
            return nothing

        fw.fold(table.indices[0], fill, ())
        beyond |= outside
    r = random.of_event(points.number[x], series[...]).uniform()
    out.factor[x], out.member[x] = _luminosity(partons, members, r)
    out.scale[x], out.beyond[x] = fw.maximum(mu[1], mu[2]), fw.where(beyond, 1, 0)
