"""Weighted events of one family of subprocesses, a chunk at a time.

An event depends only on the seed, its series and its number. So it does not matter how numbers are
dealt to chunks and ranks, and an accepted event can be made again from its number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.events import tallies
from fieldwright.amplitudes.matrix_elements.evaluator import (
    Evaluator,
    chunk_size,
    possible_schedules,
)
from fieldwright.amplitudes.matrix_elements.matrix_element import program_of
from fieldwright.amplitudes.phase_space import points
from fieldwright.amplitudes.phase_space.branchings import FLAT, Topologies
from fieldwright.amplitudes.phase_space.cuts import apply_cuts
from fieldwright.amplitudes.phase_space.points import Collision, Couplings, Points
from fieldwright.amplitudes.phase_space.rambo import Rambo
from fieldwright.amplitudes.phase_space.variables import SlotTable, real_table
from fieldwright.amplitudes.processes.subprocesses import Family
from fieldwright.amplitudes.settings.experiment import Experiment

#: By the number of outgoing particles: more of them have more variables to learn.
_BINS = {1: 64, 2: 64, 3: 48, 4: 32, 5: 24}
_CHUNKS_BETWEEN_PULSES = 8
#: A squared mass below this part of s is light.
_LIGHT = 1e-8
_PAIR = fw.Element((2,), "real")


class Chunk:
    """The fields of some events that are evaluated together."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.lattice = evaluator, evaluator.me2.lattice
        self.points, real = Points.around(evaluator.momenta), evaluator.me2
        self.couplings = Couplings(real.like(), real.like(), *(real.like(fw.INTEGER) for _ in "12"))


