"""A campaign stores what the building blocks give, repeats no solve, and loses nothing."""

import copy
import os
import shutil
import signal

import h5py
import numpy as np
import pytest
from helpers import CONFIGURATIONS, DATA, LATTICE_REFERENCE, assert_close

import fieldwright as fw
from fieldwright import commands, lattice, runs
from fieldwright.lattice import GaugeField, write_configuration
from fieldwright.lattice.analysis import Measurements, measurement_file
from fieldwright.lattice.simulations.spectroscopy import measuring, report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
slow = pytest.mark.validation
PLAIN = "p0_0_0/source0_sink0"
WILSON = {"action": "wilson", "mass": 1.0}
BASE = {
    "simulation": "spectroscopy",
    "configurations": {"files": ["cfg.10"]},
    "quarks": {"u": WILSON},
    "sources": {"z2": {"kind": "random"}},
    "solver": {"tolerance": 1e-8, "by_slices": False, "method": "bicgstab"},
    "mesons": {},
    "analysis": {"samples": 100},
}
TWO, THREE = ({"configurations.files": [f"cfg.{k}0" for k in range(1, n)]} for n in (3, 4))


def job(*changes):
    """The base input with dotted keys changed. None removes one."""
    tables = copy.deepcopy(BASE)
    for key, value in (item for change in changes for item in copy.deepcopy(change).items()):
        *parents, last = key.split(".")
        table = tables
        for name in parents:
            table = table.setdefault(name, {})
        table[last] = value
        if value is None:
            del table[last]
    return tables


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, uncompiled):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(report, "_plot", lambda *_: None)  # Plots are slow.
    for seed in 1, 2, 3:
        U = GaugeField(fw.Lattice((2, 2, 2, 8)), "SU(2)").randomise(seed)
        write_configuration(U, f"cfg.{seed}0")


@pytest.fixture
def solves(monkeypatch):
    """The operator of each propagator that has been solved."""
    operators = []

    def counted(D, *arguments):
        operators.append(D)
        return lattice.Propagator(D, *arguments)

    monkeypatch.setattr(measuring, "Propagator", counted)
    return operators


def assert_same(folder, other):
    ours, theirs = Measurements(folder), Measurements(other)
    assert (sorted(ours), list(ours.trajectories)) == (sorted(theirs), list(theirs.trajectories))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours)


@slow
def test_each_quark_has_its_own_action_and_gives_the_pion_of_its_peer():
    quarks = {"w": {"action": "wilson", "mass": 0.1}, "s": {"action": "hisq", "mass": 0.6}}
    quarks["c"] = quarks["s"] | {"naik_epsilon": -0.2}
    changes = {"quarks": quarks, "sources": {"o": {"position": [0, 0, 0, 0]}}, "solver": None}
    with fw.use("cpu"):
        commands.run(
            job(changes, {"configurations.files": [f"{CONFIGURATIONS}/su3_4x4x4x8.nersc"]}), "out"
        )
    pions = LATTICE_REFERENCE["files"]["su3_4x4x4x8.nersc"]["pion"]
    for name, key in ("w", (0.1, None)), ("s", (0.6, 0)), ("c", (0.6, -0.2)):
        peer = next(p for p in pions if (p.get("m0", p.get("mass")), p.get("naik_epsilon")) == key)
        found = Measurements("out")[f"mesons/{name}-{name}/o/{PLAIN}/pseudoscalar"]
        assert_close(found[0], peer["C"], 1e-10)


@pytest.mark.parametrize("kind", [pytest.param("point", marks=slow), "wall"])
def test_smearing_momenta_and_two_masses_are_those_of_the_building_blocks(kind, solves):
    write_configuration(U := GaugeField(fw.Lattice((4, 2, 2, 4)), "SU(2)").randomise(1), "wide")
    epsilon = 0.2 if kind == "point" else {"adjoint": 0.1, "fundamental": 0.2}
    smearing = {"epsilon": epsilon, "steps": [0, 2], "sink_steps": [1, 3]}
    smearing["links"] = {"alpha": 0.3, "steps": 2}
    changes = {
        "configurations.files": ["wide"],
        "quarks.s": WILSON | {"mass": 2.0},
        "sources": {"a": {"kind": kind, "position": [0, 0, 0, 1], "smearing": smearing}},
        "mesons": {"quarks": [["s", "u"], ["u", "u"]], "momenta": [[0, 0, 0], [1, 0, 0]]},
    }
    commands.run(job(changes), "out")
    assert len(solves) == 2 * (2 if kind == "point" else 4)
    u, s = lattice.Wilson(U, 1.0), lattice.Wilson(U, 2.0)
    smear = lattice.Wuppertal(u, lattice.ape_smear(U, 0.3, 2), 0.2)
    source = moving = lattice.point_source(u, (0, 0, 0, 1))
    if kind == "wall":
        source = lattice.wall_source(u, 1, gauge=lattice.fix_gauge(U, "coulomb").transformation)
        moving = lattice.momentum_source(source, (1, 0, 0))
    lines = (smear(lattice.Propagator(D, smear(b, 2)), 3) for D, b in ((s, moving), (u, source)))
    expected = lattice.Mesons(*lines, (1, 0, 0)).correlator("axial_time", "pseudoscalar")
    found = Measurements("out")["mesons/s-u/a/p1_0_0/source2_sink3/axial_pseudoscalar"]
    assert_close(found[0], expected, 1e-6)


