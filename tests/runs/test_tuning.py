"""`fieldwright tune`. Where a test needs a winner, it makes up the times."""

import itertools
import json
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest
from helpers import DATA, noisy_field

import fieldwright as fw
from fieldwright import commands, runs
from fieldwright.backends.cpu.runtime import CpuBackend
from fieldwright.commands.simulations import _SIMULATIONS, read_simulation
from fieldwright.geometry.schedule import Schedule
from fieldwright.runs import rehearsal, tuner, tunings
from fieldwright.tuning.choices import active
from fieldwright.tuning.contest import Contest

EXAMPLES = Path(__file__).parents[2] / "examples"


@fw.kernel
def relax(x, out, f):
    out[x] = sum(f[x + mu] for mu in x.directions) / 4


@fw.kernel
def total(x, f):
    return f[x]


class Toy(runs.Input):
    steps: int = 100

    def reduced(self, length):
        return self.model_copy(update={"steps": 2}), {"steps": self.steps / 2}


def simulate(settings, out, resume=False):
    with runs.open_run(out, settings) as run:
        lattice = fw.Lattice([8, 8, 8, 8])
        f, way = noisy_field(lattice)[0], fw.choice("way", ["plain", "same", "other"])
        with fw.record() as step:
            relax(lattice, out := f.like(), f)
            relax(lattice, f, out)
        with fw.region("steps"):
            for _ in range(settings.steps):
                step()
        simulate.schedule = relax.bind(lattice, out, f)._binding.compiled.code.schedule
        return run.write_results({"total": total(lattice, f) + 1e-9 * (way == "other")})


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(tunings, "cache_folder", lambda: tmp_path)
    monkeypatch.setitem(_SIMULATIONS, "toy", lambda: (Toy, simulate))
    monkeypatch.setattr(CpuBackend, "narrower", None)
    monkeypatch.setattr(tuner, "_MOST_TURNS", 1)
    return {"simulation": "toy"}


def make_up_times(monkeypatch, whole_run):
    """Every rival of a kernel wins. `whole_run` gives the time of a run from its choices."""

    def rehearse(simulate, settings, choices):
        run = rehearsal.rehearse(simulate, settings, choices)
        tallies = [t for r in run.profile._root.descendants() for t in r.kernels.values()]
        for tally in tallies:
            tally.seconds = whole_run(choices) * tally.calls
        return run

    monkeypatch.setattr(tuner, "rehearse", rehearse)
    monkeypatch.setattr(Contest, "_seconds", lambda s, own, _: 1 + (own is s._best_launch))


def test_what_is_faster_and_the_same_is_kept_and_followed(toy, tmp_path, monkeypatch, capsys):
    def seconds(choices):
        guided = any(s.guided for own in choices.schedules.values() for _, s in own)
        way = {None: 10, "same": 8, "other": 1}[choices.options.get("way")]
        return way - bool(choices.schedules) - 2 * guided

    commands.run(toy, tmp_path / "before")
    make_up_times(monkeypatch, seconds)
    found = commands.tune(toy, out=tmp_path / "tuned")
    verdicts = {option["option"]: option["verdict"] for option in found["options"]}
    assert verdicts["same"] == "faster"
    assert verdicts["other"] == "faster, but changes some bits"
    assert verdicts["soa"] == "no faster"
    # The guided build is credited only with its own kernel, which has four of five calls.
    assert (found["saved"], found["saved_by_guided_builds"]) == pytest.approx((0.5, 0.16))
    assert [kernel["name"] for kernel in found["kernels"]] == ["relax"]
    # The sum is a fifth of the reduced run, and next to nothing of the whole.
    assert found["likeness"]["overlap"] == pytest.approx(4 / 5 + 1 / 201)
    assert not found["likeness"]["is_representative"]
    assert commands.compare_profiles(*(tmp_path / "tuned").glob("*.json"))["ratio"] in (0.5, 2)

    commands.run(toy, tmp_path / "after")
    assert "following the choices" in capsys.readouterr().err
    assert simulate.schedule.guided
    assert simulate.schedule.tile
    results = [(tmp_path / name / "results.json").read_text() for name in ("before", "after")]
    assert results[0] == results[1]
    assert not active().schedules

    for name, notice in ("source_digest", "other code"), ("_hardware", "other hardware"):
        with monkeypatch.context() as changed, pytest.warns(UserWarning, match=notice):
            changed.setattr(tunings, name, lambda: "changed")
            commands.run(toy, tmp_path / name)
        assert simulate.schedule == Schedule()


