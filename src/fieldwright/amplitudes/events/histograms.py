"""Differential cross sections, from all weighted events of the integration."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fieldwright as fw
from fieldwright import runs
from fieldwright.amplitudes.events.inputs import HistogramSection
from fieldwright.amplitudes.events.kinematics import HISTOGRAMMED, hardest_first
from fieldwright.amplitudes.lorentz import Four


@dataclass(frozen=True)
class _Particle:
    """One of the outgoing legs that share a word of the process, by its rank in pt."""

    legs: tuple[int, ...]
    rank: int


class Histogram(NamedTuple):
    """Its slots are the underflow, the bins and the overflow."""

    observable: str
    particles: tuple[_Particle, ...]
    first: int
    bins: int
    low: float
    high: float

    def slot(self, outgoing: Sequence[Four], boost: fw.Scalar) -> fw.Scalar:
        momenta = [hardest_first([outgoing[k] for k in p.legs])[p.rank] for p in self.particles]
        value = HISTOGRAMMED[self.observable](momenta, boost)
        place = 1 + self.bins * (value - self.low) / (self.high - self.low)
        return self.first + fw.integer(fw.where(place > 0, fw.minimum(place, self.bins + 1), 0))


def _particles(names: Sequence[str], words: Sequence[str]) -> Iterator[_Particle]:
    mentions: Counter[str] = Counter()
    for name in names:
        word = re.sub(r"[1-9]$", "", name.lower())
        mentions[word] = int(name[len(word) :] or mentions[word] + 1)
        legs = tuple(leg for leg, own in enumerate(words) if own == word)
        if mentions[word] > len(legs):
            raise fw.FieldwrightError(
                f"a histogram asks for `{name}`, but the outgoing particles are {' '.join(words)}"
            )
        yield _Particle(legs, mentions[word] - 1)


def histograms_of(sections: Sequence[HistogramSection], words: Sequence[str]) -> list[Histogram]:
    firsts = np.cumsum([0] + [section.bins + 2 for section in sections]).tolist()
    return [
        Histogram(
            s.observable, tuple(_particles(s.particles or words, words)), first, s.bins, *s.range
        )
        for s, first in zip(sections, firsts, strict=False)
    ]


def histogram_results(
    section: HistogramSection, first: int, means: np.ndarray, errors: np.ndarray
) -> dict[str, Any]:
    inner = slice(first + 1, first + 1 + section.bins)
    return {
        "observable": section.observable,
        "particles": section.particles,
        "edges": np.linspace(*section.range, section.bins + 1).tolist(),  # type: ignore[call-overload]
        "cross_section_pb": means[inner].tolist(),
        "error_pb": errors[inner].tolist(),
        "underflow_pb": float(means[first]),
        "overflow_pb": float(means[inner.stop]),
    }


def plot_histogram(path: Path, process: str, histogram: dict[str, Any]) -> None:
    edges = np.array(histogram["edges"])
    name = f"{histogram['observable']}({' '.join(histogram['particles']) or 'all'})"
    curves, errors = (
        {"pb in each bin": np.array(histogram[key])} for key in ("cross_section_pb", "error_pb")
    )
    runs.plot_curves(path, name, (edges[1:] + edges[:-1]) / 2, curves, process, errors=errors)
