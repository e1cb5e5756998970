"""Two-dimensional phi^4 theory by hybrid Monte Carlo, from the action alone. It takes seconds:

    python phi_four.py

S = sum_x [(d phi)^2 / 2 + m^2 phi^2 / 2 + lambda phi^4 / 4]
"""

import math

import fieldwright as fw
from fieldwright.runs import estimate

MASS_SQUARED, COUPLING = -0.4, 0.5
STEPS, STEP = 10, 0.1


@fw.kernel
def action(x, phi):
    slopes = sum((phi[x + mu] - phi[x]) ** 2 for mu in x.directions)
    return (slopes + MASS_SQUARED * phi[x] ** 2) / 2 + COUPLING * phi[x] ** 4 / 4


@fw.kernel
def refresh(x, pi, random):
    pi[x] = random.normal()


@fw.kernel
def advance(x, f, rate, step):
    f[x] += step * rate[x]


@fw.kernel
def overlap(x, f, g):
    return f[x] * g[x]


@fw.kernel
def uniform(x, random):
    return random.uniform()


def sample(lattice, trajectories, seed=1):
    """Yields <phi^2>, and <phi dS/dphi>, which must be 1 on average."""
    phi, pi, start = (fw.Field(lattice) for _ in range(3))
    random, force = fw.Random(seed), fw.Gradient(lambda phi: action(lattice, phi), phi)

    def energy():
        return overlap(lattice, pi, pi) / 2 + action(lattice, phi)

    with fw.record() as leapfrog, fw.region("leapfrog"):
        for _ in range(STEPS):
            advance(lattice, phi, pi, STEP / 2)
            advance(lattice, pi, force(), -STEP)
            advance(lattice, phi, pi, STEP / 2)

    for _ in range(trajectories):
        start.assign(phi)
        refresh(lattice, pi, random)
        before = energy()
        leapfrog()
        if not math.log(uniform(fw.ONCE, random)) < before - energy():
            phi.assign(start)
        yield [overlap(lattice, phi, f) / lattice.volume for f in (phi, force())]


if __name__ == "__main__":
    with fw.profile() as profile:
        squares, virials = zip(*sample(fw.Lattice((32, 32)), 1200), strict=True)
    if fw.world.rank == 0:
        print(f"<phi^2> = {estimate(squares[200:])}\n<phi dS/dphi> = {estimate(virials[200:])}\n")
        print(profile)
