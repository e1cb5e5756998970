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
    """An event is known by its number within a series. A site that holds none has -1."""

    number: Any
    #: In the rest frame of the two partons, and its rapidity in the laboratory.
    momenta: Any
    boost: Any
    log_x: Any
    #: Of the flux and the partons' variables, in pb.
    measure: Any
    slots: Any

    @classmethod
    def around(cls, momenta: fw.Field) -> Points:
        real, slots = momenta.like(fw.REAL, indices=()), 4 * momenta.indices[0] - 10
        integers = real.like(fw.INTEGER), real.like(fw.INTEGER, indices=slots)
        return cls(integers[0], momenta, real, real.like(indices=2), real.like(), integers[1])


class Collision(NamedTuple):
    """`hadrons` says for each beam whether it has partons. The last two are variables' indices."""

    masses: tuple[float, ...]
    hadrons: tuple[bool, ...]
    s: float
    rapidity: float
    #: The cross section of the beams as they are polarised, over that of unpolarised ones.
    polarisation: float
    of_s: int
    of_rapidity: int


class Couplings(NamedTuple):
    """What the scales decide, and the subprocess of the family that an event belongs to."""

    factor: Any
    scale: Any
    member: Any
    beyond: Any


@fw.kernel(checked=False)
def number_trials(x: fw.Site, number: Any, span: Any) -> None:
    own = span[0] + x.coordinates[0]
    number[x] = fw.where(own < span[1], own, -1)


@fw.kernel(checked=False)
def make_points(
    x: fw.Site, out: Points, random: Any, series: Any, collision: Collision, slots: Any, space: Any
) -> None:
    random = random.of_event(out.number[x], series[...])
    (m_a, m_b, *masses), S = collision.masses, collision.s
    s, y, measure, chosen = S, 0.0, PICOBARN * collision.polarisation, [-1, -1]
    if any(collision.hadrons):
        r, v = random.uniform(2), slots.variable(collision.of_s)
        s, chosen[0] = slots.draw(v, S, r[0])
        measure *= (1 / slots.density(v, S, s) if len(masses) > 1 else 2 * math.pi) / s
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
    """The first `places[0]` events stay, and those kept follow, from number `places[1]` on."""
    stays, rank = x.coordinates[0] < places[0], x.coordinates[0] - places[0] + places[1]
    source = fw.where(rank < lattice.volume, kept[lattice.site(rank)], -1)
    site = lattice.site(source)
    for target, field in zip(queue, trials, strict=True):
        for k in itertools.product(*map(range, field.indices)):
            new = (
                fw.where(source < 0, -1, field[site]) if target is queue.number else field[*k, site]
            )
            target[*k, x] = fw.where(stays, target[*k, x], new)


@fw.kernel(checked=False)
def phase_space_weight(
    x: fw.Site, factor: Any, points: Points, collision: Collision, slots: Any, space: Any
) -> None:
    _, b, *outgoing = (points.momenta[leg, x] for leg in range(len(collision.masses)))
    factor[x] *= points.measure[x] / space.density(slots, b, outgoing, collision.masses[2:])


def is_mirror_image(members: Any, member: fw.Scalar, r: fw.Scalar) -> fw.Scalar:
    """A member that counts twice has its beams exchanged in half of its events."""
    _, _, count = members[member]
    return r < (count - 1) / 2


def _luminosity(partons: Any, members: Any, r: fw.Scalar) -> tuple[fw.Scalar, fw.Scalar]:
    """The sum of |x f x f| over members, with the sign of one that is chosen by its share."""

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
    x: fw.Site, out: Couplings, alpha_s: Any, points: Points, random: Any, series: Any,
    scales: Any, factor: fw.Scalar, coupling: Any, densities: Any, flavours: Any, members: Any,
    has_qcd: bool,
) -> None:  # fmt: skip
    """`scales` are that of alpha_s and one for each beam. A fixed beam has no `flavours`."""
    outgoing = [points.momenta[leg, x] for leg in range(2, points.momenta.indices[0])]
    mu = [factor * SCALES[s](outgoing, 0) if isinstance(s, str) else s for s in scales]
    alpha_s[x], is_undefined = coupling.at(2 * fw.log(mu[0]))
    beyond = is_undefined if has_qcd else False
    partons = [fw.Local([1.0], _MAX_FLAVOURS) for _ in flavours]
    for beam, table in ((k, table) for k, table in enumerate(flavours) if table is not None):
        xf, outside = densities.at(points.log_x[beam, x], 2 * fw.log(mu[1 + beam]))

        def fill(k: fw.Scalar, nothing: Any, xf: Any = xf, beam: int = beam) -> Any:
            partons[beam][k] = xf(flavours[beam][k])
            return nothing

        fw.fold(table.indices[0], fill, ())
        beyond |= outside
    r = random.of_event(points.number[x], series[...]).uniform()
    out.factor[x], out.member[x] = _luminosity(partons, members, r)
    out.scale[x], out.beyond[x] = fw.maximum(mu[1], mu[2]), fw.where(beyond, 1, 0)
