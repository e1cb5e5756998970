"""CUDA C++ with one thread for each site and one warp for each task."""

from importlib.resources import files

from fieldwright.backends.cfamily import Renderer
from fieldwright.ir.graph import Graph, Node
from fieldwright.layout.schedule import Schedule

_PRELUDE = files(__package__).joinpath("prelude.h").read_text()
#: The 64-bit words of one exact accumulator, in whole warps.
SUM_WORDS = 96


class CudaRenderer(Renderer):
    function_qualifiers = "static __device__ __noinline__"

    def __init__(self, graph: Graph, schedule: Schedule) -> None:
        super().__init__(graph)
        self._schedule = schedule
        self._packs: set[tuple[Node, int]] = set()
        # C++ linkage lets a kernel share its name with one of CUDA's functions, such as `norm`.
        self.mangled_symbol = f"_Z{len(self.symbol)}{self.symbol}13fw_parameters"
        self.total_symbol = f"{self.symbol}_total"

    def prelude(self) -> str:
        return f"#define FW_WORDS {SUM_WORDS}\n{_PRELUDE}"

    def entry_point(self) -> None:
        limit = f"__maxnreg__({n}) " if (n := self._schedule.registers) else ""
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

    def load(self, node: Node) -> None:
        self.write(f"const {node.attr.memory.dtype} *v{node.id} = {self.start(node)};")

    def loaded(self, load: Node, k: int) -> str:
        memory = load.attr.memory
        pack, within = divmod(k, memory.pack)
        address = f"v{load.id} + {pack} * {self.name(load.args[1])}"
        once = self._schedule.streaming and memory.kind == "field" and not memory.shared
        read = "*" if memory.written else "__ldcs" if once else "__ldg"
        if memory.pack == 1:
            return f"{read}({address})"
        name, ctype = f"v{load.id}_{pack}", f"{memory.dtype}x{memory.pack}"
        if (load, pack) not in self._packs:
            self._packs.add((load, pack))
            self.write(f"const {ctype} {name} = {read}((const {ctype} *)({address}));")
        return f"{name}.{'xyzw'[within]}"

    def store(self, node: Node) -> None:
        memory, (offset, stride, mask, *values) = node.attr.memory, node.args
        ctype = memory.dtype if memory.pack == 1 else f"{memory.dtype}x{memory.pack}"
        with self.braces(f"if ({self.name(mask)})"):
            for pack, first in enumerate(range(0, memory.size, memory.pack)):
                address = (
                    f"{self.array(memory)} + {self.name(offset)} + {pack} * {self.name(stride)}"
                )
                numbers = self.each(values[first : first + memory.pack])
                target, value = f"({ctype} *)({address})", f"{ctype}{{{numbers}}}"
                if self._schedule.streaming_stores and memory.kind == "field":
                    self.write(f"__stcs({target}, {value});")
                else:
                    self.write(f"*{target} = {value};")

    def sum(self, node: Node) -> None:
        offset, mask, *values = node.args
        partial = f"(i64 *){self.array(node.attr.memory)}_partial"
        for k, value in enumerate(values):
            slot = f"(({self.name(offset)} + {k}) * p.chunks + (task & (p.chunks - 1))) * FW_WORDS"
            head = f"fw_keyed_sum({partial}," if offset.varying else f"fw_sum({partial} +"
            self.write(f"{head} {slot}, {self.name(mask)}, {self.name(value)});")
