"""From settings to a cross section and a file of events: at once, or as a run that can resume."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import fieldwright as fw
from fieldwright import runs
from fieldwright.amplitudes.events import lhe as lhe_format
from fieldwright.amplitudes.events.experiment import Experiment
from fieldwright.amplitudes.events.histograms import plot_histogram
from fieldwright.amplitudes.events.inputs import MAX_ENERGY, EventInput
from fieldwright.amplitudes.events.integration import Integration
from fieldwright.amplitudes.events.unweighting import Unweighting
from fieldwright.files import refuse_existing

_CHECKPOINT_MINUTES = 1.0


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
    fw.world.first(lambda: refuse_existing(lhe, overwrite))
    integration = Integration(Experiment(EventInput.from_dict(table)), lambda: None)
    if not lhe:
        list(_integrate(integration))
        return integration.results()
    with fw.atomic_write(lhe, shared=True) as file:
        list(_integrate(integration))
        results, unweighting = integration.results(), Unweighting(integration)
        for _ in _write_events(integration, unweighting, file, Path(lhe).suffix == ".gz"):
            pass
    return results | unweighting.results()


def _fingerprint(experiment: Experiment) -> str:
    """Of what the files that an input names hold."""
    tables = [*experiment.running, *(experiment.grid[3:] if experiment.grid else ())]
    values = [f"{value:.12g}" for value in experiment.parameters.values()]
    return hashlib.sha256(
        repr(values + [f"{abs(t).sum():.12g}" for t in tables]).encode()
    ).hexdigest()


def generate_events(settings: EventInput, out: str | Path, resume: bool = False) -> dict[str, Any]:
    """Run the simulation in the folder `out`, and return what it writes to results.json."""
    experiment = Experiment(settings)
    with runs.open_run(out, settings, resume) as run:
        return _EventRun(run, experiment).complete()


class _EventRun:
    def __init__(self, run: runs.Run, experiment: Experiment) -> None:
        self._run, self._integration = run, Integration(experiment, self._stop_if_asked)
        self._numbers = fw.Field(fw.Lattice([len(self._integration.state)], ranks=1))
        fresh = {"inputs": _fingerprint(experiment), "bytes": 0, "unweighting": None}
        self._state: dict[str, Any] = run.restore({"integration": self._numbers}) or fresh
        if self._state["inputs"] != fresh["inputs"]:
            raise fw.FieldwrightError(
                f"cannot resume {run.path}: its parameter card or PDF set has changed"
            )
        if self._state is not fresh:
            self._integration.state = self._numbers.to_numpy()
        self._flush: Callable[[], None] = lambda: None
        run.begin()
        self._checkpoint()

    def _checkpoint(self) -> None:
        self._flush()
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

    def _write_events(self) -> dict[str, Any]:
        unweighting, final = Unweighting(self._integration), self._run.path / "events.lhe"
        unweighting.state = self._state["unweighting"] or unweighting.state
        if fw.world.first(final.exists):
            return unweighting.results()
        unfinished = final.with_name("events.lhe.unfinished")
        fw.world.first(lambda: _cut_to(unfinished, self._state["bytes"]))
        try:
            with unfinished.open("r+b") as file:
                file.seek(self._state["bytes"])
                self._flush = lambda: file.flush() or os.fsync(file.fileno())  # type: ignore[func-returns-value]
                for _ in _write_events(self._integration, unweighting, file, compressed=False):
                    self._state |= {"bytes": file.tell(), "unweighting": unweighting.state}
                    self._pause()
                self._checkpoint()
        except OSError as error:
            raise fw.FieldwrightError(f"cannot write {unfinished}: {error.strerror}") from error
        fw.world.first(lambda: unfinished.replace(final))
        return unweighting.results()

    def complete(self) -> dict[str, Any]:
        for _ in _integrate(self._integration):
            self._pause()
        self._checkpoint()
        results = {"simulation": "events", **self._integration.results()}
        for k, histogram in enumerate(results["histograms"]):
            plot_histogram(self._run.path / f"histogram_{k}.svg", results["process"], histogram)
        if self._integration.experiment.settings.events:
            results |= self._write_events()
        return self._run.write_results(results)


def _cut_to(path: Path, length: int) -> None:
    path.touch()
    if path.stat().st_size < length:
        raise fw.FieldwrightError(f"cannot resume: {path} has lost events that were written to it")
    os.truncate(path, length)
