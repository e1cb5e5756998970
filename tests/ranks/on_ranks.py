"""Checks that run inside an MPI job: `mpiexec -n 2 python on_ranks.py stencils 1x1x1x2`.

Each rank works out what is expected on a whole lattice of its own, and compares.
"""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

sys.path.insert(0, str(Path(__file__).parents[1]))

from functools import partial

from chains import laplace
from hadron_kernels import every_contraction
from helpers import assert_close, noisy_field
from waves import Wave, fields_of, plane_wave

import fieldwright as fw
from fieldwright import lattice as lt
from fieldwright.mesh import Mesh, plan_levels
from fieldwright.storage.planes import bytes_of_copies


def agree(compute, shape, grid, tolerance=1e-12):
    expected, found = (compute(fw.Lattice(shape, ranks)) for ranks in (1, grid))
    assert expected.keys() == found.keys()
    for name, value in expected.items():
        try:
            assert_close(found[name], value, tolerance)
        except AssertionError:
            raise AssertionError(f"{name} differs on {shape} split over {grid}") from None


@fw.kernel
def corners(x, mu, out, f, far):
    out[mu, x] = total = fw.sum_over(
        mu.others, lambda nu: f[x + mu - nu] * f[x - far * mu + 2 * nu]
    )
    return total


@fw.kernel
def hop(x, out, f, by_time):
    out[x] = sum((1 + mu.index) * f[x + 3 * mu] - f[x - mu] for mu in x.directions)
    by_time.add(out[x], x.coordinates[-1])


@fw.kernel
def diagonal(x, out, f):
    out[x] = f[sum(x.directions, x)] + f[x + fw.where(f[x] > 0, 1, -1) * x.directions[3]]


@fw.kernel
def randomise(x, f, random):
    f[x] = random.normal()


def _stencils(lattice):
    found = {}
    for options in ({}, {"layout": "soa"}, {"precision": "single", "layout": "aos"}):
        f, _ = noisy_field(lattice, **options)
        out = fw.Field(lattice.links)
        for far in (0, 3):
            found[f"sum {options} {far}"] = corners(lattice.links, out, f, far)
            found[f"corners {options} {far}"] = out.to_numpy()
    f, _ = noisy_field(lattice)
    diagonal(lattice, out := f.like(), f)
    diagonal(lattice.box((1, 0, 2, 3), (7, 3, 5, 4)), f, out)
    found["diagonal"] = f.to_numpy()
    found["gradient"] = fw.Gradient(
        lambda f: corners(lattice.links, fw.Field(lattice.links), f, 1), f
    )().to_numpy()

    odd, _ = noisy_field(lattice.odd, fw.COMPLEX, batch={"rhs": 3, "s": 2})
    even = odd.like(domain=lattice.even)
    by_time, random = fw.Buffer(lattice.shape[3], fw.COMPLEX, batch=odd.batch), fw.Random(1)
    with fw.record() as there_and_back:
        hop(lattice.even, even, odd, by_time)
        randomise(lattice.odd, odd.member(rhs=1), random)
        hop(lattice.even, even, odd, by_time)
        hop(lattice.odd, odd, even, by_time)
    there_and_back()
    there_and_back()
    found |= {"replayed": odd.to_numpy(), "by time": by_time.to_numpy()}
    hop(lattice.even, even, odd, by_time)
    odd.assign(2 * found["replayed"])
    hop(lattice.even, even, odd, by_time)
    return found | {"after assigning": even.to_numpy()}


def stencils(grid):
    agree(_stencils, (8, 8, 8, 8), grid)
    agree(_stencils, (10, 6, 6, 14), grid)  # No SIMD lanes, and odd and unequal blocks.


def messages(grid):
    """For a split along one axis."""
    lattice = fw.Lattice((8, 8, 8, 8), grid)
    odd, _ = noisy_field(lattice.odd, batch={"rhs": 5})
    even, by_time = odd.like(domain=lattice.even), fw.Buffer(8, batch=odd.batch)
    for expected in (2, 0):
        with fw.profile() as profile:
            hop(lattice.even, even, odd, by_time)
            hop(lattice.even, even, odd, by_time)
        ranks = profile.to_dict()["ranks"]
        assert [rank["messages"] for rank in ranks] == [expected] * fw.world.size
        assert ranks[0]["bytes_sent"] == expected * 3 * 8**3 // 2 * 5 * 8
        assert ("halo packing" in str(profile)) == bool(expected)
    assert odd.nbytes == 8**4 // 2 * 5 * 8 // fw.world.size
    # Each access waits for a GPU, so a whole array does not go piece by piece.
    with mock.patch.object(odd._array, "_slots", wraps=odd._array._slots) as accesses:
        odd.assign(odd.to_numpy())
    assert accesses.call_count <= 3 < len(list(odd.pieces()))


