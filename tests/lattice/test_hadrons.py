"""Contractions, sources and smearing: against dense NumPy, reference numbers and symmetries."""

import json
from functools import cached_property, partial

import dense_hadrons as dense
import numpy as np
import pytest
from dense_hadrons import g, g5
from hadron_kernels import every_contraction
from helpers import (
    CONFIGURATIONS,
    DATA,
    assert_close,
    command,
    dagger,
    error_of,
    gauge_transformed,
    json_of,
    noise,
)

import fieldwright as fw
from fieldwright import commands
from fieldwright.lattice import (
    GAMMA,
    GAMMA5,
    Baryons,
    ChimeraBaryons,
    GaugeField,
    Loops,
    Mesons,
    Propagator,
    Representation,
    Staggered,
    Wilson,
    Wuppertal,
    ape_smear,
    correlator,
    fix_gauge,
    in_colour,
    meson_correlators,
    momentum_source,
    point_source,
    random_source,
    sequential_source,
    source_position,
    wall_source,
    write_configuration,
)
from fieldwright.lattice.gauge.field import OPEN_IN_TIME
from fieldwright.lattice.measurements import plane_waves

FILE = CONFIGURATIONS / "su3_4x4x4x8.nersc"
SHAPE, POSITION, MOMENTUM = (3, 2, 2, 4), (2, 1, 0, 3), (1, 0, 1)
close = partial(assert_close, tolerance=1e-12)


@pytest.fixture(autouse=True)
def no_compiler(uncompiled):
    """On so few sites NumPy is done before a compiler would be."""


def links(group="SU(3)", shape=SHAPE):
    return GaugeField(fw.Lattice(shape), group).randomise(1)


class Quark:
    """One flavour for the package, and as a dense matrix whose origin is at POSITION."""

    def __init__(self, U, mass, angles=(0, 0, 0), twisted_mass=0.0, representation="fundamental"):
        boundary = [*np.exp(1j * np.array(angles)), -1]
        options = {"twisted_mass": twisted_mass, "representation": representation}
        self.D, V = (
            Wilson(U, mass, boundary=boundary, **options),
            dense.represented(U, representation),
        )
        matrix = dense.wilson(dense.on_the_boundary(V, boundary), mass, twisted_mass)
        self.solver = dense.DenseSolver(matrix)
        # Here the twist is spread over all links, so the quarks are periodic in space.
        self.moved = np.roll(V, np.negative(POSITION), (0, 1, 2, 3))
        spread = self.moved * np.exp(1j * np.divide([*angles, 0], SHAPE))[:, None, None]
        self.matrix = dense.wilson(dense.on_the_boundary(spread, [1, 1, 1, -1]), mass, twisted_mass)

    @cached_property
    def inverse(self):
        return np.linalg.inv(self.matrix)

    @cached_property
    def S(self):
        return self.solve(point_source(self.D, POSITION))

    def solve(self, source):
        return Propagator(self.D, source, self.solver)

    @property
    def forward(self):
        return dense.lines(self.inverse, SHAPE)[0]

    @property
    def backward(self):
        return dense.lines(self.inverse, SHAPE)[1]


@pytest.fixture(scope="module")
def su3():
    with fw.use("numpy"):
        U = links()
        return U, Quark(U, -0.4), Quark(U, 0.3, angles=(0.7, 0, -2))


def test_the_reference_correlators(compiled):
    expected = json.loads((DATA / "hadron_reference.json").read_text())
    arguments = "lattice", "hadrons", FILE, "--action", "wilson", "--mass", -0.5
    found = json_of(*arguments, "--strange", 0.1, "--backend", compiled.name)["correlators"]
    with fw.use(compiled):
        moving = commands.hadrons(FILE, {"action": "wilson", "mass": -0.5}, momentum=(1, 0, 0))
    found["pion_momentum_100"] = moving["correlators"]["pion"]
    assert "kaon" not in moving["correlators"]
    for name in ("pion", "kaon", "pion_momentum_100", "axial_pseudoscalar", "nucleon"):
        assert np.abs(np.divide(found[name], expected[name]) - 1).max() < 1e-10, name
    assert 0 < found["rho"][3] < found["pion"][3]


