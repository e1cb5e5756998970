"""OpenCL C 1.2. Arrays are arguments, and the parameters say where in them a view starts."""

import re
from importlib.resources import files

from fieldwright.backends.gpu import SUM_WORDS
from fieldwright.backends.opencl.streaming import streaming_functions
from fieldwright.backends.work_groups import SUMS, WorkGroupRenderer
from fieldwright.ir.graph import Memory

_PRELUDE = files(__package__).joinpath("prelude.h").read_text()
#: The language's own words, which a kernel cannot have as its name.
_BUILT_IN = re.compile(
    r"""
    (native|half|get|atomic|atom|async|convert|as|work_group|sub_group)_.*|(read|write)_(only|
    write|image.*|pipe)|v(load|store).*|is(equal|notequal|greater|less|finite|inf|nan|normal|
    ordered|unordered).*|(a?(sin|cos|tan)(h|pi)?|exp2|exp10|log2|log10|logb|ilogb|atan2pi|
    erfc?|[lt]gamma|cbrt|rsqrt|hypot|ceil|rint|round|trunc|fract|frexp|ldexp|modf|fmod|fabs|
    fdim|fmax|fmin|m(ax|in)(mag)?|nan|pow[nr]|mad|mad24|mul24|(mad|mul)_hi|(add|sub|mad)_sat|
    r?hadd|abs|abs_diff|clz|ctz|popcount|rotate|upsample|copysign|nextafter|remainder|remquo|
    rootn|sign|signbit|clamp|degrees|radians|mix|step|smoothstep|cross|dot|(fast_)?(distance|
    length|normalize)|all|any|select|bitselect|shuffle2?|prefetch|printf|barrier|mem_fence|
    kernel|local|constant|generic|pipe|restrict|half|uchar|ushort|uint|ulong)
    """,
    re.VERBOSE,
)


class OpenClRenderer(WorkGroupRenderer):
    function_qualifiers = "static __attribute__((noinline))"
    global_memory = "__global "

    def entry_name(self, name: str) -> str:
        return f"{name}_" if _BUILT_IN.fullmatch(name) else name

    def address_type(self, pointer: str) -> str:
        return "i64"

    def prelude(self) -> str:
        streamed = [m for m in self.memories if self.streams_in(m) or self.streams_out(m)]
        kinds = sorted({(memory.dtype, memory.pack) for memory in streamed})
        functions = "".join(streaming_functions(*kind) for kind in kinds)
        return _PRELUDE + functions + (SUMS if self.sums else "")

    def read(self, memory: Memory, pointer: str) -> str:
        if self.streams_in(memory):
            return f"fw_load_once_{self.pack_type(memory)}({pointer})"
        return super().read(memory, pointer)

    def put(self, memory: Memory, pointer: str, pack: str) -> str:
        if self.streams_out(memory):
            return f"fw_store_once_{self.pack_type(memory)}({pointer}, {pack});"
        return super().put(memory, pointer, pack)

    def array(self, memory: Memory) -> str:
        name = self.names.get(memory)
        return f"({name} + p.{name})" if name else memory.name

    def accumulators(self, memory: Memory) -> str:
        return f"{self.names[memory]}_words"

    def pack(self, ctype: str, numbers: str) -> str:
        return f"({ctype})({numbers})"

    def entry_point(self) -> None:
        arguments = ["const fw_parameters p"]
        for memory in self.memories:
            ctype = memory.dtype if memory.written else f"const {memory.dtype}"
            arguments.append(f"__global {ctype} *restrict {self.names[memory]}")
        arguments += [f"__global i64 *{self.accumulators(memory)}" for memory in self.sums]
        size = self.group_size
        head = f"__kernel __attribute__((reqd_work_group_size({size}, 1, 1))) void {self.symbol}"
        with self.braces(f"{head}({', '.join(arguments)})", location=self.graph.location):
            if self.sums:
                arrays = f"__local f64 terms[{size}]; __local i64 slots[{size}];"
                self.write(f"const int item = 0; {arrays}")
            self.task_body()
        if self.sums:
            head = f"__kernel void {self.total_symbol}"
            with self.braces(f"{head}(__global f64 *total, __global i64 *words, i32 chunks)"):
                terms = f"__local f64 terms[{SUM_WORDS}];"
                self.write(f"{terms} fw_total(0, terms, total, words, chunks);")
