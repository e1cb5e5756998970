"""SYCL 2020 over unified shared memory. A kernel's name is the class fieldwright::NAME."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files

from fieldwright.backends.gpu import SUM_WORDS
from fieldwright.backends.work_groups import SUMS, WorkGroupRenderer
from fieldwright.ir.graph import Memory

_PRELUDE = files(__package__).joinpath("prelude.h").read_text()


class SyclRenderer(WorkGroupRenderer):
    function_qualifiers = "static __attribute__((noinline))"

    def prelude(self) -> str:
        return _PRELUDE + (SUMS if self.sums else "")

    def accumulators(self, memory: Memory) -> str:
        return f"(i64 *){self.array(memory)}_partial"

    def render(self) -> str:
        """The runtime finds kernels by name, so each specialisation has a number in its own."""
        source = super().render()
        return f"#define FW_VARIANT 0x{hashlib.sha256(source.encode()).hexdigest()[:15]}\n{source}"

    @contextmanager
    def _launcher(self, function: str, parameters: str, name: str, size: int) -> Iterator[None]:
        self.write(f"#undef {name}", self.graph.location)
        self.write(f"namespace fieldwright {{ template <long long> class {name}; }}")
        head = f'extern "C" sycl::event *{function}(char *error, sycl::queue *queue, size_t groups'
        with (
            self.braces(f"{head}, {parameters})"),
            self.braces("return fw_submit(queue, error, [&](sycl::handler &commands)", ");"),
        ):
            if function == "fw_launch":
                self.write("const fw_parameters p = *parameters;")
            if self.sums:
                self.write(f"sycl::local_accessor<f64> local_terms({size}, commands);")
                self.write(f"sycl::local_accessor<i64> local_slots({size}, commands);")
            items = f"sycl::nd_range<1>(groups * {size}, {size})"
            call = f"commands.parallel_for<fieldwright::{name}<FW_VARIANT>>({items}"
            with self.braces(f"{call}, [=](FW_ITEM item)", ");", self.graph.location):
                if self.sums:
                    self.write("f64 *terms = &local_terms[0]; i64 *slots = &local_slots[0];")
                yield

    def entry_point(self) -> None:
        parameters = "const fw_parameters *parameters"
        with self._launcher("fw_launch", parameters, self.symbol, self.group_size):
            self.task_body()
        if self.sums:
            parameters = "f64 *total, i64 *words, size_t chunks"
            with self._launcher("fw_launch_total", parameters, self.total_symbol, SUM_WORDS):
                self.write("fw_total(item, terms, total, words, chunks);")
