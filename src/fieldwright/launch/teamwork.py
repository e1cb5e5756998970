"""Running a kernel for which ranks need each other: for halos, or to complete its sums."""

import numpy as np

from fieldwright.comm import world
from fieldwright.geometry.window import Window, peel
from fieldwright.launch.plan import Plan
from fieldwright.launch.timing import state, waiting


class Teamwork:
    """The interior is computed while the halos travel, and the shell once they are there."""

    def __init__(self, plan: Plan) -> None:
        self._facts, self._halos, self._backend = plan.facts, plan.halos, plan.compiled.backend
        interior, shell = self._windows(plan)
        self._totals = {memory: array for memory, array in plan.arrays.items() if memory.summed}
        #: Each launch has sums of its own.
        self._parts = [
            {m: self._backend._zeros(total.size, total.dtype) for m, total in self._totals.items()}
            for _ in interior + shell
        ]
        launches = list(map(plan.launch, interior + shell, self._parts))
        self._interior, self._shell = launches[: len(interior)], launches[len(interior) :]

    def _windows(self, plan: Plan) -> tuple[list[Window], list[Window]]:
        if plan.box:
            return [], [plan.box] * all(plan.box.extents)
        walk = plan.compiled.walk
        reaches = [(0,) * len(walk.sub_extents), *(halo.reach.depths for halo in self._halos)]
        depths = np.max(reaches, axis=0).tolist()
        depths[0] += depths[0] % 2 * (walk.domain.parity is not None)
        return peel(walk.sub_extents, depths)

    def __call__(self) -> None:
        tally = state.region.kernels[self._facts]
        tally.calls += 1
        travelling = [(halo, halo.send()) for halo in self._halos if not halo.is_current]
        for launch in self._interior:
            launch.run(tally)
        for halo, requests in travelling:
            halo.receive(requests)
        for launch in self._shell:
            launch.run(tally)
        for memory, total in self._totals.items():
            own = sum(
                (self._backend._to_host(p[memory]) for p in self._parts), np.zeros(total.size)
            )
            with waiting("global sum"):
                total[:] = self._backend._from_anywhere(world._add_up(own))
