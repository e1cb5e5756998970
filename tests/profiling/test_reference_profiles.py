"""Real files of other profilers, against the totals and rankings that come with them."""

import csv
import json
import re

import pytest

from fieldwright import commands

pytestmark = pytest.mark.filterwarnings("error")
#: From the units of top5.json to seconds and bytes.
SCALES = {"in ms": 1e-3, "in us": 1e-6, "(ns)": 1e-9, "in Mbyte": 1e6}


def test_totals_and_rankings(profiles):
    reference = json.loads((profiles / "top5.json").read_text())
    assert len(reference) >= 16
    for name, expected in reference.items():
        found = commands.import_profile(profiles / name)
        scale = next((x for unit, x in SCALES.items() if unit in expected["metric"]), 1)
        assert found["total"] == pytest.approx(scale * expected["total"], rel=1e-9), name
        by_symbol = {function["symbol"]: function for function in found["functions"]}
        assert len({function["name"] for function in found["functions"]}) == len(by_symbol)
        for ours, theirs in zip(found["functions"][:5], expected["top5"], strict=True):
            same = by_symbol[theirs["name"]]
            assert ours["cost"] == same["cost"] == pytest.approx(scale * theirs["value"], rel=1e-9)
            assert 100 * same["share"] == pytest.approx(theirs["percent"], abs=0.006)
            assert same["calls"] == theirs.get("calls", same["calls"])
            if "enclosing_function" in theirs:
                assert same["name"].split(" ")[0] == theirs["enclosing_function"]
        is_time = found["unit"] in ("seconds", "samples")
        assert any("not time" in note for note in found["notes"]) != is_time


@pytest.mark.parametrize("name", ["amss_reduced.perf-script.txt", "amss_qc0.folded.txt"])
def test_inclusive_costs(profiles, name):
    expected = json.loads((profiles / "top5.json").read_text())[name]
    found = {f["name"]: f for f in commands.import_profile(profiles / name)["functions"]}
    for function in ("compute_rhs_bssn_", "prolong3_"):
        share = expected["inclusive_samples"][function] / expected["total"]
        assert found[function]["inclusive_share"] == pytest.approx(share)


def test_grid_spends_more_on_staples_and_links_than_on_the_solver(profiles):
    shares = commands.import_profile(profiles / "grid_sp4_hmc.perf-script.txt")["categories"]
    assert next(iter(shares)) == "gauge: staples"
    samples = [173 * shares[name] for name in ("gauge: staples", "fermion: solver")]
    assert samples == pytest.approx([56, 29])


def test_the_reduced_case_of_amss_ncku_is_unlike_a_real_one(profiles):
    pair = (profiles / f"amss_{case}.perf-script.txt" for case in ("reduced", "qc0"))
    found = commands.compare_profiles(*pair)
    interpolation = next(c for c in found["categories"] if c["name"] == "interpolation")
    assert found["balance_shifted"]
    assert interpolation["a"] == pytest.approx(0.84, abs=0.015)
    assert interpolation["b"] < 0.01


def test_local_memory_is_flagged(profiles):
    findings = commands.import_profile(profiles / "lambdas_mangled.ncu-raw.csv")["findings"]
    (text,) = [found["text"] for found in findings if found["kind"] == "spills to local memory"]
    assert "ProjectOnGeneralGroup" in text
    assert "Staple" not in text


def test_the_roofline_of_openqcd(profiles):
    """An H200 has 4.8 TB/s, and the Pauli term needs 2 x 288 operations on each of 32^4 sites."""
    found = commands.import_profile(profiles / "openqcd_cuda.ncu-raw.csv")
    assert found["ceilings"][0]["bandwidth_gb_s"] == pytest.approx(4800, rel=0.01)
    pauli = next(f for f in found["functions"] if f["name"] == "mulpauli_kernel")
    assert pauli["flops"] == pytest.approx(576 * 32**4, rel=0.1)
    assert pauli["bytes"] == pytest.approx(492.5e6, rel=1e-3)
    assert 0.8 < pauli["roofline_fraction"] < 0.9


def test_exports_as_a_german_spreadsheet_saves_them(profiles, tmp_path):
    def german(cell):
        is_number = re.fullmatch(r"[\d,]+(\.\d+)?", cell)
        return cell.translate(str.maketrans(".,", ",.")) if is_number else cell

    for path in profiles.glob("*.csv"):
        rows = []
        for line in path.read_text().splitlines():
            indent = line[: len(line) - len(line.lstrip())]
            row = next(csv.reader([line.lstrip()], delimiter="\t" if "\t" in line else ",")) or [""]
            rows.append([indent + row[0], *row[1:]])
        with (tmp_path / path.name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, delimiter=";").writerows([german(c) for c in row] for row in rows)
        assert commands.import_profile(tmp_path / path.name) == commands.import_profile(path)
