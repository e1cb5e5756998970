"""The scales of each event, and what depends on them: alpha_s and the parton luminosity."""

from __future__ import annotations

from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.phase_space.kinematics import CLUSTERED, SCALES
from fieldwright.amplitudes.phase_space.points import Points

#: No PDF set has more flavours.
MAX_FLAVOURS = 20
#: In GeV. MadEvent drops an event whose clustering gives a beam a lower factorisation scale.
_LEAST_CLUSTERED = 2.0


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
    #: The scale of alpha_s, and the factorisation scale of each beam.
    scales: Any

    @classmethod
    def like(cls, real: fw.Field) -> Luminosity:
        integers = real.like(fw.INTEGER), real.like(fw.INTEGER)
        return cls(real.like(), real.like(), *integers, real.like(indices=3))


def _luminosity(
    partons: Any, members: Any, length: int, r: fw.Scalar
) -> tuple[fw.Scalar, fw.Scalar]:
    """The sum of |x f x f| over the members, and one member that is chosen by its share.

    The sum has the sign of that member's term.
    """

    def term(k: fw.Scalar) -> fw.Scalar:
        a, b, count = members[k]
        return count * partons[fw.integer(a)] * partons[MAX_FLAVOURS + fw.integer(b)]

    def choose(k: fw.Scalar, state: Any) -> Any:
        so_far, chosen = state
        return so_far + abs(term(k)), fw.where(so_far <= r * total, k, chosen)

    total = fw.sum_over(length, lambda k: abs(term(k)))
    member = fw.fold(length, choose, (0.0, 0))[1]
    return fw.where(term(member) < 0, -total, total), member


@fw.kernel(checked=False)
def scales_and_partons(
    x: fw.Site, out: Luminosity, alpha_s: Any, points: Points, random: Any, series: Any,
    scales: Any, factor: fw.Scalar, coupling: Any, densities: Any, flavours: Any, members: Any,
    member_count: int, has_qcd: int,
) -> None:  # fmt: skip
    """alpha_s and the parton luminosity of each event.

    `scales` are that of alpha_s and one for each beam, and `factor` multiplies the dynamic ones.
    Those from clustering are in `out` already. A row of `flavours` has the places of a beam's
    partons in the grid, and at its end their number, which is 0 for a fixed beam. A row of
    `members` has the index of both partons among those, and how often the member counts.
    """
    outgoing = [points.momenta[leg, x] for leg in range(2, points.momenta.indices[0])]
    mu, is_clustered = list(scales), [isinstance(s, str) and s == CLUSTERED for s in scales]
    for k, scale in enumerate(scales):
        if isinstance(scale, str):
            mu[k] = factor * (out.scales[k, x] if is_clustered[k] else SCALES[scale](outgoing, 0))
        out.scales[k, x] = mu[k]
    alpha_s[x], is_undefined = coupling.at(2 * fw.log(mu[0]))
    partons = fw.Local([1.0], 2 * MAX_FLAVOURS)

    def of_beam(beam: fw.Scalar, flags: Any) -> Any:
        count, scale = flavours[beam, MAX_FLAVOURS], fw.pick(beam, mu[1:])
        xf, outside = densities.at(points.log_x[beam, x], 2 * fw.log(scale))

        def fill(k: fw.Scalar) -> None:
            partons[beam * MAX_FLAVOURS + k] = xf(flavours[beam, k])

        fw.for_each(count, fill)
        least = fw.pick(beam, [_LEAST_CLUSTERED * is_clustered[k] for k in (1, 2)])
        found = fw.where(outside, 1, flags[0]), fw.where(scale < least, 1, flags[1])
        return fw.where(count > 0, found, flags)

    beyond, is_dropped = fw.where(is_undefined & (has_qcd > 0), 1, 0), 0
    if densities is not None:  # A loop over the beams halves the time that a compiler takes.
        beyond, is_dropped = fw.fold(2, of_beam, (beyond, is_dropped))
    r = random.of_event(points.number[x], series[...]).uniform()
    luminosity, out.member[x] = _luminosity(partons, members, member_count, r)
    out.factor[x] = fw.where(is_dropped > 0, 0.0, luminosity)
    out.scale[x], out.beyond[x] = fw.maximum(mu[1], mu[2]), beyond


@fw.kernel
def polarise(x: fw.Site, me2: Any, squares: Any, colour_sums: Any, weights: Any) -> None:
    """Weigh each helicity by how often the beams have it, in |M|^2 and in any `colour_sums`."""
    count = weights.indices[0]
    plain = fw.sum_over(count, lambda h: squares[h, x])
    weighted = fw.sum_over(count, lambda h: weights[h] * squares[h, x])
    me2[x] *= fw.where(plain == 0, 0, weighted / plain)

    def weigh(h: fw.Scalar) -> None:
        colour_sums[h, x] *= weights[h]

    if colour_sums is not None:
        fw.for_each(count, weigh)
