"""MPI jobs give what one process gives, and end when one rank fails."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, CONFIGURATIONS, DATA, assert_close, command, json_of

from fieldwright.amplitudes import EventFile
from fieldwright.geometry.split import best_grid
from fieldwright.runs.crc import SharedCrc

slow = pytest.mark.validation
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
ONE_AXIS = ["2x1x1x1", "1x2x1x1", "1x1x2x1", "1x1x1x2"]
TWO_AXES = ["1x1x2x2", "2x2x1x1"]


def job(ranks, *arguments, env=None):
    if not MPIEXEC:
        pytest.skip("there is no mpiexec")
    line = [MPIEXEC, "-n", str(ranks), *map(str, arguments)]
    environment = os.environ | (env or {})
    return subprocess.run(line, capture_output=True, text=True, env=environment, timeout=1800)


def check(name, grid, backend, *arguments):
    ranks = np.prod(list(map(int, grid.split("x"))))
    script = Path(__file__).with_name("on_ranks.py")
    done = job(
        ranks, sys.executable, script, name, grid, *arguments, env={"FIELDWRIGHT_BACKEND": backend}
    )
    assert (done.returncode, done.stdout.count("passed")) == (0, ranks), done.stderr


@pytest.mark.parametrize("grid", ["2x1x1x1", "1x2x1x2", pytest.param("2x2x2x2", marks=slow)])
def test_stencils(backend, grid):
    check("stencils", grid, backend.name)


def test_arrays_and_fourier_transforms():
    check("arrays", "1x1x1x2", "numpy")


def test_a_batch_is_one_message_and_is_sent_once(compiled):
    check("messages", "1x1x2x1", compiled.name)


@pytest.mark.parametrize(
    "grid",
    [pytest.param(g, marks=[slow] * (g != "1x1x1x2")) for g in (*ONE_AXIS, *TWO_AXES, "1x1x1x4")],
)
def test_measurements_correlators_solves_and_a_dynamical_trajectory(compiled, grid):
    check("physics", grid, compiled.name)


@pytest.mark.parametrize("grid", ["1x1x1x2", pytest.param("1x2x2x2", marks=slow)])
def test_open_boundaries_and_parallelograms(grid):
    check("gauge_actions", grid, "numpy")


@pytest.mark.parametrize(
    ("grid", "name"), [("1x1x2x1", "numpy"), pytest.param("1x1x2x2", "cpu", marks=slow)]
)
def test_gauge_fixing_and_observables(grid, name):
    check("gauge_observables", grid, name)


@pytest.mark.parametrize(
    ("grid", "name"), [("1x1x2x1", "numpy"), pytest.param("1x1x2x2", "cpu", marks=slow)]
)
def test_smearing_and_contractions(grid, name):
    check("hadrons", grid, name)


def test_eigenmodes_and_their_files(compiled, tmp_path):
    check("eigenmodes", "2x1x1x1", compiled.name, tmp_path)


def test_blockings(backend):
    check("blockings", "2x2", backend.name)


@slow
def test_multigrid_gives_the_correlator_of_cg(compiled):
    check("multigrid", "1x1x2x2", compiled.name)


@slow
def test_multigrid_gives_the_trajectory_of_cg(compiled):
    check("multigrid_trajectory", "1x1x1x2", compiled.name)


def test_configuration_files(compiled, tmp_path):
    check("files", "2x1x1x2", compiled.name, tmp_path)
    for path in tmp_path.glob("split.*"):  # As one process reads them.
        assert json_of("lattice", "measure", path)["shape"] == [4, 6, 4, 8]


HMC = "lattice hmc --group SU(2) --shape 4x4x4x8 --beta 2.2 --thermalise 2 --json".split()


def stored_links(folder):
    with np.load(folder / "checkpoint.zip") as archive:
        assert zipfile.ZipFile(folder / "checkpoint.zip").testzip() is None
        return archive["links"]


@pytest.mark.parametrize(("before", "after"), [(1, 4), (4, 1)])
def test_a_checkpoint_resumes_on_another_number_of_ranks(tmp_path, before, after):
    expected = json.loads(command(*HMC, "--trajectories", 4, "--out", tmp_path / "whole").stdout)
    for ranks, more in (before, [1]), (after, [4, "--resume"]):
        done = job(ranks, *COMMAND, *HMC, "--out", tmp_path / "parts", "--trajectories", *more)
        assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert_close(found["plaquette"]["mean"], expected["plaquette"]["mean"], 1e-12)
    assert_close(found["dh"]["mean"], expected["dh"]["mean"], 1e-7)
    assert_close(stored_links(tmp_path / "parts"), stored_links(tmp_path / "whole"), 1e-12)
    assert ("Imbalance" in done.stderr) == (after > 1)


@pytest.mark.parametrize("ranks", [3, pytest.param(2, marks=slow), pytest.param(4, marks=slow)])
def test_a_seed_gives_the_same_events_on_any_number_of_ranks(tmp_path, toy, ranks):
    (tmp_path / "card.dat").write_text(
        "30 = ptj\n500 = nevents\nTrue = use_syst\n--mur=2 --muf=1 --dyn=-1 = systematics_arguments"
    )
    line = "amplitudes", "xsec", "u p > z j", "--sqrt-s", 900, "--pdf", toy, "--accuracy", 0.01
    line += "--run-card", tmp_path / "card.dat", "--lhe"
    done = job(ranks, *COMMAND, *line, tmp_path / "many.lhe", "--json")
    assert done.returncode == 0, done.stderr
    # The card has no seed, so the ranks have drawn one together.
    expected = json_of(*line, tmp_path / "one.lhe", "--seed", json.loads(done.stdout)["seed"])
    assert_close(json.loads(done.stdout)["cross_section_pb"], expected["cross_section_pb"], 1e-10)
    assert_close(json.loads(done.stdout)["scale_band_pb"], expected["scale_band_pb"], 1e-10)
    texts = ((tmp_path / name).read_text() for name in ("one.lhe", "many.lhe"))
    one, many = (re.sub("<[^>]+>", "", text.split("</init>")[1]).split() for text in texts)
    assert len(one) == 500 * (6 + 4 * 13 + 3)
    assert np.allclose(np.array(many, float), np.array(one, float), rtol=1e-8, atol=1e-8)


def test_two_ranks_write_the_same_hdf5_file(tmp_path):
    line = "amplitudes", "xsec", "e+ e- > mu+ mu-", "--sqrt-s", 50, "--accuracy", 0.05
    line += "--backend", "numpy", "--events", 9, "--lhe"
    done = job(2, *COMMAND, *line, tmp_path / "two.h5")
    assert done.returncode == 0, done.stderr
    json_of(*line, tmp_path / "one.h5")
    one, two = ([e.momenta for e in EventFile(tmp_path / name)] for name in ("one.h5", "two.h5"))
    assert len(two) == 9
    assert_close(np.array(two), np.array(one), 1e-8)


def test_a_scan_of_a_script_gives_the_same_table_on_two_ranks(tmp_path):
    (script := tmp_path / "top.dat").write_text(
        "generate t > b e+ ve\nlaunch\nset mt scan:[170, 180]"
    )
    line = "amplitudes", "launch", script, "--accuracy", 0.1, "--backend", "numpy", "--out"
    done = job(2, *COMMAND, *line, tmp_path / "two", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == json_of(*line, tmp_path / "one")
    assert len((tmp_path / "two/table.csv").read_text().splitlines()) == 3


def test_four_ranks_divide_the_memory_of_a_mesh():
    check("mesh", "1x1x4", "numpy")


@pytest.mark.parametrize("ranks", [2, pytest.param(3, marks=slow)])
def test_black_holes_move_between_numbers_of_ranks(compiled, tmp_path, ranks):
    """The boxes move, merge, and pass through a checkpoint of the job."""
    line = "run", DATA / "small_binary.toml", "--backend", compiled.name, "--out"
    json_of(*line, tmp_path / "one")
    for more in ("--set", "end_time=1"), ("--resume", "--set", "end_time=5.5"):
        done = job(ranks, *COMMAND, *line, tmp_path / "many", *more)
        assert done.returncode == 0, done.stderr
    json_of(*line, tmp_path / "many", "--resume")
    for name in ("track", "psi4", "adm", "constraints", "horizons"):
        one, many = (tmp_path / folder / f"{name}.csv" for folder in ("one", "many"))
        assert_close(*(np.loadtxt(path, delimiter=",", skiprows=1) for path in (many, one)))


def test_pieces_of_a_crc():
    data, crc = np.random.default_rng(0).bytes(1000), SharedCrc()
    crc.add(100, data[100:333])
    crc.add(700, data[700:701])
    holed = bytes(100) + data[100:333] + bytes(367) + data[700:701] + bytes(299)
    assert crc.total(1000) == zlib.crc32(holed)


@pytest.mark.parametrize(
    ("shape", "count", "grid"),
    [
        ((16, 16, 16, 16), 2, (1, 1, 1, 2)),
        ((4, 4, 8, 8), 4, (1, 1, 2, 2)),
        ((8, 8, 12, 8), 3, (1, 1, 3, 1)),
        ((1001,), 7, (7,)),
        ((2, 2), 8, None),
    ],
)
def test_automatic_grids(shape, count, grid):
    assert best_grid(shape, count) == grid


@pytest.mark.parametrize(
    ("ranks", "options", "message"),
    [
        (2, "--action hisq --ranks 2x1x1x1", "blocks 2 thick; --ranks 1x1x1x2 would work"),
        (4, "--action hisq", "no split over 4 ranks does, but --ranks 1x1x1x2 would work"),
        (2, "--action wilson --ranks 1x1x2x2", "is not for 2 ranks; --ranks 1x1x1x2 would work"),
        (2, "--action wilson --group Sp(4)", "3x3 matrices"),
    ],
)
def test_an_error_on_all_ranks_is_told_once(ranks, options, message):
    file = next(CONFIGURATIONS.glob("su3*4x4x4x8*.nersc"))
    done = job(ranks, *COMMAND, "lattice", "pion", file, "--mass", 0.5, *options.split())
    assert done.returncode == 1
    assert done.stderr.count("error: ") == 1
    assert message in done.stderr


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("raise ValueError('only here')", "only here"),
        ("raise SystemExit('only here')", "only here"),
        ("raise SystemExit", "rank 1 ended before the others"),
        ("fw.comm.process.end_job('error: only here', 1)", "only here (on rank 1)"),
    ],
)
def test_an_error_on_one_rank_ends_the_job(failure, message):
    script = f"import fieldwright as fw\nif fw.world.rank == 1:\n  {failure}\nfw.world.gather(0)"
    done = job(3, sys.executable, "-c", script)
    assert done.returncode != 0
    assert message in done.stderr


SHARING = """
import fieldwright as fw

