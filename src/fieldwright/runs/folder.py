"""Opening the output folder of a run: who may write it, and how the run is stopped."""

from __future__ import annotations

import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError, Interrupted
from fieldwright.files import claims
from fieldwright.files.output import before_renaming
from fieldwright.profiling.profile import Profile, profile
from fieldwright.runs.inputs import Input
from fieldwright.runs.run import Run

_rehearsals: list[list[Profile]] = []


@contextmanager
def open_run(path: str | Path, settings: Input, resume: bool = False) -> Iterator[Run]:
    """Claim a folder for a run, and profile the run into its profile.json.

    The folder must be new or empty, or with `resume` hold a run whose input `settings` matches.
    """
    run = Run(Path(path), settings)
    with ExitStack() as held:
        is_new = world.first(lambda: _claim(run, resume, held))
        held.callback(before_renaming.reset, before_renaming.set(run._before_renaming))
        if not _rehearsals:
            held.enter_context(_stop_on_signals(run))
        interruption = None
        with profile("run") as collected:
            if not is_new:
                run._resume()
            try:
                yield run
            except Interrupted as stopped:
                interruption = stopped
        if _rehearsals:
            _rehearsals[-1].append(collected)
        else:
            world.first(lambda: run._save_profile(collected))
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


def _claim(run: Run, resume: bool, held: ExitStack) -> bool:
    """Keep other processes out until `held` is closed. Returns whether the folder is empty."""
    try:
        run.path.mkdir(parents=True, exist_ok=True)
        run._claim = held.enter_context(claims.claim(run.path, "running", alone=True))
        is_empty = all(map(claims.is_claim, os.listdir(run.path)))
    except claims.Taken:
        raise FieldwrightError(f"another process is running in {run.path}") from None
    except OSError as error:
        raise FieldwrightError(f"cannot use the folder {run.path}: {error.strerror}") from error
    if is_empty and resume:
        warnings.warn(f"nothing to resume in {run.path}; starting a new run", stacklevel=1)
    if not is_empty and not resume:
        raise FieldwrightError(
            f"{run.path} is not empty; give another folder, or --resume to continue its run"
        )
    return is_empty


@contextmanager
def _stop_on_signals(run: Run) -> Iterator[None]:
    def request_stop(number: int, frame: Any) -> None:
        if run._signalled and number == signal.SIGINT:
            raise KeyboardInterrupt  # The second Ctrl-C does not wait.
        run._signalled = True

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup the run goes on.
        numbers.append(signal.SIGHUP)
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                restore.callback(signal.signal, number, signal.signal(number, request_stop))
        yield
