"""Meson correlators: the peers' pions, the other channels and sources, and runs over many files."""

import numpy as np
import pytest
from helpers import (
    CONFIGURATIONS,
    LATTICE_REFERENCE,
    assert_close,
    error_of,
    json_of,
    reference_file,
)

import fieldwright as fw
from fieldwright import commands
from fieldwright.lattice import (
    CG,
    GAMMA,
    GAMMA5,
    HISQ,
    BySlices,
    DomainWall,
    EvenOdd,
    GaugeField,
    MixedPrecision,
    Staggered,
    Wilson,
    meson_correlators,
    point_source,
    propagator,
    random_source,
    read_configuration,
    wall_source,
    write_configuration,
)
from fieldwright.lattice.measurements.effective_mass import alternating_mass, effective_mass

FILE = CONFIGURATIONS / "su3_4x4x4x8.nersc"
SOLVER = EvenOdd(CG(1e-13))
PIONS = [
    pytest.param(name, pion, id=f"{name}-{pion['action']}-{k}")
    for name, file in LATTICE_REFERENCE["files"].items()
    for k, pion in enumerate(file.get("pion", []))
]


@pytest.mark.parametrize(("name", "pion"), PIONS)
def test_pions_of_the_peers(compiled, name, pion):
    fermions = {
        "action": pion["action"].removeprefix("naive_").split("_")[0],
        "mass": pion.get("mass", pion.get("m0")),
        "time_boundary": pion["time_bc"],
        **{key: pion[key] for key in ("csw", "naik_epsilon") if key in pion},
        **({"exponential": True} if "exp" in pion["action"] else {}),
    }
    found = commands.pion(reference_file(name), fermions)
    assert np.abs(np.divide(found["correlator"], pion["C"]) - 1).max() < 1e-10
    assert found["true_residual"] <= 1e-12


def test_the_pion_command():
    expected = LATTICE_REFERENCE["files"][FILE.name]["pion"][10]
    arguments = "lattice", "pion", FILE, "--action", "hisq", "--mass", 0.6
    assert_close(json_of(*arguments, "--naik-epsilon", -0.2)["correlator"], expected["C"], 1e-10)
    assert "`csw` is for the action wilson" in error_of(*arguments, "--csw", 1)


def test_a_heavy_quark_is_accurate_on_distant_slices(compiled):
    """The hopping expansion sums short paths first, so it has no cancellations to lose digits."""
    U = GaugeField(fw.Lattice((4, 4, 4, 32)), "SU(3)")
    U.assign(np.tile(read_configuration(FILE).to_numpy(), (1, 1, 1, 4, 1, 1, 1)))
    D = Wilson(U, 4.0)
    b = point_source(D)
    term, total, Dterm = b.to_numpy() / 8, 0, b.like()
    for _ in range(110):
        D.hop(Dterm, b.assign(term))
        total, term = total + term, -Dterm.to_numpy() / 8
    exact = (abs(total) ** 2).sum(axis=(0, 1, 2, 3, 5, 6))
    assert exact[16] < 1e-27 * exact[0]
    for krylov in CG(1e-12), MixedPrecision(CG(1e-12)):
        ours = meson_correlators(D, BySlices(EvenOdd(krylov))).channels["pseudoscalar"]
        assert np.abs(ours / exact - 1).max() < 1e-10


def test_channels_from_the_whole_propagator(compiled):
    D, position = Wilson(read_configuration(FILE), 0.1), (1, 2, 0, 3)
    S = propagator(D, SOLVER, point_source(D, position)).field.to_numpy()
    S = np.roll(S.reshape(4, 3, 64, 8, 4, 3), -3, axis=3)
    g, g5 = np.array([np.asarray(gamma) for gamma in GAMMA]), np.asarray(GAMMA5)
    channels = {
        "pseudoscalar": [g5],
        "scalar": [np.eye(4)],
        "vector": g[:3],
        "axial": g5 @ g[:3],
        "axial_time": [g5 @ g[3]],
        "tensor": g[[0, 1, 2]] @ g[[1, 2, 0]],
        "tensor_time": g[:3] @ g[3],
    }
    found = meson_correlators(D, SOLVER, list(channels), position=position).channels
    for name, gammas in channels.items():
        traces = [
            -np.einsum("ab,icxtbd,ij,jcxtad->t", g5 @ G, S, g[3] @ G.conj().T @ g[3] @ g5, S.conj())
            for G in gammas
        ]
        assert_close(found[name], np.mean(traces, axis=0).real, 1e-12)
    # Reflection positivity: this fixes the sign of each channel.
    assert all(found[name][2] > 0 for name in ("pseudoscalar", "vector", "tensor_time"))


def test_staggered_channels_move_with_the_source(compiled):
    U = read_configuration(FILE)
    moved = U.copy().assign(np.roll(U.to_numpy(), (1, 0, 3, 5), (0, 1, 2, 3)))
    channels = ["pseudoscalar", "scalar", "vector", "axial"]
    here = meson_correlators(HISQ(U, 0.1), SOLVER, channels).channels
    there = meson_correlators(HISQ(moved, 0.1), SOLVER, channels, position=(1, 0, 3, 5)).channels
    for name in channels:
        assert_close(there[name], here[name], 1e-11)
    assert len({round(here[name][1], 6) for name in channels}) == 4


