"""The fields of one chunk of events, and the kernels that take them from momenta to |M|^2."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements import staged, unrolled
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta
from fieldwright.amplitudes.matrix_elements.program import Program
from fieldwright.amplitudes.matrix_elements.tables import Tables

#: Amplitudes for all helicities and flows are not kept in one kernel, so only waves count.
_MAX_LOCAL_WAVES = 2048
_MAX_CHUNK_BYTES = 2**29


@lru_cache(8)
def _sizes(program: Program) -> tuple[int, int, int]:
    """Waves, amplitudes, and the terms of both."""
    every = program.amplitudes
    return len(program.waves(every)), len(every) * len(program.flows), program.terms(every)


def work(program: Program) -> int:
    """In proportion to the time for an event."""
    return _sizes(program)[2]


def _short_turns(program: Program, backend: fw.Backend) -> unrolled.Unrolling | None:
    return unrolled.unrolling(program, unrolled.FEW_TERMS) if backend.is_gpu else None


def possible_schedules(program: Program, backend: fw.Backend) -> list[str]:
    """The likely best comes first. They round differently, so no timing may choose among them."""
    plan, order = unrolled.unrolling(program), ["unrolled", "tables", "stages"]
    if backend.is_gpu:  # So many threads have room for few waves each.
        order.insert(int(bool(_short_turns(program, backend))), order.pop())
    fits = {"unrolled": plan, "tables": _sizes(program)[0] <= _MAX_LOCAL_WAVES, "stages": True}
    return [name for name in order if fits[name]]


def chunk_size(
    program: Program, schedule: str, backend: fw.Backend, sharing: int = 1, longer: int = 1
) -> int:
    """Enough events to keep the device busy and hide a launch, in a share of bounded memory.

    `longer` times as many hide more than a launch.
    """
    waves, amplitudes, terms = _sizes(program)
    if schedule == "stages":
        wanted, each = 2**12 * backend.concurrency // terms, 64 * waves + 16 * amplitudes
    else:
        wanted, each = 2**16 * backend.concurrency // terms, 8 * len(program.amplitudes) + 256
    room = _MAX_CHUNK_BYTES // (sharing * each)
    if schedule == "stages" and backend.is_gpu:  # Each stage ends with a half idle device.
        wanted, room = 2 * wanted, 2 * room
    return 1 << max(3, min(longer * wanted, room).bit_length() - 1)


class Evaluator:
    """Fill `momenta` and `alpha_s`, call it, and read `me2`, and `squares` if asked for."""

    def __init__(
        self, program: Program, parameters: Mapping[str, float], events: int, schedule: str,
        *, precision: str = "double", layout: str = "aosoa", by_helicity: bool = False,
    ) -> None:  # fmt: skip
        lattice, legs = fw.Lattice([events], ranks=1), len(program.process.particles)
        self.momenta = fw.Field(lattice, staged.MOMENTUM, indices=legs, layout=layout)
        self.alpha_s, self.me2 = fw.Field(lattice), fw.Field(lattice)
        self.squares = fw.Field(lattice, indices=len(program.amplitudes)) if by_helicity else None
        self._values = (
            fw.Buffer(len(parameters)).assign(list(parameters.values())),
            tuple(parameters),
        )
        common = lattice, self.me2, self.squares, self.momenta, self.alpha_s, *self._values
        if schedule != "unrolled":
            tables = Tables(program, parameters)
        with fw.record() as self._run:
            if schedule == "unrolled":
                plan = _short_turns(program, self.me2.backend) or unrolled.unrolling(program)
                unrolled.matrix_element(*common, plan)
            elif schedule == "tables":
                rest = tables.members, tables.coefficients, tables.colour, tables.outline
                staged.tabulated_matrix_element(*common, tables.currents, tables.amplitudes, *rest)
            else:
                self._stages(lattice, tables, "single" if precision == "mixed" else "double")

    def _stages(self, lattice: fw.Lattice, tables: Tables, precision: str) -> None:
        outline, helicities = tables.outline, len(tables.outline.program.amplitudes)
        waves = [fw.Field(lattice, staged.WAVE, indices=count) for count in tables.waves]
        inflows = fw.Field(lattice, staged.MOMENTUM, indices=len(outline.momenta))
        staged.external_waves(lattice, waves[0], inflows, self.momenta, *self._values, outline)
        for known, new, table, kinds in zip(
            waves, waves[1:], tables.currents, outline.kinds, strict=False
        ):
            rows = lattice.times(new.indices[0])
            staged.off_shell_currents(rows, new, known, inflows, table, tables.coefficients, kinds)
        staged.event_scales(
            lattice, scales := fw.Field(lattice, indices=2), self.momenta, self.alpha_s
        )
        count = tables.amplitudes.starts.shape[0]
        amplitudes = fw.Field(
            lattice, fw.COMPLEX, indices=(outline.tile, count), precision=precision
        )
        inputs: Any = *waves[-2:], scales, tables.amplitudes, tables.coefficients, outline
        staged.flow_amplitudes(lattice.times(count), amplitudes, *inputs)
        sums = fw.Field(lattice, indices=helicities, precision=precision)
        #: The amplitudes, where those of each helicity are, and their colour sums.
        self.details = amplitudes, tables.places, sums
        staged.colour_sum(lattice.times(helicities), sums, amplitudes, tables.places, tables.colour)
        staged.helicity_sum(lattice, self.me2, self.squares, sums, scales, outline)

    def __call__(self) -> None:
        self._run()


def on_random_events(
    program: Program, parameters: Mapping[str, float], schedule: str, **options: Any
) -> tuple[Evaluator, int]:
    """A full chunk, ready to be timed, and its size."""
    events, process = chunk_size(program, schedule, fw.current_backend()), program.process
    evaluator = Evaluator(program, parameters, events, schedule, **options)
    masses = [parameters[p.mass] if p.mass else 0.0 for p in process.particles]
    sample = random_momenta(masses, len(process.incoming), min(events, 4099))
    evaluator.momenta.assign(np.resize(sample, evaluator.momenta.array_shape))
    evaluator.alpha_s.assign(np.full(events, parameters["alpha_s"]))
    return evaluator, events
