"""Unweighted events: what a file holds, and that they follow the matrix element."""

import gzip
import json
import math
import re
import signal
from collections import Counter

import numpy as np
import pylhe
import pytest
import toy_pdf
from helpers import assert_close, assert_compatible, error_of, json_of

import fieldwright as fw
from fieldwright import commands, runs
from fieldwright.amplitudes import MatrixElement, cross_section
from fieldwright.amplitudes.events import generator, sampler, unweighting
from fieldwright.amplitudes.matrix_elements.momenta import check_momenta

COLUMNS = ["id", "status", "color1", "color2", "e", "px", "py", "pz", "m", "spin"]
JETS = {"ptj": 30, "etaj": 2}


def read(path):
    """By pylhe: the init block, each event's header, and columns of events x particles.

    Resonances are left out, since only some events have them.
    """
    file = pylhe.LHEFile.fromfile(str(path))
    events = list(file.events)
    legs = [[p for p in event.particles if p.status != 2] for event in events]
    rows = np.array([[[getattr(p, key) for key in COLUMNS] for p in own] for own in legs])
    columns = dict(zip(COLUMNS, np.moveaxis(rows, 2, 0), strict=True))
    return file.init, [event.eventinfo for event in events], columns | {"p": rows[..., 4:8]}


def assert_colour_is_conserved(events):
    for row in zip(*(events[key] for key in ("id", "status", "color1", "color2")), strict=True):
        ends = Counter()
        for code, status, colour, anticolour in zip(*row, strict=True):
            wanted = code == 21 or 0 < code < 7, code == 21 or -7 < code < 0
            assert (colour > 500, anticolour > 500) == wanted
            assert colour != anticolour or not colour
            ends.update([(colour, status), (anticolour, -status)])
        assert all(ends[tag, 1] == ends[tag, -1] == 1 for tag, _ in ends if tag)


def test_events_of_protons(uncompiled, toy, tmp_path):
    beams = {"energies": [700, 300], "pdf": str(toy)}
    histograms = [{"observable": "rapidity", "particles": ["j"], "range": [-2, 2], "bins": 2}]
    table = {"simulation": "events", "process": "p p > z j", "beams": beams, "cuts": JETS}
    table |= {"scales": {"renormalisation": "ht/2"}, "histograms": histograms}
    results = commands.run(table | {"events": 1501, "accuracy": 0.01}, tmp_path)
    init, headers, events = read(tmp_path / "events.lhe")
    assert (init.initInfo.beamA, init.initInfo.energyB, init.initInfo.PDFsetA) == (
        2212,
        300,
        990000,
    )
    assert len(headers) == results["events"] == 1501 == len(np.unique(events["px"][:, 2]))
    assert init.procInfo[0].xSection == pytest.approx(results["cross_section_pb"])
    assert [h.weight for h in headers] == pytest.approx([results["cross_section_pb"]] * 1501)
    check_momenta(p := events["p"], [0, 0, 91.188, 0], "abzj", 2, 0)
    assert_colour_is_conserved(events)
    assert (p[:, 0, 3] > 0).all()
    assert 300 < p[:, 0, 0].max() < 700 and p[:, 1, 0].max() < 300

    pt, y = np.hypot(p[:, 3, 1], p[:, 3, 2]), np.arctanh(p[:, 3, 3] / p[:, 3, 0])
    assert 30 <= pt.min() < 30.2 and 1.98 < abs(y).max() <= 2
    assert_close([h.scale for h in headers], (pt + np.hypot(pt, 91.188)) / 2, 1e-7)
    (histogram,) = results["histograms"]
    assert sum(histogram["cross_section_pb"]) == pytest.approx(results["cross_section_pb"])
    assert (tmp_path / "histogram_0.svg").exists()
    shares = [(y > 0, histogram["cross_section_pb"][1])]
    by_gluon = sum(
        s["cross_section_pb"] for s in results["subprocesses"] if s["processes"][0][0] == "g"
    )
    for chosen, sigma in [*shares, (events["id"][:, 0] == 21, by_gluon)]:
        error = chosen.std() / math.sqrt(len(chosen))
        assert_compatible((chosen.mean(), error), (sigma / results["cross_section_pb"], 0.005))


