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
from fieldwright.files import claims, log
from fieldwright.files.output import Supervisor, supervisor
from fieldwright.profiling.profile import Profile, profile
from fieldwright.runs.inputs import Input
from fieldwright.runs.run import Run

#: For each open `rehearsing` block, the profiles that it has collected.
_rehearsals: list[list[Profile]] = []


@contextmanager
def open_run(path: str | Path, settings: Input, resume: bool = False) -> Iterator[Run]:
    """Claim a folder for a run, and profile the block into its profile.json.

    Within the block, Ctrl-C, SIGTERM and SIGHUP only set `Run.stop_requested`.

    Args:
        path: The output folder. It must be new or empty, unless `resume` is given.
        settings: The checked input.
        resume: Whether to continue the run in the folder. Its input must match `settings`, apart
            from the keys in `Input.may_change`.

    Yields:
        The open `Run`.

    Raises:
        FieldwrightError: If the folder is in use, or holds anything but a run that may go on.

    Example:
        >>> with runs.open_run("out", settings, resume=True) as run:
        ...     done = (run.restore({"phi": phi}) or {"done": 0})["done"]
        ...     run.begin()
        ...     history = run.history("history", ["step", "action"])
        ...     for step in range(done + 1, 101):
        ...         history.append([step, update(phi)])
        ...         if step == 100 or run.checkpoint_is_due(minutes=5):
        ...             run.checkpoint({"done": step}, {"phi": phi})
        ...     run.write_results({"action": history.column("action").mean()})
    """
    run = Run(Path(path), settings)
    with ExitStack() as held:
        is_new = world.first(lambda: _claim(run, resume, held))
        outer = supervisor.set(Supervisor(run._before_renaming, run._finish_output))
        held.callback(supervisor.reset, outer)
        if not _rehearsals:
            held.enter_context(_stop_on_signals(run))
        interruption = None
        with profile("run") as collected, _finishing_outputs(run):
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


@contextmanager
def _finishing_outputs(run: Run) -> Iterator[None]:
    """End with the files that the run has left to the background, whatever else happens."""
    background = run._background
    try:
        yield
        background.wait()
    except BaseException as error:
        # A second Ctrl-C does not wait.
        background.close(finish=not isinstance(error, KeyboardInterrupt))
        if background.error not in (None, error):
            log(f"besides, {background.error}")
        raise
    background.close(finish=True)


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
    """Let the signals that would end the process ask the run for a checkpoint instead."""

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
