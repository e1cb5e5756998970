"""What `open_run` promises any simulation, shown on one that only counts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import field_validator
from test_outputs import without_locks

import fieldwright as fw
from fieldwright import runs


class Counting(runs.Input):
    simulation: str = "counting"
    steps: int = 6
    card: str | None = None
    data: str | None = None

    may_change, cards, paths = ("steps",), ("card",), ("data",)

    @field_validator("card", "data")
    @classmethod
    def _beside_the_input(cls, path, info):
        return str((cls.folder_of(info) / path).resolve())


class Killed(BaseException):
    pass


def count(out, source=None, resume=True, killed_at=None, rounding=0, **keys):
    settings = Counting.from_dict((runs.read_input(source) if source else {}) | keys, source)
    with runs.open_run(out, settings, resume and out.exists()) as run:
        done = (run.restore({}) or {"done": 0})["done"]
        run.begin()
        history = run.history("history", ["step", "value"])
        for step in range(done + 1, settings.steps + 1):
            with fw.region(f"step {step}"):
                history.append([step, step**2 + rounding])
            if step == killed_at:
                raise Killed
            if step % 3 == 0:
                run.checkpoint({"done": step}, {})
        with fw.atomic_write(run.path / "plot.svg") as file:
            file.write(b"%d steps" % settings.steps)
        return run.write_results({"total": float(history.column("value").sum())})["total"]


def killed(out, step, **options):
    with pytest.raises(Killed):
        count(out, killed_at=step, **options)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def rows(path):
    return path.read_text().count("\n") - 1


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(
    "names",
    [
        ["input.toml"],
        ["input.toml", "history.csv"],
        ["checkpoint.zip"],
        ["manifest.txt"],
        [".a.partial"],
    ],
)
def test_a_folder_that_holds_no_run_is_left_alone(out, names):
    out.mkdir()
    for name in names:
        (out / name).write_text('simulation = "counting"  # Mine.\n')
    before = everything(out)
    with pytest.raises(fw.FieldwrightError):
        count(out)
    assert everything(out) == before


@pytest.mark.parametrize("name", ["history.csv", "plot.svg"])
def test_a_copy_of_a_runs_input_does_not_make_other_files_the_runs(tmp_path, out, name):
    count(tmp_path / "first")
    out.mkdir()
    shutil.copy(tmp_path / "first/input.toml", out)
    (out / name).write_text("mine")
    with pytest.raises(fw.FieldwrightError, match=f"{name} is in the way"):
        count(out)
    assert (out / name).read_text() == "mine"


def test_the_users_changes_to_a_runs_files_are_kept(out):
    count(out)
    notes = "# Notes\n" + (out / "input.toml").read_text().replace("steps = 6", "steps = 9")
    mine = {"input.toml": notes, "plot.svg": "annotated", "profile.json": "other"}
    for name, text in mine.items():
        (out / name).write_text(text)
    with pytest.raises(fw.FieldwrightError, match=r"plot\.svg is in the way"):
        count(out, out / "input.toml")
    assert (out / "plot.svg").rename(out / "annotated.svg").read_text() == mine.pop("plot.svg")
    assert count(out, out / "input.toml") == 285
    assert {name: (out / name).read_text() for name in mine} == mine
    assert runs.read_input(out / "input.resolved.toml")["steps"] == 9


@pytest.mark.parametrize("first", [2, 5])
def test_rows_after_the_checkpoint_stay_while_they_are_redone(out, first):
    killed(out, first)
    with (out / "history.csv").open("a") as file:
        file.write(f"{first + 1},")
    before = (out / "history.csv").read_text()
    killed(out, first - 1)
    assert (out / "history.csv").read_text() == before
    assert count(out) == 91
    assert (rows(out / "history.csv"), list(out.glob("*.old"))) == (6, [])


def test_rows_that_come_out_differently_are_kept_in_a_copy(out):
    killed(out, 5)
    before = (out / "history.csv").read_text()
    assert count(out, rounding=0.5) == 92.5
    assert (out / "history.csv.1.old").read_text() == before


def test_a_lost_checkpoint_gives_way_to_the_one_before(out):
    count(out)
    count(out)  # Resuming in vain must not push it out.
    (out / "checkpoint.zip").unlink()
    assert count(out, steps=9) == 285


def test_every_part_of_a_run_keeps_its_profile(out):
    def steps(name):
        root = json.loads((out / name).read_text())["root"]
        return [part["name"] for part in root["regions"] if part["name"].startswith("step")]

    count(out, steps=3)
    before = everything(out)
    count(out, steps=3)
    assert everything(out) == before
    count(out)
    assert steps("profile.1.json") + steps("profile.json") == [f"step {n}" for n in range(1, 7)]


@pytest.mark.parametrize("name", ["project", os.fsdecode(b"r\xe9sultats")])
def test_a_run_keeps_its_cards_and_moves_with_or_without_its_project(tmp_path, name):
    (project := tmp_path / name).mkdir()
    (project / "in.toml").write_text('card = "card.dat"\ndata = "links.bin"')
    for file in "card.dat", "links.bin", "other.bin":
        (project / file).write_text(file)
    count(project / "out", project / "in.toml")

    def files(source):
        settings = Counting.from_dict(runs.read_input(source), source)
        return settings.card, settings.data

    alone = shutil.copytree(project / "out", tmp_path / "far/away")
    assert files(alone / "input.toml") == (f"{alone}/cards/card.dat", f"{project}/links.bin")
    assert count(alone, alone / "input.toml", steps=9) == 285

    moved = project.rename(tmp_path / f"{name} moved")
    out = moved / "out"
    assert files(out / "input.toml") == (f"{out}/cards/card.dat", f"{moved}/links.bin")
    assert count(out, moved / "in.toml", steps=9) == 285
    with pytest.raises(fw.FieldwrightError, match="`data` was"):
        count(out, moved / "in.toml", steps=9, data="other.bin")
    (moved / "card.dat").write_text("edited")
    with pytest.raises(fw.FieldwrightError, match="`card` has changed"):
        count(out, moved / "in.toml", steps=9)
    assert count(out, out / "input.toml", steps=12) == 650
    assert (out / "cards/card.dat").read_text() == "card.dat"


def test_a_growing_file_goes_on_from_its_checkpoint(out):
    def grow(stop=None):
        with runs.open_run(out, Counting(), out.exists()) as run:
            length = (run.restore({}) or {"length": 0})["length"]
            run.begin()
            with run.growing_file("digits", length) as file:
                for digit in range(length, 8):
                    file.write(b"%d" % digit)
                    if digit == stop:
                        raise Killed
                    if digit % 3 == 0:
                        run.checkpoint({"length": file.tell()}, {})

    with pytest.raises(Killed):
        grow(stop=5)
    (out / "digits").write_text("mine")
    with pytest.raises(fw.FieldwrightError, match="digits is in the way"):
        grow()
    (out / "digits").unlink()
    for _ in range(2):
        grow()
        assert [path.read_text() for path in out.glob("digits*")] == ["01234567"]


HOLDER = """
import sys
from fieldwright import runs
with runs.open_run(sys.argv[1], runs.Input(simulation="counting")) as run:
    run.begin()
    print("open", flush=True)
    sys.stdin.read()
