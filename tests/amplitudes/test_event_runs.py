"""Seeds, and the files of a run of events: none is lost, and none is taken for another."""

import json
import os
import re
import shutil
import signal
import threading
import tomllib
from xml.etree import ElementTree

import pytest
import tomli_w
from helpers import DATA, write_card

import fieldwright as fw
from fieldwright import commands, runs
from fieldwright.amplitudes import cross_section
from fieldwright.amplitudes.events import simulation, unweighting

CARD = "0 = lpp1\n0 = lpp2\n30 = ebeam1\n30 = ebeam2\n40 = nevents # <a & b>\n"
MUONS = "e+ e- > mu+ mu-"


@pytest.fixture(autouse=True)
def short_blocks(monkeypatch):
    monkeypatch.setattr(unweighting, "_LONGEST_BLOCK", 16)


def job_in(folder, card=CARD, **table):
    folder.mkdir(exist_ok=True)
    (folder / "card.dat").write_text(card)
    job = {"simulation": "events", "process": MUONS, "run_card": "card.dat", "accuracy": 0.05}
    (folder / "in.toml").write_text(tomli_w.dumps(job | table))
    return folder / "in.toml"


def events_in(path):
    return re.findall("<event>.*?</event>", path.read_text(), re.DOTALL)


def header_of(path):
    return {part.tag: part.text for part in ElementTree.parse(path).find("header")}


def stop_at_the_second_block(monkeypatch):
    original = unweighting.Unweighting.next_block

    def next_block(self):
        if self.state["blocks"] == 1:
            monkeypatch.setattr(unweighting.Unweighting, "next_block", original)
            signal.raise_signal(signal.SIGTERM)
        return original(self)

    monkeypatch.setattr(unweighting.Unweighting, "next_block", next_block)


@pytest.mark.parametrize("line", ["0 = iseed", ""])
def test_a_card_without_a_seed_gets_a_new_one_that_is_recorded(tmp_path, line):
    def job(name, line):
        (card := tmp_path / "card.dat").write_text(CARD + line)
        seed = cross_section(MUONS, run_card=card, lhe=tmp_path / name, accuracy=0.05)["seed"]
        assert tomllib.loads(header_of(tmp_path / name)["fieldwright"])["seed"] == seed
        return seed, events_in(tmp_path / name)

    (seed, first), (_, second) = job("a.lhe", line), job("b.lhe", line)
    assert len({*first, *second}) == 80
    assert job("c.lhe", f"{seed} = iseed") == (seed, first)
    assert job("d.lhe", f"{2**62 + 1} = iseed")[0] == 2**62 + 1


def test_a_resumed_run_keeps_the_seed_that_it_drew(tmp_path, monkeypatch):
    job, out = job_in(tmp_path), tmp_path / "out"
    stop_at_the_second_block(monkeypatch)
    with pytest.raises(runs.Interrupted):
        commands.run(job, out)
    seed = runs.read_input(out / "input.toml")["seed"]
    with pytest.raises(fw.FieldwrightError, match="`seed` was"):
        commands.run(job, out, overrides=["seed=1"], resume=True)
    resumed = commands.run(job, out, resume=True)
    assert resumed["seed"] == seed
    assert commands.run(out / "input.toml", tmp_path / "again") == resumed
    assert events_in(tmp_path / "again/events.lhe") == events_in(out / "events.lhe")


def test_a_run_of_version_1_resumes_from_its_run_card(tmp_path):
    """Then `iseed = 0` was the seed 0, and the card's other scales were dropped."""
    old = shutil.copytree(DATA / "events_from_a_card_1", tmp_path / "old")
    begun = (old / "out/events.lhe.unfinished").read_text()
    assert commands.run(old / "in.toml", old / "out", resume=True)["seed"] == 0
    assert (old / "out/events.lhe").read_text().startswith(begun)
    assert len(set(events_in(old / "out/events.lhe"))) == 20
    assert commands.run(old / "out/input.toml", old / "out", resume=True)["events"] == 20


def test_events_of_version_1_for_another_cross_section_are_not_continued(tmp_path, monkeypatch):
    old = shutil.copytree(DATA / "events_from_a_card_1", tmp_path / "old")
    monkeypatch.setattr(simulation.Experiment, "_polarise_beams", lambda self: 1.1)
    with pytest.raises(fw.FieldwrightError, match=r"its events are for .* start a new run"):
        commands.run(old / "in.toml", old / "out", resume=True)
    assert len(events_in(old / "out/events.lhe.unfinished")) == 16


