"""Generalised conjugate residuals: minimal-residual steps whose images are kept orthogonal.

The last few directions z_j and their images q_j = A z_j lie along the batch axis "slot", where the
newest takes the place of the oldest.
"""

from dataclasses import dataclass
from typing import Any

import fieldwright as fw
from fieldwright.linalg.krylov import R_SQUARED, Iteration, Krylov, ratio
from fieldwright.linalg.minimal_residual import (
    Q_SQUARED,
    MRIteration,
    mr_step_length,
    sum_products,
)
from fieldwright.linalg.operators import Operator
from fieldwright.linalg.vectors import scalars

MAX_DIRECTIONS = 256
#: The places of the slot for the next direction, and of how many slots are filled.
NEXT, FILLED = 0, 1


@fw.kernel
def gcr_clear(x: fw.Site, slots: Any) -> None:
    slots[NEXT] = slots[FILLED] = 0


@fw.kernel(checked=False)
def gcr_overlaps(x: fw.Site, q: Any, Q: Any, slots: Any, overlaps: Any) -> None:
    new = q[x]
    fw.for_each(
        slots[FILLED],
        lambda j: overlaps.add(Q[x.at(slot=j)].inner(new), j),
        turns=overlaps.indices[0] / 2,
    )


@fw.kernel(checked=False)
def gcr_orthogonalise(
    x: fw.Site, z: Any, q: Any, r: Any, kept: Any, slots: Any, overlaps: Any, products: Any
) -> None:
    """Makes q orthogonal to the kept images, does the same to z, and keeps both."""
    Z, Q, squared_norms = kept

    def projected(v: Any, V: Any) -> Any:
        def subtract(j: fw.Scalar, rest: Any) -> Any:
            return rest - ratio(overlaps[j], squared_norms[j]) * V[x.at(slot=j)]

        return fw.fold(slots[FILLED], subtract, v[x], turns=overlaps.indices[0] / 2)

    newest = x.at(slot=slots[NEXT])
    Z[newest] = projected(z, Z)
    Q[newest] = image = projected(q, Q)
    sum_products(image, r[x], products)


@fw.kernel(checked=False)
def gcr_keep_norm(x: fw.Site, squared_norms: Any, slots: Any, products: Any) -> None:
    squared_norms[slots[NEXT]] = products[Q_SQUARED]


@fw.kernel(checked=False)
def gcr_update(
    x: fw.Site, solution: Any, r: Any, kept: Any, slots: Any, alpha: Any, sums: Any
) -> None:
    Z, Q, _ = kept
    newest = x.at(slot=slots[NEXT])
    solution[x] += alpha[...] * Z[newest]
    r[x] = new = r[x] - alpha[...] * Q[newest]
    sums.add(fw.norm2(new), R_SQUARED)


@fw.kernel(checked=False)
def gcr_next_slot(x: fw.Site, slots: Any, directions: int) -> None:
    following = slots[NEXT] + 1
    slots[FILLED] = fw.maximum(slots[FILLED], following)
    slots[NEXT] = fw.where(following < directions, following, 0)


class _GCRIteration(MRIteration):
    def __init__(self, A: Operator, r: fw.Field, M: Operator | None, directions: int) -> None:
        Z, Q = (r.like(batch={**r.batch, "slot": directions}) for _ in range(2))
        self.kept, self.directions = (Z, Q, scalars(r, shape=directions)), directions
        self.overlaps = scalars(r, fw.COMPLEX, shape=directions)
        self.slots = fw.Buffer(2, fw.INTEGER, backend=r.backend)
        super().__init__(A, r, M)

    def start(self) -> None:
        super().start()
        gcr_clear(fw.ONCE, self.slots)

    def step(self) -> None:
        A, r, z, q, kept, slots = self.A, self.r, self.z, self.q, self.kept, self.slots
        _, Q, squared_norms = kept
        self.find_direction(z, q, r)
        gcr_overlaps(A.domain, q, Q, slots, self.overlaps)
        gcr_orthogonalise(A.domain, z, q, r, kept, slots, self.overlaps, self.products)
        gcr_keep_norm(fw.ONCE, squared_norms, slots, self.products)
        mr_step_length(fw.ONCE, self.alpha, self.count, self.products, self.sums, self.goal)
        gcr_update(A.domain, self.correction, r, kept, slots, self.alpha, self.sums)
        gcr_next_slot(fw.ONCE, slots, self.directions)


@dataclass(frozen=True)
class GCR(Krylov):
    """Generalised conjugate residuals, whose preconditioner may differ from step to step.

    This is the truncated form of Eisenstat, Elman and Schultz, SIAM J. Numer. Anal. 20 (1983) 345.

    Args:
        tolerance: The goal for |b - A x| / |b|.
        max_iterations: How many iterations a solve may take.
        preconditioner: An `Operator` near A^-1, or a `Solver` whose `inverse` is taken.
        directions: To how many earlier steps a new one is made orthogonal. Each takes two vectors.
    """

    directions: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.directions <= MAX_DIRECTIONS:
            raise fw.FieldwrightError(
                f"GCR keeps 1 to {MAX_DIRECTIONS} directions, not {self.directions}"
            )

    def _method(self, A: Operator, r: fw.Field) -> Iteration:
        return _GCRIteration(A, r, self._preconditioner_for(A), self.directions)
