"""MadGraph's scripts, and scans."""

import csv
import json
import re
import tomllib
from pathlib import Path

import pytest
from helpers import quick_integration, write_card

import fieldwright as fw
from fieldwright import commands
from fieldwright.amplitudes import cross_section, width
from fieldwright.amplitudes.model.loading import load_model
from fieldwright.amplitudes.processes.notation import Labels, parse_requests
from fieldwright.amplitudes.scripts.arithmetic import read_list
from fieldwright.amplitudes.scripts.default_card import default_card
from fieldwright.amplitudes.scripts.script import Script
from fieldwright.launch.variants import Variants

#: The lines are of the kinds that MadGraph writes to Cards/proc_card_mg5.dat.
PROC_CARD = """#*  Command File for MadGraph5_aMC@NLO  *
set group_subprocesses Auto
set ignore_six_quark_processes False
set complex_mass_scheme False
set gauge unitary
set max_npoint_for_channel 0
set default_unset_couplings 99
set zerowidth_tchannel True
import model sm
define p = g u c d s u~ c~ d~ s~
define l+ = e+ mu+
define l- = e- mu-
import model sm-no_b_mass
define l = l+ l-
generate p p > z z, z > l\\
+ l- @0
define l = ta+ ta-
add process p p > l l
output madevent zz -nojpeg
"""
TOY_MODEL = Path(__file__).parents[1] / "data" / "toy_model"
HIGGS = "generate e+ e- > z h\noutput zh\nlaunch zh\n"


@pytest.fixture(autouse=True)
def few_trials():
    with quick_integration():
        yield


@pytest.fixture
def script(tmp_path):
    def write(text):
        (path := tmp_path / "script.dat").write_text(text)
        return path

    return write


def test_a_process_card(script):
    (launch,) = Script(script(PROC_CARD)).launches
    assert (launch.model, launch.processes) == (
        "sm-no_b_mass",
        ("p p > z z, z > l+ l- @0", "p p > l l"),
    )
    assert launch.define["p"].split()[-2:] == ["b", "b~"]
    assert launch.define["l"] == "ta+ ta-"


def test_a_label_keeps_the_meaning_that_it_had(script):
    text = "define x = z\ngenerate e+ e- > x h; define x = a\nadd process e+ e- > x x\n"
    (launch,) = Script(script(text)).launches
    assert launch.processes == ("e+ e- > x h", "e+ e- > x_2 x_2")
    assert launch.define == {"x": "z", "x_2": "a"}


def test_a_launch_with_cards_and_settings(script, tmp_path):
    write_card(tmp_path / "param.dat")
    lines = (
        "shower=Pythia8\ndone\nset mh 300\nparam.dat\nset mass h 2*60\nset ilc 250\nset nevents=12"
    )
    path, out = (
        script(f"! touch {tmp_path}/ran\n{HIGGS}{lines}\nset iseed 5\n0\n"),
        tmp_path / "out",
    )
    with pytest.warns(UserWarning, match="is not run") as notes:
        results = commands.launch(path, out, settings=["wz=auto"], accuracy=0.02)
    assert len(notes) == 2
    assert not (tmp_path / "ran").exists()
    values = {"MH": 120.0, "WZ": "auto"}
    same = cross_section("e+ e- > z h", 250, parameters=values, accuracy=0.02, seed=5)
    assert results["cross_section_pb"] == pytest.approx(same["cross_section_pb"], rel=0.02)
    assert tomllib.loads((out / "input.toml").read_text())["parameters"] == values
    assert (out / "events.lhe").read_text().count("<event>") == 12
    assert (out / "cards/proc_card.dat").read_text() == path.read_text()


def test_later_launches_keep_the_cards_but_not_the_seed(script, tmp_path):
    text = f"{HIGGS}set nevents 0\nset iseed 5\nset ebeam 125\nlaunch -n again\n"
    results = commands.launch(script(text), tmp_path / "out", accuracy=0.02)
    assert [row["run"] for row in results["table"]] == ["run_01", "again"]
    first, second = results["cross_section_pb"]
    assert first != second
    assert first == pytest.approx(second, rel=0.02)


def test_a_scan_gives_a_table_and_compiles_nothing_anew(script, tmp_path, monkeypatch):
    def launch(name, lines, resume=False):
        path = script(f"generate e+ e- > z h, h > b b~\nlaunch\nset nevents 5\n{lines}")
        return commands.launch(path, tmp_path / name, accuracy=0.05, seed=1, resume=resume)

    launch("first", "set mh 125")
    monkeypatch.setattr(Variants, "_compile", None)
    lines = "set mh scan1:[100 + 50*k for k in range(2)] + [990]\nset ymb scan1:[2, 4, 1]"
    with pytest.warns(UserWarning, match="run_03 is refused"):
        results = launch("scan", lines)
    rows = list(csv.DictReader((tmp_path / "scan/table.csv").read_text().splitlines()))
    assert [(row["MH"], row["ymb"]) for row in rows] == [
        ("100.0", "2.0"),
        ("150.0", "4.0"),
        ("990.0", "1.0"),
    ]
    light, heavy, beyond = results["cross_section_pb"]
    assert 5 < heavy / light < 6.5  # The width to b quarks goes as ymb^2 MH.
    assert beyond is None
    assert "beams have 1000" in rows[2]["refused"]
    assert json.loads((tmp_path / "scan/results.json").read_text()) == results
    with pytest.raises(fw.FieldwrightError, match="not an empty folder"):
        launch("scan", lines)
    with pytest.warns(UserWarning, match="run_03 is refused"):
        assert launch("scan", lines, resume=True) == results


