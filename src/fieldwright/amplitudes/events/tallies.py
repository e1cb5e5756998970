"""The kernels that sum the weights of events in each way that is needed, and accept events."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import fieldwright as fw
from fieldwright.amplitudes.events.histograms import Histogram

#: The spectrum of |w| has this many bins in each octave, and starts at half of the mean.
BINS_PER_OCTAVE, SPECTRUM_BINS = 4, 96


class Sums(NamedTuple):
    weight: Any
    square: Any
    absolute: Any
    #: How many events passed the cuts, and how many of them had no finite weight.
    passed: Any
    failed: Any
    #: The weight at scales or fractions beyond a table.
    beyond: Any


@fw.kernel
def event_weights(
    x: fw.Site, weights: Any, sums: Any, number: Any, me2: Any, couplings: Any
) -> None:
    w, exists = me2[x] * couplings.factor[x], number[x] >= 0
    finite = abs(w) < math.inf
    w = weights[x] = fw.where(exists & finite, w, 0)
    counts = fw.where(exists, 1.0, 0), fw.where(exists & ~finite, 1.0, 0)
    sums.add(fw.Vector(Sums(w, w * w, abs(w), *counts, abs(w) * couplings.beyond[x])))


@fw.kernel
def weights_by_slot(x: fw.Site, sums: Any, weights: Any, slots: Any) -> None:
    moments = fw.Vector([abs(weights[x]), weights[x] ** 2])
    for k in range(slots.indices[0]):
        sums.add(fw.where(slots[k, x] >= 0, moments, 0 * moments), slots[k, x])


@fw.kernel
def weight_spectrum(x: fw.Site, sums: Any, weights: Any, mean: Any) -> None:
    """The count and the sum in each bin. The first also has all that are smaller."""
    octaves = fw.log(fw.maximum(2 * abs(weights[x]) / mean[...], 1)) / math.log(2)
    sums.add(fw.Vector([1.0, abs(weights[x])]), fw.integer(BINS_PER_OCTAVE * octaves))


@fw.kernel
def fill_histograms(x: fw.Site, sums: Any, weights: Any, points: Any, histograms: Any) -> None:
    outgoing = [points.momenta[leg, x] for leg in range(2, points.momenta.indices[0])]
    histogram: Histogram
    for histogram in histograms:
        slot = histogram.slot(outgoing, points.boost[x])
        sums.add(fw.Vector([weights[x], weights[x] ** 2]), slot)


@fw.kernel
def hit_or_miss(
    x: fw.Site,
    hits: Any,
    excess: Any,
    weights: Any,
    number: Any,
    random: Any,
    series: Any,
    ceiling: Any,
) -> None:
    r = random.of_event(number[x], series[...]).uniform()
    hits[x] = fw.where(abs(weights[x]) > r * ceiling[...], number[x], -1)
    excess.add(fw.maximum(abs(weights[x]) - ceiling[...], 0))