def test_flavours_follow_their_beam_when_both_are_alike(uncompiled, toy, tmp_path):
    cross_section("p p > w+", 300, pdf=toy, events=3000, lhe=tmp_path / "w.lhe.gz", accuracy=0.01)
    assert gzip.decompress((tmp_path / "w.lhe.gz").read_bytes()).endswith(b"</LesHouchesEvents>\n")
    *_, events = read(tmp_path / "w.lhe.gz")
    x1, x2 = events["e"][:, :2].T / 150
    pairs = [(2, -1), (-1, 2), (4, -3), (-3, 4)]
    shares = np.array([toy_pdf.xf(a, x1, 91.188) * toy_pdf.xf(b, x2, 91.188) for a, b in pairs])
    for pair, probability in zip(pairs, shares / shares.sum(axis=0), strict=True):
        excess = ((events["id"][:, :2] == pair).all(axis=1) - probability)[x1 > x2]
        assert_compatible((excess.mean(), excess.std() / math.sqrt(len(excess))), (0, 0))
    assert (events["spin"][:, :2] == -np.sign(events["id"][:, :2])).all()


def assert_tops_follow_the_amplitudes(events, me2, energy, count):
    """The helicities and flows of `count` events of g g > t t~, with this energy in each beam."""
    assert_colour_is_conserved(events)
    p = events["p"]
    squares, helicities = me2.by_helicity(p), np.array(me2.helicities)
    for i, k in ((0, 1), (2, 3), (0, 2)):
        expected = squares @ (helicities[:, i] * helicities[:, k]) / squares.sum(axis=1)
        excess = (events["spin"][:, i] * events["spin"][:, k] - expected) * (
            1 + p[:, 2, 3] / energy
        )
        assert_compatible((excess.mean(), excess.std() / math.sqrt(count)), (0, 0))
    # The flow in which the top takes the first gluon's colour has the t-channel pole.
    t, u = (1 - sign * p[:, 2, 3] / energy for sign in (1, -1))
    excess = ((events["color1"][:, 2] == events["color1"][:, 0]) - u**2 / (t**2 + u**2))[t < u]
    assert_compatible((excess.mean(), excess.std() / math.sqrt(len(excess))), (0, 0))


def test_helicities_and_colour_flows_follow_the_amplitudes(uncompiled, tmp_path):
    cross_section("g g > t t~", 600, events=4000, lhe=tmp_path / "t.lhe", accuracy=0.01)
    *_, events = read(tmp_path / "t.lhe")
    assert_tops_follow_the_amplitudes(events, MatrixElement("g g > t t~"), 300, 4000)


def test_only_leading_flows_are_written(uncompiled, tmp_path):
    cross_section("u d > u d", 200, cuts=JETS, events=200, lhe=tmp_path / "q.lhe", accuracy=0.05)
    *_, events = read(tmp_path / "q.lhe")
    assert (events["color1"][:, 0] == events["color1"][:, 3]).all()


def test_negative_densities_give_negative_weights(uncompiled, tmp_path):
    negative = toy_pdf.write_set(
        tmp_path, lambda f, x, Q: toy_pdf.xf(f, x, Q) * (-9 if f == 4 else 1)
    )
    found = cross_section(
        "p p > w+", 900, pdf=negative, events=3000, lhe=tmp_path / "n.lhe", accuracy=0.01
    )
    _, headers, events = read(tmp_path / "n.lhe")
    weights = np.array([header.weight for header in headers])
    assert ((weights < 0) == (events["id"] == 4).any(axis=1)).all()
    mean = weights.mean(), weights.std() / math.sqrt(3000)
    assert_compatible(mean, (found["cross_section_pb"], found["error_pb"]))


MUONS = {
    "simulation": "events",
    "process": "e+ e- > mu+ mu-",
    "beams": {"energies": [30, 30]},
    "cuts": {"etal": 1.0},
    "events": 333,
    "accuracy": 0.01,
}


