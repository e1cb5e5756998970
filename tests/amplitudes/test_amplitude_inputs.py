"""Processes, cards and momenta as users give them."""

import json
import re
import subprocess

import numpy as np
import pytest
from helpers import error_of, json_of, write_card

import fieldwright as fw
from fieldwright.amplitudes import MatrixElement
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta, read_momenta
from fieldwright.amplitudes.model.loading import load_model
from fieldwright.amplitudes.model.param_card import ParamCard

PROCESS = "e+ e- > mu+ mu-"
POINTS = random_momenta([0] * 4, 2, 3)


@pytest.mark.parametrize(
    ("process", "message"),
    [
        ("g g > tt t~", "no particle `tt`; did you mean `t`"),
        ("e+ e- > mu+ mu+", "violates charge, which is 0 before and 2 after"),
        ("e+ e- > mu+ e-", "has no tree diagram"),
        ("g g > a a", "has no tree diagram"),
        ("e+ e- > mu+ mu- QED=1", "no tree diagram with those coupling orders"),
        ("p p > t t~", "`p` stands for several particles"),
        ("g g > t t~ [QCD]", "NLO corrections"),
        ("g g t t~", "needs one `>`"),
        ("g g > g g g g g g", "over 7 gluons"),
        ("g g > g g g g g g g", "3 to 8 in all"),
    ],
)
def test_mistakes_in_a_process(process, message):
    with pytest.raises(fw.FieldwrightError, match=re.escape(message)):
        MatrixElement(process)


def test_a_forbidden_particle_does_not_propagate():
    s, t, u = (2 * (POINTS[:, 0] * POINTS[:, k]) @ [1, -1, -1, -1] for k in (1, 2, 3))
    expected = 2 * (4 * np.pi / 132.507) ** 2 * (t**2 + u**2) / s**2
    assert MatrixElement("E+ E- > MU+ MU- / Z")(POINTS) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("place", "change", "message"),
    [
        ((1, 2, 0), 1.0, r"point 2, particle 3 \(mu\+\): it is off shell"),
        ((2, 0, 1), np.nan, r"point 3, particle 1 \(e\+\): the momentum holds NaN"),
        ((0, 3, 0), -1e4, "point 1, particle 4 .*must be positive"),
        ((1, 3), POINTS[1, 3], "point 2: momentum is not conserved"),
    ],
)
def test_mistakes_in_momenta(place, change, message):
    points = POINTS.copy()
    points[place] += change
    with pytest.raises(fw.FieldwrightError, match=message):
        MatrixElement(PROCESS)(points)


@pytest.mark.parametrize(
    "saved",
    [
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", " # größe\r\n"),
        lambda text: re.sub(r"(\d)e([+-])", r"\1D\2", text).replace(" ", "\t"),
        lambda text: text.replace("Block mass", "Block mass Q= 91.0") + "  1.0 2 5 -5\n",
    ],
)
def test_cards_as_people_save_them(tmp_path, saved):
    card = write_card(tmp_path / "card.dat")
    card.write_bytes(saved(card.read_text()).encode())
    assert load_model(card=ParamCard(card)) == load_model()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("DECAY 6 1.491500e+00", "DECAY 6 wide", r"card.dat:\d+: DECAY 6 must be a number"),
        ("DECAY 23 2.441404e+00", "DECAY 23 Auto", "the width of `z` is `Auto`"),
        ("  23 9.118800e+01", "", "entry 23 of block MASS is missing"),
        ("Block mass", "mass", "card.dat:1: expected BLOCK or DECAY"),
        (
            "Block mass",
            "Block mass\n 6 172.5",
            "entry 6 of block MASS has different values on lines",
        ),
        ("9.118800e+01", "91,188", "must be a positive number, not '91,188'"),
        ("9.118800e+01", "10", "no real W mass"),
    ],
)
def test_mistakes_in_a_card(tmp_path, old, new, message):
    card = write_card(tmp_path / "card.dat")
    card.write_text(card.read_text().replace(old, new))
    with pytest.raises(fw.FieldwrightError, match=message):
        MatrixElement(PROCESS, card)


def test_the_command(tmp_path):
    card = write_card(tmp_path / "card.dat", widths=0)
    np.save(tmp_path / "p.npy", POINTS)
    (tmp_path / "p.json").write_text(json.dumps(POINTS.tolist()))
    arguments = "amplitudes", "eval", PROCESS, "--param-card", card, "--momenta"
    for name in ("p.npy", "p.json"):
        found = json_of(*arguments, tmp_path / name)["me2"]
        assert found == MatrixElement(PROCESS, card)(POINTS).tolist()
    for text, message in ("[[1, 2], [3]]", "not an array"), ("[[[1, 2, 3]]]", "(points, 4, 4)"):
        (tmp_path / "p.json").write_text(text)
        assert message in error_of(*arguments, tmp_path / "p.json")


def test_a_soft_particle_must_be_on_shell_too():
    points = np.concatenate([POINTS, [[[1e-5, 0, 0, 1e-6]]] * 3], axis=1)
    with pytest.raises(fw.FieldwrightError, match=r"particle 5 \(a\): it is off shell"):
        MatrixElement(f"{PROCESS} a")(points)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 10**5 + "]" * 10**5, "four numbers"),
        ("[" * 4000 + "]" * 4000, "not an array"),
        ("[" + "[]," * 10**5 + "[]]", "four numbers"),
        ("[" + "0," * 10**5 + "0]", "four numbers"),
        ('[{"E": 1}]', "only lists of numbers"),
    ],
    ids=range(5),
)
def test_json_of_another_shape(tmp_path, text, message):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(fw.FieldwrightError, match=message):
        read_momenta(tmp_path / "p.json")


@pytest.mark.parametrize("read", [read_momenta, ParamCard])
def test_an_endless_file(read):
    with pytest.raises(fw.FieldwrightError, match="/dev/zero"):
        read("/dev/zero")


def test_momenta_from_a_pipe(tmp_path, monkeypatch):
    many = np.tile(POINTS, (500, 1, 1))
    (tmp_path / "p.json").write_text(json.dumps(many.tolist()))
    with subprocess.Popen(["cat", tmp_path / "p.json"], stdout=subprocess.PIPE) as source:
        assert (read_momenta(f"/dev/fd/{source.stdout.fileno()}") == many).all()
    monkeypatch.setattr("fieldwright.amplitudes.matrix_elements.momenta.MAX_JSON_BYTES", 10**5)
    with (
        subprocess.Popen(["yes", "[1, 0, 0, 1],"], stdout=subprocess.PIPE) as source,
        pytest.raises(fw.FieldwrightError, match="at most 100,000 bytes"),
    ):
        read_momenta(f"/dev/fd/{source.stdout.fileno()}")