@fw.kernel(tune=True)
def smooth(x, out, f):
    out[x] = sum(f[x + mu] for mu in x.directions)

f = fw.Field(fw.Lattice((32, 32, 32, 48)))
bound = smooth.bind(f.lattice, f.like(), f)
bound()
print(hash(bound._binding.compiled.code.schedule))
"""


def test_one_rank_compiles_and_tunes(tmp_path):
    compiler, log = tmp_path / "cc", tmp_path / "compiled"
    compiler.write_text(f'#!/bin/sh\ncase "$*" in *" -o "*) echo >> "{log}";; esac\nexec cc "$@"\n')
    compiler.chmod(0o755)
    variables = {"CC": str(compiler), "FIELDWRIGHT_CACHE": str(tmp_path / "cache")}
    done = job(2, sys.executable, "-c", SHARING, env=variables | {"FIELDWRIGHT_TUNE": "1"})
    assert done.returncode == 0, done.stderr
    assert len(list((tmp_path / "cache").glob("smooth-*.schedule"))) == 1
    assert len(set(done.stdout.split())) == 1
    assert len(log.read_text()) == len(list((tmp_path / "cache").glob("*.so")))


@pytest.mark.parametrize(
    ("event", "status", "message", "checkpoint"),
    [
        ("if rank: os.kill(os.getpid(), signal.SIGTERM)", 130, "stopped at trajectory 2 of", True),
        ("raise fw.FieldwrightError('all')", 1, "all; the checkpoint holds trajectory 1", True),
        ("if rank: raise fw.FieldwrightError('one')", 1, "error: one (on rank 1)", False),
    ],
)
def test_trouble_in_the_second_trajectory(tmp_path, event, status, message, checkpoint):
    script = f"""
