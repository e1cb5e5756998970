"""Accepted events made again, with helicities and a colour flow, in the laboratory."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events import lhe
from fieldwright.amplitudes.events.sampler import Sampler
from fieldwright.amplitudes.matrix_elements.staged import by_flow
from fieldwright.amplitudes.phase_space.kinematics import turned_round
from fieldwright.amplitudes.phase_space.points import is_mirror_image
from fieldwright.amplitudes.processes.recursion import leading_flows


def _by_share(count: int, share: Callable[[fw.Scalar], fw.Scalar], r: fw.Scalar) -> fw.Scalar:
    """One of `count` options, each as likely as its share."""

    def step(k: fw.Scalar, state: Any) -> Any:
        so_far, chosen = state
        return so_far + share(k), fw.where((so_far <= threshold) & (share(k) > 0), k, chosen)

    threshold = r * fw.sum_over(count, share)
    return fw.fold(count, step, (0.0, 0))[1]


@fw.kernel(checked=False)
def complete_events(
    x: fw.Site, labels: Any, numbers: Any, points: Any, couplings: Any, alpha_s: Any,
    details: Any, is_leading: Any, members: Any, random: Any, series: Any,
) -> None:  # fmt: skip
    """A helicity is as likely as its |M|^2, and then a leading flow as its own square."""
    r, flows = random.of_event(points.number[x], series[...]).uniform(3), is_leading.indices[0]
    amplitudes, places, colour_sums = details
    helicity = _by_share(colour_sums.indices[0], lambda h: colour_sums[h, x], r[0])
    amplitude = by_flow(amplitudes, places[helicity], flows, x)
    flow = _by_share(flows, lambda k: is_leading[k] * fw.norm2(amplitude(k)), r[1])
    turned = is_mirror_image(members, couplings.member[x], r[2])
    signs = fw.where(turned, 1, 0), fw.where(couplings.factor[x] < 0, -1, 1)
    for k, label in enumerate((couplings.member[x], helicity, flow, *signs)):
        labels[k, x] = label
    growth = fw.exp(points.boost[x])
    momenta = []
    for E, px, py, pz in (points.momenta[leg, x] for leg in range(points.momenta.indices[0])):
        plus, minus = (E + pz) * growth / 2, (E - pz) / growth / 2
        momenta.append(turned_round(fw.Vector([plus + minus, px, py, plus - minus]), turned))
    a, b = fw.where(turned, (momenta[1], momenta[0]), (momenta[0], momenta[1]))
    rest = (p[k] for p in momenta[2:] for k in (1, 2, 3, 0))
    for k, value in enumerate((couplings.scale[x], alpha_s[x], a[3], a[0], b[3], b[0], *rest)):
        numbers[k, x] = value


class Records:
    """Of one family. All events have the weight `weight`, or its negative."""

    def __init__(self, sampler: Sampler, weight: float, most: int) -> None:
        self._sampler, self._weight = sampler, weight
        self._chunk = chunk = sampler.new_chunk("stages", 16, most)
        program, evaluator, leading = (
            sampler.program,
            chunk.evaluator,
            leading_flows(sampler.family.process),
        )
        self._helicities = list(program.amplitudes)
        self._labels = fw.Field(chunk.lattice, fw.INTEGER, indices=5)
        self._numbers = fw.Field(chunk.lattice, indices=4 * len(program.process.particles) - 2)
        is_leading = fw.Buffer(len(program.flows)).assign([f in leading for f in program.flows])
        random = sampler.random("helicity and colour")
        with fw.record() as self._complete:
            sampler.make_points(chunk.points)
            sampler.evaluate(chunk)
            complete_events(
                chunk.lattice, self._labels, self._numbers, chunk.points, chunk.couplings,
                evaluator.alpha_s, evaluator.details, is_leading, sampler.members, random,
                sampler.series,
            )  # fmt: skip
        self._template = lru_cache(2**10)(self._new_template)

    def _new_template(self, member: int, helicity: int, flow: int, turned: int, sign: int) -> str:
        sampler = self._sampler
        particles = sampler.family.members[member][0]
        colours = lhe.colour_tags(sampler.program.flows[flow], len(particles))
        codes, masses = [particle.pdg for particle in particles], sampler.collision.masses
        legs = list(zip(codes, colours, masses, self._helicities[helicity], strict=True))
        legs[:2] = legs[turned], legs[1 - turned]
        alpha = 1 / sampler.experiment.parameters["inverse_alpha"]
        return lhe.event_template(legs, sign * self._weight, alpha)

    def texts(self, series: int, numbers: np.ndarray) -> list[str]:
        size, texts = self._chunk.lattice.volume, []
        self._sampler.series.assign(series)
        for part in (numbers[start : start + size] for start in range(0, len(numbers), size)):
            self._chunk.points.number.write_sites(0, part)
            self._complete()
            with fw.region("text"):
                rows = (f.read_sites(0, len(part)).tolist() for f in (self._labels, self._numbers))
                texts += [self._template(*key) % tuple(row) for key, row in zip(*rows, strict=True)]
        return texts
