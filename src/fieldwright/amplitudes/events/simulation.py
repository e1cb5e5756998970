"""From settings to a cross section and a file of events: at once, or as a run that can resume."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import fieldwright as fw
from fieldwright import runs
from fieldwright.amplitudes.events import lhe as lhe_format
from fieldwright.amplitudes.events.integration import Integration
from fieldwright.amplitudes.events.unweighting import Unweighting
from fieldwright.amplitudes.settings.experiment import Experiment
from fieldwright.amplitudes.settings.histograms import plot_histogram
from fieldwright.amplitudes.settings.inputs import MAX_ENERGY, Z_MASS, EventInput
from fieldwright.files import refuse_existing

_CHECKPOINT_MINUTES = 1.0
_EVENTS = "events.lhe"
#: By which a recount may differ from the stored cross section.
_MOST_SIGMAS = 4.5


def _integrate(integration: Integration) -> Iterator[None]:
    """Pauses after each round."""
    with runs.Progress("integration, per cent", 100) as progress:
        while integration.step():
            status = f"{integration.cross_section:.6g} +- {integration.error:.2g} pb"
            progress.update(max(1, min(99, int(100 * integration.progress))), status)
            yield


def _write_events(
    integration: Integration, unweighting: Unweighting, file: BinaryIO, compressed: bool
) -> Iterator[None]:
    """Goes on from the file's position, and pauses after each block."""
    experiment, is_first = integration.experiment, not fw.world.rank
    events, done = experiment.settings.events, unweighting.state["events"]
    if not file.tell():
        numbers = integration.cross_section, integration.error, unweighting.weight
        lhe_format.append(file, lhe_format.header(experiment, *numbers) * is_first, compressed)
    with runs.Progress("event", events, done) as progress:
        while unweighting.state["events"] < events:
            text = unweighting.next_block()
            with fw.region("writing"):
                lhe_format.append(file, text, compressed)
            progress.update(unweighting.state["events"])
            yield
    lhe_format.append(file, lhe_format.FOOTER * is_first, compressed)


