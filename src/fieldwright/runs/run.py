"""An open run: what it writes to its folder, and what it takes from there when it resumes."""

from __future__ import annotations

import copy
import json
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.fields.field import Field
from fieldwright.files import atomic_write, log
from fieldwright.files.output import force_to_disk, open_shared
from fieldwright.launch.timing import region
from fieldwright.profiling.profile import Profile
from fieldwright.runs import checkpoint, stored_input
from fieldwright.runs.background import Background
from fieldwright.runs.checkpoint import Summary
from fieldwright.runs.history import History, last_row
from fieldwright.runs.inputs import Input, read_input, value_at
from fieldwright.runs.manifest import Manifest, fingerprint, unused
from fieldwright.runs.migrations import is_leftover_of_version_1, migrate

RESULTS_FORMAT, RESULTS_VERSION = "fieldwright-results", 1


class Run:
    """An open output folder. Get one from `open_run`.

    A simulation calls `restore`, checks what it can, calls `begin`, and opens its histories. It
    then works, with a `checkpoint` from time to time, and ends with `write_results`. All ranks
    make the same calls.

    A file that `fw.atomic_write` puts into the folder counts as the run's, and only such a file is
    ever replaced.

    Attributes:
        path: The folder.
        settings: The input. If the run was resumed, it is the result of `Input.resumed`.
        earlier: The input with which a resumed run was last going, or None for a new run.
        version: The version of the checkpoints of the release that last wrote the folder.
    """

    def __init__(self, path: Path, settings: Input) -> None:
        self.path, self.settings = path, settings
        self.earlier: Input | None = None
        self.version = checkpoint.VERSION
        self._manifest, self._signalled = Manifest(path), False
        self._claim: Path | None = None
        self._checkpoint = path / "checkpoint.zip"
        self._checkpointed_at = time.monotonic()
        #: The newest sound checkpoint, and what it holds.
        self._sound: Path | None = None
        self._saved: Summary | None = None
        #: The fingerprints of the files that the input names, by their keys.
        self._files: dict[str, str] = {}
        self._histories: dict[str, History] = {}
        self._history_lengths: dict[str, int] = {}
        self._growing: dict[Path, BinaryIO] = {}
        self._background, self._is_deferring = Background(), False
        #: How many tasks had gone to the background by the end of the last checkpoint.
        self._tasks_of_checkpoints = 0
        self._pid = os.getpid()
        self._has_advanced, self._repeats_results = False, False

    @property
    def stop_requested(self) -> bool:
        """Whether any rank has got Ctrl-C, SIGTERM or SIGHUP.

        If so, write a checkpoint and raise `Interrupted`.
        """
        return any(world.gather(self._signalled))

    def checkpoint_is_due(self, minutes: float) -> bool:
        """Tell whether it is time for a checkpoint. All ranks get the same answer.

        Args:
            minutes: The interval between checkpoints.

        Returns:
            Whether the last one, or else the start of the run, is longer ago than that.
        """
        self._background.check()
        return world.first(lambda: time.monotonic() > self._checkpointed_at + 60 * minutes)

    def restore(self, fields: Mapping[str, Field]) -> dict[str, Any] | None:
        """Fill fields from the checkpoint.

        Args:
            fields: The fields to fill, by the names under which they were stored.

        Returns:
            The state that was given to `checkpoint`, or None if there is no checkpoint yet.
        """
        self._background.wait()
        if not (self._sound and self._saved):
            return None
        with region("checkpoint"):
            checkpoint.load(self._sound, fields)
        self._history_lengths = self._saved.state["histories"]
        return dict(copy.deepcopy(self._saved.state["simulation"]))

    def begin(self) -> None:
        """Write the resolved input and copy its cards.

        Call it once nothing more can be wrong with them, so that a refused run leaves no files.
        """
        self._files = world.first(lambda: stored_input.fingerprints(self.settings)) | self._files
        world.first(self._write_input)

    def keep(self, name: str, text: str) -> None:
        """Store the text of a card in cards/, unless the run has that card already.

        Args:
            name: The name of the file.
            text: Its content.
        """
        content = text.encode(errors="surrogateescape")
        world.first(lambda: self._add(self.path / stored_input.CARDS / name, content))

    def history(self, name: str, columns: Sequence[str]) -> History:
        """Open a table of measurements, as it was at the restored checkpoint.

        Args:
            name: The name of its file, without `.csv`.
            columns: The names of its columns.

        Returns:
            The `History`.
        """
        length = self._history_lengths.get(name)
        self._histories[name] = History(
            self.path / f"{name}.csv", columns, length, self._background
        )
        return self._histories[name]

    def last_row(self, name: str) -> list[float] | None:
        """Read how far a history got, which after a kill is further than the checkpoint.

        Args:
            name: The name of its file, without `.csv`.

        Returns:
            The numbers of its last whole row, or None if there is none.
        """
        return world.first(lambda: last_row(self.path / f"{name}.csv"))

    def wrote(self, path: Path) -> bool:
        """Tell whether a file is as this run wrote it, now or before it was resumed.

        Args:
            path: A file in the run's folder.

        Returns:
            False if it is missing, has been changed, or is somebody else's.
        """
        self._background.wait()
        return world.first(lambda: self._manifest.lists(path))

    @contextmanager
    def growing_file(self, name: str, length: int) -> Iterator[BinaryIO]:
        """Open a long output that a resumed run continues. Each checkpoint forces it to disk.

        Args:
            name: The name of the file. Until the block ends, it has the ending `.unfinished`.
            length: The number of bytes that it had at the restored checkpoint, or 0.

        Yields:
            The binary file, open on all ranks and placed after those bytes.
        """
        final, unfinished = self.path / name, self.path / f"{name}.unfinished"

        def take_up() -> None:
            self._manifest.protect(final)
            if final.exists() and not unfinished.exists():
                final.rename(unfinished)
            unfinished.touch()
            if unfinished.stat().st_size < length:
                raise FieldwrightError(f"cannot resume: {unfinished} has lost what was written")
            os.truncate(unfinished, length)

        def finish() -> None:
            self._before_renaming(unfinished, final)
            unfinished.replace(final)

        self._background.wait()
        try:
            world.first(take_up)
            with open_shared(unfinished) as file, ExitStack() as stack:
                file.seek(length)
                self._growing[unfinished] = file
                stack.callback(self._growing.pop, unfinished)
                yield file
                file.flush()
                os.fsync(file.fileno())
                world.gather(None)  # Every rank's part is on disk.
            self._background.wait()
            world.first(finish)
        except OSError as error:
            raise FieldwrightError(f"cannot write {unfinished}: {error.strerror}") from error

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Let the work go on while the files that this block writes reach the disk.

        It applies to checkpoints, and to whatever `fw.atomic_write` puts into the run's folder.
        Their content is handed to the operating system at once, so fields may change right
        afterwards. A thread then forces them to disk and gives them their names, in the order in
        which they were written. All are there when `write_results` returns or the run is closed.
        If one fails, none after it appears, and a later call of the run raises the error.

        Several ranks wait for their files as usual, since all must agree that each is whole.
        """
        was_deferring, self._is_deferring = self._is_deferring, world.size == 1
        try:
            yield
        finally:
            self._is_deferring = was_deferring

    def checkpoint(self, state: Mapping[str, Any], fields: Mapping[str, Field]) -> None:
        """Store all that the run needs to go on from here. The checkpoint before it is kept.

        Args:
            state: Counters and whatever else JSON can hold. `restore` gives it back.
            fields: The fields to store, by names of your choice.
        """
        with region("checkpoint"):
            # Only one is under way at a time, since each renames the one before and takes up disk.
            self._background.wait_for_first(self._tasks_of_checkpoints)
            histories = self._histories.items()
            content = {
                "input": stored_input.table_of(self.settings),
                "files": self._files,
                "histories": {name: world.first(h._checked_length) for name, h in histories},
                "simulation": state,
            }
            self._secure_growing_outputs()
            saved = checkpoint.save(self._checkpoint, content, fields)
            self._in_order(lambda: self._note_checkpoint(saved))
        self._tasks_of_checkpoints = self._background.count
        self._checkpointed_at = time.monotonic()

    def write_results(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Write results.json.

        Args:
            results: Anything that JSON can hold. Numbers that are not finite become null.

        Returns:
            The content of the file, which also has `format` and `version`.
        """
        content = {"format": RESULTS_FORMAT, "version": RESULTS_VERSION, **_finite(results)}
        path, text = self.path / "results.json", json.dumps(content, indent=1).encode()

        def write() -> None:
            for history in self._histories.values():
                history._set_aside()
            self._repeats_results = path.is_file() and path.read_bytes() == text
            if not self._repeats_results:
                self._write(path, text)

        self._background.wait()
        world.first(write)
        return content

    def _in_order(self, task: Callable[[], None], held: ExitStack | None = None) -> None:
        """Do a task after all that went to the background: there too, or else at once."""
        if self._is_deferring:
            self._background.submit(task, held)
        else:
            self._background.wait()
            task()

    def _secure_growing_outputs(self) -> None:
        """Force histories and growing files to disk, ahead of a checkpoint that relies on them."""
        for file in self._growing.values():
            file.flush()
        growing = list(self._growing)
        histories = [history.path for history in self._histories.values()]

        def secure() -> None:
            _force_to_disk(growing)  # Each rank has written its own part of these.
            if world.size > 1:
                world.first(lambda: _force_to_disk(histories))
            else:  # The background thread must not call MPI.
                _force_to_disk(histories)

        self._in_order(secure)

    def _note_checkpoint(self, saved: Summary) -> None:
        if not self._saved or _progress(saved) != _progress(self._saved):
            self._has_advanced = True
        self._sound, self._saved = self._checkpoint, saved

    def _write(self, path: Path, content: bytes) -> None:
        """Write a small file, and wait until it is there."""
        with atomic_write(path) as file:
            file.write(content)
        self._background.wait()

    def _add(self, path: Path, content: bytes) -> None:
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            self._write(path, content)

    def _write_input(self) -> None:
        path = self.path / "input.toml"
        if path.exists() and not self._manifest.lists(path):  # The user has edited it.
            path = path.with_name("input.resolved.toml")
        cards = stored_input.cards_of(self.settings)
        for key, (card, name) in cards.items():
            stored_input.check_card(key, self.path / name, card, self.path)
        self._write(path, stored_input.text_of(self.settings, self.path).encode())
        for card, name in cards.values():
            if not (self.path / name).exists():
                self._add(self.path / name, card.read_bytes())

    def _is_inside(self, path: Path) -> bool:
        return path.absolute().is_relative_to(self.path.absolute())

    def _finish_output(self, path: Path, task: Callable[[], None], held: ExitStack) -> None:
        """Called for every output while the run is open, with the task that completes it."""
        if self._is_inside(path) and os.getpid() == self._pid:  # A fork has no thread.
            self._in_order(task, held)
        else:
            task()

    def _before_renaming(self, new: Path, path: Path) -> None:
        """Called for every output while the run is open, just before `new` becomes `path`."""
        if not self._is_inside(path):
            return
        if self._claim and not self._claim.exists():
            raise FieldwrightError(f"{self.path} has been moved, or taken over by another process")
        path = self.path / path.absolute().relative_to(self.path.absolute())
        if path != self._checkpoint:
            self._manifest.protect(path)
            if not (path.exists() and fingerprint(path) == fingerprint(new)):
                self._manifest.add(new, path)
        elif self._sound == path and path.exists() and fingerprint(path) != fingerprint(new):
            path.resolve().replace(self._previous_checkpoint())

    def _previous_checkpoint(self) -> Path:
        """The place of the checkpoint before the last, beside that one even if it is a link."""
        last = self._checkpoint.resolve() if self._checkpoint.is_symlink() else self._checkpoint
        return last.with_suffix(".previous.zip")

    def _resume(self) -> None:
        """Find the newest sound checkpoint, and compare the input with the run's."""
        both = self._checkpoint, self._previous_checkpoint()
        damage: list[checkpoint.Damaged] = []
        for path in world.first(lambda: list(filter(Path.exists, both))):
            try:
                with region("checkpoint"):
                    self._sound, self._saved = path, _verified(path)
                break
            except checkpoint.Damaged as error:
                damage.append(error)
        if self._saved:
            self.version = self._saved.version
            migrate(self._saved.state, self.version, checkpoint.VERSION)
            table, self._files = self._saved.state["input"], self._saved.state.get("files", {})
        elif damage:
            raise FieldwrightError(", and ".join(map(str, damage)))
        elif (table := world.first(self._input_without_checkpoint)) is None:
            return
        elif value_at(table, f"versions.{stored_input.CHECKPOINTS}") is None:
            self.version = 1
            migrate({"input": table, "simulation": {}}, 1, checkpoint.VERSION)
        self._compare(table)
        world.first(self._take_stock)
        if damage:
            log(f"{damage[0]}; going on from the one before it")

    def _input_without_checkpoint(self) -> dict[str, Any] | None:
        """The input of a run that was killed before its first checkpoint, if it has stored one."""
        path = self.path / "input.toml"
        if (self.path / "results.json").exists():
            raise FieldwrightError(f"cannot resume {self.path}: it has no checkpoint.zip")
        if self._manifest.exists():
            if self._manifest.is_alone():  # It was killed while writing input.toml.
                return None
            is_own = self._manifest.lists(path)
        else:
            is_own = stored_input.is_resolved(path)
        if not is_own:
            raise FieldwrightError(
                f"cannot resume {self.path}: it has no checkpoint.zip, and no input.toml as a run "
                "wrote it; give a new or empty folder"
            )
        return read_input(path)

    def _compare(self, table: dict[str, Any]) -> None:
        """Refuse to resume unless the stored input, `table`, matches the present one."""
        if (kind := table.get("simulation")) != self.settings.simulation:
            raise FieldwrightError(
                f"cannot resume {self.path}: `simulation` was {kind!r:.80} and is now "
                f"{self.settings.simulation!r}"
            )
        self.settings = self.settings.resumed(table)
        self.earlier = earlier = type(self.settings).from_dict(table, self.path / "input.toml")
        world.first(
            lambda: stored_input.check_unchanged(earlier, self._files, self.settings, self.path)
        )

    def _take_stock(self) -> None:
        """Make a manifest for a run of version 1, of whatever that could have written."""
        configurations = sorted(self.path.glob("configurations/*"))
        outputs = sorted(self.path.iterdir())
        for path in (*outputs, *configurations):
            if is_leftover_of_version_1(path.name):
                path.unlink()
        if self._manifest.exists():
            return
        resolved = self.path / "input.toml"
        # Plots and results come only after a checkpoint.
        own = [path for path in outputs if self._saved and path != resolved] + configurations
        if stored_input.is_resolved(resolved):
            own.append(resolved)
        for path in own:
            if path.is_file() and not path.name.startswith("."):
                self._manifest.add(path, path)

    def _save_profile(self, collected: Profile) -> None:
        """Write profile.json, unless the run was resumed in vain. An earlier one gets a number."""
        path = self.path / "profile.json"
        if path.exists():
            if self._repeats_results or (self._saved and not self._has_advanced):
                return
            if self._manifest.lists(path):
                path.rename(unused(path))
            else:
                path = unused(path)
        collected.save(path)


def _force_to_disk(paths: Sequence[Path]) -> None:
    for path in paths:
        try:
            force_to_disk(path)
        except OSError as error:
            raise FieldwrightError(f"cannot write {path}: {error.strerror}") from error


def _verified(path: Path) -> Summary:
    saved = checkpoint.verify(path)
    for part in "input", "histories", "simulation":
        if not isinstance(saved.state.get(part), dict):
            raise checkpoint.Damaged(f"the checkpoint {path} is damaged: it lacks `{part}`")
    return saved


def _progress(saved: Summary) -> tuple[Any, ...]:
    """What differs between two checkpoints if the run has advanced between them."""
    return saved.state["simulation"], saved.state["histories"], saved.crcs


def _finite(value: Any) -> Any:
    """A copy of `value` with None for each number that JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