def test_a_run_holds_its_cards_and_moves_with_its_set(toy, tmp_path, monkeypatch):
    card = "True = fixed_fac_scale\n40 = nevents # <a & b>\n7 = iseed\n"
    table = {"process": "u d~ > w+", "param_card": "mine.dat", "beams": {"pdf": "sets/Toy"}}
    job = job_in(tmp_path / "a", card, **table)
    shutil.copytree(toy, tmp_path / "a/sets/Toy")
    parameters = write_card(tmp_path / "a/mine.dat", widths=2).read_text()
    whole = commands.run(job, tmp_path / "whole")
    stop_at_the_second_block(monkeypatch)
    with pytest.raises(runs.Interrupted):
        commands.run(job, tmp_path / "a/out")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / "mine.dat").unlink()
    (moved / "card.dat").unlink()
    out = moved / "out"
    assert commands.run(out / "input.toml", out, resume=True) == whole
    assert (out / "events.lhe").read_bytes() == (tmp_path / "whole/events.lhe").read_bytes()
    copies = {path.stem: path.read_text() for path in (out / "cards").iterdir()}
    assert copies == {"param_card": parameters, "run_card": card}
    header = header_of(out / "events.lhe")
    assert all(header[name] == f"\n{text}" for name, text in copies.items())
    assert tomllib.loads(header["fieldwright"])["beams"]["pdf"] == whole["pdf"] == "Toy"


def test_a_foreign_event_file_is_neither_trusted_nor_touched(tmp_path, monkeypatch):
    job, out = job_in(tmp_path), tmp_path / "out"
    stop_at_the_second_block(monkeypatch)
    with pytest.raises(runs.Interrupted):
        commands.run(job, out)
    (out / "events.lhe").write_text("mine")
    with pytest.raises(fw.FieldwrightError, match=r"events\.lhe is in the way"):
        commands.run(job, out, resume=True)
    assert (out / "events.lhe").rename(tmp_path / "mine").read_text() == "mine"
    assert not (out / "results.json").exists()
    assert commands.run(job, out, resume=True)["events"] == len(events_in(out / "events.lhe")) == 40


@pytest.mark.parametrize("loss", ["events.lhe", "checkpoint.zip"])
def test_a_finished_run_makes_up_for_a_lost_file(tmp_path, monkeypatch, loss):
    monkeypatch.setattr(simulation, "_CHECKPOINT_MINUTES", 0)
    results = commands.run(job := job_in(tmp_path), out := tmp_path / "out")
    written = (out / "events.lhe").read_bytes()
    (out / loss).unlink()
    assert commands.run(job, out, resume=True) == results
    assert (out / "events.lhe").read_bytes() == written
    assert json.loads((out / "results.json").read_text()) == results


def muons_into(path, **options):
    return cross_section(MUONS, 60, events=20, lhe=path, accuracy=0.05, **options)


def test_two_jobs_cannot_both_write_one_file(tmp_path, monkeypatch):
    """The second starts while the first integrates."""
    original = simulation._integrate

    def integrate(integration):
        monkeypatch.setattr(simulation, "_integrate", original)
        with pytest.raises(fw.FieldwrightError, match="another job"):
            muons_into(tmp_path / "e.lhe", seed=2)
        return original(integration)

    monkeypatch.setattr(simulation, "_integrate", integrate)
    muons_into(tmp_path / "e.lhe", seed=1)
    assert os.listdir(tmp_path) == ["e.lhe"]
    assert tomllib.loads(header_of(tmp_path / "e.lhe")["fieldwright"])["seed"] == 1


def test_events_go_through_a_link_and_a_pipe(tmp_path):
    (link := tmp_path / "link.lhe").symlink_to("target.lhe")
    muons_into(link)
    os.mkfifo(pipe := tmp_path / "pipe.lhe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    muons_into(pipe)
    reader.join(60)
    assert link.is_symlink() and pipe.is_fifo()
    assert received == [(tmp_path / "target.lhe").read_bytes()]
    assert len(events_in(link)) == 20
