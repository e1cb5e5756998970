"""|M|^2 against MadGraph's, and by identities."""

import itertools
import json
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import DATA, assert_close, write_card

import fieldwright as fw
from fieldwright.amplitudes import MatrixElement
from fieldwright.amplitudes.matrix_elements.evaluator import Evaluator, possible_schedules
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta
from fieldwright.amplitudes.matrix_elements.program import Program
from fieldwright.amplitudes.matrix_elements.wavefunctions import Legs

MADGRAPH = json.loads((DATA / "amplitude_reference.json").read_text())
REFERENCE = MADGRAPH["processes"]
METRIC = np.array([1, -1, -1, -1])


@pytest.fixture
def no_widths(tmp_path):
    return write_card(tmp_path / "no_widths.dat", widths=0)


def interpreted(process, *arguments, **options):
    """This needs no compiler, which is quicker for a few points."""
    with fw.use("numpy"):
        return MatrixElement(process, *arguments, **options)


@pytest.mark.parametrize("known", REFERENCE, ids=lambda known: known["process"])
def test_madgraphs_values(compiled, known, no_widths):
    for card, key in (None, "me2"), (no_widths, "me2_zero_width"):
        found = MatrixElement(known["process"], card)(known["momenta"])
        assert found == pytest.approx(known[key], rel=1e-10, abs=0)


@pytest.mark.parametrize("known", MADGRAPH["further"], ids=lambda known: known["process"])
def test_the_other_vertices_and_several_quark_lines(known):
    found = interpreted(known["process"])(known["momenta"])
    assert found == pytest.approx(known["me2"], rel=1e-10, abs=0)


@pytest.mark.parametrize("process", ["g g > t t~ g", "w+ w- > w+ w-", "u u~ > z z g"])
def test_a_loop_over_helicities_keeps_them_apart(process):
    staged = interpreted(process, schedule="stages")
    p = random_momenta(staged.masses, 2, 2)
    expected, total = staged.by_helicity(p), staged(p)
    for schedule in "unrolled", "turns", "helicities":
        looped = interpreted(process, schedule=schedule)
        assert_close(looped.by_helicity(p), expected)
        assert_close(looped(p), total)


def test_a_formula_keeps_the_same_amplitudes_as_the_stages():
    me2, found = interpreted("u u~ > t t~ g"), []
    for schedule in "unrolled", "stages":
        with fw.use("numpy"):
            evaluator = Evaluator(me2._program, me2._parameters, 1, schedule, details=True)
            evaluator.momenta.assign(random_momenta(me2.masses, 2, 1))
            evaluator.alpha_s.assign([0.1])
            evaluator()
        amplitudes, places, sums = (part.to_numpy() for part in evaluator.details)
        by_tile = amplitudes.reshape(amplitudes.shape[1], -1, len(me2._program.flows))
        values = by_tile[places[:, 1], places[:, 0]]
        found.append([*(values / np.linalg.norm(values)).flat, *(sums / sums.sum()).flat])
    assert_close(*found)


@pytest.mark.parametrize("mass", [173.0, 0.0])
@pytest.mark.parametrize("direction", [(0, 0, 1), (0, 0, -1), (1e-9, 0, -1), (0, 1, 0), (0, 0, 0)])
def test_the_cheaper_basis_gives_the_same_sum_in_any_direction(mass, direction):
    """With a mass of 0, the top quark keeps its two massive spinors, as in a scan."""
    me2 = interpreted("e+ e- > t t~ a", parameters={"MT": mass})
    n, photon = np.array(direction), np.array([0.6, 0.0, -0.8]) * 50
    tops = [n * 300 if n.any() or mass else -photon / 2 + [0, 9, 0]]
    tops.append(-tops[0] - photon)
    outgoing = [[np.sqrt(mass**2 + q @ q), *q] for q in tops] + [[50, *photon]]
    energy = sum(q[0] for q in outgoing) / 2
    p = [[[energy, energy, 0, 0], [energy, -energy, 0, 0], *outgoing]]
    assert me2(p) == pytest.approx(me2.by_helicity(p).sum() / 4, rel=1e-11, abs=0)


