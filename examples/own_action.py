"""SU(2) with Bhanot and Creutz's adjoint plaquette, sampled by HMC with no force written."""

from itertools import combinations

import fieldwright as fw
from fieldwright.lattice import HMC, Action, GaugeField, Level, path, plaquette


@fw.kernel
def mixed_plaquettes(x, U, beta, beta_adjoint):
    traces = [path(U, x, mu, nu, -mu, -nu).trace() for mu, nu in combinations(x.directions, 2)]
    return sum(-beta / 2 * t.real - beta_adjoint / 3 * fw.norm2(t) for t in traces)


class BhanotCreutz(Action):
    def value(self, U):
        return mixed_plaquettes(U.lattice, U, 1.8, 0.6)


if __name__ == "__main__":
    U = GaugeField(fw.Lattice((8, 8, 8, 8)), "SU(2)").randomise(seed=1)
    hmc = HMC(U, [Level([BhanotCreutz()], steps=10)])
    for number in range(100):
        print(number, hmc.trajectory(metropolis=number >= 10), plaquette(U))