def _physics(lattice):
    U = lt.GaugeField(lattice, "SU(3)").randomise(1)
    lt.HeatBath(U, 5.7, overrelaxation=1).sweep()
    found = {key: value for key, value in lt.measure(U).items() if key not in ("group", "shape")}
    clover, solver = lt.Wilson(U, 1.0, csw=1.0), lt.EvenOdd(lt.CG(1e-13))
    for name, D in ("clover", clover), ("hisq", lt.HISQ(U, 0.5)):
        correlators = lt.meson_correlators(D, solver, position=(1, 2, 3, 4))
        found[name] = np.log(correlators.channels["pseudoscalar"])
    batch = lt.Wilson(U, [1.0, 1.5, 2.0])
    source, _ = noisy_field(lattice, batch.element, batch=batch.batch)
    mixed = lt.EvenOdd(lt.MixedPrecision(lt.CG(1e-13), "half"))
    found["batch"] = mixed.solve(batch, source).field.to_numpy()
    quarks = lt.fermion_actions(clover, 2, tolerance=1e-13, force_tolerance=1e-13)
    levels = [lt.Level(quarks, 2), lt.Level([lt.GaugeAction.named("symanzik", 4.0)], 2)]
    dh, _ = lt.HMC(U, levels, length=0.3).trajectory(metropolis=False)
    return found | {"links": U.to_numpy(), "dh": 1e3 + dh}


@fw.kernel
def block_sums(X, coarse, f, blocking):
    coarse[X] = blocking.sum(X, lambda x: f[x], f.domain)


@fw.kernel
def block_reads(x, f, coarse, blocking):
    f[x] = coarse[blocking.block_of(x)] + blocking.number(x)


def _blockings(lattice):
    blocking, (f, _) = fw.Blocking(lattice, (2, 3)), noisy_field(lattice.odd)
    block_sums(blocking.coarse, coarse := fw.Field(blocking.coarse), f, blocking)
    block_reads(lattice, fine := fw.Field(lattice), coarse, blocking)
    return {"sums": coarse.to_numpy(), "reads": fine.to_numpy()}


def blockings(grid):
    for shape in (8, 6), (32, 48):
        agree(_blockings, shape, grid)


def multigrid(grid):
    """Its blocks depend on the ranks, so it is compared with CG on the whole lattice."""

    def pion(lattice):
        U = lt.GaugeField(lattice, "SU(3)").randomise(1)
        three_levels = lt.Multigrid(1e-12, 30, blocks=[(2, 2, 2, 2), (2, 1, 1, 1)], vectors=12)
        solver = three_levels if lattice.ranks == grid else lt.EvenOdd(lt.CG(1e-12))
        correlators = lt.meson_correlators(lt.Wilson(U, -1.0, csw=1.0), solver)
        return {"pion": np.log(correlators.channels["pseudoscalar"])}

    agree(pion, (4, 4, 4, 8), grid, 1e-9)


def multigrid_trajectory(grid):
    """As above, the whole lattice takes CG."""

    def trajectory(lattice):
        U = lt.GaugeField(lattice, "SU(2)").randomise(1)
        solver = lt.Multigrid(blocks=[(2, 2, 2, 2)], vectors=4) if lattice.ranks == grid else None
        exact = {"tolerance": 1e-12, "force_tolerance": 1e-12}
        D = lt.Wilson(U, -0.8, csw=1.0)
        quarks = lt.fermion_actions(D, 2, hasenbusch=[0.02], multigrid=solver, **exact)
        levels = [lt.Level(quarks, 2), lt.Level([lt.GaugeAction(2.4)], 2)]
        dh, _ = lt.HMC(U, levels, length=0.2).trajectory(metropolis=False)
        assert solver is None or solver.setup_seconds > 0
        return {"links": U.to_numpy(), "dh": 1e2 + dh}

    agree(trajectory, (4, 4, 4, 8), grid, 1e-10)


def physics(grid):
    agree(
        _physics, tuple(4 * max(parts, 1 + (a == 3)) for a, parts in enumerate(grid)), grid, 1e-11
    )


def _open_in_time(lattice):
    lattice = fw.Lattice(lattice.shape, lattice.ranks, boundaries=["periodic"] * 3 + ["open"])
    U = lt.GaugeField(lattice, "SU(2)").randomise(1)
    action, D = lt.GaugeAction(2.0, -0.1, cg=1.3), lt.Wilson(U, 0.1, csw=1.3, cf=0.8)
    D.apply(image := D.field(), noisy_field(lattice, D.element)[0])
    dh, _ = lt.HMC(U, [lt.Level([action], 2, "force_gradient")]).trajectory(metropolis=False)
    return {"image": image.to_numpy(), "links": U.to_numpy(), "dh": 1e3 + dh}


def _parallelograms(lattice):
    U, action = lt.GaugeField(lattice, "SU(2)").randomise(1), lt.GaugeAction(0.0, 0.0, 1.0)
    return {"action": action.value(U), "force": action.force(U).to_numpy()}


def gauge_actions(grid):
    agree(_open_in_time, (4, 4, 4, 8), grid)
    agree(_parallelograms, (4, 4, 4, 8), grid)