def test_the_command_refuses_bad_places_and_momenta():
    arguments = "lattice", "hadrons", FILE, "--action", "wilson", "--mass", 0.1
    assert "--momentum is 3 integers" in command(*arguments, "--momentum", "0.5,0,0").stderr
    assert "is not within [4, 4, 4, 8]" in error_of(*arguments, "--position", "0,0,0,8")


def test_mesons_with_any_gamma_two_masses_and_a_twist(su3):
    _, light, strange = su3
    mesons, (sink, source) = Mesons(light.S, strange.S, MOMENTUM), noise((2, 4, 4))
    expected = partial(dense.meson, light.forward, strange.backward, momentum=MOMENTUM)
    close(mesons.correlator(sink, source), expected(sink, source))
    close(mesons.correlator("axial_time", "pseudoscalar"), expected(g[3] @ g5, g5))
    close(mesons.correlator("vector_y"), expected(g[1], g[1]))
    mixed = np.mean([expected(gamma, gamma @ g[3]) for gamma in g[:3]], axis=0)
    close(mesons.correlator("vector", "tensor_time"), mixed)


def test_the_antiquark_has_the_opposite_twisted_mass(su3):
    up, down = (Quark(su3[0], -0.4, twisted_mass=mu) for mu in (0.2, -0.2))
    for quark, antiquark in (up, down), (up, up):
        other = down if antiquark is up else up
        expected = dense.meson(quark.forward, antiquark.backward, g[0], g[0], (0, 0, 0))
        close(Mesons(quark.S, other.S).correlator("vector_x"), expected)


def test_a_long_lattice_is_summed_in_parts(su3, monkeypatch):
    whole = Mesons(su3[1].S).correlator()
    monkeypatch.setattr(plane_waves, "_SLICES_AT_ONCE", 3)
    close(Mesons(su3[1].S).correlator(), whole)


def test_columns_are_solved_in_parts_if_memory_is_short(su3, monkeypatch):
    light = su3[1]
    whole, solver = Mesons(light.S).correlator(), light.solver
    assert light.solve(point_source(light.D)).iterations == solver.batches[-1] == 12
    monkeypatch.setattr(type(light.D.backend), "memory", 0)
    close(Mesons(light.solve(point_source(light.D, POSITION))).correlator(), whole)
    assert solver.batches[-3:] == [4, 4, 4]
    found = meson_correlators(light.D, solver, "pseudoscalar", position=POSITION)
    close(found.channels["pseudoscalar"], whole.real)


EPSILON = np.cross(np.eye(3)[:, None], np.eye(3))
SU3_BARYONS = {
    "nucleon": ({"udu": 1}, 0),
    "lambda": ({"uds": 2 / 6**0.5, "usd": 1 / 6**0.5, "dsu": -1 / 6**0.5}, 0),
    "sigma": ({"usu": 1}, 0),
    "xi": ({"sus": 1}, 0),
    "delta": ({"uuu": 1}, 1.5),
    "sigma_star": ({"usu": 3**-0.5, "suu": 3**-0.5, "uus": 3**-0.5}, 1.5),
    "xi_star": ({"sus": 3**-0.5, "uss": 3**-0.5, "ssu": 3**-0.5}, 1.5),
    "omega": ({"sss": 1}, 1.5),
}


def test_the_octet_and_the_decuplet(su3):
    U, up, strange = su3
    down = Quark(U, -0.2, twisted_mass=0.1)
    baryons = Baryons(up.S, strange.S, MOMENTUM, down=down.S)
    quarks = {"u": up.forward, "d": down.forward, "s": strange.forward}
    assert baryons.names == list(SU3_BARYONS)
    for k, (name, (flavours, spin)) in enumerate(SU3_BARYONS.items()):
        expected = dense.projected_baryon(quarks, flavours, EPSILON, spin, (-1) ** k, MOMENTUM)
        close(baryons.correlator(name, (-1) ** k), expected)
    sink, source = noise((2, 4, 4))
    (expected,) = dense.baryon(quarks, {"udu": 1}, EPSILON, sink, [source], MOMENTUM)
    close(baryons.spin_matrix("udu", sink, source), expected)


def test_equal_masses_give_equal_multiplets(su3):
    S = su3[1].S
    baryons = Baryons(S, S)
    for name, (_, spin) in SU3_BARYONS.items():
        close(baryons.correlator(name), baryons.correlator("delta" if spin else "nucleon"))
    assert Baryons(S).names == ["nucleon", "delta"]


