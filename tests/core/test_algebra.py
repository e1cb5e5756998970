"""Matrices and their structures, against NumPy."""

import numpy as np
import pytest
from helpers import assert_close, dagger, noise, noisy_field

import fieldwright as fw

EVENTS = fw.Lattice([11])
J = np.kron([[0, 1], [-1, 0]], np.eye(2))
PROJECTIONS = {
    "symmetric": lambda m: m + m.swapaxes(-1, -2),
    "antisymmetric": lambda m: m - m.swapaxes(-1, -2),
    "hermitian": lambda m: m + dagger(m),
    "antihermitian": lambda m: m - dagger(m),
    "quaternionic": lambda m: m + J @ m.conj() @ J.T,
    "traceless": lambda m: m - np.einsum("...ii,jk->...jk", m, np.eye(4) / 4),
}


@fw.kernel
def combine(x, out, a, b):
    A, B = a[x], b[x]
    out[x] = (A @ B.H - 2j * A.T + B.conjugate() @ B) * A.inner(B) + A.trace() * B.determinant()


@pytest.mark.parametrize(
    ("structure", "size"),
    [
        ((), 32),
        (("symmetric",), 20),
        (("antisymmetric",), 12),
        (("hermitian",), 16),
        (("quaternionic",), 16),
        (("antihermitian", "traceless"), 15),
        (("antihermitian", "quaternionic"), 10),
    ],
)
def test_structured_matrices_store_less_and_compute_the_same(backend, structure, size):
    element = fw.Element((4, 4), structure=structure)
    assert element.size == size
    A, B = noise((2, 11, 4, 4))
    for name in structure:
        A, B = PROJECTIONS[name](A), PROJECTIONS[name](B)
    out = fw.Field(EVENTS, fw.Element((4, 4)))
    combine(EVENTS, out, *(fw.Field(EVENTS, element).assign(m) for m in (A, B)))
    inner = np.einsum("nij,nij->n", A.conj(), B)[:, None, None]
    with np.errstate(divide="ignore", invalid="ignore"):  # NumPy's det on Arm warns for no reason.
        number = np.einsum("nii,n,jk->njk", A, np.linalg.det(B), np.eye(4))
    expected = (A @ dagger(B) - 2j * A.swapaxes(1, 2) + B.conj() @ B) * inner + number
    assert_close(out.to_numpy(), expected)


def test_formulas_run_on_ordinary_numbers():
    A, (v, w) = noise((3, 3)), noise((2, 3), seed=1)
    result = fw.Matrix(A).H @ fw.Vector(v) / (1 + 2j) - fw.Vector(v).outer(fw.Vector(w)).row(1)
    assert_close(result, dagger(A) @ v / (1 + 2j) - v[1] * w.conj())


def test_flops_follow_the_structure():
    @fw.kernel
    def multiply(x, a, b):
        a[x] = a[x] @ b[x].H

    def flops(**structure):
        a = fw.Field(fw.ONCE, fw.Element((4, 4), **structure))
        return multiply.bind(fw.ONCE, a, a.like()).flops

    with fw.use("numpy"):
        assert flops() == 2 * flops(structure=["quaternionic"]) == 16 * 30


def test_exact_constants_cost_nothing():
    gamma = fw.Matrix([[0, 0, 0, 1j], [0, 0, 1j, 0], [0, -1j, 0, 0], [-1j, 0, 0, 0]])

    @fw.kernel
    def turn(x, psi):
        psi[x] = gamma @ psi[x]

    psi, values = noisy_field(EVENTS, fw.Element((4,)))
    bound = turn.bind(EVENTS, psi)
    bound()
    assert bound.flops == 0
    assert_close(psi.to_numpy(), values @ np.asarray(gamma).T, 0)


def test_an_array_without_the_structure_is_refused():
    field = fw.Field(EVENTS, fw.Element((4, 4), structure=["hermitian"]))
    with pytest.raises(fw.FieldwrightError, match="not hermitian"):
        field.assign(noise((11, 4, 4)))


def test_vectors_of_arrays_are_selected_entry_by_entry():
    a, b = fw.Vector(np.eye(2)), fw.Vector(-np.eye(2))
    chosen = fw.where(np.array([True, False]), a, b)
    assert np.array_equal(list(chosen), [[1, 0], [0, -1]])
