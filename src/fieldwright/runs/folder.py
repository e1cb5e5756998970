"""The output folder of a run: who may write it, what it holds, and how a run stops and resumes."""

from __future__ import annotations

import fcntl
import fnmatch
import json
import math
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tomli_w

from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write
from fieldwright.profiling.profile import Profile, profile, versions
from fieldwright.ranks import world
from fieldwright.runs import checkpoint
from fieldwright.runs.history import History
from fieldwright.runs.inputs import Input, read_input
from fieldwright.runtime.field import Field
from fieldwright.runtime.timing import region

RESULTS_FORMAT, RESULTS_VERSION = "fieldwright-results", 1
_rehearsals: list[list[Profile]] = []


class Interrupted(FieldwrightError):
    """The run was asked to stop, and has written a checkpoint."""


class Run:
    """An open output folder. Get one from `open_run`."""

    def __init__(self, path: Path, settings: Input) -> None:
        self.path, self._settings = path, settings
        self._signalled = False
        self._checkpoint = path / "checkpoint.zip"
        self._checkpointed_at = time.monotonic()
        self._histories: dict[str, History] = {}
        self._history_lengths: dict[str, int] = {}

    @property
    def stop_requested(self) -> bool:
        """By Ctrl-C or SIGTERM, on any rank. Then write a checkpoint and raise Interrupted."""
        return any(world.gather(self._signalled))

    def checkpoint_is_due(self, minutes: float) -> bool:
        """Whether the last one, or else the start, is that long ago. All ranks agree."""
        return world.first(lambda: time.monotonic() > self._checkpointed_at + 60 * minutes)

    def _write(self, name: str, text: str) -> None:
        def write() -> None:
            with atomic_write(self.path / name) as file:
                file.write(text.encode())

        world.first(write)

    def restore(self, fields: Mapping[str, Field]) -> dict[str, Any] | None:
        """Fill the fields from the checkpoint and return its state, or None if there is none."""
        if not world.first(self._checkpoint.exists):
            return None
        with region("checkpoint"):
            saved = checkpoint.load(self._checkpoint, fields)
        self._check_unchanged(saved["input"])
        self._history_lengths = saved["histories"]
        return dict(saved["simulation"])

    def begin(self) -> None:
        """Write the resolved input. Call it once nothing more can be wrong with the set-up."""
        table = self._settings.model_dump(exclude_none=True) | {"versions": versions()}
        self._write("input.toml", tomli_w.dumps(table))

    def history(self, name: str, columns: Sequence[str]) -> History:
        """The table `name`.csv, as it was at the restored checkpoint."""
        length = self._history_lengths.get(name)
        self._histories[name] = History(self.path / f"{name}.csv", columns, length)
        return self._histories[name]

    def checkpoint(self, state: Mapping[str, Any], fields: Mapping[str, Field]) -> None:
        with region("checkpoint"):
            saved = {
                "input": self._settings.model_dump(exclude_none=True),
                "histories": {name: world.first(h._commit) for name, h in self._histories.items()},
                "simulation": state,
            }
            checkpoint.save(self._checkpoint, saved, fields)
        self._checkpointed_at = time.monotonic()

    def write_results(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Write results.json and return its content. Numbers that are not finite become null."""
        content = {"format": RESULTS_FORMAT, "version": RESULTS_VERSION, **_finite(results)}
        self._write("results.json", json.dumps(content, indent=1))
        return content

    def _check_unchanged(self, earlier: Mapping[str, Any]) -> None:
        before = _flatten(type(self._settings).from_dict(earlier).model_dump())
        now = _flatten(self._settings.model_dump())
        for key in sorted(before.keys() | now.keys(), reverse=True):
            may_change = any(fnmatch.fnmatchcase(key, own) for own in self._settings.may_change)
            if before.get(key) != now.get(key) and not may_change:
                free = ", ".join(self._settings.may_change)
                raise FieldwrightError(
                    f"cannot resume {self.path}: `{key}` was {before.get(key)!r} and is now "
                    f"{now.get(key)!r}; {f'only {free}' if free else 'nothing'} may change"
                )


def _flatten(table: Mapping[Any, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_tables = isinstance(value, list) and value and isinstance(value[0], dict)
        if is_tables or isinstance(value, dict):
            inner = _flatten(dict(enumerate(value)) if is_tables else value)
            flat |= {f"{key}.{name}": x for name, x in inner.items()}
        else:
            flat[key] = value
    return flat


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def open_run(path: str | Path, settings: Input, resume: bool = False) -> Iterator[Run]:
    """Claim a folder for a run, and profile the run into its profile.json."""
    run = Run(Path(path), settings)
    with ExitStack() as held:
        world.first(lambda: held.enter_context(_claimed(run, resume)))
        if not _rehearsals:
            held.enter_context(_stop_on_signals(run))
        interruption = None
        with profile("run") as collected:
            try:
                yield run
            except Interrupted as stopped:
                interruption = stopped
        if _rehearsals:
            _rehearsals[-1].append(collected)
        else:
            collected.save(run.path / "profile.json")
        if interruption:
            raise interruption


@contextmanager
def rehearsing() -> Iterator[list[Profile]]:
    """Runs in this block hand over their profiles, and stop at once on Ctrl-C."""
    _rehearsals.append([])
    try:
        yield _rehearsals[-1]
    finally:
        _rehearsals.pop()


@contextmanager
def _claimed(run: Run, resume: bool) -> Iterator[None]:
    with ExitStack() as cleanup:
        try:
            run.path.mkdir(parents=True, exist_ok=True)
            folder = os.open(run.path, os.O_RDONLY)
        except OSError as error:
            raise FieldwrightError(f"cannot use the folder {run.path}: {error.strerror}") from error
        cleanup.callback(os.close, folder)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FieldwrightError(f"another process is running in {run.path}") from None
        except OSError:
            pass  # Some cluster file systems have no locks.
        partials = ".*.partial"
        if all(entry.match(partials) for entry in run.path.iterdir()):
            if resume:
                warnings.warn(f"nothing to resume in {run.path}; starting a new run", stacklevel=1)
        elif not resume:
            raise FieldwrightError(
                f"{run.path} is not empty; give another folder, or --resume to continue its run"
            )
        elif not run._checkpoint.exists():
            if (run.path / "results.json").exists() or not (run.path / "input.toml").exists():
                raise FieldwrightError(f"cannot resume {run.path}: it has no checkpoint.zip")
            # Killed before its first checkpoint: the same input will do the same again.
            run._check_unchanged(read_input(run.path / "input.toml"))
        for leftover in run.path.rglob(partials):
            leftover.unlink()
        yield


@contextmanager
def _stop_on_signals(run: Run) -> Iterator[None]:
    def request_stop(number: int, frame: Any) -> None:
        if run._signalled and number == signal.SIGINT:
            raise KeyboardInterrupt  # The second Ctrl-C does not wait.
        run._signalled = True

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                restore.callback(signal.signal, number, signal.signal(number, request_stop))
        yield