def test_free_quarks_at_rest_have_the_spins_and_the_parity_of_the_quark_model():
    """A wall keeps them at rest. Three equal flavours then have spin 3/2, and four states."""
    U = GaugeField(fw.Lattice((2, 2, 2, 12)), "SU(3)")
    solver = dense.DenseSolver(dense.wilson(dense.on_the_boundary(U.to_numpy(), [1, 1, 1, -1]), 9))
    D = Wilson(U, 9.0)
    baryons = Baryons(Propagator(D, wall_source(D, 10), solver))
    for name in baryons.names:
        even, odd = (baryons.correlator(name, parity).real for parity in (1, -1))
        assert even[1] > 0
        assert_close(even[1:4] / even[2:5], np.full(3, 10.0**3), 1e-6)
        close(even[1:], -odd[:0:-1])
    diquarks = dense.C @ g[:3]
    unprojected = sum(baryons.spin_matrix("uuu", G) for G in diquarks)
    close(np.einsum("ab,tba->t", (np.eye(4) + g[3]) / 2, unprojected)[1:4].real, even[1:4])


def test_chimera_baryons():
    U = links("Sp(4)")
    fundamental, antisymmetric = Quark(U, -0.3), Quark(U, 0.2, representation="antisymmetric")
    chimeras = ChimeraBaryons(fundamental.S, antisymmetric.S, MOMENTUM)
    omega = np.kron([[0, 1], [-1, 0]], np.eye(2))
    e = np.array([np.asarray(e) for e in Representation(U.group, "antisymmetric").basis])
    singlet = np.einsum("ad,bc,Acd->abA", omega, omega, e)
    quarks = {"u": fundamental.forward, "d": fundamental.forward, "a": antisymmetric.forward}
    for name, spin, parity in ("lambda", 0, 1), ("sigma", 0.5, -1), ("sigma_star", 1.5, 1):
        expected = dense.projected_baryon(quarks, {"uda": 1}, singlet, spin, parity, MOMENTUM)
        close(chimeras.correlator(name, parity), expected)


@pytest.mark.parametrize("group", ["SU(2)", "SU(3)", "Sp(4)", "Sp(6)"])
@pytest.mark.parametrize("name", ["antisymmetric", "symmetric", "adjoint"])
def test_a_basis_carries_its_representation(group, name):
    U = links(group, (2, 2, 2, 2))
    R, link = Representation(U.group, name), U.to_numpy()[0, 0, 0, 0, 0]
    e = np.array([np.asarray(tensor) for tensor in R.basis])
    close(np.einsum("aij,bij->ab", e.conj(), e), np.eye(R.dimension))
    matrix = np.asarray(R.matrix(fw.Matrix(link)))
    moved = link @ e @ (dagger(link) if name == "adjoint" else link.T)
    close(np.einsum("aij,ab->bij", e, matrix), moved)
    if name != "adjoint":
        close(e.swapaxes(1, 2), e if name == "symmetric" else -e)


def test_smearing_at_several_levels(su3):
    U, _, quark = su3
    smear = Wuppertal(quark.D, U, 0.3)
    S = quark.solve(smear(point_source(quark.D, POSITION), 3))
    for steps, smeared in zip([0, 1, 5], smear.levels(S, [0, 1, 5]), strict=True):
        at_sink, at_source = (dense.wuppertal(quark.moved, 0.3, n) for n in (steps, 3))
        forward, _ = dense.lines(at_sink @ quark.inverse @ at_source, SHAPE)
        _, backward = dense.lines(at_source @ quark.inverse @ at_sink, SHAPE)
        expected = dense.meson(forward, backward, g[0], g[0], MOMENTUM)
        close(Mesons(smeared, momentum=MOMENTUM).correlator("vector_x"), expected)


def test_a_source_of_the_users_own(su3):
    U, quark, _ = su3
    values = noise((4, *SHAPE, 4, 3))
    smeared = Wuppertal(quark.D, U, 0.3)(quark.D.pack(values), 2)
    expected = values.reshape(4, -1) @ dense.wuppertal(U.to_numpy(), 0.3, 2).T
    close(smeared.to_numpy(), expected.reshape(values.shape))
    point = quark.D.pack(point_source(quark.D, POSITION).to_numpy())
    S = Propagator(quark.D, point, quark.solver, position=POSITION)
    close(Baryons(S).correlator("nucleon"), Baryons(quark.S).correlator("nucleon"))


