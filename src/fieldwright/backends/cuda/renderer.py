"""CUDA C++ with one thread for each site and one warp for each task."""

from importlib.resources import files

from fieldwright.backends.cfamily import TYPEDEFS
from fieldwright.backends.gpu import SUM_WORDS, GpuRenderer
from fieldwright.ir.graph import Memory, Node

_PRELUDE = files(__package__).joinpath("prelude.h").read_text()


class CudaRenderer(GpuRenderer):
    function_qualifiers = "static __device__ __noinline__"

    @property
    def mangled_symbol(self) -> str:
        """C++ linkage lets a kernel share its name with one of CUDA's functions, such as `norm`."""
        return f"_Z{len(self.symbol)}{self.symbol}13fw_parameters"

    def prelude(self) -> str:
        return f"{TYPEDEFS}#define FW_WORDS {SUM_WORDS}\n{_PRELUDE}"

    def entry_point(self) -> None:
        limit = f"__maxnreg__({n}) " if (n := self.schedule.registers) else ""
        head = f"__global__ void {limit}{self.symbol}(const fw_parameters p)"
        with self.braces(head, location=self.graph.location):
            self.write("const i32 lane = threadIdx.x % 32;")
            self.write("const i32 task = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;")
            self.write("if (task >= p.tasks) return;")
            self.body(self.graph)
        if self.sums:
            head = f'extern "C" __global__ void {self.total_symbol}'
            self.write(
                f"{head}(f64 *total, i64 *partial, i32 n) {{ fw_total(total, partial, n); }}"
            )

    def read(self, memory: Memory, pointer: str) -> str:
        once = self.streams_in(memory)
        return f"{'*' if memory.written else '__ldcs' if once else '__ldg'}({pointer})"

    def put(self, memory: Memory, pointer: str, pack: str) -> str:
        if self.streams_out(memory):
            return f"__stcs({pointer}, {pack});"
        return super().put(memory, pointer, pack)

    def sum(self, node: Node) -> None:
        offset, mask, *values = node.args
        partial = f"(i64 *){self.array(node.attr.memory)}_partial"
        for k, value in enumerate(values):
            slot = self.slot(offset, k)
            head = f"fw_keyed_sum({partial}," if offset.varying else f"fw_sum({partial} +"
            self.write(f"{head} {slot}, {self.name(mask)}, {self.name(value)});")