"""


def test_one_process_at_a_time_even_where_there_are_no_locks(tmp_path, out, monkeypatch):
    without_locks(monkeypatch)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, out], **pipes) as holder:
        assert holder.stdout.readline() == b"open\n"
        with pytest.raises(fw.FieldwrightError, match="another process is running"):
            count(out)
        assert count(shutil.copytree(out, tmp_path / "copy")) == 91
        holder.kill()
    assert count(out) == 91
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize("nohup", [False, True])
def test_a_hang_up_asks_for_a_checkpoint_unless_it_is_ignored(out, nohup):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else signal.SIG_DFL)
    try:
        with runs.open_run(out, Counting()) as run:
            signal.raise_signal(signal.SIGHUP)
            assert run.stop_requested != nohup
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("renames", range(9))
def test_a_kill_just_before_any_file_gets_its_name(tmp_path, out, monkeypatch, renames):
    (card := tmp_path / "card.dat").write_text("card")
    replace, left = Path.replace, iter(range(renames))

    def replace_or_die(path, target):
        if next(left, None) is None:
            raise Killed
        return replace(path, target)

    with monkeypatch.context() as patch, contextlib.suppress(Killed):
        patch.setattr(Path, "replace", replace_or_die)
        count(out, card=str(card))
    assert count(out, card=str(card)) == 91
    assert (out / "profile.json").exists()