def test_a_moving_wall(su3):
    _, light, strange = su3
    wall = wall_source(light.D, POSITION[3])
    found = Mesons(strange.solve(momentum_source(wall, MOMENTUM)), light.solve(wall)).correlator()
    waves = np.exp(
        2j * np.pi * np.tensordot(np.divide(MOMENTUM, SHAPE[:3]), np.indices(SHAPE[:3]), 1)
    )
    forward = np.einsum(
        "...xyzsa,xyz->...sa", dense.by_site(strange.inverse, SHAPE)[..., 0, :, :], waves
    )
    backward = dense.by_site(light.inverse, SHAPE)[:, :, :, 0].sum(axis=(0, 1, 2))
    close(found, dense.meson(forward, np.moveaxis(backward, (0, 1), (4, 5)), g5, g5, MOMENTUM) / 12)


def test_meson_correlators_keeps_its_plain_wall_with_a_twist(su3):
    D, solver = su3[2].D, su3[2].solver
    squares = abs(solver.solve(D, wall_source(D, 3)).field.to_numpy()) ** 2
    found = meson_correlators(D, solver, source="wall", position=(0, 0, 0, 3)).channels
    close(found["pseudoscalar"], np.roll(squares.sum(axis=(0, 1, 2, 3, 5, 6)), -3))


def test_noise_estimates_the_mean_of_point_sources(su3):
    _, light, strange = su3
    points = [point_source(light.D, (*place, 1)) for place in np.ndindex(SHAPE[:3])]
    exact = [Mesons(strange.solve(p), light.solve(p), MOMENTUM).correlator() for p in points]
    random, estimates = fw.Random(1), []
    for _ in range(12):
        source = random_source(light.D, random, 1, ("spin", "even_odd"))
        moving = strange.solve(momentum_source(source, MOMENTUM))
        estimates.append(Mesons(moving, light.solve(source)).correlator())
    error = np.std(estimates, axis=0) / 11**0.5
    assert (abs(np.mean(estimates, axis=0) - np.mean(exact, axis=0)) < 3 * error).all()
    assert error[0] < 0.03 * abs(np.mean(exact, axis=0)[0])


@pytest.mark.parametrize(
    ("dilution", "columns"), [((), 1), ("colour", 3), (("even_odd", "spin"), 8)]
)
def test_diluted_columns_share_out_the_noise(su3, dilution, columns):
    source = random_source(su3[1].D, fw.Random(1), None, dilution).to_numpy()
    assert len(source) == columns
    assert ((source != 0).sum(axis=0) == 1).all()
    close(abs(source.sum(axis=0)), np.ones(source.shape[1:]))
    assert len({np.count_nonzero(column) for column in source}) == 1


def test_a_three_point_function(su3):
    _, light, strange = su3
    gamma, gained = noise((4, 4)), (1, 1, 0)
    line = light.solve(sequential_source(strange.S, 1, gamma, gained))
    waves = np.exp(
        2j * np.pi * np.tensordot(np.divide(gained, SHAPE[:3]), np.indices(SHAPE[:3]), 1)
    )
    onward = dense.by_site(light.inverse, SHAPE)[..., 2, :, :]  # Two slices after the source.
    inserted = np.einsum("xyz,st,xyztaub->xyzsaub", waves, gamma, strange.forward[:, :, :, 2])
    forward = np.tensordot(onward, inserted, 5)
    expected = dense.meson(forward, light.backward, g[3], g5, MOMENTUM)
    close(Mesons(line, light.S, MOMENTUM).correlator(g[3], "pseudoscalar"), expected)


def split_current(x, S1, S2, U):
    mu = x.directions[0]
    hop = in_colour(U[mu, x]) @ S1[x + mu] - in_colour(U[mu, x - mu].H) @ S1[x - mu]
    return (GAMMA[2] @ (hop / 2 + S1[x]) @ GAMMA5 @ S2[x].backward).trace()


def four_quarks(x, S):
    return (S[x].H @ S[x] @ (S[x].H @ GAMMA[3] @ S[x]).T).colour_trace()