@pytest.mark.parametrize("known", REFERENCE, ids=lambda known: known["process"])
def test_madgraphs_helicities(known):
    me2 = interpreted(known["process"])
    found = dict(zip(me2.helicities, me2.by_helicity(known["momenta"][:1])[0], strict=True))
    helicities, expected = zip(*known["helicities"], strict=True)
    assert_close([found.pop(tuple(h)) for h in helicities], expected, 1e-12)
    assert not found


@pytest.mark.parametrize(
    ("schedule", "layout", "precision"),
    [
        ("unrolled", "aos", "double"),
        ("turns", "aosoa", "double"),
        ("helicities", "aos", "double"),
        ("tables", "soa", "double"),
        ("stages", "aos", "double"),
        ("stages", "aosoa", "mixed"),
    ],
)
def test_schedules_layouts_and_batches(backend, schedule, layout, precision, monkeypatch):
    process, alpha_s = "u u~ > t t~ QED=2", np.linspace(0.1, 0.2, 33)
    me2 = MatrixElement(process, schedule=schedule, layout=layout, precision=precision)
    monkeypatch.setattr(
        "fieldwright.amplitudes.matrix_elements.matrix_element.chunk_size", lambda *_: 16
    )
    p = random_momenta(me2.masses, 2, 33)
    expected = interpreted(process).by_helicity(p, alpha_s)
    tolerance = 1e-6 if precision == "mixed" else 1e-13
    assert_close(me2.by_helicity(p, alpha_s), expected, tolerance)
    for count in (0, 1, 7, 33):
        found = me2(p[:count], alpha_s[:count])
        assert found == pytest.approx(expected[:count].sum(axis=1) / 36, rel=tolerance)


@pytest.mark.parametrize(
    ("process", "on_cpu", "on_gpu"),
    [
        ("g g > t t~", "unrolled tables stages turns", "unrolled turns stages tables"),
        ("g g > t t~ g", "unrolled tables stages turns", "turns stages unrolled tables"),
        ("g g > t t~ g g", "tables stages", "stages tables"),
    ],
)
def test_the_schedule_depends_only_on_the_process_and_the_concurrency(process, on_cpu, on_gpu):
    program = interpreted(process)._program
    for concurrency, expected in (16, on_cpu), (16 * 512, on_cpu), (2**18, on_gpu):
        device = SimpleNamespace(concurrency=concurrency)
        assert possible_schedules(program, device) == expected.split()


def test_each_event_has_its_own_alpha_s(tmp_path):
    me2 = interpreted("u u > u u QED=2")
    p = random_momenta(me2.masses, 2, 2)
    card = write_card(tmp_path / "card.dat", alpha_s=0.3)
    assert_close(me2(p, [0.118, 0.3]), [me2(p)[0], interpreted("u u > u u QED=2", card)(p)[1]])
    only_qcd = interpreted("u u > u u")
    assert_close(only_qcd(p, 0.236), 4 * only_qcd(p))


def test_cupy_in_and_out(compiled):
    cupy = pytest.importorskip("cupy", reason="there is no CuPy")
    me2 = MatrixElement("g g > t t~")
    p = random_momenta(me2.masses, 2, 9)
    for method in me2, me2.by_helicity:
        assert_close(method(cupy.asarray(p)).get(), method(p), 0)


def boosted(p, velocity):
    velocity = np.array(velocity)
    gamma, along = (1 - velocity @ velocity) ** -0.5, p[..., 1:] @ velocity
    shift = gamma**2 / (1 + gamma) * along + gamma * p[..., 0]
    return np.dstack([gamma * (p[..., 0] + along), p[..., 1:] + shift[..., None] * velocity])


@pytest.mark.parametrize(
    "process",
    ["g g > t t~ g", "w+ w- > a a z", "u d~ > w+ a g", "u u~ > b b~ g QED=2", "a g > t b~ w- h"],
)
def test_lorentz_invariance_without_widths(process, no_widths):
    me2 = interpreted(process, no_widths)
    p = random_momenta(me2.masses, 2, 3)
    assert me2(boosted(p, [0.3, -0.5, 0.6])) == pytest.approx(me2(p), rel=1e-10, abs=0)


