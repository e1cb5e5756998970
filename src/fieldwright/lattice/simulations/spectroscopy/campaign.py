"""Running a campaign: what is left to measure on which file, and when it is stored."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import fieldwright as fw
from fieldwright import runs
from fieldwright.lattice.analysis import measurement_file
from fieldwright.lattice.gauge.field import GaugeField
from fieldwright.lattice.simulations.measured_files import described, is_untouched
from fieldwright.lattice.simulations.meson_input import kind_of_links
from fieldwright.lattice.simulations.spectroscopy.inputs import SpectroscopyInput
from fieldwright.lattice.simulations.spectroscopy.measuring import Arrays, Measurer, check_links
from fieldwright.lattice.simulations.spectroscopy.plan import Plan
from fieldwright.lattice.simulations.spectroscopy.report import report

#: The file is written again once the work since has taken this many times as long as writing it.
_WORK_PER_SAVE = 30


def run_campaign(
    settings: SpectroscopyInput, out: str | Path, resume: bool = False
) -> dict[str, Any]:
    """Measure what the folder `out` lacks, and return the analysis that results.json gets."""
    with runs.open_run(out, settings, resume) as run:
        campaign = _Campaign(settings, run)
        try:
            campaign.advance()
        except fw.FieldwrightError as error:
            fw.world.share(error)
            campaign.save()
            raise
        campaign.save()
        with fw.region("analysis"):
            results = fw.world.first(lambda: report(settings, campaign.path, run.path))
        return run.write_results(results)


class _Campaign:
    """The measurements of one run. All ranks know the same, and the first one has the file."""

    def __init__(self, settings: SpectroscopyInput, run: runs.Run) -> None:
        self.path, self._settings, self._run = run.path / measurement_file.NAME, settings, run
        exists = fw.world.first(self.path.exists)
        if exists and not run.wrote(self.path):
            raise fw.FieldwrightError(f"cannot resume {run.path}: {self.path} has been altered")
        if not exists and (run.restore({}) or {}).get("measured"):
            raise fw.FieldwrightError(f"cannot resume {run.path}: {self.path} is missing")
        self._stored = fw.world.first(
            lambda: measurement_file.Contents(self.path if exists else None)
        )
        self._plan = Plan(settings, self._stored.definitions)
        self._files = fw.world.first(self._files_to_look_at)
        table = settings.model_dump(exclude_none=True)
        self._has_changed, self._stored.input = exists and table != self._stored.input, table
        self._new: dict[str, dict[int, Arrays]] = defaultdict(dict)
        self._next_save = 0.0
        run.begin()
        self._checkpoint()

    def _lacking(self, row: int | None) -> list[str]:
        return [group for group in self._plan.groups if row not in self._stored.rows[group]]

    def _files_to_look_at(self) -> list[str]:
        """The files that may lack a measurement. One that lacks none need no longer exist."""
        stored, files = self._stored, []
        rows = {
            name: row for row, file in enumerate(stored.files) for name in (file, Path(file).name)
        }
        for file in self._settings.configurations.files:
            if not Path(file).is_file():
                if self._lacking(rows.get(file, rows.get(Path(file).name))):
                    raise fw.FieldwrightError(f"`configurations.files`: there is no file {file}")
            elif self._lacking(row := rows.get(file)) or not is_untouched(
                file, stored.configurations[row or 0]
            ):
                files.append(file)
        return files

    def advance(self) -> None:
        """Measure until nothing is lacking, or a signal stops the run."""
        with (
            runs.Progress("configuration", len(self._files)) as progress,
            closing(described(self._files)) as files,
        ):
            for done, known in enumerate(files):
                if self._run.stop_requested:
                    self._stop(done)
                self._complete(known, done)
                progress.update(done + 1, Path(known["file"]).name)

    def _stop(self, done: int) -> None:
        self.save()
        raise runs.Interrupted(
            f"stopped after {done} of {len(self._files)} files; continue with --resume"
        )

    def _complete(self, known: dict[str, Any], done: int) -> None:
        """Measure what one file lacks."""
        row = self._row_of(known)
        if not (lacking := set(self._lacking(row))):
            return
        U = self._read(known["file"])
        if row is None:
            row = len(self._stored.configurations)
            self._stored.configurations.append(known)
        # By its number, the first file of every job would get the same noise.
        measurer = Measurer(self._settings, self._plan, U, f"source {known['fingerprint']}")
        try:
            for groups in measurer.measure(lacking.copy()):
                self._add(row, groups)
                lacking -= groups.keys()
                if fw.world.first(lambda: time.monotonic() > self._next_save):
                    self.save()
                if lacking and self._run.stop_requested:
                    break
        except fw.FieldwrightError as error:
            error.args = (f"{known['file']}: {error}",)
            raise
        if lacking:
            self._stop(done)

    def _row_of(self, known: dict[str, Any]) -> int | None:
        """The row that has this file's content, wherever the file was then."""
        file, stored = known["file"], self._stored
        prints = [earlier["fingerprint"] for earlier in stored.configurations]
        if known["fingerprint"] not in prints:
            if file in stored.files:
                raise fw.FieldwrightError(
                    f"{file} has changed since it was measured; put it back, or start a new run"
                )
            return None
        row = prints.index(known["fingerprint"])
        twin = stored.files[row]
        if twin != file and twin in self._settings.configurations.files:
            raise fw.FieldwrightError(f"`configurations.files`: {file} is a copy of {twin}")
        self._has_changed |= stored.configurations[row] != known
        stored.configurations[row] = known
        return row

    def _read(self, file: str) -> GaugeField:
        U = self._settings.configurations.read(file, self._stored.lattice)
        check_links(self._settings, U)
        self._stored.lattice = kind_of_links(U)
        return U

    def _add(self, row: int, groups: Mapping[str, Arrays]) -> None:
        stored, self._has_changed = self._stored, True
        for group, arrays in groups.items():
            self._new[group][row], stored.arrays[group] = arrays, list(arrays)
            stored.rows[group].add(row)
            stored.definitions = self._plan.groups[group] | stored.definitions

    def save(self) -> None:
        if not self._has_changed:
            return
        # If writing fails, the handler of that error must not try again.
        start, self._has_changed = time.monotonic(), False
        with fw.region("store measurements"):
            fw.world.first(lambda: measurement_file.append(self.path, self._stored, self._new))
            self._checkpoint()
        self._new.clear()
        self._next_save = start + (1 + _WORK_PER_SAVE) * (time.monotonic() - start)

    def _checkpoint(self) -> None:
        """Store the input. What is left to do follows from the file of measurements alone."""
        self._run.checkpoint({"measured": sum(map(len, self._stored.rows.values()))}, {})
