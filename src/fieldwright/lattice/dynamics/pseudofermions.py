"""Pseudofermion actions S = phi^H r(K) phi, each of which samples 1 / det r(K).

A factor of the determinant is (K + light) / (K + heavy) to a power, or (K + light) alone.
"""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import fieldwright as fw
from fieldwright.lattice.dynamics.actions import Action
from fieldwright.lattice.dynamics.rational import Rational, rational_approximation
from fieldwright.lattice.dynamics.squares import Square, gaussian, square_of
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.gauge.field import GaugeField
from fieldwright.linalg.cg import CG
from fieldwright.linalg.lanczos import Lanczos
from fieldwright.linalg.mixed import MixedPrecision
from fieldwright.linalg.multishift import MultiShiftCG
from fieldwright.linalg.solver import Solution
from fieldwright.linalg.vectors import axpy, inner, scale

MAX_FLAVOURS = 48
MAX_HASENBUSCH_MASSES = 16


@dataclass(frozen=True)
class _Accuracy:
    """Of the acceptance and the heat bath, or of the force."""

    cg: CG
    precision: str
    rational_error: float


class Pseudofermions(Action):
    """One factor of a quark determinant."""

    #: The flavours whose share of the site term's determinant this action carries as well.
    _site_flavours = 0
    _told: ClassVar[tuple[str, ...]] = ("iterations",)

    def __init__(
        self,
        name: str,
        square: Square,
        shifts: tuple[float, float | None],
        accuracies: tuple[_Accuracy, _Accuracy],
    ) -> None:
        self.name, self._square, self._K = name, square, square.K
        (self._light, self._heavy), (self._exact, self._sloppy) = shifts, accuracies
        self._phi = self._K.field()
        self._record: dict[str, float] = {"iterations": 0}

    @abstractmethod
    def _weight(self, accuracy: _Accuracy) -> Rational:
        """r"""

    @abstractmethod
    def _draw(self, random: fw.Random) -> fw.Field:
        """A Gaussian vector with covariance 2 / r(K)."""

    @abstractmethod
    def _solution(self, poles: Sequence[float], source: fw.Field, accuracy: _Accuracy) -> Solution:
        """(K + pole)^-1 source for each pole."""

    def refresh(self, U: GaugeField, random: fw.Random) -> None:
        with self._on(U):
            scale(self._phi, math.sqrt(0.5), self._draw(random))

    def value(self, U: GaugeField) -> float:
        with self._on(U):
            image = self._applied(self._weight(self._exact), self._phi)
            site_term = self._site_flavours and self._site_flavours * self._square.log_det()
            return float(inner(self._phi, image).real) - site_term

    def _variation(self, U: GaugeField) -> Any:
        """dS = -sum_k residue_k X_k^H dK X_k, with X_k = (K + pole_k)^-1 phi held constant."""
        r, square, D = self._weight(self._sloppy), self._square, self._square.D
        batch = {"shift": len(r.poles)} if isinstance(self, _Root) else {}
        with fw.unrecorded():  # The solve fills them, so no replay needs to clear them.
            left, right = D.field(**batch), D.field(**batch)
        weights = -2 * r.residues.reshape(list(batch.values()))

        def solve() -> None:
            with self._named_in_errors():
                square.complete(left, right, self._solve(r, self._phi, self._sloppy))
                scale(left, weights, left)

        with fw.unrecorded(), self._on(U):
            D.apply(left, right)  # It makes the copy of the links that `update` must then reach.
        D.update()
        fw.host_step(solve)
        site_terms = square.log_det_variation() if self._site_flavours else []
        return square.variation(left, right) + [-self._site_flavours * term for term in site_terms]

    def _statistics(self) -> dict[str, float]:
        record, self._record = self._record, {"iterations": 0}
        return {key: record.get(key, math.nan) for key in self._told}

    def _solve(self, r: Rational, source: fw.Field, accuracy: _Accuracy) -> fw.Field:
        solution = self._solution(r.poles, source, accuracy)
        self._record["iterations"] += int(solution.iterations.max())
        return solution.field

    def _applied(self, r: Rational, source: fw.Field) -> fw.Field:
        """r(K) source"""
        X, out = self._solve(r, source, self._exact), source.like()
        axpy(out, r.constant, source)
        for k, residue in enumerate(r.residues):
            axpy(out, residue, X.member(shift=k) if X.batch else X)
        return out

    @contextmanager
    def _on(self, U: GaugeField) -> Iterator[None]:
        with fw.region(self.name), self._named_in_errors():
            if U is not self._square.D._U._thin:
                raise fw.FieldwrightError("these are not the links that its operator was made from")
            self._square.D.update()
            yield

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except fw.FieldwrightError as error:
            error.args = (f"the action `{self.name}`: {error}",)
            raise


class _WholePower(Pseudofermions):
    """Two Wilson flavours, or four staggered ones. Its heat bath is exact."""

    def _weight(self, accuracy: _Accuracy) -> Rational:
        return Rational(1.0, () if self._heavy is None else (self._heavy,), (self._light,))

    def _draw(self, random: fw.Random) -> fw.Field:
        """With a = sqrt(light), b = sqrt(heavy): (K + a b)^2 + (b - a)^2 K = (K + a^2)(K + b^2)."""
        noise, a = self._square.noise(random), math.sqrt(self._light)
        eta = gaussian(self._K, random)
        if self._heavy is None:
            axpy(noise, a, eta)
            return noise
        b = math.sqrt(self._heavy)
        self._K.shifted(a * b).apply(source := eta.like(), eta)
        axpy(source, b - a, noise)
        return self._applied(Rational(1.0, (), (self._heavy,)), source)

    def _solution(self, poles: Sequence[float], source: fw.Field, accuracy: _Accuracy) -> Solution:
        (pole,), cg, precision = poles, accuracy.cg, accuracy.precision
        solver = cg if precision == "double" else MixedPrecision(cg, precision)
        return solver.solve(self._K.shifted(pole) if pole else self._K, source)


