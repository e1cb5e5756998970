"""Observables by time slice, and both flows, with and without open boundaries."""

import re

import dense_gauge as dense
import numpy as np
import pytest
from helpers import (
    CONFIGURATIONS,
    assert_close,
    dagger,
    gauge_transformed,
    json_of,
    reference_file,
)

import fieldwright as fw
from fieldwright.lattice import (
    GaugeAction,
    GaugeField,
    StoutLinks,
    measure,
    read_configuration,
    time_slices,
    wilson_flow,
)
from fieldwright.lattice.gauge.field import OPEN_IN_TIME, PERIODIC, link_update
from fieldwright.lattice.gauge.flow import flow_force

OPENQCD = "public/open_8x8x8x8"
#: Wsl, Ysl and Q of that file at flow time 2, from ms3 of openQCD 2.4.2 with RK3 and eps = 0.02.
AT_TIME_2 = (
    [15.11657179901, 42.34853943250, 77.52994568347, 106.31756341308,
     104.15945701254, 81.75252487352, 62.82024783387, 27.49557310883],
    [0, 35.55020606071, 66.13514047896, 90.57416065699,
     89.80935003603, 70.77588322860, 51.53774727302, 0],
    [0.5049724838620],
)  # fmt: skip


def logged(point):
    """Wsl, Ysl and Q in openQCD's log. Point 0 is before the flow, and point 1 at time 2."""
    text = reference_file(f"{OPENQCD}.ms3.log").read_text()
    patterns = r"Wsl nn.* (\S+)\n", r"Ysl nn.* (\S+)\n", r" Q = (\S+)"
    return [np.array(re.findall(each, text), float).reshape(2, -1)[point] for each in patterns]


def assert_as_in_openqcd(results, expected, tolerance):
    actions = results["plaquette_action_by_slice"], results["clover_action_by_slice"]
    for found, theirs in zip([*actions, [-results["topological_charge"]]], expected, strict=True):
        print(f"{abs(np.subtract(found, theirs)).max() / max(theirs):.1e}")
        assert_close(found, theirs, tolerance)


def test_the_action_and_charge_of_openqcd():
    file = reference_file(f"{OPENQCD}.openqcd")
    results = json_of("lattice", "measure", file, "--flow-time", 2, "--traceless")
    assert_as_in_openqcd(results, logged(0), 1e-13)
    assert_as_in_openqcd(results["flow"], AT_TIME_2, 1e-6)

    # Up to time 1, ms3 takes shorter steps than its input says, and then one for the remainder.
    U, short = read_configuration(file), 0.02 * 0.46416
    for time, step in (107 * short, short), (1 - 107 * short, short), (1, 0.02):
        wilson_flow(U, time, step)
    assert_as_in_openqcd(measure(U, traceless=True), AT_TIME_2, 1e-11)


@pytest.mark.validation
def test_euler_steps_give_the_log_of_openqcd():
    """The log states a step of 0.0008, which ms3 divides by ten up to time 1."""
    U = read_configuration(reference_file(f"{OPENQCD}.openqcd"))
    Z = U.like(U.group.algebra)
    for count in 12_500, 1250:
        for _ in range(count):
            flow_force(U.domain, Z, U, 0.0, 1 / count, "wilson")
            link_update(U.domain, U, Z, 1.0)
    assert_as_in_openqcd(measure(U, traceless=True), logged(1), 1e-10)


def test_unit_links_with_open_boundaries(uncompiled):
    results = measure(GaugeField(fw.Lattice((2, 2, 2, 5), boundaries=OPEN_IN_TIME), "SU(2)"))
    for key in "plaquette", "plaquette_spatial", "plaquette_temporal", "rectangle", "link_trace":
        assert results[key] == pytest.approx(1, abs=1e-14)
    assert results["header_plaquette"] == pytest.approx(0.9)
    assert not np.any(results["plaquette_action_by_slice"])


