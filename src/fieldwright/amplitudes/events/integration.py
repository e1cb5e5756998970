"""The cross section: rounds in which each family's sampling adapts, and then rounds that count.

What comes next depends only on the state, which is therefore all that a checkpoint needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events.sampler import Sampler
from fieldwright.amplitudes.events.tallies import BINS_PER_OCTAVE, SPECTRUM_BINS, Sums
from fieldwright.amplitudes.matrix_elements.evaluator import work
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.amplitudes.settings.histograms import first_slots, histogram_results

#: Events that pass the cuts in a first round, and the growth from one round to the next.
_FIRST_ROUND, _GROWTH = 2048, 1.4
_LEAST_ROUNDS, _MOST_ROUNDS = 4, 24
#: A round of adaptation must be smaller than this part of the work that it could shorten.
_WORTHWHILE = 0.1
#: A family of which none pass in so many trials has no cross section.
_HOPELESS = 2**22
#: A cross section with more than this part of it at poles is finite only through rounding.
_MOST_AT_POLES = 0.02
#: For events that pass the cuts, and for all trials: how many it takes to judge the convergence,
#: how many may be worth no more than one unweighted event, and how many may always be spent.
_PATIENCE = {"events": (2**22, 3e4, 1e9), "trials": (2**27, 1e6, 1e11)}
#: The first series of a recount. Those before it are rounds.
_RECOUNT = 2**23


class Part:
    """One family. While it adapts, `trials` and `sums` are those of its last round alone."""

    def __init__(self, sampler: Sampler, bins: int) -> None:
        self.sampler = sampler
        shapes = {
            **dict.fromkeys(["rounds", "trials", "counts", "unit"], ()),
            "sums": (len(Sums._fields),),
            "chances": (sampler.table.size,),
            "spectrum": (SPECTRUM_BINS, 2),
            "histograms": (bins, 2),
        }
        self.state = np.zeros(1, [(name, float, shape) for name, shape in shapes.items()])
        self._own = self.state[0]
        self._own["chances"] = sampler.table.equal_chances()
        #: Trials in one round, which then takes no more than a minute on a core.
        self.longest_round = int(np.clip(2**34 // work(sampler.program), 2**15, 2**24))

    @property
    def rounds(self) -> int:
        return int(self._own["rounds"])

    @property
    def trials(self) -> int:
        return int(self._own["trials"])

    @property
    def counts(self) -> bool:
        """It has stopped adapting."""
        return bool(self._own["counts"])

    @property
    def sums(self) -> Sums:
        return Sums(*self._own["sums"].tolist())

    @property
    def means(self) -> Sums:
        return Sums(*(total / max(1, self.trials) for total in self.sums))

    @property
    def spread(self) -> float:
        """Of the weight of one trial."""
        return math.sqrt(max(0, self.means.square - self.means.weight**2))

    @property
    def error(self) -> float:
        return self.spread / math.sqrt(max(1, self.trials - 1))

    @property
    def next_survey(self) -> int:
        passing = max(self.sums.passed, 256) / self.trials if self.trials else 1
        return min(int(_FIRST_ROUND * _GROWTH ** min(self.rounds, 16) / passing), _HOPELESS)

    def load(self) -> None:
        self.sampler.table.load(self.sampler.slots, self._own["chances"])

    def adapt(self) -> None:
        own, trials = self._own, self.next_survey
        sums, by_slot, at_poles = self.sampler.survey(self.rounds, trials)
        if self.rounds + 1 >= _LEAST_ROUNDS and at_poles > _MOST_AT_POLES * Sums(*sums).absolute:
            raise fw.FieldwrightError(
                f"the cross section of {self.sampler.family.process} diverges: "
                f"{at_poles / Sums(*sums).absolute:.0%} of it comes from events that are soft, "
                "collinear or on a pole to within rounding; it needs cuts that remove them"
            )
        own["chances"] = self.sampler.table.adapted(own["chances"], by_slot)
        own["rounds"], own["trials"], own["sums"] = self.rounds + 1, trials, sums
        own["unit"] = self.means.absolute
        self.load()

    def count(self, trials: int) -> None:
        own = self._own
        found = self.sampler.integrate(self.rounds, trials, own["unit"], len(own["histograms"]))
        for key, total in zip(
            ("trials", "sums", "spectrum", "histograms"), (trials, *found), strict=True
        ):
            own[key] = own[key] * self.counts + total
        own["rounds"], own["counts"] = self.rounds + 1, True

    def recount(self) -> tuple[float, float]:
        """Fill the histograms from as many new trials. Returns their mean |w| and its error."""
        own, sums = self._own, np.zeros(len(Sums._fields))
        histograms = np.zeros_like(own["histograms"])
        for series, start in enumerate(range(0, self.trials, self.longest_round), _RECOUNT):
            trials = min(self.longest_round, self.trials - start)
            more, _, filled = self.sampler.integrate(series, trials, own["unit"], len(histograms))
            sums, histograms = sums + more, histograms + filled
        means = Sums(*sums / self.trials)
        ratio = self.means.absolute / means.absolute if means.absolute else 0.0
        own["histograms"] = histograms * [ratio, ratio**2]
        return means.absolute, math.sqrt(max(0, means.square - means.absolute**2) / self.trials)

    def histograms(self) -> np.ndarray:
        """The mean in each bin, and its variance."""
        means, squares = self._own["histograms"].T / self.trials
        return np.array([means, np.maximum(squares - means**2, 0) / (self.trials - 1)])

    def ceiling(self, overweight: float) -> float:
        """The least weight above which no more than that part of the cross section was seen."""
        edges = self._own["unit"] / 2 * 2 ** (np.arange(1, SPECTRUM_BINS + 1) / BINS_PER_OCTAVE)
        count, total = np.append(
            self._own["spectrum"][:0:-1].cumsum(axis=0)[::-1], [[0, 0]], axis=0
        ).T
        return float(edges[np.argmax(total - count * edges <= overweight * self.sums.absolute)])


class Integration:
    def __init__(self, experiment: Experiment, pulse: Callable[[], None]) -> None:
        self.experiment, self._settings = experiment, experiment.settings
        bins = max(1, first_slots(self._settings.histograms)[-1])
        self.parts = [Part(Sampler(experiment, f, pulse), bins) for f in experiment.families]
        self.state = self.state

    @property
    def state(self) -> np.ndarray:
        return np.concatenate([part.state.view(float) for part in self.parts])

    @state.setter
    def state(self, numbers: np.ndarray) -> None:
        ends = np.cumsum([part.state.itemsize // 8 for part in self.parts])
        for part, own in zip(self.parts, np.split(numbers, ends), strict=False):
            part.state.view(float)[:] = own
            part.load()

    @property
    def cross_section(self) -> float:
        return float(sum(part.means.weight for part in self.parts))

    @property
    def absolute(self) -> float:
        """It differs from the cross section only if parton densities are negative."""
        return float(sum(part.means.absolute for part in self.parts))

    @property
    def error(self) -> float:
        return math.hypot(*(part.error for part in self.parts))

    @property
    def progress(self) -> float:
        needed = sum(max(self._needed(part), part.trials) for part in self.parts)
        return sum(part.trials for part in self.parts if part.counts) / max(needed, 1)

    def _needed(self, part: Part) -> float:
        """Trials are shared in proportion to the spread, which makes their sum least."""
        allowed = (self._settings.accuracy * self.absolute) ** 2
        return part.spread * sum(p.spread for p in self.parts) / allowed if part.spread else 0

    def _should_adapt(self, part: Part) -> bool:
        if not part.sums.absolute:
            return part.trials < _HOPELESS and bool(part.sums.passed < _FIRST_ROUND)
        # The ceiling of the weights is a few of their spreads above their mean.
        for_events = self._settings.events * (part.means.absolute + 8 * part.spread) / self.absolute
        is_worthwhile: bool = part.next_survey < _WORTHWHILE * (self._needed(part) + for_events)
        return part.rounds < _LEAST_ROUNDS or (part.rounds < _MOST_ROUNDS and is_worthwhile)

    def step(self) -> bool:
        """One more round, unless the accuracy has been reached."""
        self._check_weights()
        if adapting := [
            part for part in self.parts if not part.counts and self._should_adapt(part)
        ]:
            with fw.region("adaptation"):
                min(adapting, key=lambda part: part.rounds).adapt()
            return True
        if not self.absolute:
            raise self.experiment.request.error("no trial passes the cuts with a weight above zero")
        live = [part for part in self.parts if part.sums.absolute]
        if fresh := [part for part in live if not part.counts]:
            part = fresh[0]
            # What costs only a moment is spent anyway, for the histograms and the ceiling.
            cheap = part.longest_round / 128 * part.means.absolute / self.absolute
            trials = max(part.trials, self._needed(part) / 2, cheap)
        elif self.error > self._settings.accuracy * self.absolute:
            self._check_convergence()
            part = max(live, key=lambda part: self._needed(part) - part.trials)
            trials = np.clip(1.02 * self._needed(part) - part.trials, part.trials / 16, part.trials)
        else:
            return False
        with fw.region("integration"):
            part.count(min(int(trials), part.longest_round))
        return True

    def recount(self) -> tuple[float, float]:
        """Fill the histograms again. Returns the absolute cross section so found, and its error."""
        with fw.region("integration"):
            means, errors = zip(
                *(part.recount() for part in self.parts if part.counts), strict=True
            )
        return sum(means), math.hypot(*errors)

    @property
    def _totals(self) -> Sums:
        return Sums(*np.sum([part.sums for part in self.parts], axis=0))

    def _check_weights(self, at_the_end: bool = False) -> None:
        """Before the end, only what more trials cannot put right."""
        totals, error = self._totals, self.experiment.request.error
        allowed = 1e-5 * totals.passed if at_the_end else 100 + 1e-3 * totals.passed
        if totals.failed > allowed:
            raise error(f"{totals.failed:.0f} of {totals.passed:.0f} events have no finite weight")
        if not math.isfinite(totals.square):
            raise error("its weights are too large to be added up, so it has no finite error")
        beyond = sum(part.means.beyond for part in self.parts)
        if beyond > (0.1 * self.error if at_the_end else self.error + 0.1 * self.absolute):
            raise error(
                f"{beyond / self.absolute:.2%} of the cross section has x or a scale at which "
                "there are no parton densities or no alpha_s; it needs cuts, or other scales"
            )

    def _check_convergence(self) -> None:
        """If the variance is infinite, more and more events are worth one unweighted event."""
        relative = self.error / self.absolute
        counts = {"events": self._totals.passed, "trials": sum(p.trials for p in self.parts)}
        for name, count in counts.items():
            enough, most_for_one, affordable = _PATIENCE[name]
            for_one = count * relative**2
            needed = for_one / self._settings.accuracy**2
            if count > enough and for_one > most_for_one and needed > affordable:
                raise self.experiment.request.error(
                    f"the integration does not converge: after {count:,.0f} {name} its error is "
                    f"{relative:.1%}, and the accuracy would take {needed:.0e} or more; the cross "
                    "section may diverge, or lie in a corner that cuts on masses should single out"
                )

    def results(self) -> dict[str, Any]:
        self._check_weights(at_the_end=True)
        means, variances = np.sum([part.histograms() for part in self.parts], axis=0)
        sections = self._settings.histograms
        return {
            "process": self.experiment.request.text,
            "seed": self._settings.seed,
            **({"pdf": self.experiment.pdf_name} if self.experiment.grid else {}),
            "cross_section_pb": self.cross_section,
            "error_pb": self.error,
            "trials": sum(part.trials for part in self.parts),
            "subprocesses": [
                {
                    "processes": part.sampler.family.names(),
                    "cross_section_pb": part.means.weight,
                    "error_pb": part.error,
                }
                for part in self.parts
            ],
            "histograms": [
                histogram_results(section, first, means, variances**0.5)
                for section, first in zip(sections, first_slots(sections), strict=False)
            ],
        }