def test_correlators_of_the_users_own(su3):
    U, light, strange = su3
    V, S = light.moved[..., 0, :, :], light.forward
    hop = np.einsum("...ab,...sbtc->...satc", V, np.roll(S, -1, 0))
    hop -= np.roll(np.einsum("...ab,...sbtc->...satc", dagger(V), S), 1, 0)
    expected = dense.meson(hop / 2 + S, strange.backward, g[2], g5, MOMENTUM)
    close(correlator(split_current, light.S, strange.S, U, momentum=MOMENTUM), expected)
    S = S.reshape(*SHAPE, 12, 12)
    product = dagger(S) @ S @ (dagger(S) @ np.kron(g[3], np.eye(3)) @ S).swapaxes(-1, -2)
    expected = np.einsum("xyztsaua->tsu", product.reshape(*SHAPE, 4, 3, 4, 3))
    close(correlator(four_quarks, light.S, element=fw.Element((4, 4))), expected)


def test_loops_and_their_disconnected_correlator(su3):
    """They are linear in the noise's outer product, so the same noise gives them exactly."""
    quark, gamma = su3[1], noise((4, 4))
    loops = Loops(quark.D, fw.Random(1), 3, ("time", "colour"), quark.solver, MOMENTUM)
    random, samples = fw.Random(1), np.zeros((3, *SHAPE, 4, 4), complex)
    for sample, time in np.ndindex(3, 4):
        eta = random_source(quark.D, random, time, "colour")
        psi = quark.solver.solve(quark.D, eta).field.to_numpy()
        samples[sample] += (psi @ dagger(eta.to_numpy())).sum(axis=0)

    def traces(gamma, momentum):
        return np.array([dense.project(np.einsum("ab,...ba", gamma, s), momentum) for s in samples])

    later, earlier = traces(gamma, MOMENTUM), traces(-g5, np.negative(MOMENTUM))
    close(loops.trace(gamma), later)
    pairs = [(i, j) for i in range(3) for j in range(3) if i != j]
    expected = [np.mean([np.roll(later[i], -t) * earlier[j] for i, j in pairs]) for t in range(4)]
    close(loops.disconnected(gamma, "pseudoscalar"), np.divide(expected, 12))


def test_loops_tend_to_the_trace_of_the_inverse(su3):
    U, quark, _ = su3
    smear, smearing = Wuppertal(quark.D, U, 0.3), dense.wuppertal(quark.moved, 0.3, 1)
    options = {"solver": quark.solver, "smear": lambda q: smear(q, 1)}
    found = Loops(quark.D, fw.Random(1), 12, ("spin", "even_odd"), **options).trace()
    exact = np.diag(smearing @ quark.inverse @ smearing).reshape(12, 4, 12).sum(axis=(0, 2))
    error = found.std(axis=0) / 11**0.5
    assert (abs(found.mean(axis=0) - np.roll(exact, POSITION[3])) < 3 * error).all()
    assert (error < 0.06 * abs(exact)).all()


def test_staggered_mesons_with_two_masses_and_smearing():
    shape, position = (4, 2, 2, 4), (1, 0, 1, 3)
    U, x = links(shape=shape), np.indices(shape)
    V = dense.on_the_boundary(U.to_numpy(), [1, 1, 1, -1])
    hops = [dense.forward_hop(V, mu).reshape(192, 192) for mu in range(4)]
    eta = [np.repeat((-1) ** x[:mu].sum(axis=0), 3)[:, None] for mu in range(4)]
    hopping = sum(sign * (hop - dagger(hop)) for sign, hop in zip(eta, hops, strict=True))
    smearing = (np.eye(192) + 0.3 * sum(h @ h + dagger(h @ h) for h in hops[:3])) / 2.8
    ours, exact = [], []
    for mass in 0.1, 0.4:
        D, matrix = Staggered(U, mass), 2 * mass * np.eye(192) + hopping
        smear, solver = Wuppertal(D, U, 0.3), dense.DenseSolver(matrix)
        ours.append(smear(Propagator(D, smear(point_source(D, position), 1), solver), 1))
        S = (smearing @ np.linalg.inv(matrix) @ smearing).reshape(2 * (*shape, 3))
        exact.append(np.roll(S[..., *position, :], np.negative(position), (0, 1, 2, 3)))
    product, mesons = (exact[0] * exact[1].conj()).sum(axis=(4, 5)), Mesons(*ours, (1, 0, 0))
    signs = {"pseudoscalar": 1, "scalar": (-1) ** x[:3].sum(axis=0)}
    signs["vector"] = ((-1) ** x[:3]).mean(axis=0)
    signs["axial"] = signs["vector"] * signs["scalar"]
    for name, sign in signs.items():
        close(mesons.correlator(name), dense.project(sign * product, (1, 0, 0)))
    own = correlator(lambda x, a, b: (a[x] @ b[x].H).trace(), *ours, momentum=(1, 0, 0))
    close(own, mesons.correlator())
    loops = Loops(D, fw.Random(1), 4, ("time", "colour", "even_odd"), solver).trace()
    assert_close(
        loops.mean(axis=0), np.diag(np.linalg.inv(matrix)).reshape(16, 4, 3).sum((0, 2)), 0.1
    )