@pytest.fixture(scope="module")
def muons(tmp_path_factory):
    """The events of MUONS as NumPy makes them."""
    with fw.use("numpy"):
        commands.run(MUONS, folder := tmp_path_factory.mktemp("muons"))
    return read(folder / "events.lhe")[2]


@pytest.fixture(scope="module")
def muons_in_short_blocks(tmp_path_factory):
    """The results and the event file of a run that was never stopped."""
    with fw.use("numpy"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(unweighting, "_LONGEST_BLOCK", 64)
        results = commands.run(MUONS, folder := tmp_path_factory.mktemp("short_blocks"))
    return results, (folder / "events.lhe").read_bytes()


def test_back_ends_and_chunks_change_no_event(backend, muons, tmp_path, monkeypatch):
    monkeypatch.setattr(generator, "chunk_size", lambda *_: 1024)
    commands.run(MUONS, tmp_path)
    *_, events = read(tmp_path / "events.lhe")
    assert_close(events["p"], muons["p"], 1e-9)
    assert (events["spin"] == muons["spin"]).all()


@pytest.mark.parametrize("stage", [sampler.Sampler, unweighting.Unweighting])
def test_a_stopped_run_resumes_to_the_same_file(
    uncompiled, muons_in_short_blocks, tmp_path, monkeypatch, stage
):
    monkeypatch.setattr(unweighting, "_LONGEST_BLOCK", 64)
    whole, text = muons_in_short_blocks
    name = "survey" if stage is sampler.Sampler else "next_block"
    original, calls = getattr(stage, name), []

    def stop_at_the_third(*arguments):
        calls.append(arguments)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(stage, name, stop_at_the_third)
    with pytest.raises(runs.Interrupted):
        commands.run(MUONS, tmp_path / "parts")
    assert not (tmp_path / "parts" / "events.lhe").exists()
    with pytest.raises(fw.FieldwrightError, match=r"`events` was 333.*nothing may change"):
        commands.run(MUONS | {"events": 400}, tmp_path / "parts", resume=True)
    for _ in range(2):
        assert commands.run(MUONS, tmp_path / "parts", resume=True) == whole
    assert (tmp_path / "parts" / "events.lhe").read_bytes() == text
    assert json.loads((tmp_path / "parts" / "results.json").read_text()) == whole


def test_the_command_writes_one_event_and_overwrites_nothing(tmp_path):
    line = "amplitudes", "xsec", "e+ e- > mu+ mu-", "--sqrt-s", 50, "--lhe", tmp_path / "e.lhe"
    assert json_of(*line, "--events", 1, "--backend", "numpy")["events"] == 1
    written = (tmp_path / "e.lhe").read_bytes()
    assert "--overwrite" in error_of(*line, "--events", 2)
    assert (tmp_path / "e.lhe").read_bytes() == written
    assert len(read(tmp_path / "e.lhe")[1]) == 1


@pytest.mark.validation
@pytest.mark.parametrize("process", ["p p > t t~ j", "p p > j j", "p p > e+ ve j j"])
def test_pythia_showers_them(shared, tmp_path, process, capfd):
    path, cuts = tmp_path / "events.lhe", JETS | {"drjj": 0.4}
    cross_section(
        process, 13000, pdf=shared / "pdf", cuts=cuts, events=1000, lhe=path, accuracy=0.01
    )
    assert_pythia_showers(path, 1000, capfd)


def assert_pythia_showers(path, events, capfd):
    pythia8 = pytest.importorskip("pythia8mc", reason="Pythia 8 is not installed")
    pythia = pythia8.Pythia("", False)
    for setting in ("Beams:frameType = 4", f"Beams:LHEF = {path}", "Print:quiet = on"):
        assert pythia.readString(setting)
    assert pythia.init()
    assert sum(pythia.next() for _ in range(events)) == events
    pythia.readString("Print:quiet = off")
    pythia.stat()
    report = capfd.readouterr().out
    assert "Messages Statistics" in report
    # The shower's own retries are not about the input: MadEvent's events cause them too.
    report = report.replace("Error in Pythia::next: hadronLevel failed; try again", "")
    assert not re.search(r"Abort|ProcessLevel|ProcessContainer|Error in Pythia::", report)
    assert_colour_is_conserved(read(path)[2])
