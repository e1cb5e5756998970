"""The masses, PCAC masses and decay constants of a campaign's hadrons."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fieldwright.lattice import analysis
from fieldwright.lattice.analysis import Fit, Resampled
from fieldwright.lattice.measurements.mesons import STAGGERED_STATES
from fieldwright.lattice.simulations.spectroscopy.ensemble import Ensemble
from fieldwright.lattice.simulations.spectroscopy.findings import Findings, Result
from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.measuring import fixed_time
from fieldwright.lattice.simulations.spectroscopy.plan import (
    NEGATIVE,
    Hadrons,
    Plan,
    fitted_channels,
    has_one_loop_z,
)


class HadronAnalysis:
    """Turns the stored correlators and quark loops into `findings`."""

    def __init__(
        self, settings: SpectroscopyInput, plan: Plan, ensemble: Ensemble, findings: Findings
    ) -> None:
        self._settings, self._plan = settings, plan
        self._ensemble, self._findings = ensemble, findings
        self._T, self._period = ensemble.lattice.shape[3], ensemble.period

    def run(self) -> None:
        by_levels: dict[Hadrons, list[Hadrons]] = {}
        for hadrons in self._plan.hadrons:
            by_levels.setdefault(hadrons._replace(at_source=0, at_sink=0), []).append(hadrons)
        for local, levels in by_levels.items():
            for channel in fitted_channels(self._settings, local):
                self._channel(local, levels, channel)
        for quark, group in self._plan.loops.items():
            self._loops(quark, group)

    def _correlator(self, hadrons: Hadrons, channel: str) -> Resampled:
        """The mean from t = 0 to T / 2 after folding, or up to an open boundary."""
        C = self._ensemble.mean(f"{hadrons.group}/{channel}")
        if self._period is None:
            return C[: self._T - 1 - self._source_time(hadrons)]
        if hadrons.kind == "mesons":
            folded: Resampled = analysis.fold(C, odd=channel == "axial_pseudoscalar")
            return folded
        # A baryon's antiparticle comes back under the projector of the other parity.
        other = channel.removesuffix(NEGATIVE) if NEGATIVE in channel else channel + NEGATIVE
        sign = 1 if self._settings.quarks[hadrons.quarks[0]].time_boundary == "periodic" else -1
        t = np.arange(self._T // 2 + 1)
        back = sign * self._ensemble.mean(f"{hadrons.group}/{other}")[-t]
        # At t = 0 the two are different contact terms.
        both: Resampled = C[t] + (back - C[t]) * np.where(t, 0.5, 0)
        return both

    def _source_time(self, hadrons: Hadrons) -> int:
        return fixed_time(self._settings.sources[hadrons.source], self._ensemble.lattice) or 0

    def _last_time(self, hadrons: Hadrons, channel: str) -> int | None:
        """The last time to fit by default. Beyond it, states that the fit lacks may matter."""
        if self._period is None:
            return max(self._T - 1 - self._T // 4 - self._source_time(hadrons), 1)
        if hadrons.kind == "mesons":
            return None
        # The other parity comes back from T. It is the lighter one if this one is negative.
        return (3 * self._T // 8) if NEGATIVE in channel else (7 * self._T // 16)

    def _channel(self, local: Hadrons, levels: list[Hadrons], channel: str) -> None:
        """Fit one channel at all its `levels` of smearing. `local` is the same without smearing."""
        quarks = [self._settings.quarks[name] for name in local.quarks]
        period = self._period if local.kind == "mesons" else None
        last, options = self._last_time(local, channel), dict[str, Any]()
        steps = sorted({h.at_source for h in levels} & {h.at_sink for h in levels})
        if quarks[0].is_staggered:
            states = STAGGERED_STATES[channel]
            has_partner = states[1] is not None or quarks[0] != quarks[1]
            options = {"staggered": states, "oscillating": int(has_partner)}
        elif len(steps) > 1 and self._settings.sources[local.source].kind != "wall":
            pairs = [local._replace(at_source=i, at_sink=j) for i in steps for j in steps]
            matrix = self._ensemble.bootstrap.apply(
                lambda *C: np.transpose(C).reshape(-1, len(steps), len(steps)),
                *(self._correlator(hadrons, channel) for hadrons in pairs),
            )
            self._findings.fit_gevp(
                local.name(f"gevp/{channel}"), matrix, max(1, self._T // 16), period, last
            )
            levels = [hadrons for hadrons in levels if hadrons == local]
        for hadrons in levels:
            C = self._correlator(hadrons, channel)
            fit = self._findings.fit_masses(hadrons.name(channel), C, period, last=last, **options)
            if hadrons.kind == "mesons" and not any(hadrons.momentum):
                self._currents(hadrons, channel, fit)

    def _currents(self, hadrons: Hadrons, channel: str, fit: Fit | None) -> None:
        """The PCAC mass and the decay constant, where this correlator gives them."""
        quarks = [self._settings.quarks[name] for name in hadrons.quarks]
        if hadrons.at_sink or quarks[0].twist != quarks[1].twist:
            return
        quark_mass = None
        if channel == "pseudoscalar" and not quarks[0].is_staggered:
            quark_mass = self._pcac(hadrons, fit)
        is_local = not hadrons.at_source and self._settings.sources[hadrons.source].kind != "wall"
        in_bulk = self._period or self._source_time(hadrons) >= self._T // 4
        if not (fit and is_local and in_bulk) or any(quark.twisted_mass for quark in quarks):
            return
        if quarks[0].is_staggered:
            if channel == "pseudoscalar":  # Its Ward identity is exact, so it needs no Z.
                f = (quarks[0].mass + quarks[1].mass) * (fit.amplitudes[0] / fit.mass**3) ** 0.5
                self._findings.results.append(
                    Result(hadrons.name(channel), "decay_constant", f, fit)
                )
            return
        if channel in ("vector", "axial"):
            f = analysis.decay_constant(fit)
        elif quark_mass is not None:
            f = analysis.pseudoscalar_decay_constant(fit, quark_mass)
        else:
            return
        self._findings.results.append(Result(hadrons.name(channel), "bare_decay_constant", f, fit))
        if (beta := self._settings.analysis.beta) and all(map(has_one_loop_z, quarks)):
            current = "vector" if channel == "vector" else "axial"
            plaquette = self._ensemble.mean("plaquette/plaquette")
            Z = analysis.one_loop_z(
                current, self._ensemble.group, beta, plaquette, quarks[0].representation
            )
            self._findings.results.append(
                Result(hadrons.name(channel), "decay_constant", Z * f, fit)
            )

    def _pcac(self, hadrons: Hadrons, pion: Fit | None) -> Resampled | None:
        """Add the PCAC mass, and with the pion's mass the corrected one. Return the former."""
        name, last = hadrons.name("pcac"), self._last_time(hadrons, "pseudoscalar")
        AP, PP = (self._correlator(hadrons, c) for c in ("axial_pseudoscalar", "pseudoscalar"))
        result = self._findings.fit_plateau(name, "PCAC mass", analysis.pcac_mass(AP, PP), last)
        if result and pion:
            m: Any = pion.mass
            corrected = result.value * m / np.sinh(m)
            self._findings.results.append(Result(name, "corrected_mass", corrected, result.fit))
        return result.value if result else None

    def _loops(self, quark: str, group: str) -> None:
        """The mean of tr S(x, x), and the flavour singlets of the mesons that have no smearing."""
        space, table = math.prod(self._ensemble.lattice.shape[:3]), self._settings.quarks[quark]
        margin = 0 if self._period else self._T // 4
        traces = self._ensemble.array(f"{group}/trace_scalar")[..., margin : self._T - margin]
        trace = self._ensemble.bootstrap.mean(traces.mean(axis=(1, 2)) / space)
        self._findings.results.append(Result(f"loops/{quark}", "trace", trace, is_mass=False))
        if not (self._period and table.flavours) or table.is_staggered or table.twisted_mass:
            return
        for hadrons in self._plan.hadrons:
            is_plain = hadrons == Hadrons("mesons", (quark, quark), hadrons.source, (0, 0, 0), 0, 0)
            if not is_plain or self._settings.sources[hadrons.source].kind == "wall":
                continue
            for channel in fitted_channels(self._settings, hadrons):
                disconnected = analysis.fold(self._ensemble.mean(f"{group}/{channel}"))
                if channel == "scalar":
                    disconnected -= space * trace**2
                C = self._correlator(hadrons, channel) + table.flavours * disconnected
                self._findings.fit_masses(hadrons.name(f"singlet_{channel}"), C, self._period)