@pytest.mark.parametrize("group", ["SU(3)", "Sp(4)"])
def test_gauge_invariance(group):
    def measure(U, to_fixed_gauge):
        gauge = fw.Field(U.lattice, U.group).assign(to_fixed_gauge)
        names = ["fundamental", "fundamental" if group == "SU(3)" else "antisymmetric"]
        points, walls = [], []
        for name, mass in zip(names, (-0.3, 0.2), strict=True):
            quark = Quark(U, mass, representation=name)
            smear = Wuppertal(quark.D, U, 0.2)
            points.append(smear(quark.solve(smear(point_source(quark.D, POSITION), 2)), 2))
            walls.append(quark.solve(wall_source(quark.D, 1, gauge=gauge)))
        found = []
        for first, second in points, walls:
            baryons = (Baryons if group == "SU(3)" else ChimeraBaryons)(first, second)
            found += [baryons.correlator(name) for name in ("lambda", "sigma_star")]
            found.append(Mesons(second).correlator("axial_time", "pseudoscalar"))
        return found

    U = links(group)
    moved, rotation = gauge_transformed(U)
    unit = rotation @ dagger(rotation)
    for here, there in zip(measure(U, unit), measure(moved, dagger(rotation)), strict=True):
        close(there, here)


def test_compiled_kernels_agree_with_numpy(compiled):
    found = {}
    for backend in "numpy", compiled:
        with fw.use(backend):
            found[backend] = every_contraction(fw.Lattice((4, 4, 4, 8)))
    for name, expected in found["numpy"].items():
        close(found[compiled][name], expected)


def test_open_boundaries():
    """Quarks live on the inner slices, and nothing wraps around or changes its sign."""
    U = GaugeField(fw.Lattice((2, 2, 2, 6), boundaries=OPEN_IN_TIME), "SU(3)").randomise(1)
    D, inner = Wilson(U, 0.5), U.to_numpy()[:, :, :, 1:5]
    matrix = dense.wilson(dense.on_the_boundary(inner, [1, 1, 1, 0]), 0.5)
    forward = dense.by_site(np.linalg.inv(matrix), (2, 2, 2, 4))[..., 0, 0, 0, 2, :, :]
    quarks = {"u": forward, "d": forward}
    expected = dense.projected_baryon(quarks, {"udu": 1}, EPSILON, 0, 1, (0, 0, 0))
    found = Baryons(Propagator(D, point_source(D, (0, 0, 0, 3)))).correlator("nucleon")
    assert_close(found, [*expected[2:], 0, 0, *expected[:2]], 1e-11)
    assert not random_source(D, fw.Random(1), None).to_numpy()[:, :, :, :, [0, 5]].any()
    everywhere = D.pack(np.ones((4, 2, 2, 2, 6, 4, 3)))
    for mistake in (
        lambda: point_source(D),
        lambda: wall_source(D, 5),
        lambda: Propagator(D, everywhere),
    ):
        with pytest.raises(fw.FieldwrightError, match="quarks vanish on open boundaries"):
            mistake()