@slow
def test_many_stochastic_walls_give_the_mean_of_many_points():
    sources = {"z2": {"kind": "random", "count": 8}, "dots": {"count": 8}}
    commands.run(job({"sources": sources}), "out")
    z2, dots = (Measurements("out")[f"mesons/u-u/{s}/{PLAIN}/pseudoscalar"][0] for s in sources)
    assert np.allclose(z2[:3], dots[:3], rtol=0.1, atol=0)


@pytest.mark.parametrize(
    ("group", "kind", "boundary"),
    [("SU(3)", "baryons", "antiperiodic"), ("Sp(4)", "chimeras", "periodic")],
)
def test_folding_leaves_the_correlators_of_free_quarks_as_they_are(
    group, kind, boundary, monkeypatch
):
    U = GaugeField(fw.Lattice((2, 2, 2, 8)), group)
    write_configuration(U, "free.1")
    g = lattice.random_transformation(U, 1)
    write_configuration(lattice.gauge_transform(U, g), "free.2")
    quark = WILSON | {"time_boundary": boundary}
    changes = {"configurations.files": ["free.*"], "configurations.group": group, "sources": None}
    changes |= {"quarks.u": quark, "mesons": None, kind: {"quarks": ["u"], "channels": "nucleon"}}
    if kind == "chimeras":
        changes["quarks.a"] = quark | {"representation": "antisymmetric"}
        changes[kind] = {"quarks": ["u", "a"], "channels": "sigma_star"}
    fitted = []
    monkeypatch.setattr(report.Spectrum, "fit_masses", lambda _, name, C, *a, **k: fitted.append(C))
    commands.run(job(changes), "out")
    path = f"{kind}/{'-'.join(changes[kind]['quarks'])}/point/{PLAIN}/{changes[kind]['channels']}"
    assert np.allclose(fitted[0].value, Measurements("out")[path][0, :5], rtol=1e-4, atol=0)


def test_open_boundaries_keep_the_sources_at_one_time_in_the_bulk():
    open_in_time = fw.Lattice((2, 2, 2, 8), boundaries=["periodic"] * 3 + ["open"])
    write_configuration(GaugeField(open_in_time, "SU(2)").randomise(1), "open.1")
    commands.run(job({"configurations.files": ["open.1"], "sources.z2.count": 3}), "out")
    pion = Measurements("out")[f"mesons/u-u/z2/{PLAIN}/pseudoscalar"][0]
    assert np.flatnonzero(pion == 0).tolist() == [5, 6]  # The slices 7 and 0, counted from 2.


def test_signs_loops_and_gauge_observables_are_stored_and_analysed():
    changes = {"quarks.u.flavours": 1, "loops": {"quarks": "u", "samples": 2, "dilution": "spin"}}
    changes |= {"flow": {"time": 0.04}}
    found = commands.run(job(THREE, changes), "out")
    stored = Measurements("out")
    assert (found["negative_signs"], stored["sign/u/sign"].tolist()) == (0, [1, 1, 1])
    assert found["spectrum"]["loops/u"]["trace"]["mean"] == pytest.approx(8 / 5, rel=0.05)
    assert "there is no t0" in found["problems"]["flow"]
    expected = [lattice.plaquette(lattice.read_configuration(f"cfg.{k}0")) for k in (1, 2, 3)]
    assert_close(stored["plaquette/plaquette"], expected)

    commands.run(job(THREE, changes, {"flow.reference": 0.2}), "out", resume=True)
    assert "flow_2/time" not in Measurements("out")
    commands.run(job(THREE, changes, {"flow.time": 0.06}), "out", resume=True)
    assert [Measurements("out")[f"{name}/time"][0, -1] for name in ("flow", "flow_2")] == [
        0.04,
        0.06,
    ]