def cross_section(
    process: str,
    sqrt_s: float | None = None,
    *,
    param_card: str | Path | None = None,
    run_card: str | Path | None = None,
    pdf: str | Path | None = None,
    cuts: Mapping[str, Any] | None = None,
    accuracy: float | None = None,
    seed: int | None = None,
    events: int | None = None,
    lhe: str | Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """The cross section as `cross_section_pb` and `error_pb`, and unweighted events in `lhe`.

    The arguments overrule the run card. Without one there are no cuts but `cuts`, and the scales
    are the Z mass. `accuracy` is relative.
    """
    if sqrt_s is None and run_card is None:
        raise fw.FieldwrightError("give the energy, with --sqrt-s or in a run card")
    if sqrt_s is not None and not 0 < sqrt_s <= MAX_ENERGY:
        raise fw.FieldwrightError(
            f"the energy must be above 0 and at most {MAX_ENERGY:g} GeV, not {sqrt_s}"
        )
    if bool(events) != bool(lhe) and not (lhe and run_card and events is None):
        raise fw.FieldwrightError("events need both their number (--events) and a file (--lhe)")

    def given(**values: Any) -> dict[str, Any]:
        return {k: str(x) if isinstance(x, Path) else x for k, x in values.items() if x is not None}

    beams = given(energies=sqrt_s and [float(sqrt_s) / 2] * 2, pdf=pdf)
    table = given(
        process=process, param_card=param_card, run_card=run_card, cuts=cuts and dict(cuts)
    )
    table |= given(accuracy=accuracy, seed=seed, events=events if lhe else 0, beams=beams)
    settings = EventInput.from_dict(table).seeded()
    if not lhe:
        integration = Integration(Experiment(settings, sqrt_s), lambda: None)
        list(_integrate(integration))
        return integration.results()
    fw.world.first(lambda: refuse_existing(lhe, overwrite))
    integration = Integration(Experiment(settings, sqrt_s), lambda: None)
    with fw.atomic_write(lhe, shared=True, overwrite=overwrite) as file:
        list(_integrate(integration))
        results, unweighting = integration.results(), Unweighting(integration)
        list(_write_events(integration, unweighting, file, Path(lhe).suffix == ".gz"))
    return results | unweighting.results()


def _fingerprint(experiment: Experiment) -> str:
    """Of what the files that an input names hold."""
    tables = [*experiment.running, *(experiment.grid[3:] if experiment.grid else ())]
    values = [f"{value:.12g}" for value in experiment.parameters.values()]
    values += [f"{abs(table).sum():.12g}" for table in tables]
    if experiment.has_b_in_labels:
        values.append("five flavours")
    return hashlib.sha256(repr(values).encode()).hexdigest()


def generate_events(settings: EventInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    """Run the simulation in the folder `out`, and return what it writes to results.json."""
    experiment = Experiment(settings.seeded())
    with runs.open_run(out, experiment.settings, resume) as run:
        assert isinstance(run.settings, EventInput)
        if run.earlier is None and settings.scales.factor != 1 and settings.scales.are_fixed:
            raise fw.FieldwrightError(
                "`scales.factor` multiplies only dynamic scales, and all of these are fixed; "
                "remove it, and multiply the scales themselves"
            )
        has_other_running = experiment.settings.alpha_s != run.settings.alpha_s
        if has_other_running and experiment.scales[0] != Z_MASS and experiment.depends_on_alpha_s:
            raise fw.FieldwrightError(
                f"cannot resume {run.path}: it took alpha_s from the PDF set, while its run card "
                "asks for MadGraph's own running; start a new run"
            )
        if run.settings != experiment.settings:
            experiment = Experiment(run.settings)
        return _EventRun(run, experiment).complete()


class _EventRun:
    """Its state has the fingerprint, the length of the event file, and the unweighting's state.

    `recount` marks an integration from a release that had other histograms, and for some inputs
    other weights.
    """

    def __init__(self, run: runs.Run, experiment: Experiment) -> None:
        self._run, self._integration = run, Integration(experiment, self._stop_if_asked)
        self._numbers = fw.Field(fw.Lattice([len(self._integration.state)], ranks=1))
        fresh = {"inputs": _fingerprint(experiment), "bytes": 0, "unweighting": None}
        self._state: dict[str, Any] = run.restore({}) or fresh
        if self._state["inputs"] != fresh["inputs"]:
            raise fw.FieldwrightError(
                f"cannot resume {run.path}: its parameter card or PDF set has changed"
            )
        if self._state.get("recount") and not self._state["unweighting"]:
            self._state = fresh  # No event depends on it, and the same seed does it again.
        if self._state is not fresh:
            run.restore({"integration": self._numbers})
            self._integration.state = self._numbers.to_numpy()
        run.begin()
        if text := experiment.cards.get("run_card"):
            run.keep("run_card.dat", text)
        self._checkpoint()

    def _checkpoint(self) -> None:
        self._run.checkpoint(
            self._state, {"integration": self._numbers.assign(self._integration.state)}
        )

    def _stop_if_asked(self) -> None:
        """The round or block that has begun is made again on resuming."""
        if self._run.stop_requested:
            self._checkpoint()
            raise runs.Interrupted("stopped; continue with --resume")

    def _pause(self) -> None:
        if self._run.checkpoint_is_due(_CHECKPOINT_MINUTES):
            self._checkpoint()

    def _recount(self) -> None:
        """The events that are written carry the stored cross section, so it must still hold."""
        stored = self._integration
        found, error = stored.recount()
        if abs(found - stored.absolute) > _MOST_SIGMAS * math.hypot(error, stored.error):
            raise fw.FieldwrightError(
                f"cannot resume {self._run.path}: its events are for {stored.absolute:.4g} pb, "
                f"and the cross section is {found:.4g} +- {error:.2g} pb; start a new run"
            )
        del self._state["recount"]

    def _write_events(self) -> dict[str, Any]:
        run, unweighting = self._run, Unweighting(self._integration)
        paths = [run.path / name for name in (_EVENTS, f"{_EVENTS}.unfinished")]
        if not fw.world.first(lambda: any(map(Path.exists, paths))):
            self._state |= {"bytes": 0, "unweighting": None}  # The file has been taken away.
        unweighting.state = self._state["unweighting"] or unweighting.state
        is_done = unweighting.state["events"] == self._integration.experiment.settings.events
        if not (is_done and run.wrote(run.path / _EVENTS)):
            with run.growing_file(_EVENTS, self._state["bytes"]) as file:
                for _ in _write_events(self._integration, unweighting, file, compressed=False):
                    self._state |= {"bytes": file.tell(), "unweighting": unweighting.state}
                    self._pause()
                self._checkpoint()
        return unweighting.results()

    def complete(self) -> dict[str, Any]:
        if self._state.get("recount"):
            self._recount()
        for _ in _integrate(self._integration):
            self._pause()
        self._checkpoint()
        results = {"simulation": "events", **self._integration.results()}
        for k, histogram in enumerate(results["histograms"]):
            plot_histogram(self._run.path / f"histogram_{k}.svg", results["process"], histogram)
        if self._integration.experiment.settings.events:
            results |= self._write_events()
        return self._run.write_results(results)