def test_sources(compiled):
    D = Wilson(read_configuration(FILE), 0.1)
    wall = wall_source(D, time=5).to_numpy()
    assert_close(wall[:, 1, 2, 3, 5].reshape(12, 12), np.eye(12), 0)
    assert wall.sum() == 12 * 64
    noise = random_source(D, fw.Random(1), time=2).to_numpy()
    assert_close(abs(noise[1, :, :, :, 2, 1]), np.ones((4, 4, 4, 3)))
    assert np.count_nonzero(noise) == 4 * 64 * 3
    assert abs(noise[1].sum()) < 4 * np.sqrt(64 * 3)


def test_random_sources_average_to_point_sources():
    D = Staggered(GaugeField(fw.Lattice((4, 4, 4, 8)), "SU(3)"), 0.3, boundary="periodic")
    point = meson_correlators(D, SOLVER).channels["pseudoscalar"]
    noisy = meson_correlators(D, SOLVER, source="random", random=fw.Random(1), samples=40)
    assert np.abs(noisy.channels["pseudoscalar"] / (64 * point) - 1).max() < 0.12


def test_domain_wall_forms_tend_to_one_propagator(compiled):
    """With b - c = 1, Möbius and Shamir approximate the sign of the same kernel."""
    U = GaugeField(fw.Lattice((4, 4, 4, 8)), "SU(2)")  # On unit links all colours are alike.
    shamir, moebius = (
        meson_correlators(DomainWall(U, 0.2, extent=n, m5=1.0, b=1 + c, c=c), EvenOdd(CG(1e-8)))
        for n, c in [(24, 0.0), (12, 0.5)]
    )
    pions = (3 / 2 * found.channels["pseudoscalar"] for found in (shamir, moebius))
    assert_close(*map(np.log, pions), 1e-4)


def test_effective_mass_of_a_known_correlator():
    times, masses = np.arange(16), np.random.default_rng(0).normal(0.5, 1e-3, (400, 1))
    mass, error = effective_mass(np.cosh(masses * (times - 8)), step=1)
    assert np.isnan(mass[0])
    assert_close(mass[1:], np.full(15, masses.mean()), 1e-4)
    assert_close(error[1:], np.full(15, 1e-3 / 20), 0.2)


def test_the_mass_of_an_alternating_state_beneath_a_lighter_one():
    rng, t = np.random.default_rng(0), np.arange(16)
    light, heavy = rng.normal(0.4, 1e-3, (400, 1)), rng.normal(0.9, 1e-3, (400, 1))
    samples = 50 * np.cosh(light * (t - 8)) - (-1.0) ** t * np.cosh(heavy * (t - 8))
    mass, error = alternating_mass(samples)
    assert np.isnan(mass[[0, 1, 2, 14, 15]]).all()
    assert_close(mass[3:14], np.full(11, heavy.mean()), 1e-4)
    assert_close(error[3:14], np.full(11, 1e-3 / 20), 0.2)


def test_the_staggered_parity_partners_are_the_heavier_alternating_states(tmp_path):
    """Free quarks need momentum for a P wave. The lowest has E = asinh(sqrt(m^2 + sin^2 p))."""
    write_configuration(GaugeField(fw.Lattice((4, 4, 4, 64)), "SU(2)"), tmp_path / "free")
    job = {
        "simulation": "mesons",
        "configurations": {"files": [str(tmp_path / "free")]},
        "fermions": {"action": "staggered", "mass": 0.8},
        "measure": {"channels": ["pseudoscalar", "vector", "scalar", "axial"]},
    }
    masses = [m["effective_mass"] for m in commands.run(job, tmp_path / "out")["mesons"]]
    at_rest, moving = 2 * np.arcsinh(np.sqrt([0.64, 0.64 + 1]))
    # An excited S wave has that energy too, and adds the opposite to even and to odd times.
    means = [(mass[14] + mass[15]) / 2 for mass in masses]
    assert means == pytest.approx([at_rest, at_rest, moving, moving], rel=2e-3)


@pytest.mark.parametrize("options", [{"samples": 4}, {"random": "stream", "source": "wall"}])
def test_only_a_random_source_takes_samples_or_a_stream(options):
    with pytest.raises(fw.FieldwrightError, match='are for source="random"'):
        meson_correlators(Staggered(read_configuration(FILE), 0.3), SOLVER, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_resumes_with_more_files(tmp_path):
    for seed, format in enumerate(["nersc", "ildg", "openqcd"]):
        U = GaugeField(fw.Lattice((4, 4, 4, 8)), "SU(3)").randomise(seed)
        write_configuration(U, tmp_path / f"lat.{10**seed * (3 - seed)}", format)
    (tmp_path / "in.toml").write_text(
        'simulation = "mesons"\nconfigurations.files = ["lat.*"]\nsource.kind = "random"\n'
        'fermions = {action = "wilson", mass = [0.1, 0.5]}\n'
        'measure.channels = ["pseudoscalar", "vector"]\n'
    )
    whole = commands.run(tmp_path / "in.toml", tmp_path / "whole")
    assert (whole["configurations"], len(whole["mesons"])) == (3, 4)
    assert "<svg" in (tmp_path / "whole" / "effective_mass_1.svg").read_text()

    def run(files, **options):
        overrides = [f"configurations.files={files}"]
        return commands.run(
            tmp_path / "in.toml", tmp_path / "parts", overrides=overrides, **options
        )

    run(["lat.3"])
    with pytest.raises(fw.FieldwrightError, match="must start with the 1 files"):
        run(["lat.20"], resume=True)
    assert run(["lat.*"], resume=True) == whole
    tables = [(tmp_path / name / "correlators.csv").read_text() for name in ("whole", "parts")]
    assert tables[0] == tables[1]
