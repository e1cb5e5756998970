"""|M|^2 of a process, for arrays of momenta."""

from __future__ import annotations

import itertools
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

import fieldwright as fw
from fieldwright.amplitudes.matrix_elements.evaluator import (
    Evaluator,
    chunk_size,
    possible_schedules,
)
from fieldwright.amplitudes.matrix_elements.momenta import check_momenta, random_momenta
from fieldwright.amplitudes.matrix_elements.program import Program
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.model.standard_model import standard_model
from fieldwright.amplitudes.processes.process import Process, parse_process

#: Relative to the largest helicity. Rounding leaves about 1e-30, and chance hardly 1e-10.
_VANISHING = 1e-22


@lru_cache(64)
def program_of(process: Process) -> Program:
    """Without masses more helicities vanish than chirality explains. Sample events find them."""
    program, legs = Program(process), len(process.particles)
    if legs > 3 and len(process.incoming) == 2 and not any(p.mass for p in process.particles):
        with fw.use("numpy"), fw.region("find helicities"):
            trial = Evaluator(
                program, process.model.parameters(None), 2, "stages", by_helicity=True
            )
            trial.momenta.assign(random_momenta([0.0] * legs, 2, 2))
            trial.alpha_s.assign([0.1, 0.1])
            trial()
        assert trial.squares
        largest = trial.squares.to_numpy().max(axis=0)
        kept = itertools.compress(program.amplitudes.items(), largest > _VANISHING * largest.max())
        program.amplitudes = dict(kept)
    return program


class MatrixElement:
    """The tree-level Standard Model process `process`, in MadGraph's notation and conventions.

    Without a `param_card` the parameters are MadGraph's defaults. With `precision="mixed"` a
    process that runs in stages sums its colours in single precision. `schedule` and `layout` change
    only speed and rounding.
    """

    def __init__(
        self,
        process: str,
        param_card: str | Path | None = None,
        *,
        precision: str = "double",
        schedule: str | None = None,
        layout: str = "aosoa",
    ) -> None:
        if precision not in ("double", "mixed"):
            raise fw.FieldwrightError(f"a precision is 'double' or 'mixed', not {precision!r}")
        card = None if param_card is None else ParamCard(param_card)
        model = standard_model(card)
        self._process = parse_process(process, model)
        self._parameters, self._backend = model.parameters(card), fw.current_backend()
        particles = self._process.particles
        self.particles = [particle.name for particle in particles]
        self.masses = [self._parameters[p.mass] if p.mass else 0.0 for p in particles]
        #: Those of each particle, doubled for fermions, for each column of `by_helicity`.
        self.helicities = list(itertools.product(*(p.helicities for p in particles)))
        self._program = program_of(self._process)
        self._columns = list(map(self.helicities.index, self._program.amplitudes))
        #: The ways in which it can run.
        self.schedules = possible_schedules(self._program, self._backend)
        if schedule not in (None, *self.schedules):
            raise fw.FieldwrightError(
                f"{process} can run as {' or '.join(self.schedules)}, not {schedule!r}"
            )
        self._schedule = schedule
        self._options: dict[str, Any] = {"precision": precision, "layout": layout}
        self._last: tuple[Any, Evaluator] | None = None

    def __call__(self, momenta: Any, alpha_s: Any = None) -> Any:
        """Summed over final states, averaged over initial ones, and over n! for n identical ones.

        `momenta` is a NumPy or CuPy array: events, particles, (E, px, py, pz). The result is of the
        same kind. `alpha_s` is one number or one for each event, by default the card's.
        """
        return self._evaluate(momenta, alpha_s, by_helicity=False)

    def by_helicity(self, momenta: Any, alpha_s: Any = None) -> Any:
        """For each event and each of `helicities`: summed over colours, and divided by nothing."""
        return self._evaluate(momenta, alpha_s, by_helicity=True)

    def _evaluator(self, events: int, by_helicity: bool = False) -> Evaluator:
        key, arguments = (
            (1 << (events - 1).bit_length(), by_helicity),
            (self._program, self._parameters),
        )
        if not self._last or self._last[0] != key:
            self._last = None  # Its memory is needed.
            with fw.use(self._backend):
                schedule = self._schedule or self.schedules[0]
                chunk = min(key[0], chunk_size(self._program, schedule, self._backend))
                options = {"by_helicity": by_helicity, **self._options}
                self._last = key, Evaluator(*arguments, chunk, schedule, **options)
        return self._last[1]

    def _arrays(self, momenta: Any, alpha_s: Any) -> tuple[Any, Any]:
        p, legs = momenta if hasattr(momenta, "shape") else np.asarray(momenta), len(self.particles)
        p = p.reshape(0, legs, 4) if p.shape == (0,) else p
        if p.shape[1:] != (legs, 4) or p.dtype.kind not in "fiu":
            raise fw.FieldwrightError(
                f"the momenta of {self._process} are real numbers of shape (points, {legs}, 4), "
                f"not {p.dtype} of shape {p.shape}"
            )
        given: Any = self._parameters["alpha_s"] if alpha_s is None else alpha_s
        given = given if hasattr(given, "shape") else np.asarray(given, float)
        if given.shape not in ((), p.shape[:1]) or not ((given > 0) & (given < np.inf)).all():
            raise fw.FieldwrightError(
                f"alpha_s is one positive number, or one for each of {len(p)} events"
            )
        return p, np.broadcast_to(given, p.shape[:1])

    def _evaluate(self, momenta: Any, alpha_s: Any, by_helicity: bool) -> Any:
        p, alpha_s = self._arrays(momenta, alpha_s)
        out = np.zeros_like(p, float, shape=(len(p), *[len(self.helicities)] * by_helicity))
        if not len(p):
            return out
        evaluator = self._evaluator(len(p), by_helicity)
        size = evaluator.me2.lattice.volume
        for start in range(0, len(p), size):
            part = slice(start, start + size)
            chunk = p[part].astype(float, copy=False)
            check_momenta(chunk, self.masses, self.particles, len(self._process.incoming), start)
            evaluator.momenta.write_sites(0, chunk)
            evaluator.alpha_s.write_sites(0, alpha_s[part])
            evaluator()
            result = evaluator.squares or evaluator.me2
            values = result.to_numpy() if isinstance(out, np.ndarray) else result.to_cupy()
            out[(part, self._columns) if by_helicity else part] = values[: len(chunk)]
        return out
