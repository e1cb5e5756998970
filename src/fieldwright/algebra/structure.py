"""Matrix structures, each a rule that ties some real numbers of a matrix to others."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import product

from fieldwright.ir.graph import kernel_error

#: Row, column, and 0 for the real part or 1 for the imaginary part.
Slot = tuple[int, int, int]
Structure = frozenset[str]


def _quaternionic(n: int, i: int, j: int, part: int) -> tuple[int, Slot]:
    """The rule for matrices of the block form [[A, B], [-B*, A*]], such as those of Sp(2N)."""
    half = n // 2
    sign = (-1) ** (part + ((i < half) != (j < half)))
    return sign, ((i + half) % n, (j + half) % n, part)


#: For a slot of an n x n matrix, each gives a sign and the slot that it equals with that sign.
_RULES: dict[str, Callable[[int, int, int, int], tuple[int, Slot]]] = {
    "symmetric": lambda n, i, j, part: (1, (j, i, part)),
    "antisymmetric": lambda n, i, j, part: (-1, (j, i, part)),
    "hermitian": lambda n, i, j, part: ((-1) ** part, (j, i, part)),
    "antihermitian": lambda n, i, j, part: (-((-1) ** part), (j, i, part)),
    "quaternionic": _quaternionic,
}
#: The structures that survive multiplication by a complex number.
COMPLEX_LINEAR = frozenset({"symmetric", "antisymmetric", "traceless"})


def checked_structure(shape: tuple[int, ...], names: Iterable[str]) -> Structure:
    """The names as a set, if they are known and a matrix of this shape can have them."""
    structure = frozenset([names] if isinstance(names, str) else names)
    known = [*_RULES, "traceless"]
    if unknown := sorted(structure.difference(known)):
        raise kernel_error(f"unknown structure {unknown[0]!r}; choose from {', '.join(known)}")
    if structure and (len(shape) != 2 or shape[0] != shape[1]):
        raise kernel_error(f"only a square matrix can be {min(structure)}, not shape {shape}")
    if "quaternionic" in structure and shape[0] % 2:
        raise kernel_error(f"a quaternionic matrix has an even size, not {shape[0]}")
    return structure


@cache
def sources(rows: int, columns: int, structure: Structure) -> dict[Slot, tuple[int, Slot]]:
    """For each slot, a sign and the independent slot it copies. The sign is 0 if it vanishes."""
    rules = [rule for name, rule in _RULES.items() if name in structure]
    found: dict[Slot, tuple[int, Slot]] = {}
    for first in product(range(rows), range(columns), range(2)):
        if first in found:
            continue
        orbit = [(1, first)]
        for sign, slot in orbit:  # It grows until the rules lead to nothing new.
            images = ((sign * s, image) for s, image in (rule(rows, *slot) for rule in rules))
            orbit.extend(image for image in images if image not in orbit)
        vanishes = (-1, first) in orbit
        found.update({slot: (0 if vanishes else sign, first) for sign, slot in orbit})
    return found
