"""Events of a large process, each with one choice of helicities in place of the sum over all.

That choice is a further variable of the integration, whose probabilities adapt as those of the
phase space do. Colours are still summed exactly. Pepper reaches many jets in the same way (Bothmann
et al., arXiv:2311.06198).
"""

from __future__ import annotations

from typing import Any

import fieldwright as fw
from fieldwright.amplitudes.events.generator import Chunk, Generator
from fieldwright.amplitudes.matrix_elements.evaluator import check_parameters, sampled_chunk_size
from fieldwright.amplitudes.matrix_elements.matrix_element import generic_program_of
from fieldwright.amplitudes.matrix_elements.one_helicity import OneHelicity
from fieldwright.amplitudes.phase_space.points import Points
from fieldwright.amplitudes.phase_space.variables import Slots
from fieldwright.amplitudes.processes.subprocesses import Family
from fieldwright.amplitudes.settings.experiment import Experiment


@fw.kernel(checked=False)
def choose_helicities(
    x: fw.Site, helicity: Any, factor: Any, points: Points, random: Any, series: Any, slots: Slots,
    first: int, count: int, weights: Any,
) -> None:  # fmt: skip
    """Draw the helicities of each event, and divide its `factor` by their probability.

    Their slots start at `first`. With polarised beams, `weights` says how often those have each.
    """
    r = random.of_event(points.number[x], series[...]).uniform()
    points.slots[-1, x] = slot = slots.choose(first, count, r)
    helicity[x] = slot - first
    factor[x] *= (1 if weights is None else weights[slot - first]) / slots.probabilities[slot]


class SamplingGenerator(Generator):
    """A generator that draws the helicities of each event.

    All chunks of an experiment share the fields in which amplitudes are worked out, and the field
    of helicities. Those hold what belongs to the chunk whose partons were weighed last.
    """

    samples_helicities = True
    _program_of = staticmethod(generic_program_of)

    def __init__(self, experiment: Experiment, family: Family) -> None:
        super().__init__(experiment, family)
        check_parameters(self.program, experiment.parameters)
        self._first = self.table.choice(len(self.program.amplitudes))
        self.slots, self._for_helicities = self.table.on_device(), self.random("helicities")
        self.table.load(self.slots, self.table.equal_probabilities())

    def new_chunk(self, schedule: str, longer: int, most: int) -> Chunk:
        """A chunk of the one size that suits the device."""
        size = sampled_chunk_size(self.program, fw.current_backend())
        chunk = Chunk(
            self.new_evaluator(min(fw.world.gather(size)), schedule), has_slots=not self.learnt
        )
        slots = chunk.points.slots
        chunk.points = chunk.points._replace(slots=slots.like(indices=sum(slots.indices) + 1))
        return chunk

    def new_evaluator(self, events: int, schedule: str, details: bool = False) -> Any:
        experiment = self.experiment
        return OneHelicity(self.program, experiment.parameters, events, experiment.scratch)

    def weigh_partons(self, chunk: Chunk) -> None:
        """Compute what depends on the partons of each point in a chunk, and draw its helicities."""
        super().weigh_partons(chunk)
        choose_helicities(
            chunk.lattice, chunk.evaluator.helicity, chunk.luminosity.factor, chunk.points,
            self._for_helicities, self.series, self.slots, self._first,
            len(self.program.amplitudes), self._helicity_weights,
        )  # fmt: skip

    def square_amplitudes(self, evaluator: Any) -> None:
        """Compute the term of |M|^2 for each event's own helicities."""
        evaluator()


def generator_of(experiment: Experiment, family: Family) -> Generator:
    """The generator that sums or samples the helicities of a family, as the experiment says."""
    is_sampled = experiment.settings.helicities == "sampled" or family.process.is_large
    return (SamplingGenerator if is_sampled else Generator)(experiment, family)
