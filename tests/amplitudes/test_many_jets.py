"""Processes of eight particles, and events whose helicities are sampled."""

import math

import pytest
from dense_gluons import dense_tops_and_gluons
from helpers import assert_close, assert_compatible, quick_integration, write_card
from test_events import (
    assert_pythia_showers,
    assert_tops_follow_the_amplitudes,
    read,
)
from test_matrix_elements import boosted

import fieldwright as fw
from fieldwright import commands
from fieldwright.amplitudes import EventFile, MatrixElement, cross_section
from fieldwright.amplitudes.events import sampled_helicities
from fieldwright.amplitudes.matrix_elements import one_helicity
from fieldwright.amplitudes.matrix_elements.evaluator import Evaluator
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta
from fieldwright.amplitudes.matrix_elements.program import Program

JETS = {"ptj": 20, "etaj": 5, "drjj": 0.4}


def job(process, energy, **more):
    beams = {"energies": [energy / 2] * 2} | more.pop("beams", {})
    return {"simulation": "events", "process": process, "beams": beams, "accuracy": 0.02} | more


def sigma(results):
    return results["cross_section_pb"], results["error_pb"]


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(sampled_helicities, "sampled_chunk_size", lambda *_: 8192)
    for name in "_LEAST_WAVES", "_LEAST_MOMENTA":
        monkeypatch.setattr(one_helicity, name, 16)
    with quick_integration():
        yield


@pytest.mark.parametrize("jets", [1, pytest.param(4, marks=pytest.mark.validation)])
def test_gluon_jets_against_dense_colour_ordered_amplitudes(jets):
    me2 = MatrixElement("g g > t t~" + " g" * jets, schedule="helicities")
    p = random_momenta(me2.masses, 2, 2)
    expected = [dense_tops_and_gluons(point, 173.0, 1.4915, 0.118) for point in p]
    assert me2(p) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "process",
    [
        "u u > t t~ u u u u~",
        pytest.param("g u > t t~ u g g g", marks=pytest.mark.validation),
        pytest.param("u d~ > e+ ve g g g g", marks=pytest.mark.validation),
    ],
)
def test_eight_particles_without_widths_are_lorentz_invariant(process, tmp_path):
    me2 = MatrixElement(process, write_card(tmp_path / "card.dat", widths=0))
    p = random_momenta(me2.masses, 2, 1)
    assert me2.schedules == ["helicities"]
    assert me2(boosted(p, [0.3, -0.5, 0.6])) == pytest.approx(me2(p), rel=1e-10, abs=0)


def test_each_helicity_of_eight_particles_is_that_of_the_stages(uncompiled):
    me2 = MatrixElement("u d > t t~ u d s s~")
    p, summed = random_momenta(me2.masses, 2, 1), Program(me2._process)
    stages = Evaluator(summed, me2._parameters, 1, "stages", by_helicity=True)
    stages.momenta.assign(p)
    stages.alpha_s.assign([me2._parameters["alpha_s"]])
    stages()
    assert list(summed.amplitudes) == list(me2._program.amplitudes)
    assert_close(me2.by_helicity(p)[:, me2._columns], stages.squares.to_numpy())


@pytest.mark.parametrize(
    "process",
    ["u u~ > t t~ QED=2", "u u~ > t t~ g QED=2 QCD^2==4", "w+ w- > z h", "e+ e- > z h, z > b b~"],
)
def test_one_helicity_at_a_time_gives_the_same_sum(uncompiled, process, tmp_path):
    card = write_card(tmp_path / "card.dat", alpha_s=0.3)
    usual, generic = (MatrixElement(process, card, schedule=s) for s in (None, "helicities"))
    p = random_momenta(usual.masses, 2, 3)
    assert_close(generic(p), usual(p))


def test_sampled_helicities_and_their_flows_follow_the_amplitudes(quickly, tmp_path):
    results = commands.run(job("g g > t t~", 1000, helicities="sampled", events=800), tmp_path)
    card = MatrixElement("g g > t t~", parameters={"WT": 0})
    assert_compatible(sigma(results), (13.798076 * (0.118 / 0.13) ** 2, 0))
    *_, events = read(tmp_path / "events.lhe")
    assert_tops_follow_the_amplitudes(events, card, 500, 800)


def test_sampled_helicities_are_those_of_polarised_beams(quickly, tmp_path):
    summed = job("e+ e- > mu+ mu-", 200, accuracy=0.04, beams={"polarisations": [30, -100]})
    results = commands.run(summed | {"helicities": "sampled", "events": 50}, tmp_path / "a")
    assert_compatible(sigma(results), sigma(commands.run(summed, tmp_path / "b")))
    assert (read(tmp_path / "a" / "events.lhe")[2]["spin"][:, :2] == [1, -1]).all()


def test_varied_scales_keep_the_helicities_of_an_event(quickly, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(sampled_helicities, "sampled_chunk_size", lambda *_: 2048)
    variations = {"renormalisation": [2], "factorisation": [1], "dynamic": ["nominal"], "pdfs": []}
    commands.run(
        job(
            "u u~ > t t~", 1800, beams={"pdf": str(toy)}, helicities="sampled", events=5,
            accuracy=0.2, alpha_s={"at_mz": 0.12, "loops": 1}, systematics=variations,
        ),
        tmp_path,
    )  # fmt: skip
    expected = (1 + 0.12 * 23 / (12 * math.pi) * math.log(4)) ** -2
    for event in EventFile(tmp_path / "events.lhe"):
        assert min(event.weights.values()) / event.weight == pytest.approx(expected, rel=2e-3)


def test_a_clustered_scale_is_refused_for_eight_particles(tmp_path):
    clustered = job("u d > t t~ u d s s~", 1000, cuts=JETS, scales={"renormalisation": "clustered"})
    with pytest.raises(fw.FieldwrightError, match=r"clustered scale.*dynamical_scale_choice"):
        commands.run(clustered, tmp_path)


@pytest.mark.validation
@pytest.mark.parametrize("jets", [1, 2, 3])
def test_sampling_and_summing_give_one_cross_section(shared, tmp_path, jets):
    beams = {"pdf": str(shared / "pdf" / "NNPDF23_lo_as_0130_qed")}
    summed = job("p p > t t~" + " j" * jets, 13000, cuts=JETS, beams=beams, accuracy=0.005)
    changes = {"helicities": "sampled", "phase_space": "branchings"}
    sampled = commands.run(summed | changes, tmp_path / "a")
    assert_compatible(sigma(sampled), sigma(commands.run(summed, tmp_path / "b")))


@pytest.mark.validation
def test_pythia_showers_four_jets(shared, tmp_path, capfd):
    path, process = tmp_path / "events.lhe", "g u > t t~ u g g g"
    cross_section(
        process, 13000, pdf=shared / "pdf", cuts=JETS, events=100, lhe=path, accuracy=0.05
    )
    assert_pythia_showers(path, 100, capfd)
