"""Everything that the launches of a compiled kernel take, for one set of arguments."""

from collections.abc import Mapping
from typing import Any

from fieldwright.backends.base import Launch
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.fields.buffer import Buffer
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.window import Window
from fieldwright.ir.graph import Memory
from fieldwright.launch.halo import Halo


class Plan:
    def __init__(
        self, compiled: Specialisation, domain: Domain, arguments: Arguments, results: list[Buffer]
    ) -> None:
        self.compiled, split = compiled, domain._split
        self._parameters, self.arrays = compiled.inputs(arguments, results)
        self.facts = compiled.facts(self._parameters)
        #: This rank's part of the domain, if that is a box.
        self.box = domain._box and domain._box.within(split)
        self.halos: list[Halo] = []
        for handle, reach in compiled.reaches(self._parameters).items():
            _, field = arguments.arrays[compiled.handles.index(handle)]
            if not reach.corners:  # With these integers, no read leaves the block after all.
                self.arrays[handle._halo] = field._array
                self._parameters |= handle._halo_order.values(reach, [])
                continue
            self.halos.append(halo := Halo.of(field, reach))
            self.arrays[handle._halo] = halo.array
            self._parameters |= handle._halo_order.values(reach, halo.regions)
        self.needs_other_ranks = bool(
            split.axes and (self.halos or self.box or any(m.summed for m in self.arrays))
        )

    def launch(self, window: Window | None, instead: Mapping[Memory, Any] | None = None) -> Launch:
        values, tasks = self.compiled.walk.launch(window)
        arrays = self.arrays | dict(instead) if instead else self.arrays
        return self.compiled.executable.bind(self._parameters | values, arrays, tasks)
