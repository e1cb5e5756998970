"""An open run: what it writes to its folder, and what it takes from there when it resumes."""

from __future__ import annotations

import copy
import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.fields.field import Field
from fieldwright.files import atomic_write, log
from fieldwright.files.output import open_shared
from fieldwright.launch.timing import region
from fieldwright.profiling.profile import Profile
from fieldwright.runs import checkpoint, stored_input
from fieldwright.runs.history import History, last_row
from fieldwright.runs.inputs import Input, read_input, value_at
from fieldwright.runs.manifest import Manifest, fingerprint, unused
from fieldwright.runs.migrations import is_leftover_of_version_1, migrate

RESULTS_FORMAT, RESULTS_VERSION = "fieldwright-results", 1


class Run:
    """An open output folder. Get one from `open_run`.

    A file that `fw.atomic_write` puts there counts as the run's, and only such a file is replaced.
    """

    def __init__(self, path: Path, settings: Input) -> None:
        self.path, self.settings = path, settings
        #: The input with which a resumed run was last going.
        self.earlier: Input | None = None
        #: That of the checkpoints of the release which last wrote the folder.
        self.version = checkpoint.VERSION
        self._manifest, self._signalled = Manifest(path), False
        self._claim: Path | None = None
        self._checkpoint = path / "checkpoint.zip"
        self._checkpointed_at = time.monotonic()
        #: The newest sound checkpoint, and what it holds.
        self._sound: Path | None = None
        self._saved: checkpoint.Summary | None = None
        self._files: dict[str, str] = {}
        self._histories: dict[str, History] = {}
        self._history_lengths: dict[str, int] = {}
        self._growing: list[BinaryIO] = []
        self._has_advanced, self._repeats_results = False, False

    @property
    def stop_requested(self) -> bool:
        """By Ctrl-C, SIGTERM or SIGHUP, on any rank. Write a checkpoint and raise Interrupted."""
        return any(world.gather(self._signalled))

    def checkpoint_is_due(self, minutes: float) -> bool:
        """Whether the last one, or else the start, is that long ago. All ranks agree."""
        return world.first(lambda: time.monotonic() > self._checkpointed_at + 60 * minutes)

    def restore(self, fields: Mapping[str, Field]) -> dict[str, Any] | None:
        """Fill the fields from the checkpoint and return its state, or None if there is none."""
        if not (self._sound and self._saved):
            return None
        with region("checkpoint"):
            checkpoint.load(self._sound, fields)
        self._history_lengths = self._saved.state["histories"]
        return dict(copy.deepcopy(self._saved.state["simulation"]))

    def begin(self) -> None:
        """Write the resolved input and copy its cards, once nothing more can be wrong with them."""
        self._files = world.first(lambda: stored_input.fingerprints(self.settings)) | self._files
        world.first(self._write_input)

    def keep(self, name: str, text: str) -> None:
        """Store the text of a card as cards/`name`, unless the run has that card already."""
        content = text.encode(errors="surrogateescape")
        world.first(lambda: self._add(self.path / stored_input.CARDS / name, content))

    def history(self, name: str, columns: Sequence[str]) -> History:
        """The table `name`.csv, as it was at the restored checkpoint."""
        length = self._history_lengths.get(name)
        self._histories[name] = History(self.path / f"{name}.csv", columns, length)
        return self._histories[name]

    def last_row(self, name: str) -> list[float] | None:
        """That of the file `name`.csv, which a killed run leaves ahead of its checkpoint."""
        return world.first(lambda: last_row(self.path / f"{name}.csv"))

    def wrote(self, path: Path) -> bool:
        """Whether a file in the folder is as this run wrote it, now or before it was resumed."""
        return world.first(lambda: self._manifest.lists(path))

    @contextmanager
    def growing_file(self, name: str, length: int) -> Iterator[BinaryIO]:
        """A long output, open on all ranks after the `length` bytes that the checkpoint knows.

        It is called `name`.unfinished until the block ends. A checkpoint forces it to disk.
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

        try:
            world.first(take_up)
            with open_shared(unfinished) as file, ExitStack() as stack:
                file.seek(length)
                self._growing.append(file)
                stack.callback(self._growing.remove, file)
                yield file
                self._flush()
            world.first(finish)
        except OSError as error:
            raise FieldwrightError(f"cannot write {unfinished}: {error.strerror}") from error

    def checkpoint(self, state: Mapping[str, Any], fields: Mapping[str, Field]) -> None:
        """Store `state`, which JSON can hold, and the fields. The checkpoint before it is kept."""
        with region("checkpoint"):
            self._flush()
            content = {
                "input": stored_input.table_of(self.settings),
                "files": self._files,
                "histories": {name: world.first(h._commit) for name, h in self._histories.items()},
                "simulation": state,
            }
            saved = checkpoint.save(self._checkpoint, content, fields)
        self._has_advanced |= not self._saved or _progress(saved) != _progress(self._saved)
        self._sound, self._saved, self._checkpointed_at = self._checkpoint, saved, time.monotonic()

    def write_results(self, results: Mapping[str, Any]) -> dict[str, Any]:
        """Write results.json and return its content. Numbers that are not finite become null."""
        content = {"format": RESULTS_FORMAT, "version": RESULTS_VERSION, **_finite(results)}
        path, text = self.path / "results.json", json.dumps(content, indent=1).encode()

        def write() -> None:
            for history in self._histories.values():
                history._set_aside()
            self._repeats_results = path.is_file() and path.read_bytes() == text
            if not self._repeats_results:
                _write(path, text)

        world.first(write)
        return content

    def _flush(self) -> None:
        for file in self._growing:
            file.flush()
            os.fsync(file.fileno())
            world.gather(None)  # Every rank's part is on disk.

    def _add(self, path: Path, content: bytes) -> None:
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            _write(path, content)

    def _write_input(self) -> None:
        path = self.path / "input.toml"
        if path.exists() and not self._manifest.lists(path):  # The user has edited it.
            path = path.with_name("input.resolved.toml")
        cards = stored_input.cards_of(self.settings)
        for key, (card, name) in cards.items():
            stored_input.check_card(key, self.path / name, card, self.path)
        _write(path, stored_input.text_of(self.settings, self.path).encode())
        for card, name in cards.values():
            if not (self.path / name).exists():
                self._add(self.path / name, card.read_bytes())

    def _before_renaming(self, new: Path, path: Path) -> None:
        """Called for every output while the run is open, just before `new` becomes `path`."""
        if not (absolute := path.absolute()).is_relative_to(self.path.absolute()):
            return
        if self._claim and not self._claim.exists():
            raise FieldwrightError(f"{self.path} has been moved, or taken over by another process")
        path = self.path / absolute.relative_to(self.path.absolute())
        if path != self._checkpoint:
            self._manifest.protect(path)
            if not (path.exists() and fingerprint(path) == fingerprint(new)):
                self._manifest.add(new, path)
        elif self._sound == path and path.exists() and fingerprint(path) != fingerprint(new):
            path.resolve().replace(self._previous_checkpoint())

    def _previous_checkpoint(self) -> Path:
        """Beside the last one, which may be a link to another disk."""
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
        """A run that was killed before its first checkpoint does the same again."""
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
        """A run of version 1 has no manifest, so whatever it could have written counts as its."""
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
        """That of an earlier part of the run gets a number. Resuming in vain replaces none."""
        path = self.path / "profile.json"
        if path.exists():
            if self._repeats_results or (self._saved and not self._has_advanced):
                return
            if self._manifest.lists(path):
                path.rename(unused(path))
            else:
                path = unused(path)
        collected.save(path)


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _verified(path: Path) -> checkpoint.Summary:
    saved = checkpoint.verify(path)
    for part in "input", "histories", "simulation":
        if not isinstance(saved.state.get(part), dict):
            raise checkpoint.Damaged(f"the checkpoint {path} is damaged: it lacks `{part}`")
    return saved


def _progress(saved: checkpoint.Summary) -> tuple[Any, ...]:
    return saved.state["simulation"], saved.state["histories"], saved.crcs


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
