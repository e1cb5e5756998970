"""The wave equation d^2 u / dt^2 = laplacian u in a periodic unit cube. It takes seconds:

    python wave_equation.py

Leapfrog and centred differences are of second order, so half the spacing quarters the error.
"""

import math

import fieldwright as fw

WAVE_VECTOR = 2 * math.pi, 2 * math.pi, 4 * math.pi


def plane_wave(x, h, t):
    phase = sum(k * h * n for k, n in zip(WAVE_VECTOR, x.coordinates, strict=True))
    return fw.sin(phase - math.hypot(*WAVE_VECTOR) * t)


@fw.kernel
def start_wave(x, u, h, t):
    u[x] = plane_wave(x, h, t)


@fw.kernel
def wave_step(x, other, u, courant):
    """`other` holds the step before `u`, and becomes the step after it."""
    laplacian = sum(u[x + mu] - 2 * u[x] + u[x - mu] for mu in x.directions)
    other[x] = 2 * u[x] - other[x] + courant**2 * laplacian


@fw.kernel
def squared_error(x, u, h, t):
    return (u[x] - plane_wave(x, h, t)) ** 2


def error_after_one_crossing(cells):
    cube, h, courant = fw.Lattice([cells] * 3), 1 / cells, 0.5
    u, other = fw.Field(cube), fw.Field(cube)
    start_wave(cube, u, h, 0.0)
    start_wave(cube, other, h, -courant * h)
    with fw.record() as two_steps:
        wave_step(cube, other, u, courant)
        wave_step(cube, u, other, courant)
    for _ in range(cells):
        two_steps()
    return math.sqrt(squared_error(cube, u, h, 1.0) / cube.volume)


if __name__ == "__main__":
    with fw.profile() as profile:
        errors = {cells: error_after_one_crossing(cells) for cells in (32, 64, 128)}
    if fw.world.rank == 0:
        print(*(f"{cells}^3: error {error:.3e}" for cells, error in errors.items()), sep="\n")
        print(f"\n{profile}")