@pytest.mark.parametrize("boundaries", [PERIODIC, OPEN_IN_TIME])
def test_the_slices_add_up_and_are_gauge_invariant(uncompiled, boundaries):
    U = GaugeField(fw.Lattice((2, 3, 2, 5), boundaries=boundaries), "SU(3)").randomise(1)
    slices, results, ends = time_slices(U), measure(U), boundaries.count("open")
    assert_close(time_slices(gauge_transformed(U)[0]), slices)
    assert_close(slices.plaquette_action.sum(), GaugeAction(6.0).value(U))
    assert_close(slices.plaquette_action.sum(), 36 * 12 * (5 - ends) * (1 - results["plaquette"]))
    assert_close(slices.clover_action.sum(), 12 * (5 - 2 * ends) * results["energy_density"])
    assert_close(slices.charge.sum(), results["topological_charge"])


def test_the_slices_of_a_periodic_field(compiled):
    U = read_configuration(CONFIGURATIONS / "su2_4x4x4x8.nersc")
    links, expected = U.to_numpy(), 0
    for mu in range(1, 5):
        for nu in dense.sideways(mu, 4):  # Each plaquette is shared among its four corners.
            for a in mu, -mu:
                expected += (2 - dense.trace(dense.transport(links, [a, nu, -a, -nu])).real) / 4
    assert_close(time_slices(U).plaquette_action, expected.sum(axis=(0, 1, 2)))


@pytest.mark.parametrize("boundaries", [PERIODIC, OPEN_IN_TIME])
@pytest.mark.parametrize("action", ["wilson", "symanzik"])
def test_the_flow_follows_the_force_of_its_action(uncompiled, action, boundaries):
    U = GaugeField(fw.Lattice((3, 2, 3, 4), boundaries=boundaries), "SU(2)").randomise(1)
    links, Z = U.to_numpy(), GaugeAction.named(action, 2 * U.group.n).force(U).to_numpy()
    if "open" in boundaries:
        Z[:, :, :, [0, -1], :3] *= 2
    wilson_flow(U, 1e-7, action=action)
    assert_close((U.to_numpy() - links) / 1e-7, Z @ links, 1e-5)


@pytest.mark.parametrize(("action", "c1"), [("wilson", 0), ("symanzik", -1 / 12)])
def test_a_weak_wave_decays_as_in_the_free_theory(action, c1):
    U, k = GaugeField(fw.Lattice((4, 4, 4, 8)), "SU(2)"), 2 * np.pi * 3 / 8
    A = np.zeros(U.array_shape, complex)
    A[..., 0, :, :] = 1e-5 * np.cos(k * np.arange(8))[:, None, None] * np.diag([1j, -1j])
    wilson_flow(U.assign(dense.exponential(A)), 0.3, 0.01, action=action)
    links, squared = U.to_numpy(), 4 * np.sin(k / 2) ** 2
    assert_close((links - dagger(links)) / 2, A * np.exp(-0.3 * (squared - c1 * squared**2)), 1e-5)


def test_stout_links_keep_the_boundary_open(uncompiled):
    U = GaugeField(fw.Lattice((2, 2, 2, 4), boundaries=OPEN_IN_TIME), "SU(2)").randomise(1)
    links, smeared = U.to_numpy(), StoutLinks(U, 0.1).to_numpy()
    for mu in range(1, 5):
        loops = sum(dense.transport(links, [nu, mu, -nu, -mu]) for nu in dense.sideways(mu, 4))
        expected = dense.exponential(0.1 * dense.algebra_part(loops)) @ links[..., mu - 1, :, :]
        assert_close(smeared[..., mu - 1, :, :], expected)


def test_a_long_symanzik_step_is_taken_in_stable_parts():
    U, V = (read_configuration(CONFIGURATIONS / "su2_4x4x4x8.nersc") for _ in range(2))
    wilson_flow(U, 0.3, 0.1, action="symanzik")
    wilson_flow(V, 0.3, 0.02, action="symanzik")
    assert_close(U.to_numpy(), V.to_numpy())
    with pytest.raises(fw.FieldwrightError, match="wilson or symanzik"):
        wilson_flow(U, 0.1, action="zeuthen")