def test_the_commands_take_open_boundaries(tmp_path):
    U = GaugeField(fw.Lattice((2, 2, 2, 8), boundaries=OPEN_IN_TIME), "SU(2)").randomise(1)
    write_configuration(U, file := tmp_path / "open.nersc")
    quarks = {"action": "wilson", "mass": 2.0, "cf": 1.1}
    inner = dense.on_the_boundary(U.to_numpy()[:, :, :, 1:7], [1, 1, 1, 0])
    boundary_term = np.tile(np.repeat([0.1, 0, 0, 0, 0, 0.1], 8), 8)
    S = dense.by_site(
        np.linalg.inv(dense.wilson(inner, 2.0) + np.diag(boundary_term)), (2, 2, 2, 6)
    )
    by_slice = (abs(S[..., 0, 0, 0, 1, :, :]) ** 2).sum(axis=(0, 1, 2, 4, 5, 6, 7))
    pion, hadrons = commands.pion(file, quarks), commands.hadrons(file, quarks)
    assert pion["position"] == hadrons["position"] == [0, 0, 0, 2]
    for found in pion["correlator"], hadrons["correlators"]["pion"]:
        assert_close(found, [*by_slice[1:], 0, 0, by_slice[0]], 1e-11)


def test_a_coulomb_wall_does_not_depend_on_the_gauge_of_the_links():
    U, found = links("SU(2)"), []
    smooth = U.assign(ape_smear(U, 0.5, 6))  # Rough links have many Gribov copies.
    for V in smooth, gauge_transformed(smooth)[0]:
        quark, fixed = Quark(V, 0.1), fix_gauge(V, "coulomb", tolerance=1e-24)
        wall = wall_source(quark.D, 1, gauge=fixed.transformation)
        found.append(Mesons(quark.solve(wall)).correlator())
    in_fixed_gauge = Quark(fixed.links, 0.1)
    close(Mesons(in_fixed_gauge.solve(wall_source(quark.D, 1))).correlator(), found[1])
    assert_close(*found, 1e-9)


def test_sources_are_spread_over_the_lattice():
    lattice = fw.Lattice((8, 8, 8, 24))
    places = [source_position(lattice, number, 1, "first") for number in range(24)]
    delays = [(place[3] - places[0][3]) % 24 for place in places]
    assert delays[:4] == [0, 12, 6, 18]
    assert sorted(delays) == list(range(24))
    assert len({place[:3] for place in places}) > 20
    assert len({source_position(lattice, 0, 1, f"file {k}")[3] for k in range(200)}) == 24
    opened = fw.Lattice((8, 8, 8, 24), boundaries=OPEN_IN_TIME)
    assert {source_position(opened, number, 1)[3] for number in range(24)} == set(range(6, 18))


def test_what_would_give_a_wrong_number_is_refused(su3):
    U, light, _ = su3
    D, S, random = light.D, light.S, fw.Random(1)
    first, second = (light.solve(random_source(D, random)) for _ in range(2))
    smear, loops = Wuppertal(D, U, 0.2), Loops(D, random, 1, (), light.solver)
    for message, mistake in {
        "at one place": lambda: Mesons(S, light.solve(point_source(D))),
        "the same noise": lambda: Mesons(first, second),
        "use `momentum_source`": lambda: Mesons(first, momentum=(1, 0, 0)),
        "three integers": lambda: Mesons(S, momentum=(0.5, 0, 0)),
        "diluted in spin": lambda: Mesons(light.solve(random_source(D, random, 0, "colour"))),
        "on one time slice": lambda: Mesons(light.solve(random_source(D, random, None))),
        "no dilution 'color'": lambda: random_source(D, random, 0, "color"),
        "takes a `Propagator`": lambda: Mesons(S.field),
        "no channel 'pion'": lambda: Mesons(S).correlator("pion"),
        "three components": lambda: Mesons(S).correlator("vector", "pseudoscalar"),
        "point or wall sources": lambda: Baryons(first),
        "make no baryon 'omega'": lambda: Baryons(S).correlator("omega"),
        "antisymmetric quark of Sp": lambda: ChimeraBaryons(S, S),
        "a source is a field": lambda: Propagator(D, light.solver, point_source(D)),
        "one mass": lambda: Propagator(Wilson(U, [0.1, 0.2]), point_source(D)),
        "source of your own": lambda: Propagator(D, point_source(D), position=POSITION),
        "must rise": lambda: list(smear.levels(S, [4, 2])),
        "steps, not -1": lambda: smear(S, -1),
        "two samples": loops.disconnected,
    }.items():
        with pytest.raises(fw.FieldwrightError, match=message):
            mistake()