def test_a_scan_in_an_input_and_in_its_card(tmp_path):
    card = write_card(tmp_path / "card.dat")
    card.write_text(re.sub(r"(?m)^(\s*25\s+)\S+", r"\1scan:[100, 150]", card.read_text()))
    job = {"simulation": "events", "process": "e+ e- > z h", "param_card": str(card)}
    job |= {"beams": {"energies": [125.0, 125.0]}, "accuracy": 0.05}
    table = commands.run(job | {"parameters": {"WZ": "scan:[2, 3]"}}, tmp_path / "out")["table"]
    assert [(row["mass 25"], row["WZ"]) for row in table] == [
        (100, 2),
        (100, 3),
        (150, 2),
        (150, 3),
    ]
    assert table[0]["cross_section_pb"] > 2 * table[2]["cross_section_pb"]


def test_a_script_of_a_decay_gives_its_width(script, tmp_path):
    results = commands.launch(script("generate t > b w+\nlaunch\nset mt 180"), tmp_path / "out")
    assert results["width_gev"] == width("t > b w+", parameters={"MT": 180})["width_gev"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("generate p p > t t~ [QCD]", "dat:1: the process 'p p > t t~ [QCD]': NLO"),
        ("set complex_mass_scheme True", "dat:1: `complex_mass_scheme` is supported only as false"),
        ("generate p p > z\nadd process p p > z j", "jet matching"),
        (f"{HIGGS}set ickkw 1", "dat:4: `ickkw` is not supported"),
        (f"{HIGGS}set ptj twenty", "dat:4: `ptj` must be a number"),
        (f"{HIGGS}set mtop 170", "dat:4: 'mtop' is not an input"),
        (f"{HIGGS}madspin=ON", "dat:4: MadSpin is not run"),
        (f"{HIGGS}4", "dat:4: the answer 4 depends on"),
        (f"{HIGGS}missing_card.dat", "dat:4: 'missing_card.dat' is neither"),
        (f"{HIGGS}set mh scan1:[1, 2]\nset mt scan1:[3]", "`scan1` differ in length"),
        ("generate e+ e- > z h\nset mh 120", "dat:2: the option `mh` is not supported"),
        ("launch elsewhere", "dat:1: `elsewhere` is no `output`"),
        ("import model sm", "has no `generate`"),
    ],
)
def test_mistakes_in_a_script(script, tmp_path, text, message):
    with pytest.raises(fw.FieldwrightError, match=re.escape(message)):
        commands.launch(script(text), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "text",
    ["[open('x')]", "[().__class__]", "range(10**9)", "[9**9**9]", "[]", "[1", "[" * 500, "[1/0]"],
)
def test_a_scan_is_only_arithmetic(text):
    with pytest.raises(ValueError, match="cannot read"):
        read_list(text)


@pytest.mark.parametrize(
    ("model", "process", "scale", "strategy"),
    [
        ("sm", "p p > h j j QCD=0", None, "2"),
        ("sm", "p p > h j j $ z QCD=0", None, None),
        ("sm", "p p > e+ e- QCD=0", None, None),
        ("sm", "p p > t t~", None, None),
        (TOY_MODEL, "g g > o", "3", None),
        (TOY_MODEL, "g g > s0", None, None),
    ],
)
def test_the_default_scale_depends_on_the_process(model, process, scale, strategy):
    card = default_card(parse_requests([process], Labels(load_model(model)[0])))
    assert (card.get("dynamical_scale_choice"), card.get("sde_strategy")) == (scale, strategy)


def test_a_model_is_found_in_the_madgraph_on_the_path(tmp_path, monkeypatch):
    (program := tmp_path / "bin" / "mg5_aMC").parent.mkdir()
    program.touch(0o755)
    (tmp_path / "models").symlink_to(TOY_MODEL.parent)
    monkeypatch.setenv("PATH", str(program.parent))
    assert "s0" in load_model("toy_model")[0].by_name


def test_a_process_whose_couplings_are_zero(toy):
    with pytest.raises(fw.FieldwrightError, match=r"a coupling that is 0 .* such as `.* C1 "):
        cross_section("g g > o", 13000, pdf=toy, model=TOY_MODEL, parameters={"c": 0})
