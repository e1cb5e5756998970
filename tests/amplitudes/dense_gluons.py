"""|M|^2 of g g > t t~ and gluons in plain NumPy, which shares nothing with the package.

It has the colour-ordered rules of Dixon (hep-ph/9601359) and explicit Gell-Mann matrices. The
amplitudes of all polarisations are worked out side by side.
"""

import itertools
import math
from functools import cache

import numpy as np

METRIC = np.array([1, -1, -1, -1])
PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
GAMMA = np.array([np.kron(PAULI[2], np.eye(2)), *(np.kron(1j * PAULI[1], s) for s in PAULI)])


def dot(a, b):
    return (a * b * METRIC).sum(axis=-1, keepdims=True)


def slash(v):
    return np.tensordot(v * METRIC, GAMMA, 1)


@cache
def colour_matrix(orders):
    unit = np.eye(3)
    steps = [np.outer(unit[i], unit[k]) for i, k in ((0, 1), (0, 2), (1, 2))]
    generators = [m / 2 for e in steps for m in (e + e.T, 1j * (e.T - e))]
    generators += [np.diag([1, -1, 0]) / 2, np.diag([1, 1, -2]) / math.sqrt(12)]
    product, n = unit, len(orders[0])
    for _ in range(n):
        product = np.einsum("...ij,ajk->...aik", product, generators)
    # An entry depends only on the order of one product relative to the other.
    first = {order: np.vdot(product.transpose(*order, n, n + 1), product).real for order in orders}
    return np.array([[first[tuple(map(a.index, b))] for b in orders] for a in orders])


def dense_tops_and_gluons(p, mass, width, alpha_s):
    top, antitop, k = p[2], p[3], np.vstack([-p[:2], p[4:]])
    n = len(k)
    choices = np.array(list(itertools.product((1, 2), repeat=n)))

    @cache
    def gluon(legs):
        if len(legs) == 1:
            across = np.linalg.svd(k[legs[0], None, 1:])[2]
            return np.pad(across, [(0, 0), (1, 0)])[choices[:, legs[0]]]
        total = 0
        for i in range(1, len(legs)):
            a, b = gluon(legs[:i]), gluon(legs[i:])
            P, Q = k[list(legs[:i])].sum(axis=0), k[list(legs[i:])].sum(axis=0)
            total += dot(a, b) * (P - Q) + dot(a, P + 2 * Q) * b - dot(b, 2 * P + Q) * a
            for j in range(i + 1, len(legs)):
                b, c = gluon(legs[i:j]), gluon(legs[j:])
                total += 2 * dot(a, c) * b - dot(a, b) * c - dot(b, c) * a
        return total / dot(P + Q, P + Q)

    @cache
    def quark(legs):
        """The matrices between the spinors for these gluons, then a propagator if more follow."""
        if not legs:
            return np.eye(4)
        total = sum(quark(legs[:i]) @ slash(gluon(legs[i:])) for i in range(len(legs)))
        if len(legs) == n:
            return total
        q = top + k[list(legs)].sum(axis=0)
        return -total @ (slash(q) + mass * np.eye(4)) / (dot(q, q) - mass**2 + 1j * mass * width)

    u_bar = (slash(top) + mass * np.eye(4))[:2] / math.sqrt(top[0] + mass)
    v = (slash(antitop) - mass * np.eye(4))[:, 2:] / math.sqrt(antitop[0] + mass)
    orders = list(itertools.permutations(range(n)))
    amplitudes = np.array([(u_bar @ quark(order) @ v).ravel() for order in orders])
    summed = np.vdot(amplitudes, colour_matrix(tuple(orders)) @ amplitudes).real
    return (4 * math.pi * alpha_s) ** n * summed / (256 * math.factorial(n - 2))
