"""Launching rival builds of a kernel on its real arguments, without changing them."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator

from fieldwright.backends.base import Backend, Launch, Round
from fieldwright.compiler.tracing import Arguments, Specialisation
from fieldwright.geometry.lattice import Domain
from fieldwright.geometry.schedule import Schedule
from fieldwright.launch.plan import Plan


def rival_schedules(
    backend: Backend, rounds: list[Round], best: Callable[[], Schedule]
) -> Iterator[Schedule]:
    """Each that the back end allows, once. A round changes what is `best` when it begins."""
    tried = {best()}
    for options in rounds:
        for trial in [dataclasses.replace(best(), **option) for option in options]:
            if trial not in tried and backend._allows(trial):
                tried.add(trial)
                yield trial


class Trials:
    """They write to scratch copies, so even Ctrl-C changes nothing, and exchange no halos."""

    def __init__(self, compiled: Specialisation, domain: Domain, arguments: Arguments) -> None:
        self._backend, self._call = compiled.backend, (domain, arguments, compiled.result_buffers())
        arrays = Plan(compiled, *self._call).arrays
        self._outputs = {id(array): array for m, array in arrays.items() if m.written or m.summed}
        self._scratch = {k: self._backend._zeros(a.size, a.dtype) for k, a in self._outputs.items()}
        self.reset()

    def reset(self) -> None:
        for key, array in self._outputs.items():
            self._scratch[key][:] = array

    def launch(self, rival: Specialisation) -> Launch:
        plan = Plan(rival, *self._call)
        return plan.launch(
            plan.box, {m: self._scratch.get(id(a), a) for m, a in plan.arrays.items()}
        )

    def outcome(self, launch: Launch) -> bytes:
        """A digest of all that it writes."""
        self.reset()
        launch.start()
        self._backend.synchronise()
        digest = hashlib.sha256()
        for array in self._scratch.values():
            digest.update(self._backend._to_host(array).data)
        return digest.digest()
