"""LHEH5 files hold the events of the Les Houches file, for us and for other readers."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pylhe
import pytest
from helpers import quick_integration

import fieldwright as fw
from fieldwright.amplitudes import (
    EventFile,
    cross_section,
    generate_batch,
    merge_events,
    reweight_events,
)

SAMPLE = Path(__file__).parents[1] / "data" / "formats" / "lheh5_2" / "events.hdf5"
CARD = "30 = ptj\nTrue = use_syst\n--mur=2 --muf=1 --dyn=-1 = systematics_arguments\n"
CARD += "True = fixed_ren_scale\n50 = scale\nTrue = fixed_fac_scale\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, toy):
    """It has the same events in both formats: two processes, with resonances and weights."""
    path = tmp_path_factory.mktemp("lheh5")
    (card := path / "card.dat").write_text(CARD)
    processes = ["u p > z j @7", "u u~ > e+ e- @3"]
    with quick_integration():
        cross_section(
            processes, 900, run_card=card, pdf=toy, cuts={"mmll": 60}, accuracy=0.1, seed=1,
            events=60, lhe=path / "events.lhe", grids=path / "grids.json",
        )  # fmt: skip
        generate_batch(path / "grids.json", 60, path / "events.hdf5", seed=1)
    return path


def assert_same_events(first, second):
    first, second = EventFile(first), EventFile(second)
    assert (first.beams, first.energies) == (second.beams, second.energies)
    assert (first.processes, first.weight_names) == (second.processes, second.weight_names)
    for a, b in zip(first, second, strict=True):
        assert a.weights == pytest.approx(b.weights, rel=1e-7)
        for x, y in zip(a[:-1], b[:-1], strict=True):
            assert np.allclose(x, y, rtol=1e-8, atol=1e-7)


def test_both_formats_hold_the_same_events(folder):
    assert_same_events(folder / "events.lhe", folder / "events.hdf5")
    file = EventFile(folder / "events.hdf5")
    assert {(e.process, len(e.codes), len(e.weights)) for e in file} >= {(7, 4, 3), (3, 5, 3)}
    assert file.card("slha") == EventFile(folder / "events.lhe").card("slha")


def test_other_readers_find_what_they_need(folder):
    paths = (folder / name for name in ("events.lhe", "events.hdf5"))
    for a, b in zip(*(pylhe.LHEFile.fromfile(str(path)).events for path in paths), strict=True):
        assert [(p.id, p.mother1, p.color1) for p in a.particles] == [
            (p.id, p.mother1, p.color1) for p in b.particles
        ]
        assert b.particles[-1].px == pytest.approx(a.particles[-1].px)
        assert (b.scales["rscale"], b.weights) == (50, pytest.approx(a.weights))
    with h5py.File(folder / "events.hdf5") as root:  # As Pythia's LHEH5v2.h reads it.
        events, processes = root["events"], root["procInfo"][:]
        assert list(next(iter(events.attrs.values())))[9:] == ["NOMINAL", "1", "2", "3"]
        assert (events[:, 1] <= processes[events[:, 0].astype(int) - 1, 1]).all()
        assert len(root["particles"]) == len(events) * processes[:, 1].max()


def test_merging_converts_and_reweighting_reads(folder, tmp_path, uncompiled):
    merge_events([folder / "events.lhe"], tmp_path / "converted.h5")
    merge_events([folder / "events.hdf5"], tmp_path / "converted.lhe")
    for name in "converted.h5", "converted.lhe":
        assert_same_events(folder / "events.lhe", tmp_path / name)
    for name in "events.lhe", "events.hdf5":
        reweight_events(folder / name, tmp_path / name, [{"WZ": 2.0}])
    assert_same_events(tmp_path / "events.lhe", tmp_path / "events.hdf5")


def test_weights_are_divided_by_the_trials(tmp_path):
    """Sherpa and Pepper count the trials of each event, and may write events of weight zero."""
    with h5py.File(path := shutil.copy(SAMPLE, tmp_path), "r+") as root:
        del root["xml"]
        root["events"][:, 3], root["events"][:, 9] = [1, 2, 3, 4], [5, 0, 5, 20]
    assert np.mean([event.weight for event in EventFile(path)]) == pytest.approx(3)


def test_the_sample_opens():
    file = EventFile(SAMPLE)
    assert [event.codes.tolist() for event in file] == [[-11, 11, 23, -13, 13]] * 4
    assert file.cross_section_pb == pytest.approx(2099, rel=0.1)


def replaced(name, value):
    def change(root):
        del root[name]
        if value is not None:
            root[name] = value

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replaced("version", [3, 0, 0]), "only version 2"),
        (replaced("procInfo", None), "no table `procInfo`"),
        (replaced("particles", h5py.ExternalLink(SAMPLE, "particles")), "no table `particles`"),
        (replaced("particles", np.ones((7, 13))), "lacks some of its 5 particles"),
        (replaced("events", np.ones((4, 3))), "needs 10 columns"),
        (replaced("events", np.full((4, 10), 1e9)), "event 0 has no valid range"),
        (lambda root: root.create_dataset("ctevents", (4, 9), "f8"), "counterterms"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, change, message):
    with h5py.File(path := shutil.copy(SAMPLE, tmp_path), "r+") as root:
        change(root)
    with pytest.raises(fw.FieldwrightError, match=message):
        list(EventFile(path))


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    (path := tmp_path / "short.h5").write_bytes(SAMPLE.read_bytes()[:3000])
    with pytest.raises(fw.FieldwrightError, match="cannot read"):
        list(EventFile(path))