def test_each_distance_of_the_potential_has_a_plot(monkeypatch):
    monkeypatch.setattr(report, "_plot", lambda curve, _: plotted.update({curve.name: curve.y}))
    plotted, loops = {}, {"fit_time": 1, "smearing": {"alpha": 0.5, "steps": 0}}
    for seed in 1, 2:
        U = lattice.read_configuration(f"cfg.{seed}0")
        lattice.wilson_flow(U, 1.0, 0.1)
        write_configuration(U, f"cold.{seed}")
    tables = {"simulation": "spectroscopy", "configurations": {"files": "cold.*"}}
    found = commands.run(tables | {"wilson_loops": loops, "analysis": {"samples": 100}}, "out")
    V = found["spectrum"]["wilson_loops"]["potential_1"]["mean"]
    assert plotted["wilson_loops/effective_potential_1"].value[1] == V
    assert "three or more distances" in found["problems"]["wilson_loops"]


def test_more_configurations_masses_and_channels_repeat_no_solve(solves):
    steps = [
        ({"configurations.files": ["cfg.20"]}, 1),
        (THREE, 2),
        ({"quarks.s": WILSON | {"mass": 2.0}}, 3),
        ({"mesons.channels": ["axial"], "analysis.thermalise": 10}, 0),
    ]
    for k, (_, expected) in enumerate(steps, 1):
        solves.clear()
        found = commands.run(tables := job(*(c for c, _ in steps[:k])), "out", resume=True)
        assert len(solves) == expected
    assert commands.run(tables, "whole") == found
    assert (found["configurations"], found["trajectories"]) == (2, [20, 30])
    assert_same("out", "whole")
    assert commands.analyse("out") == found


def test_files_may_move_or_go_but_not_change(solves):
    found = commands.run(job(TWO), "out")
    os.mkdir("disk")
    os.rename("cfg.10", "disk/cfg.10")
    os.remove("cfg.20")
    moved = {"configurations.files": ["disk/cfg.10", "cfg.20"]}
    assert commands.run(job(moved), "out", resume=True) == found
    assert len(solves) == 2
    with pytest.raises(fw.FieldwrightError, match=r"there is no file .*cfg\.20"):
        commands.run(job(moved, {"quarks.s": WILSON}), "out", resume=True)
    shutil.copy("cfg.30", "cfg.20")
    with pytest.raises(fw.FieldwrightError, match=r"cfg\.20 has changed"):
        commands.run(job(moved), "out", resume=True)
    with pytest.raises(fw.FieldwrightError, match=r"cfg\.30 is a copy of .*cfg\.20"):
        commands.run(job(THREE, {"configurations.files": ["cfg.20", "cfg.30"]}), "twins")


@pytest.mark.parametrize(
    "key", ["quarks.u.mass", "quarks.u.csw", "solver.tolerance", "sources.z2.count"]
)
def test_what_has_been_measured_cannot_change(key):
    commands.run(job(), "out")
    changed = {key: 2 if "count" in key else 0.01}
    with pytest.raises(fw.FieldwrightError, match=f"`{key}` was"):
        commands.run(job(changed), "out", resume=True)
    with pytest.raises(fw.FieldwrightError, match=f"`{key}` was"):
        commands.analyse("out", overrides=[f"{key}={changed[key]}"])


