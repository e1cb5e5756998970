"""A new observable: Wilson loops W(R, T) of SU(2) and the string tension. It takes seconds:

    python creutz_ratios.py

chi(R) = -log[W(R, R) W(R - 1, R - 1) / W(R, R - 1)^2] tends to a^2 sigma.
"""

import numpy as np

import fieldwright as fw
from fieldwright.lattice import GaugeField, HeatBath, path


@fw.kernel(static=("r", "t"))
def wilson_loops(x, mu, U, r, t):
    def loop(nu):
        return path(U, x, r * mu, t * nu, -r * mu, -t * nu).trace().real

    return fw.sum_over(mu.others, loop)


def wilson_loop(U, r, t):
    """The mean of Re tr / N over all sites and planes."""
    return wilson_loops(U.lattice.links, U, r, t) / (12 * U.lattice.volume * U.group.n)


if __name__ == "__main__":
    U = GaugeField(fw.Lattice((8, 8, 8, 8)), "SU(2)")
    bath, sizes, history = HeatBath(U, beta=2.3), [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3)], []
    with fw.profile() as profile:
        for _ in range(300):
            bath.sweep()
            history.append([wilson_loop(U, r, t) for r, t in sizes])
    W = dict(zip(sizes, np.mean(history[100:], axis=0), strict=True))
    if fw.world.rank == 0:
        for r in 2, 3:
            print(f"chi({r}) = {-np.log(W[r, r] * W[r - 1, r - 1] / W[r, r - 1] ** 2):.3f}")
        print(f"\n{profile}")