class Sampler:
    """`pulse` is called now and then, at the same time on all ranks."""

    def __init__(self, experiment: Experiment, family: Family, pulse: Callable[[], None]) -> None:
        self.experiment, self.family, self._pulse = experiment, family, pulse
        process, beams = family.process, experiment.beams
        self.program, self._cuts = program_of(process), experiment.cuts(process)
        self.table, count = SlotTable(_BINS[len(process.outgoing)]), len(process.outgoing)
        topologies = Topologies(family, self._cuts, experiment.parameters)
        self.collision = Collision(
            tuple(map(experiment.mass, process.particles)),
            tuple(beam in beams.hadrons for beam in (0, 1)),
            beams.energy**2,
            beams.rapidity,
            experiment.polarisation_factor,
            topologies.squared_mass(self.table, 2**count - 1, experiment.threshold(process)),
            self.table.variable(-1.0, FLAT),
        )
        is_flat = count == 1 or experiment.settings.phase_space == "rambo"
        self._space = Rambo() if is_flat else topologies.branchings(self.table)
        self.slots, self.series = self.table.on_device(), fw.Buffer((), fw.INTEGER)
        self._flavours, self.members = self._parton_tables()
        self._span, self._places = fw.Buffer(2, fw.INTEGER), fw.Buffer(2, fw.INTEGER)
        self._sums = fw.Buffer((), fw.Element((len(tallies.Sums._fields),), "real"))

    def random(self, purpose: str) -> fw.Random:
        return fw.Random(self.experiment.settings.seed, f"{purpose} {self.family.process}")

    def _parton_tables(self) -> tuple[list[Any], fw.Buffer]:
        members, places = self.family.members, []
        flavours: list[Any] = [None, None]
        for beam in (0, 1):
            partons = list(dict.fromkeys(particles[beam] for particles, _ in members))
            places.append([partons.index(particles[beam]) for particles, _ in members])
            if beam in self.experiment.beams.hadrons:
                in_grid = [self.experiment.place_in_grid(beam, parton) for parton in partons]
                flavours[beam] = fw.Buffer(len(in_grid), fw.INTEGER).assign(in_grid)
        counts = [1 + mirrored for _, mirrored in members]
        return flavours, real_table(list(zip(*places, counts, strict=True)))

    def new_chunk(self, schedule: str, longer: int, most: int) -> Chunk:
        sharing = 2 * len(self.experiment.families)
        size = chunk_size(self.program, schedule, fw.current_backend(), sharing, longer)
        events = min(most, *fw.world.gather(size))
        return Chunk(Evaluator(self.program, self.experiment.parameters, events, schedule))

    def make_points(self, out: Points) -> None:
        with fw.unrecorded():
            random = self.random("phase space")
        inputs = random, self.series, self.collision, self.slots, self._space
        points.make_points(out.number.lattice, out, *inputs)

    def evaluate(self, chunk: Chunk) -> None:
        """The luminosity and |M|^2 of its points."""
        with fw.unrecorded():
            random, tables = self.random("flavours"), self.experiment.on_device
        scales = self.experiment.scales, self.experiment.settings.scales.factor
        points.scales_and_partons(
            chunk.lattice, chunk.couplings, chunk.evaluator.alpha_s, chunk.points, random,
            self.series, *scales, *tables, self._flavours, self.members, self.family.has_qcd,
        )  # fmt: skip
        chunk.evaluator()

    @cached_property
    def _chunk(self) -> Chunk:
        schedule = possible_schedules(self.program, fw.current_backend())[0]
        # The last chunk of a round is partly empty, so a chunk must not be long beside a round.
        most = min(fw.world.gather(256 * fw.current_backend().concurrency))
        return self.new_chunk(schedule, 4, 1 << most.bit_length() - 1)

    @cached_property
    def _weights(self) -> fw.Field:
        return self._chunk.evaluator.me2.like()

    @cached_property
    def _steps(self) -> tuple[Any, ...]:
        chunk, weights = self._chunk, self._weights
        lattice, queue = chunk.lattice, chunk.points
        trials, passed = (
            Points.around(queue.momenta.like()) if self._cuts else queue,
            queue.number.like(),
        )
        compaction = fw.Compaction(passed) if self._cuts else None
        with fw.record() as propose:
            points.number_trials(lattice, trials.number, self._span)
            self.make_points(trials)
            if compaction:
                apply_cuts(lattice, passed, trials, self._cuts)
        with fw.record() as weigh:
            self.evaluate(chunk)
            factor = chunk.couplings.factor
            points.phase_space_weight(
                lattice, factor, queue, self.collision, self.slots, self._space
            )
            me2 = chunk.evaluator.me2
            tallies.event_weights(lattice, weights, self._sums, queue.number, me2, chunk.couplings)
        enqueue = compaction and points.queue_points.bind(
            lattice, queue, trials, compaction.kept, self._places, lattice
        )
        return propose, compaction, enqueue, weigh

    def _weighed(self, series: int, start: int, stop: int) -> Iterator[np.ndarray]:
        """The sums of each chunk of this rank's share, while the chunk is in place."""
        propose, compaction, enqueue, weigh = self._steps
        size, waiting = self._chunk.lattice.volume, 0
        share = min(size, -(-(stop - start) // fw.world.size))
        self.series.assign(series)
        for turn, first in enumerate(range(start, stop, share * fw.world.size)):
            if turn % _CHUNKS_BETWEEN_PULSES == 0:
                self._pulse()
            first += share * fw.world.rank
            self._span.assign([first, min(first + share, stop)])
            propose()
            count, taken = compaction() if compaction else size, 0
            while taken < count:
                if enqueue:
                    self._places.assign([waiting, taken])
                    enqueue()
                added = min(count - taken, size - waiting)
                taken, waiting = taken + added, (waiting + added) % size
                if not waiting:
                    weigh()
                    yield self._sums.to_numpy()
        if waiting:
            weigh()
            yield self._sums.to_numpy()

    def _totals(
        self, series: int, trials: int, tally: Any, *buffers: fw.Buffer
    ) -> list[np.ndarray]:
        totals = [np.zeros_like(buffer.to_numpy()) for buffer in (self._sums, *buffers)]
        for sums in self._weighed(series, 0, trials):
            tally()
            for total, part in zip(totals, [sums, *(b.to_numpy() for b in buffers)], strict=True):
                total += part
        return [np.sum(parts, axis=0) for parts in zip(*fw.world.gather(totals), strict=True)]

    def survey(self, series: int, trials: int) -> list[np.ndarray]:
        """The sums, those for each slot, and the sum of |w| at poles."""
        chunk, weights, poles = self._chunk, self._weights, self._poles
        by_slot, at_poles = fw.Buffer(self.table.size, _PAIR), fw.Buffer()
        with fw.record() as tally:
            tallies.weights_by_slot(chunk.lattice, by_slot, weights, chunk.points.slots)
            tallies.weight_at_poles(
                chunk.lattice, at_poles, weights, chunk.points, poles, self.collision.s
            )
        return self._totals(series, trials, tally, by_slot, at_poles)

    @cached_property
    def _poles(self) -> fw.Buffer:
        """The propagators without a width, after one for the whole event that is never on shell.

        A particle as light as the electron keeps them finite nearer to their poles than is checked.
        """
        legs, values = range(len(self.collision.masses)), self.experiment.parameters
        rows = [[0.0, *(float(leg > 1) for leg in legs)]]
        if any(0 < mass**2 < _LIGHT * self.collision.s for mass in self.collision.masses):
            return real_table(rows)
        for inside, particles in self.family.propagators.items():
            signs = [(-1.0 if leg < 2 else 1.0) if leg in inside else 0.0 for leg in legs]
            for particle in particles:
                if not values.get(particle.width or ""):
                    rows.append([self.experiment.mass(particle) ** 2, *signs])
        return real_table(sorted(rows))

    def integrate(self, series: int, trials: int, mean: float, bins: int) -> list[np.ndarray]:
        """The sums, the spectrum of weights, and the histograms."""
        chunk, weights, unit = self._chunk, self._weights, fw.Buffer().assign(mean)
        spectrum, histograms = fw.Buffer(tallies.SPECTRUM_BINS, _PAIR), fw.Buffer(bins, _PAIR)
        wanted, random = self.experiment.histograms(self.family.process), self.random("mirror")
        with fw.record() as tally:
            tallies.weight_spectrum(chunk.lattice, spectrum, weights, unit)
            if wanted:
                tallies.fill_histograms(
                    chunk.lattice, histograms, weights, chunk.points, chunk.couplings.member,
                    self.members, random, self.series, wanted,
                )  # fmt: skip
        return self._totals(series, trials, tally, spectrum, histograms)

    @cached_property
    def _accepting(self) -> tuple[Any, ...]:
        number, excess, ceiling = self._chunk.points.number, fw.Buffer(), fw.Buffer()
        arguments = excess, self._weights, number, self.random("luck"), self.series, ceiling
        test = tallies.hit_or_miss.bind(number.lattice, hits := number.like(), *arguments)
        return test, fw.Compaction(hits), excess, ceiling

    def accepted(
        self, series: int, start: int, stop: int, ceiling: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers in order. Also the sum of all |w|, and its part above the ceiling."""
        test, hits, excess, limit = self._accepting
        numbers, totals = [np.zeros(0, np.int32)], np.zeros(2)
        limit.assign(ceiling)
        for sums in self._weighed(series, start, stop):
            test()
            numbers.append(hits.kept.read_sites(0, hits()))
            totals += tallies.Sums(*sums).absolute, excess.to_numpy()
        parts, shares = zip(*fw.world.gather((np.concatenate(numbers), totals)), strict=True)
        return np.sort(np.concatenate(parts)), np.sum(shares, axis=0)