@pytest.mark.parametrize(
    "stop", ["signal", pytest.param("error", marks=slow), "kill while writing"]
)
def test_a_stopped_campaign_keeps_its_work_and_ends_as_if_unbroken(stop, solves, monkeypatch):
    tables = job(TWO, {"quarks.s": WILSON | {"mass": 2.0}})
    whole, solve, column = (
        commands.run(tables, "whole"),
        measuring.Propagator,
        measurement_file._column,
    )
    solves.clear()

    def stopping(*arguments):
        if len(solves) == 2 and stop == "signal":
            signal.raise_signal(signal.SIGTERM)
        if len(solves) == 3 and stop == "error":
            raise fw.FieldwrightError("no convergence")
        return solve(*arguments)

    def dying(root, name, *arguments):
        if name.startswith("mesons/s-s") and len(solves) == 4:
            raise KeyboardInterrupt
        return column(root, name, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(measuring, "Propagator", stopping)
        patch.setattr(measurement_file, "_column", dying)
        patch.setattr("fieldwright.lattice.simulations.spectroscopy.campaign._WORK_PER_SAVE", 0)
        with pytest.raises((runs.Interrupted, fw.FieldwrightError, KeyboardInterrupt)):
            commands.run(tables, "out")
    assert np.isnan(Measurements("out")[f"mesons/s-s/z2/{PLAIN}/vector"][:, 0]).tolist() == [0, 1]
    assert commands.analyse("out")["configurations"] == 1
    solves.clear()
    assert commands.run(tables, "out", resume=True) == whole
    assert len(solves) == 1
    assert_same("out", "whole")


def test_a_damaged_or_newer_file_is_named():
    commands.run(job(), "out")
    with h5py.File("out/measurements.h5", "r+") as root:
        root.attrs["version"] = 2
    with pytest.raises(fw.FieldwrightError, match="this release reads fieldwright-measurements 1"):
        commands.analyse("out")
    os.truncate("out/measurements.h5", 5000)
    with pytest.raises(fw.FieldwrightError, match="is damaged"):
        commands.analyse("out")
    with pytest.raises(fw.FieldwrightError, match="has been altered"):
        commands.run(job(), "out", resume=True)
    os.remove("out/measurements.h5")
    with pytest.raises(fw.FieldwrightError, match="is missing"):
        commands.run(job(), "out", resume=True)


def test_a_campaign_of_version_1_resumes_and_takes_another_mass(solves, tmp_path):
    (tmp_path / "configurations").symlink_to(CONFIGURATIONS)
    old = shutil.copytree(DATA / "formats" / "spectroscopy_1", tmp_path / "formats" / "old")
    name = f"mesons/u-u/z2/{PLAIN}/vector"
    stored = Measurements(old)[name]
    twin = ["quarks.d={action = 'wilson', mass = 1.0}"]
    commands.run(old / "input.toml", old, overrides=twin, resume=True)
    assert len(solves) == 1
    assert_close(Measurements(old)[name.replace("u-u", "d-d")], stored, 1e-7)


@pytest.mark.parametrize(
    ("files", "numbers"),
    [
        (["run1_8x4x4x4nc2b2.2n20", "run1_8x4x4x4nc2b2.2n100"], [20, 100]),
        (["a/cfg_5_b7.2.nersc", "b/cfg_9_b7.2.nersc"], [5, 9]),
        (["000120.nersc"], [120]),
        (["b", "a"], [1, 2]),
    ],
)
def test_trajectories_come_from_the_names(files, numbers):
    assert measurement_file.trajectories_of(files) == numbers


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mesons": None}, r"nothing uses \[quarks.u\]"),
        ({"sources.b": {}, "mesons.sources": "b"}, r"nothing uses \[sources.z2\]"),
        ({"mesons.quarks": ["u", "d"]}, r"there is no \[quarks.d\]"),
        ({"mesons.channels": "rho"}, "have no 'rho'; choose pseudoscalar"),
        ({"quarks.u.action": "hisq", "mesons.channels": "vector"}, "choose pseudoscalar$"),
        ({"quarks.u.mass": [1.0, 2.0]}, "quarks.u.mass"),
        ({"quarks.a/b": WILSON}, "quarks.a/b"),
        (
            {"quarks.d": WILSON | {"representation": "adjoint"}, "mesons.quarks": ["u", "d"]},
            "differ",
        ),
        ({"baryons.quarks": ["u"]}, "with a point or a wall"),
        ({"baryons": {"quarks": ["u"], "sources": "z2"}}, "need a point"),
        ({"baryons.quarks": ["u"], "sources.p": {}}, r"those of SU\(3\)"),
        ({"chimeras.quarks": ["u", "u"], "sources.p": {}}, "fundamental and antisymmetric"),
        ({"sources.z2.dilution": "colour"}, '"spin" in `dilution`'),
        ({"sources.z2": {"dilution": ["spin", "colour"]}}, "is for kind"),
        ({"sources.z2": {"position": [0, 0, 0, 0], "count": 2}}, "single source"),
        ({"sources.z2.position": [1, 0, 0, 0]}, "fills a slice"),
        ({"sources.z2.position": [0, 0, 0, 8]}, "time 8 is not from 0 to 7"),
        ({"sources.z2": {"kind": "wall", "count": 9}}, "only 8 different"),
        ({"sources.z2.smearing": {"epsilon": 0.1, "steps": list(range(80))}}, "5,000"),
        ({"sources.z2.smearing": {"epsilon": {"adjoint": 0.1}, "steps": 1}}, "for fundamental"),
        ({"quarks.u.csw": 1.0, "analysis.beta": 2.0}, "one-loop Z"),
        ({"configurations.files": ["cfg.10", "none"]}, "there is no file"),
    ],
)
def test_mistakes_are_refused_before_any_solve(changes, message, solves):
    with pytest.raises(fw.FieldwrightError, match=message):
        commands.run(job(changes), "out")
    assert not solves
