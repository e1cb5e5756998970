"""The keys of a PDF set, and what lies beyond its grid. The numbers are LHAPDF 6.5.5's."""

import shutil

import numpy as np
import pytest
import toy_pdf

import fieldwright as fw
from fieldwright.amplitudes.beams import running
from fieldwright.amplitudes.beams.densities import Densities
from fieldwright.amplitudes.beams.lhapdf import find_set, read_grid

#: x, Q, the flavour, x f and alpha_s of the toy set, whose grid starts at 1e-6 and spans 2 to 2e4.
BEYOND = [
    (1e-8, 30, 21, 160.0573938, 0.1499451543),
    (1e-8, 1e5, 2, 8.623788565, 0.07),
    (0.3, 1e5, 1, 0.5449554288, 0.07),
    (0.7, 1e5, 4, 8.421266236e-05, 0.07),
    (0.01, 1, 21, 2.639307618, 0.3738232515),
    (1e-9, 0.5, -1, 0.9949224138, 0.4658127445),
    (0.95, 1, 3, 2.219655011e-10, 0.3738232515),
    (0.97, 1.5, 21, -9.690785458e-10, 0.3286820869),
]
ODE = "AlphaS_Type: ode\nAlphaS_MZ: 0.13\nMZ: 91.188\nAlphaS_OrderQCD: 2\n"
SERIES = "AlphaS_Type: analytic\nAlphaS_OrderQCD: 2\nAlphaS_Lambda5: 0.2\n"


def quarks(prefix):
    masses = {"Down": 0, "Up": 0, "Strange": 0, "Charm": 2.5, "Bottom": 8, "Top": 200}
    return "".join(f"{prefix}{quark}: {mass}\n" for quark, mass in masses.items())


@fw.kernel
def look_up(x, out, points, densities, coupling):
    log_q2 = 2 * fw.log(points[1, x])
    xf, no_density = densities.at(fw.log(points[0, x]), log_q2)
    out[0, x] = xf(fw.integer(points[2, x]))
    out[1, x], no_coupling = coupling.at(log_q2)
    out[2, x], out[3, x] = fw.where(no_density, 1.0, 0.0), fw.where(no_coupling, 1.0, 0.0)


@pytest.fixture
def with_keys(toy, tmp_path):
    def values(keys, rows):
        """x f, alpha_s, and whether there is none of each. Later keys overrule earlier ones."""
        folder = shutil.copytree(toy, tmp_path / "Toy", dirs_exist_ok=True)
        (folder / "Toy.info").write_text(toy_pdf.INFO + keys)
        grid = read_grid(*find_set(str(folder)))
        points = fw.Field(fw.Lattice([len(rows)]), indices=3)
        points.assign([(x, Q, grid.flavours.index(code)) for x, Q, code, *_ in rows])
        tables = Densities.of(grid), running.Coupling.of(running.of_set(grid.metadata))
        look_up(points.lattice, out := points.like(indices=4), points, *tables)
        return out.to_numpy().T

    return values


def test_beyond_the_grid(backend, with_keys):
    xf, alpha_s, *missing = with_keys("", [*BEYOND, (0.01, 30, 21)])
    assert xf[:-1] == pytest.approx([row[3] for row in BEYOND], rel=1e-8, abs=0)
    assert alpha_s[:-1] == pytest.approx([row[4] for row in BEYOND], rel=1e-8)
    assert xf[-1] == pytest.approx(toy_pdf.xf(21, 0.01, 30), rel=1e-4)
    assert not np.any(missing)


def test_the_other_extrapolators(uncompiled, with_keys):
    rows = [(1e-8, 1, 21), (1e-6, 2, 21)]
    xf, _, missing, _ = with_keys("Extrapolator: Nearest", rows)
    assert xf == pytest.approx([toy_pdf.xf(21, 1e-6, 2)] * 2)
    assert missing.tolist() == [0, 0]
    assert with_keys("Extrapolator: error", rows)[2].tolist() == [1, 0]


@pytest.mark.parametrize(("level", "floor"), [(1, 0), (2, 1e-10)])
def test_positive_densities(uncompiled, with_keys, level, floor):
    assert with_keys(f"ForcePositive: {level}", BEYOND[-1:])[0] == [floor]


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (ODE + quarks("AlphaS_M"), [0.4218201, 0.2441868, 0.0930854]),
        (ODE + "FlavorScheme: fixed\nNumFlavors: 4", [0.4869595, 0.2657839, 0.0906082]),
        (ODE + "NumFlavors: 6\nThresholdCharm: 3", [0.3977195, 0.2415414, 0.0949696]),
        (SERIES + quarks("Threshold") + "AlphaS_Lambda4: 0.3", [0.2941849, 0.1960923, 0.0856868]),
        (SERIES + "AlphaS_Lambda3: 0.35\nNumFlavors: 6", [0.3180377, 0.1962807, 0.0856868]),
    ],
    ids=range(5),
)
def test_the_flavours_in_alpha_s(uncompiled, with_keys, keys, values):
    _, alpha_s, _, missing = with_keys(keys, [(0.1, Q, 1) for Q in (0.6, 2, 6, 1000)])
    assert alpha_s[1:] == pytest.approx(values, rel=1e-4)
    assert missing.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("Extrapolator: linear", "`Extrapolator` must be continuation or nearest or error"),
        ("Interpolator: linear", "`Interpolator` must be logcubic"),
        ("ForcePositive: 3", "`ForcePositive` must be 0 or 1 or 2"),
        ("Particle: 211", "`Particle` must be 2212"),
        ("Flavors: [22]", "none of its `Flavors`"),
        (ODE + quarks("Threshold"), "each `Threshold` must be the quark's mass"),
        (ODE + "AlphaS_OrderQCD: 2.5", "must be 0 to 4 loops"),
        ("a: &a [1]\nb: [*a, *a]", "Toy.info:10: metadata may have no aliases"),
        ("a: " + "[" * 100, "at most 16 levels"),
        ("a: " + "1" * 2**20, "at most 1,048,576 bytes"),
        ("a: b: c", "Toy.info is not YAML: .* line 9"),
    ],
    ids=range(11),
)
def test_keys_that_are_refused(uncompiled, with_keys, keys, message):
    with pytest.raises(fw.FieldwrightError, match=message):
        with_keys(keys, BEYOND)


def test_metadata_in_any_form_of_yaml(uncompiled, with_keys):
    keys = 'SetDesc: "Not\nExtrapolator: error # at all"\n'
    keys += "AlphaS_Qs:\n- 1\n- 1e5\nAlphaS_Vals:\n- 0.2\n- 0.2"
    _, alpha_s, missing, _ = with_keys(keys, BEYOND)
    assert alpha_s == pytest.approx(0.2)
    assert not missing.any()


def test_a_damaged_set_does_not_hide_another(toy, tmp_path, monkeypatch):
    (tmp_path / "Bad").mkdir()
    (tmp_path / "Bad/Bad.info").write_text("a: b: c")
    monkeypatch.setenv("LHAPDF_DATA_PATH", f"{tmp_path}:{toy.parent}")
    assert find_set("990001") == (toy / "Toy.info", 1)
    with pytest.raises(fw.FieldwrightError, match=r"no PDF set.*Bad\.info is not YAML"):
        find_set("123456")