def _gauge_observables(lattice):
    lattice = fw.Lattice(lattice.shape, lattice.ranks, boundaries=["periodic"] * 3 + ["open"])
    U = lt.GaugeField(lattice, "SU(2)").randomise(1)
    lt.wilson_flow(U, 0.3, 0.05, action="symanzik")
    found = lt.glueball_operators(lt.ape_smear(U, 0.5), "E++", levels=2, shapes=["xxyXXY"])
    found |= {gauge: lt.fix_gauge(U, gauge).links.to_numpy() for gauge in ("landau", "coulomb")}
    return found | lt.time_slices(U)._asdict() | {"loops": lt.wilson_loops(U, 3, 3)}


def gauge_observables(grid):
    agree(_gauge_observables, (4, 4, 4, 8), grid, 1e-10)


def hadrons(grid):
    agree(every_contraction, (4, 4, 4, 8), grid)


def eigenmodes(grid, folder):
    """Modes are written on the ranks and read on one, and the other way round."""

    def quarks(ranks):
        U = lt.GaugeField(fw.Lattice((4, 4, 4, 8), ranks), "SU(2)").randomise(1)
        return lt.Staggered(U, 0.01)

    whole, split = quarks(1), quarks(grid)
    values = []
    for name, writer, reader in ("whole", whole, split), ("split", split, whole):
        lt.write_modes(found := lt.lowest_modes(writer.schur(), 48), Path(folder, name))
        modes = lt.read_modes(Path(folder, name), reader.schur())
        assert np.array_equal(modes.vectors.to_numpy(), found.vectors.to_numpy())
        b, _ = noisy_field(reader.domain, reader.element, batch={"rhs": 4})
        plain, deflated = (
            lt.EvenOdd(solver).solve(reader, b) for solver in (lt.CG(), lt.Deflated(lt.CG(), modes))
        )
        assert (deflated.iterations < plain.iterations / 2).all(), (deflated, plain)
        values.append(found.values)
    assert_close(*values, 1e-12)


@fw.kernel
def upside_down(x, out, f):
    out[x] = f[f.domain.site(x.coordinates[0], 10 - x.coordinates[1])] + f[x]


def mesh(grid):
    """Boxes move along z, through the ranks' slabs. The reference is the same on whole grids."""
    values = np.random.default_rng(0).normal(size=(2, 5, 11))
    f = fw.Field(fw.Grid((5, 11)), batch={"copy": 2}).assign(values)
    upside_down(f.domain, out := f.like(), f)
    assert_close(out.to_numpy(), values[..., ::-1] + values)

    def evolved():
        plans = plan_levels([[0.5, 0.5, 2], [0.15, 0.15, 0.7]], 12, moving=1, courant=0.25)
        found = Mesh(Wave(), plans, [(0, 0, 0.02), (0, 0.01, -0.3)])
        found.fill(plane_wave, 0.0, (0.0, 0.1, 0.95))
        start = found.corners[1]
        for _ in range(3):
            found.advance()
        assert (found.corners[1] != start)[:, 2].all()
        fields = {id(field): field for level in found.levels for field in fields_of(level)}
        line = np.linspace((0, 0.1, -1.9), (0.1, 0, 1.9), 40)
        arrays = [level.state.to_numpy() for level in found.levels]
        arrays += [found.positions, found.sample(line, ["phi"])["phi"]]
        return arrays, sum(field.nbytes for field in fields.values())

    split, held = evolved()
    held += bytes_of_copies(f.backend)
    with mock.patch.object(fw, "Grid", partial(fw.Grid, ranks=1)):
        whole, held_by_one = evolved()
    for a, b in zip(split, whole, strict=True):
        assert np.array_equal(a, b)
    print(f"rank {fw.world.rank} holds {held / held_by_one:.1%}")
    assert held < 0.4 * held_by_one


def _arrays(lattice):
    def chain(f):
        laplace(lattice, out := f.like(), f, 1.0)
        return out

    values = np.random.default_rng(0).normal(size=lattice.shape)
    laplace(lattice, written := np.zeros_like(values), values, 1.0)
    recorded = fw.Differentiable(chain, fw.Field(lattice))._recorded
    return {
        "written": written,
        "backward": recorded.backward([values], [written]),
        "fft": fw.fft(fw.Field(lattice.odd).assign(values), (0, 1, 2)).to_numpy(),
    }


def arrays(grid):
    agree(_arrays, (4, 4, 4, 6), grid)
    with pytest.raises(fw.FieldwrightError, match="axis 3, which is split"):
        fw.fft(fw.Field(fw.Lattice((4, 4, 4, 6), grid)))


def files(grid, folder):
    whole = lt.GaugeField(fw.Lattice((4, 6, 4, 8), 1), "SU(3)").randomise(1)
    U = lt.GaugeField(fw.Lattice(whole.lattice.shape, grid), "SU(3)").randomise(1)
    for format in ("nersc", "ildg", "scidac", "milc", "openqcd"):
        for name, links in ("split", U), ("whole", whole):
            lt.write_configuration(links, path := Path(folder, f"{name}.{format}"), format)
            read = lt.read_configuration(path)
            assert read.nbytes < whole.nbytes
            assert_close(read.to_numpy(), whole.to_numpy(), 1e-7 * (format == "milc"))


if __name__ == "__main__":
    name, grid, *rest = sys.argv[1:]
    globals()[name](tuple(map(int, grid.split("x"))), *rest)
    print("passed")
