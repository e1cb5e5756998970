"""The results of an analysis, and the fits that add to them as [analysis.fits] says."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np

import fieldwright as fw
from fieldwright.lattice import analysis
from fieldwright.lattice.analysis import Fit, Plateau, Resampled
from fieldwright.lattice.analysis.range_choice import Times
from fieldwright.lattice.simulations.spectroscopy.inputs import (
    AnalysisSection,
    FitSection,
)

#: A fit whose range the user has chosen gets a warning below this p-value.
_POOR = 0.001
AnyFit = TypeVar("AnyFit", Fit, Plateau)


class Result(NamedTuple):
    """One row of the table."""

    name: str
    quantity: str
    value: Resampled
    fit: Fit | Plateau | None = None
    #: Whether it is in units of 1 / a, so that w0 makes it dimensionless.
    is_mass: bool = True


class Curve(NamedTuple):
    """A function of time or distance to plot, with the result whose plateau it shows."""

    name: str
    x_label: str
    y_label: str
    x: np.ndarray
    y: Resampled
    result: Result | None = None


class Findings:
    """What an analysis has found so far.

    Attributes:
        results: The rows of the table.
        curves: What to plot.
        problems: For each name, why it has no result or a doubtful one.
    """

    def __init__(self, options: AnalysisSection) -> None:
        self._analysis = options
        self.results: list[Result] = []
        self.curves: list[Curve] = []
        self.problems: dict[str, str] = {}
        #: The keys of [analysis.fits] that no fit has asked for yet.
        self._unused = {
            (pattern, key)
            for pattern, table in options.fits.items()
            for key in table.model_dump(exclude_none=True)
        }

    def refuse_unused_options(self) -> None:
        """Call this after the last fit."""
        for pattern, key in sorted(self._unused):
            raise fw.FieldwrightError(
                f"`analysis.fits.{pattern}.{key}` applies to no fit; a pattern is made of parts of "
                f"a result's name, such as {self.results[-1].name}"
            )

    def _options(self, name: str, *keys: str) -> dict[str, Any]:
        """What [analysis.fits] says of some keys for a result. The longest pattern wins."""
        fits, found = self._analysis.fits, dict[str, Any]()
        for pattern in sorted(fits, key=lambda pattern: pattern.count("/")):
            if set(pattern.split("/")) <= set(name.split("/")):
                given = fits[pattern].model_dump(include=set(keys), exclude_none=True)
                self._unused -= {(pattern, key) for key in given}
                found |= given
        return found

    @contextmanager
    def _trying(self, name: str) -> Iterator[None]:
        """A channel without a signal is a problem to report, and the others go on."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                yield
            except fw.FieldwrightError as error:
                self.problems[name] = str(error)
                self._options(name, *FitSection.model_fields)
        if caught:
            self.problems.setdefault(name, str(caught[0].message))

    def _checked(self, fit: AnyFit) -> AnyFit:
        if fit.p_value < _POOR:
            warnings.warn(f"its chi^2 is {fit.chi2:.1f} for {fit.dof} degrees", stacklevel=1)
        return fit

    def _in_range(self, name: str, C: Resampled, last: int | None) -> tuple[Resampled, Times]:
        """The data to fit and the input's range. They end at `last`, unless that range is set."""
        given = self._options(name, "first", "last")
        if last is not None and "last" not in given:
            C = C[: last + 1]
        return C, (given.get("first"), given.get("last"))

    def fit_plateau(
        self, name: str, label: str, masses: Resampled, last: int | None
    ) -> Result | None:
        """Fit a mass that is constant in time, and add its result. A failure gives None."""
        (masses, times), result = self._in_range(name, masses, last), None
        with self._trying(name):
            options = self._options(name, "correlated")
            plateau = self._checked(analysis.fit_plateau(masses, times, **options))
            self.results.append(result := Result(name, "mass", plateau.constant, plateau))
        self.curves.append(Curve(name, "t", label, np.arange(len(masses)), masses, result))
        return result

    def fit_masses(
        self,
        name: str,
        C: Resampled,
        period: int | None,
        *,
        last: int | None = None,
        staggered: tuple[str, str | None] | None = None,
        oscillating: int = 0,
    ) -> Fit | None:
        """Fit a correlator, and add its results. By default the range ends at or before `last`.

        `staggered` names the channel's plain state and its oscillating one. The fit is None if it
        has failed.
        """
        C, times = self._in_range(name, C, last)
        options = self._options(name, "states", "oscillating", "correlated")
        meff = analysis.effective_mass(C, period=period, step=2 if staggered else 1)
        fit, result = None, None
        with self._trying(name):
            options = {"oscillating": oscillating} | options
            fit = self._checked(analysis.fit_correlator(C, times, period=period, **options))
            named, partners = fit.energies, fit.oscillating_energies
            if staggered and name.rsplit("/", maxsplit=1)[-1] == staggered[1]:
                named, partners = partners, named
            found = [("mass" + (f"_{n}" if n else ""), E) for n, E in enumerate(named)]
            if staggered and staggered[1] and len(partners):
                found.append(("partner_mass", partners[0]))
            rows = [Result(name, quantity, E, fit) for quantity, E in found]
            self.results += rows
            result = rows[0] if rows else None
        self.curves.append(Curve(name, "t", "effective mass", np.arange(len(meff)), meff, result))
        return fit

    def fit_gevp(
        self, name: str, C: Resampled, t0: int, period: int | None, last: int | None
    ) -> None:
        """Fit the lowest states of a matrix of correlators. The input may give another `t0`."""
        t0 = self._options(name, "t0").get("t0", t0)
        with self._trying(name):
            if t0 < len(C):  # Some channels are negative.
                C = C * np.sign(np.trace(C.value[t0]))
            states = analysis.gevp(C, t0)
            for n in range(min(len(states), self._analysis.gevp_states)):
                self.fit_masses(f"{name}/state{n}", states[n], period, last=last)