import os, signal, sys, fieldwright as fw, fieldwright.cli
from fieldwright.lattice import HMC
refresh, calls, rank = HMC.refresh_momenta, iter(range(9)), fw.world.rank
def troubled(hmc):
    if next(calls):
        {event}
    refresh(hmc)
HMC.refresh_momenta = troubled
sys.argv[1:] = {[*HMC, "--trajectories", "5", "--out", str(tmp_path)]}
fieldwright.cli.main()
"""
    done = job(2, sys.executable, "-c", script)
    assert (done.returncode, done.stderr.count(message)) == (status, 1)
    assert not checkpoint or stored_links(tmp_path).shape == (512, 4, 2, 2)


def test_a_meson_input_runs_unchanged(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "su3_mesons.toml"
    files = f"configurations.files=['{CONFIGURATIONS / 'su3_6x4x4x8.openqcd'}']"
    arguments = "run", example, "--set", files, "--json", "--out"
    expected = json.loads(command(*arguments, tmp_path / "one").stdout)["mesons"]
    found = json.loads(job(2, *COMMAND, *arguments, tmp_path / "two").stdout)["mesons"]
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(ours["correlator"], theirs["correlator"], 1e-9)


@pytest.mark.parametrize(
    "name", ["phi_four", "wave_equation", pytest.param("creutz_ratios", marks=slow)]
)
def test_scripts_with_their_own_physics_run_unchanged(name):
    script = Path(__file__).parents[2] / "examples" / f"{name}.py"
    one, two = (job(ranks, sys.executable, script) for ranks in (1, 2))
    assert two.returncode == 0, two.stderr
    assert one.stdout.partition("\n\n")[0] == two.stdout.partition("\n\n")[0] != ""
