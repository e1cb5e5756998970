"""|M|^2 of a process, for arrays of momenta."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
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
from fieldwright.amplitudes.matrix_elements.program import GenericProgram, Program
from fieldwright.amplitudes.model.definition import FERMION
from fieldwright.amplitudes.model.inputs import automatic_widths
from fieldwright.amplitudes.model.loading import load_model
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.processes.chains import parse_process
from fieldwright.amplitudes.processes.process import Process

#: A helicity vanishes if its |M|^2 is below this part of the largest. Rounding leaves about 1e-30,
#: and one that does not vanish is hardly ever below 1e-10.
_VANISHING = 1e-22


generic_program_of = lru_cache(256)(GenericProgram)


@lru_cache(64)
def program_of(process: Process) -> Program:
    """The program of a process, without the helicities that vanish."""
    if process.is_large:
        return generic_program_of(process)
    return without_vanishing(Program(process), process.model.typical)


def without_vanishing(program: Program, typical: Mapping[str, float] | None) -> Program:
    """Without masses more helicities vanish than chirality explains. Two events find those."""
    process, legs = program.process, len(program.process.particles)
    has_masses = any(p.mass for p in process.particles)
    is_chiral = sum(p.spin != FERMION for p in process.particles) < 2  # Then it explains all.
    if legs == 3 or len(process.incoming) == 1 or has_masses or is_chiral or not typical:
        return program
    with fw.use("numpy"), fw.region("find helicities"):
        trial = Evaluator(program, typical, 2, "stages", by_helicity=True)
        trial.momenta.assign(random_momenta([0.0] * legs, 2, 2))
        trial.alpha_s.assign([0.1, 0.1])
        trial()
    assert trial.squares
    largest = trial.squares.to_numpy().max(axis=0)
    is_kept = largest > _VANISHING * largest.max()
    return program.restricted(itertools.compress(program.amplitudes, is_kept))


class MatrixElement:
    """The squared matrix element of a tree-level process, in the Standard Model or a UFO model.

    Notation and conventions are MadGraph's. The amplitudes come from the Berends-Giele recursion
    (Nucl. Phys. B 306 (1988) 759) in the basis of colour flows (Maltoni et al., hep-ph/0209271),
    and the sums over helicities and colours are exact. Call it with momenta for the sum.

    Args:
        process: A process of definite particles, such as `"g g > t t~ g"`.
        param_card: A parameter card in the SLHA format. Without one, the model's defaults apply.
        precision: `"double"`, or `"mixed"` to let the schedule `"stages"` sum colours in single
            precision.
        schedule: One of `schedules`, by default the first, or `"helicities"`, which any process
            has. It changes only speed and rounding.
        layout: The memory layout of the field of momenta, which changes only the speed.
        model: `"sm"`, or the folder or the name of a UFO model. As in MadGraph, a restriction may
            follow after a hyphen, as in `"sm-ckm"`.
        restrict: The name of one of the model's restrictions, or a restriction card.
        parameters: Values that replace those of the card. A key is a name such as `"MT"`, or a
            place such as `"mass 6"`.

    Attributes:
        particles: The name of each particle, incoming ones first.
        masses: The mass of each particle in GeV.
        helicities: For each column of `by_helicity`, the helicity of each particle, which is
            doubled for a fermion.
        schedules: The ways in which this process can run, with the likely fastest first.

    Raises:
        FieldwrightError: If the process, the model or the card is not understood, or there is no
            diagram.

    Example:
        >>> me2 = MatrixElement("e+ e- > mu+ mu-")
        >>> me2([[[50, 0, 0, 50], [50, 0, 0, -50], [50, 30, 0, 40], [50, -30, 0, -40]]]).shape
        (1,)
    """

    def __init__(
        self,
        process: str,
        param_card: str | Path | None = None,
        *,
        precision: str = "double",
        schedule: str | None = None,
        layout: str = "aosoa",
        model: str | Path = "sm",
        restrict: str | Path | None = None,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        if precision not in ("double", "mixed"):
            raise fw.FieldwrightError(f"a precision is 'double' or 'mixed', not {precision!r}")
        card = None if param_card is None else ParamCard(param_card)
        loaded, self._parameters = load_model(model, restrict, card, parameters)
        self._process, self._backend = parse_process(process, loaded), fw.current_backend()
        particles = self._process.particles
        self.particles = [particle.name for particle in particles]
        self.masses = [particle.mass_in(self._parameters) for particle in particles]
        self.helicities = list(itertools.product(*(p.helicities for p in particles)))
        is_generic = schedule == "helicities"
        self._program = (generic_program_of if is_generic else program_of)(self._process)
        for particle in automatic_widths(loaded, card, parameters):
            if particle.width in self._program.parameters:
                raise fw.FieldwrightError(
                    f"the width of `{particle.name}` is `Auto`, and {process} needs a number for "
                    "it; `fieldwright amplitudes width` computes one"
                )
        self._columns = list(map(self.helicities.index, self._program.amplitudes))
        self.schedules = possible_schedules(self._program, self._backend)
        if schedule not in (None, *self.schedules):
            raise fw.FieldwrightError(
                f"{process} can run as {' or '.join(self.schedules)}, not {schedule!r}"
            )
        self._schedule = schedule or self.schedules[0]
        self._precision, self._layout = precision, layout
        self._last: Evaluator | None = None

    def __call__(self, momenta: Any, alpha_s: Any = None) -> Any:
        """Compute |M|^2, summed over final helicities and colours and averaged over initial ones.

        It is also divided by n! for n identical final particles.

        Args:
            momenta: A NumPy, CuPy, PyTorch or JAX array of events x particles x (E, px, py, pz) in
                GeV, with the incoming particles first.
            alpha_s: One number, or one for each event. By default it is the card's.

        Returns:
            An array of the same kind, with one number for each event.

        Raises:
            FieldwrightError: If an event is off shell or does not conserve momentum.
        """
        return self._evaluate(momenta, alpha_s, by_helicity=False)

    def by_helicity(self, momenta: Any, alpha_s: Any = None) -> Any:
        """Compute |M|^2 for each choice of helicities, summed over colours and divided by nothing.

        Args:
            momenta: A NumPy, CuPy, PyTorch or JAX array of events x particles x (E, px, py, pz) in
                GeV, with the incoming particles first. Helicities are those in this frame.
            alpha_s: One number, or one for each event. By default it is the card's.

        Returns:
            An array of the same kind, with a row for each event and a column for each of
            `helicities`.
        """
        return self._evaluate(momenta, alpha_s, by_helicity=True)

    def _evaluator(self, events: int, by_helicity: bool) -> Evaluator:
        """An evaluator that suits this many events, which is the last one if that does."""
        next_power_of_two = 2 ** (events - 1).bit_length()
        size = min(next_power_of_two, chunk_size(self._program, self._schedule, self._backend))
        last = self._last
        if last and last.lattice.volume == size and (last.squares is not None) == by_helicity:
            return last
        self._last = last = None  # Its memory is needed.
        with fw.use(self._backend):
            self._last = Evaluator(
                self._program, self._parameters, size, self._schedule, precision=self._precision,
                layout=self._layout, by_helicity=by_helicity, only_sum=True,
            )  # fmt: skip
        return self._last

    def _arrays(self, momenta: Any, alpha_s: Any) -> tuple[Any, Any]:
        """The momenta and the alpha_s of each event, as arrays whose shapes are checked."""
        legs = len(self.particles)
        p = momenta if hasattr(momenta, "shape") else np.asarray(momenta)
        if p.shape == (0,):
            p = p.reshape(0, legs, 4)
        if p.shape[1:] != (legs, 4) or p.dtype.kind not in "fiu":
            raise fw.FieldwrightError(
                f"the momenta of {self._process} are real numbers of shape (points, {legs}, 4), "
                f"not {p.dtype} of shape {p.shape}"
            )
        if alpha_s is None:
            alpha_s = self._parameters["alpha_s"]
        if not hasattr(alpha_s, "shape"):
            alpha_s = np.asarray(alpha_s, float)
        if alpha_s.shape not in ((), (len(p),)) or not ((alpha_s > 0) & (alpha_s < np.inf)).all():
            raise fw.FieldwrightError(
                f"alpha_s is one positive number, or one for each of {len(p)} events"
            )
        return p, np.broadcast_to(alpha_s, (len(p),))

    @fw.any_arrays
    def _evaluate(self, momenta: Any, alpha_s: Any, by_helicity: bool) -> Any:
        p, alpha_s = self._arrays(momenta, alpha_s)
        shape = (len(p), len(self.helicities)) if by_helicity else (len(p),)
        out = np.zeros_like(p, float, shape=shape)
        if not len(p):
            return out
        evaluator = self._evaluator(len(p), by_helicity)
        size = evaluator.lattice.volume
        result = evaluator.me2 if evaluator.squares is None else evaluator.squares
        for start in range(0, len(p), size):
            part = slice(start, start + size)
            chunk = p[part].astype(float, copy=False)
            check_momenta(chunk, self.masses, self.particles, len(self._process.incoming), start)
            evaluator.momenta.write_sites(0, chunk)
            evaluator.alpha_s.write_sites(0, alpha_s[part])
            evaluator()
            values = result.to_numpy() if isinstance(out, np.ndarray) else result.to_cupy()
            if by_helicity:
                out[part, self._columns] = values[: len(chunk)]
            else:
                out[part] = values[: len(chunk)]
        return out
