"""The analysis of a campaign: from its stored measurements to a list of results."""

from __future__ import annotations

import numpy as np

from fieldwright.lattice.analysis import Resampled
from fieldwright.lattice.simulations.gauge_analysis import MIN_AUTOCORRELATION_TIMES
from fieldwright.lattice.simulations.gauge_observables import GaugeMeasurement
from fieldwright.lattice.simulations.spectroscopy.ensemble import Ensemble
from fieldwright.lattice.simulations.spectroscopy.findings import Curve, Findings, Result
from fieldwright.lattice.simulations.spectroscopy.hadron_analysis import HadronAnalysis
from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.plan import (
    Plan,
)

_WHY_MISSING = {
    "flow": "a longer `flow.time` may reach the reference value",
    "wilson_loops": "the fit needs a rising potential, with a signal at three or more distances",
}


class Spectrum(Findings):
    """All that follows from the measurements on an ensemble.

    Attributes:
        w0: The scale, if there is a flow that reaches it.
    """

    def __init__(self, settings: SpectroscopyInput, plan: Plan, ensemble: Ensemble) -> None:
        super().__init__(settings.analysis)
        self._ensemble = ensemble
        self.w0: Resampled | None = None
        plaquette = ensemble.mean("plaquette/plaquette")
        self.results.append(Result("gauge", "plaquette", plaquette, is_mass=False))
        for kind, table in settings.gauge_tables.items():
            self._gauge_observables(kind, plan.gauge[kind], table)
        HadronAnalysis(settings, plan, ensemble, self).run()
        self.refuse_unused_options()
        self._note_a_short_chain()

    def _note_a_short_chain(self) -> None:
        bins = self._ensemble.bootstrap.bins
        slowest = max(self.results, key=lambda result: np.nan_to_num(result.value.tau_int))
        if bins < MIN_AUTOCORRELATION_TIMES * slowest.value.tau_int:
            self.problems["ensemble"] = (
                f"its {bins} bins are few beside tau_int = "
                f"{slowest.value.tau_int:.1f} of {slowest.name} {slowest.quantity}, so errors are "
                "uncertain"
            )

    def _gauge_observables(self, kind: str, group: str, table: GaugeMeasurement) -> None:
        found = self._derived(group, table)
        missing = []
        for quantity, value in found.items():
            if kind == "glueballs":
                self.fit_gevp(f"glueballs/{quantity}", value, 0, self._ensemble.period, None)
            elif np.ndim(value.value) == 0 and np.isfinite(value.value):
                self.results.append(Result(kind, quantity, value, is_mass=False))
            elif np.ndim(value.value) == 0:
                missing.append(quantity)
        if missing:
            self.problems[kind] = f"there is no {', '.join(missing)}; {_WHY_MISSING[kind]}"
        if "w0" in found and np.isfinite(found["w0"].value):
            self.w0 = found["w0"]
        if kind == "flow":
            times = self._ensemble.array(f"{group}/time")[0]
            self.curves.append(Curve(kind, "flow time", "t² E", times, found["t2_energy"]))
        if kind == "wilson_loops":
            self._potential(found["potential"], found["effective_potential"])

    def _potential(self, V: Resampled, effective: Resampled) -> None:
        """Add V(r), and for each r the plot that shows whether `fit_time` is on its plateau."""
        self.curves.append(Curve("wilson_loops", "r", "potential", np.arange(len(V)), V))
        for r in range(1, len(V)):
            if np.isfinite(V.value[r]):
                self.results.append(Result("wilson_loops", f"potential_{r}", V[r]))
            name, times = f"wilson_loops/effective_potential_{r}", np.arange(len(effective[r]))
            self.curves.append(Curve(name, "t", f"V({r})", times, effective[r]))

    def _derived(self, group: str, table: GaugeMeasurement) -> dict[str, Resampled]:
        """The results of a table, computed anew from the means of each bootstrap sample."""
        rows = table.primaries(self._ensemble.arrays(group))
        means = {name: self._ensemble.bootstrap.mean(row) for name, row in rows.items()}
        samples = [
            table.derived(
                {name: m._all[..., k] for name, m in means.items()}, rows, self._ensemble.lattice
            )
            for k in range(self._analysis.samples + 1)
        ]
        return {
            name: Resampled(
                self._ensemble.bootstrap, np.stack([own[name] for own in samples], axis=-1)
            )
            for name in samples[0]
        }