class FirstIsItsMomentum(Legs):
    """The first particle has its momentum in place of a polarisation vector."""

    def wavefunctions(self, leg, p, parameter):
        if leg == 0:
            return dict.fromkeys((-1, 1), p / p[0])
        return super().wavefunctions(leg, p, parameter)


@pytest.mark.parametrize(
    "process", ["g g > t t~ g", "a w+ > w+ z z", "g u > u d d~", "a e- > ve w-"]
)
def test_ward_identity(process, no_widths):
    me2 = interpreted(process, no_widths)
    p = random_momenta(me2.masses, 2, 3)
    physical, me2 = me2(p), interpreted(process, no_widths)
    me2._program = Program(me2._process)  # One that nothing has been derived from.
    me2._program.legs = FirstIsItsMomentum(me2._process.particles, 2)
    assert (me2(p) < 1e-24 * physical).all()


@pytest.mark.parametrize("gluons", [4, 5])
def test_parke_and_taylor(gluons):
    me2 = interpreted("g g > " + "g " * (gluons - 2))
    p = random_momenta(me2.masses, 2, 1)
    s = abs(2 * (p[0] * METRIC) @ p[0].T)
    orders = itertools.permutations(range(1, gluons))
    chains = sum(1 / np.prod(s[(0, *order), (*order, 0)]) for order in orders)
    # With all outgoing, gluons 0 and 1 are negative and the others positive.
    expected = (4 * np.pi * 0.118 * 3) ** (gluons - 2) * 8 * s[0, 1] ** 4 * chains
    assert me2.by_helicity(p)[0, me2.helicities.index((1,) * gluons)] == pytest.approx(
        expected, 1e-12
    )
    assert len(me2._program.amplitudes) == {4: 6, 5: 20}[gluons]


@pytest.mark.parametrize(
    "process", ["w+ w- > z z", "w+ w- > h h", "z z > h h", "w+ z > t b~", "z z > ta+ ta-"]
)
def test_gauge_and_higgs_couplings_cancel_at_high_energy(process, no_widths):
    me2, values = interpreted(process, no_widths), []
    for energy in (2e4, 4e4):
        sides = []
        for (a, b), direction in (me2.masses[:2], [0, 0, 1]), (me2.masses[2:], [0.8, 0, 0.6]):
            first = (energy**2 + a**2 - b**2) / (2 * energy)
            k = np.sqrt(first**2 - a**2) * np.array(direction)
            sides += [[first, *k], [energy - first, *-k]]
        values.append(me2([sides])[0])
    assert values[1] == pytest.approx(values[0], rel=1e-3)


@pytest.mark.parametrize("process", ["g g > t t~ g", "e+ e- > z mu+ mu-", "t w- > b a a"])
def test_special_directions_in_one_vector(compiled, process, no_widths):
    """Each particle in turn is rotated onto +z, -z and x, or boosted to rest."""
    me2 = MatrixElement(process, no_widths, schedule="tables")
    p, points = random_momenta(me2.masses, 2, 1), []
    for leg, mass in enumerate(me2.masses):
        n = p[0, leg, 1:] / np.linalg.norm(p[0, leg, 1:])
        for axis in np.array([[0, 0, 1], [0, 0, -1], [1, 0, 0]]):
            mirrors = (np.eye(3) - 2 * np.outer(v, v) / (v @ v) for v in (n + axis, axis))
            points.append(np.hstack([p[0, :, :1], p[0, :, 1:] @ np.dot(*mirrors)]))
            points[-1][leg, 1:] *= abs(axis)
        if mass:
            points.append(boosted(p, -p[0, leg, 1:] / p[0, leg, 0])[0])
            points[-1][leg, 1:] = 0
    assert me2(points) == pytest.approx(me2(p)[0], rel=1e-9, abs=0)


def test_a_decay():
    me2 = interpreted("h > b b~")
    v2 = 1 / (2**0.5 * 1.16639e-5)
    expected = 6 * 4.7**2 / v2 * (125**2 - 4 * 4.7**2)
    assert me2(random_momenta(me2.masses, 1, 1)) == pytest.approx(expected, rel=1e-12)