def test_nothing_is_kept_if_the_whole_run_gains_nothing(toy, tmp_path, monkeypatch):
    make_up_times(monkeypatch, lambda choices: 1 + bool(choices.schedules))
    found = commands.tune(toy)
    assert (found["kept"], found["saved"], found["before"]) == (False, 0, found["after"])
    commands.run(toy, tmp_path / "after")
    assert simulate.schedule == Schedule()


def test_a_rival_that_writes_other_bits_never_wins(toy, monkeypatch):
    run_once, runs_so_far = Contest._run_once, itertools.count()

    def spoil(contest):
        contest._copies[0][-1:] = next(runs_so_far)

    make_up_times(monkeypatch, lambda choices: 1)
    monkeypatch.setattr(
        Contest, "_run_once", lambda self, launch: run_once(self, launch) or spoil(self)
    )
    (kernel,) = commands.tune(toy)["kernels"]
    assert kernel["trials"] > 2
    assert (kernel["changes"], kernel["guided"]) == ({}, None)


def test_a_kernel_that_the_reduced_run_misses_is_named(toy):
    found = commands.tune(toy, minutes=1e-9, against=DATA / "formats" / "gauge_1")
    assert "gauge_kick" in found["likeness"]["missed"]
    assert {option["verdict"] for option in found["options"]} == {"not tried, for lack of time"}
    assert "time ran out" in found["notes"][0]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_guided_build_is_other_code_with_the_same_result(compiler, tmp_path, monkeypatch):
    for tool in {"gcc": ["gcc"], "clang": ["clang", "llvm-profdata"]}[compiler]:
        if not shutil.which(tool):
            pytest.skip(f"there is no {tool}")
    counting = [compiler, "-fprofile-generate", "-x", "c", "-", "-o", tmp_path / "program"]
    if subprocess.run(counting, input=b"int main(void) {}", capture_output=True).returncode:
        pytest.skip(f"{compiler} lacks its library for profiles, which is a package of its own")
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path))
    lattice = fw.Lattice([8, 8, 8, 8])
    f = noisy_field(lattice, backend=CpuBackend(1))[0]
    contest = Contest(relax._binding(lattice, f.like(), f))
    contest.try_guidance()
    assert contest.outcome.guided
    assert len({path.read_bytes() for path in tmp_path.glob("relax-*.so")}) == 2


@pytest.mark.parametrize("options", [{"vector width": "half"}, {"layout": "aosoa64"}])
def test_options_of_the_whole_run_agree_to_rounding(options, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        expected = commands.run(DATA / "formats/gauge_1/input.toml", tmp_path / "plain")
        simulation, settings = read_simulation(DATA / "formats/gauge_1/input.toml", ())
        with tunings.following(tunings.Choices(options)):
            found = simulation(settings, tmp_path / "chosen")
    assert found["plaquette"]["mean"] == pytest.approx(expected["plaquette"]["mean"], rel=1e-10)


@pytest.mark.parametrize(
    ("name", "repeats"),
    [
        ("sp4_hmc", {"trajectory": 500, "molecular dynamics": 3000}),
        ("qc0", {"evolution": 240, "horizons": 12.5}),
        ("top_pair_jet", {"unweighting": 10, "integration": 100}),
    ],
)
def test_reduced_inputs_are_valid_and_keep_their_kind(name, repeats):
    _, settings = read_simulation(EXAMPLES / f"{name}.toml", ())
    short, found = settings.reduced(1)
    assert {key: found[key] for key in repeats} == pytest.approx(repeats)
    again = type(short).from_dict(short.model_dump(exclude_none=True))
    assert tunings._kind(again) == tunings._kind(settings)
    assert settings.reduced(10**9)[1][next(iter(repeats))] == 1


def test_stored_choices_of_version_1_open():
    path = DATA / "formats" / "profiles_1" / "tuning.json"
    choices = tunings.read_choices(path)
    assert choices.options == json.loads(path.read_text())["options"]
    assert [own for _, own in choices.schedules["relax"]] == [Schedule(tile=(2, 2, 2), guided=True)]
