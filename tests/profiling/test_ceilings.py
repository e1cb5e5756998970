"""Ceilings that were measured on a busy machine do not stay too low."""

from types import SimpleNamespace

import pytest

import fieldwright as fw
from fieldwright.backends.base import Cache
from fieldwright.backends.registry import get_backend
from fieldwright.profiling import best_rates, roofline
from fieldwright.profiling.best_rates import Work
from fieldwright.profiling.roofline import ceilings


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """It reaches `speed` GB/s and GFlop/s, and has a cache of a megabyte."""
    own = SimpleNamespace(speed=10.0, other_tasks=0, clock=0.0, measurements=0)

    def measure(*_):
        own.measurements += 1
        peaks = {"double": own.speed, "single": own.speed}
        return {"bandwidth_gb_s": own.speed, "cache_gb_s": {"L3": own.speed}, "peak_gflops": peaks}

    backend = get_backend("cpu")
    own.bandwidth = lambda *work, **options: ceilings(backend, work, **options)["bandwidth_gb_s"]
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr(backend, "caches", lambda: [Cache("L3", 10**6, False)])
    monkeypatch.setattr(roofline, "_measure", measure)
    monkeypatch.setattr(best_rates, "_other_tasks", lambda: own.other_tasks)
    monkeypatch.setattr(best_rates, "time", SimpleNamespace(time=lambda: own.clock))
    return own


def test_a_quieter_machine_is_measured_again(machine):
    machine.other_tasks = 4
    assert [machine.bandwidth(), machine.bandwidth(), machine.measurements] == [10, 10, 1]
    machine.other_tasks, machine.speed = 0, 20.0
    assert [machine.bandwidth(), machine.bandwidth(), machine.measurements] == [20, 20, 2]


@pytest.mark.parametrize("work", [Work("double", 0, 19e9, 1, 1), Work("single", 19e9, 0, 1, 1)])
def test_a_kernel_above_its_roofline_raises_it(machine, work):
    machine.bandwidth()
    machine.speed = 20.0
    assert machine.bandwidth(work) == machine.bandwidth() == 20


def test_a_kernel_that_is_rightly_above_costs_at_most_one_measurement(machine):
    machine.bandwidth()
    machine.bandwidth(Work("double", 0, 19e9, 1, calls=1e5))  # Its fields stay in the cache.
    assert machine.measurements == 1
    for _ in range(3):
        assert machine.bandwidth(Work("double", 0, 19e9, 1, calls=1)) == 10
    assert machine.measurements == 2


def test_measurements_grow_rarer_and_the_best_stays(machine):
    for hour in range(100):
        machine.clock, machine.speed = 3600.0 * hour, 20.0 if hour == 1 else 10.0
        machine.bandwidth()
    assert machine.bandwidth() == 20
    assert 5 < machine.measurements < 12
    assert machine.bandwidth(measure_again=True) == 10


def test_a_profile_has_its_kernels_judged(machine):
    @fw.kernel
    def square(x, f):
        f[x] *= f[x]

    machine.speed = 1e-9
    machine.bandwidth()
    machine.speed, f = 1e9, fw.Field(fw.Lattice([64]), backend=get_backend("cpu"))
    with fw.profile() as profile:
        square(f.lattice, f)
    content = profile.to_dict()
    assert content["backends"][0]["bandwidth_gb_s"] == 1e9
    assert content["kernels"][0]["roofline_fraction"] < 1


def test_a_short_job_measures_again_only_for_a_kernel_above_the_roofline(machine):
    machine.other_tasks = 4
    machine.bandwidth()
    machine.other_tasks, machine.clock, machine.speed = 0, 1e9, 20.0
    assert machine.bandwidth(in_a_hurry=True) == 10
    assert machine.bandwidth(Work("double", 0, 19e9, 1, 1), in_a_hurry=True) == 20