class _Root(Pseudofermions):
    """A power between 0 and 1, by rational approximations that hold on `spectrum`."""

    _told = ("iterations", "lowest", "highest")

    def __init__(self, power: float, spectrum: tuple[float, float], *common: Any) -> None:
        self._power, self._spectrum = power, spectrum
        super().__init__(*common)
        with self._named_in_errors():
            self._weight(self._exact)

    def _approximation(self, power: float, accuracy: _Accuracy) -> Rational:
        a, b = self._light, self._heavy
        low, high = ((x + a) / (1 if b is None else x + b) for x in self._spectrum)
        r = rational_approximation(power, low, high, accuracy.rational_error)
        if b is not None:
            return r._of_ratio(a, b)
        return replace(r, zeros=tuple(z + a for z in r.zeros), poles=tuple(p + a for p in r.poles))

    def _weight(self, accuracy: _Accuracy) -> Rational:
        return self._approximation(-self._power, accuracy)

    def _draw(self, random: fw.Random) -> fw.Field:
        r = self._approximation(self._power / 2, self._exact)
        return self._applied(r, gaussian(self._K, random))

    def _solution(self, poles: Sequence[float], source: fw.Field, accuracy: _Accuracy) -> Solution:
        # A poor force costs only acceptance, so its solves are not watched.
        lanczos = Lanczos(source.backend) if accuracy is self._exact else None
        solution = MultiShiftCG(accuracy.cg)._solve(self._K, source, poles, lanczos)
        if lanczos and (ends := lanczos.extremes()):
            self._check(*(end - min(poles) for end in ends))
        return solution

    def _check(self, lowest: float, highest: float) -> None:
        (low, high), record = self._spectrum, self._record
        record["lowest"] = min(lowest, record.get("lowest", lowest))
        record["highest"] = max(highest, record.get("highest", highest))
        if lowest < low or highest > high:
            raise fw.FieldwrightError(
                f"its eigenvalues reach from {lowest:.4g} to {highest:.4g}, outside the range of "
                f"the rational approximation, {low:.4g} to {high:.4g}; widen `spectrum`"
            )


def fermion_actions(
    D: Dirac,
    flavours: int,
    *,
    hasenbusch: Sequence[float] = (),
    tolerance: float = 1e-10,
    force_tolerance: float = 1e-8,
    max_iterations: int = 100_000,
    precision: str = "double",
    spectrum: Sequence[float] | None = None,
    rational_error: float = 1e-10,
    name: str = "fermions",
) -> list[Action]:
    """The actions that together weigh the links by |det D|^flavours; a staggered D is 4 flavours.

    There is a chain of actions for each pair of Wilson flavours, or four staggered ones, and a
    rational chain for the rest. A chain has a ratio for each mass in `hasenbusch`, from the
    lightest up, and ends with the heaviest determinant.
    """
    if not (isinstance(flavours, int) and 1 <= flavours <= MAX_FLAVOURS):
        raise fw.FieldwrightError(f"`flavours` is from 1 to {MAX_FLAVOURS}, not {flavours!r}")
    check_hasenbusch(hasenbusch)
    square = square_of(D)
    low, high = square.spectrum if spectrum is None else spectrum
    check_spectrum([low, high])
    accuracies = (
        _Accuracy(CG(tolerance, max_iterations), precision, rational_error),
        _Accuracy(
            CG(force_tolerance, max_iterations), precision, max(rational_error, force_tolerance)
        ),
    )
    whole, rest = divmod(flavours, square.flavours)
    chains = [f"_set{k + 1}" for k in range(whole)] + ["_root"] * bool(rest)
    shifts = list(itertools.pairwise([0.0, *(mu**2 for mu in hasenbusch), None]))
    actions: list[Pseudofermions] = []
    for chain, (k, (light, heavy)) in itertools.product(chains, enumerate(shifts)):
        factor = f"_ratio{k + 1}" if heavy else "_heavy" * bool(hasenbusch)
        common: Any = name + chain * (len(chains) > 1) + factor, square, (light, heavy), accuracies
        is_root = chain == "_root"
        power = rest / square.flavours
        actions.append(_Root(power, (low, high), *common) if is_root else _WholePower(*common))
    actions[len(shifts) - 1]._site_flavours = flavours
    return list(actions)


def check_hasenbusch(masses: Sequence[float]) -> None:
    rising = all(a < b < 1e6 for a, b in itertools.pairwise([0.0, *masses]))
    if not rising or len(masses) > MAX_HASENBUSCH_MASSES:
        raise fw.FieldwrightError(
            f"Hasenbusch masses are at most {MAX_HASENBUSCH_MASSES} positive numbers in rising "
            f"order, not {list(masses)}"
        )


def check_spectrum(ends: Sequence[float]) -> None:
    if len(ends) != 2 or not 0 < ends[0] < ends[1] < math.inf:
        raise fw.FieldwrightError(f"a spectrum is [low, high] with 0 < low < high, not {ends}")
