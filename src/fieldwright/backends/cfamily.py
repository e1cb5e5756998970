"""Rendering a graph as C, one site at a time. Each compiled back end adapts this."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from fieldwright.backends.program import Code
from fieldwright.geometry.schedule import Schedule
from fieldwright.ir.functions import MATH
from fieldwright.ir.graph import (
    FLOATS,
    NUMPY_TYPES,
    Block,
    Graph,
    Location,
    Memory,
    Node,
    all_nodes,
)

OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "==", "ne": "!=",
}  # fmt: skip

#: The signs of the product and of the addend.
FUSED = {"fma": ("", ""), "fms": ("", "-"), "fnma": ("-", "")}

TYPEDEFS = """\
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef float f32;
typedef double f64;
"""

_RESERVED = {
    *NUMPY_TYPES, "u64", *MATH, *(f"{name}f" for name in MATH),
    *"""fma fmaf sincos sincosf memcpy memmove memset main alignas alignof asm auto bitand bitor
    case catch char compl concept const constexpr decltype default delete do double enum explicit
    export extern false float friend goto inline int long mutable namespace new noexcept nullptr
    operator private protected public register requires short signed sizeof static struct switch
    template this throw true typedef typeid typename union unsigned using virtual void volatile
    xor dim3 std size_t threadIdx blockIdx blockDim gridDim warpSize""".split(),
}  # fmt: skip


def identifier(name: str) -> str:
    """A Python name as one that C accepts. Ordinary names stay as they are."""
    name = re.sub(r"[^A-Za-z0-9_]", lambda m: f"_u{ord(m[0]):04x}", name)
    taken = name in _RESERVED or re.fullmatch(r"fw_.*|u?(char|short|int|long|float|double)\d", name)
    return f"{name}_" if taken else name


@cache
def _quoted(text: str) -> str:
    """A file's name as a C string."""
    octets = text.encode(errors="surrogateescape")
    plain = (chr(c) if 32 <= c < 127 and chr(c) not in '"\\?' else f"\\{c:03o}" for c in octets)
    return f'"{"".join(plain)}"'


class Renderer(ABC):
    """Collects the source of one kernel and the layout of the block of parameters it takes."""

    function_qualifiers: str
    #: What ends the names of functions in single precision, unless they are overloaded.
    single_suffix = "f"

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.symbol = self.entry_name(identifier(graph.name))
        self.lines: list[str] = []
        self._depth = 0
        self._location: Location | None = None
        self._named_file = ""
        self._functions: dict[Graph, str] = {}
        accesses = [n.access for n in all_nodes(graph.root) if n.op in ("load", "store", "sum")]
        used = {memory for access in accesses for memory in (access.memory, access.halo)}
        self.memories = [m for m in graph.memories if m in used and m.kind != "local"]
        self.sums = [memory for memory in self.memories if memory.summed]
        #: Name, C type and NumPy type of each member of the parameter block.
        self.members: list[tuple[str, str, Any]] = []
        self.names: dict[Node | Memory, str] = {}
        for memory in self.memories:
            pointer = f"{'' if memory.written or memory.summed else 'const '}{memory.dtype} *"
            self.names[memory] = self._add_member(
                memory.name, self.address_type(pointer), np.uint64
            )
        for node in graph.parameters:
            self.names[node] = self._add_member(node.attr, node.dtype, NUMPY_TYPES[node.dtype])
        for memory in self.sums:
            self.members.append(
                (f"{self.names[memory]}_partial", self.address_type("f64 *"), np.uint64)
            )
            self.members.append((f"{self.names[memory]}_slots", "i64", np.int64))
        self.members += [(name, "i32", np.int32) for name in ("tasks", "chunks", "threads")]

    def entry_name(self, name: str) -> str:
        return name

    def address_type(self, pointer: str) -> str:
        """The type of an array among the parameters."""
        return pointer

    def _add_member(self, name: str, ctype: str, dtype: Any) -> str:
        name = f"{identifier(name)}_{len(self.members)}"
        self.members.append((name, ctype, dtype))
        return name

    def code(self, schedule: Schedule, lanes: int) -> Code:
        """The source, with what a launch must know of it."""
        arrays = [memory for memory in self.graph.memories if memory.kind != "local"]
        types = [np.dtype(dtype) for _, _, dtype in self.members]
        widest = max(types, key=lambda dtype: dtype.itemsize)  # C pads the struct's end to it.
        return Code(
            self.symbol,
            self.render(),
            schedule,
            array_count=len(arrays),
            arrays=list(map(arrays.index, self.memories)),
            sums=list(map(arrays.index, self.sums)),
            block="".join(dtype.char for dtype in types) + f"0{widest.char}",
            operations=self.graph.node_count,
            lanes=lanes,
        )

    @abstractmethod
    def prelude(self) -> str:
        """The source of the types and helpers that kernels use."""

    @abstractmethod
    def entry_point(self) -> None:
        """Write the kernel around `self.body(self.graph)`, with `p`, `task` and `lane` in scope."""

    @abstractmethod
    def load(self, node: Node) -> None:
        """Write what the `loaded` numbers of this load have in common, such as a pointer."""

    @abstractmethod
    def loaded(self, load: Node, k: int) -> str:
        """An expression for number k of a loaded element."""

    @abstractmethod
    def store(self, node: Node) -> None:
        """Write a store of one element, in the lanes of its mask."""

    @abstractmethod
    def sum(self, node: Node) -> None:
        """Write an addition to a sum over the launch, in the lanes of its mask."""

    def render(self) -> str:
        """The source of the kernel."""
        self.lines = [self.prelude()]
        with self.braces("typedef struct", " fw_parameters;"):
            for name, ctype, _ in self.members:
                self.write(f"{ctype} {name};")
        self._define_functions(self.graph)
        self.entry_point()
        return "\n".join(self.lines) + "\n"

    def write(self, text: str, location: Location | None = None) -> None:
        """Write one line, which belongs to `location` or else to that of the line before."""
        self._location = location or self._location
        if self._location:
            # Every line names its formula; otherwise the count would run on into unrelated ones.
            file, line = self._location
            name = "" if self._named_file == file else f" {_quoted(file)}"
            self.lines.append(f"#line {line}{name}")
            self._named_file = file
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def braces(self, head: str, tail: str = "", location: Location | None = None) -> Iterator[None]:
        """Write `head {`, then what the `with` statement writes, and then `}tail`."""
        self.write(f"{head} {{", location)
        self._depth += 1
        yield
        self._depth -= 1
        self.write(f"}}{tail}", location)

    def _define_functions(self, graph: Graph) -> None:
        for callee in [node.callee for node in all_nodes(graph.root) if node.op == "call"]:
            if callee in self._functions:
                continue
            self._define_functions(callee)
            name = self._functions[callee] = f"{identifier(callee.name)}_{len(self._functions)}"
            for suffix, nodes in (("in", callee.arguments), ("out", callee.results)):
                members = " ".join(f"{self.type(x.dtype, True)} x{k};" for k, x in enumerate(nodes))
                self.write(f"typedef struct {{ {members} }} {name}_{suffix};", callee.location)
            with self.braces(f"{self.function_qualifiers} {name}_out {name}({name}_in in)"):
                self.body(callee)
                self.write(f"const {name}_out out = {{{self.each(callee.results)}}};")
                self.write("return out;")

    def body(self, graph: Graph) -> None:
        """Write the statements of a kernel or function."""
        self.local_arrays([memory for memory in graph.memories if memory.kind == "local"])
        self.block(graph.root)

    def local_arrays(self, arrays: list[Memory]) -> None:
        """Declare the arrays that belong to one site."""
        for memory in arrays:
            self.write(f"{self.type(memory.dtype, True)} {memory.name}[{memory.length}];")

    def block(self, block: Block) -> None:
        """Write the nodes of a block, in whichever order suits the device."""
        for node in block.nodes:
            self.statement(node)

    def statement(self, node: Node) -> None:
        """Write one node. Those without a type each have the method named after their operation."""
        self._location = node.location
        if node.dtype is None:
            getattr(self, node.op)(node)
        elif node.op != "result":
            value = self.expression(node)
            self.write(f"const {self.type(node.dtype, node.varying)} v{node.id} = {value};")

    def loop(self, node: Node) -> None:
        """Write a counted loop or a while loop, with its variables."""
        loop = node.loop
        for carry in loop.carries:
            ctype, variable = self.type(carry.variable.dtype, True), self.name(carry.variable)
            self.write(f"{ctype} {variable} = {self.in_lanes(carry.start)};")
        if loop.index is None:
            # A compiler would hoist work out of a loop, even if it is mostly skipped.
            mask = loop.carries[0]
            once = mask.update.op == "const" and not mask.update.attr
            head = f"{'if' if once else 'while'} ({self.any_lane(mask.variable)})"
        else:
            index = self.name(loop.index)
            head = f"for (i32 {index} = 0; {index} < {self.name(node.args[0])}; {index}++)"
        with self.braces(head, location=node.location):
            self.block(loop.body)
            # In two steps, since one variable's update may be another variable.
            first, then = [], []
            for carry in loop.carries:
                ctype, variable = self.type(carry.variable.dtype, True), self.name(carry.variable)
                first.append(f"const {ctype} next_{variable} = {self.in_lanes(carry.update)};")
                then.append(f"{variable} = next_{variable};")
            self.write(" ".join(first + then), node.location)

    def call(self, node: Node) -> None:
        """Write a call of an outlined function, which takes one struct and returns another."""
        name = self._functions[node.callee]
        self.write(f"const {name}_in v{node.id}_in = {{{self.each(node.args)}}};")
        self.write(f"const {name}_out v{node.id} = {name}(v{node.id}_in);")

    def type(self, dtype: str, varying: bool) -> str:
        """The C type of a value, which may be `varying` between lanes."""
        return dtype

    def any_lane(self, mask: Node) -> str:
        """An expression for whether the mask holds in any lane that runs this code."""
        return self.name(mask)

    def in_lanes(self, node: Node) -> str:
        """An expression for the value, in the type of one that differs between lanes."""
        return self.name(node)

    def each(self, nodes: Any) -> str:
        """The values `in_lanes`, separated by commas."""
        return ", ".join(map(self.in_lanes, nodes))

    def array(self, memory: Memory) -> str:
        """An expression for a pointer to the start of an array."""
        return memory.name if memory.kind == "local" else f"p.{self.names[memory]}"

    def start(self, load: Node) -> str:
        """A pointer to the first number of a load whose offset is one number."""
        offset, halo = self.name(load.args[0]), load.access.halo
        inside = f"{self.array(load.access.memory)} + {offset}"
        return f"{offset} < 0 ? {self.array(halo)} + ~{offset} : {inside}" if halo else inside

    def name(self, node: Node) -> str:
        """The variable or literal that holds the value of a node."""
        match node.op:
            case "const":
                return _literal(node.attr, node.dtype)
            case "parameter":
                return f"p.{self.names[node]}"
            case "argument":
                return f"in.x{node.attr}"
            case "task" | "lane":
                return node.op
            case "result":
                return self.name(node.carry.variable)
        return f"v{node.id}"

    def expression(self, node: Node) -> str:
        """An expression that computes a node from the names of its arguments."""
        if node.op == "part":
            source, k = node.args[0], node.attr
            return self.loaded(source, k) if source.op == "load" else f"v{source.id}.x{k}"
        args = list(map(self.name, node.args))
        single = self.single_suffix if node.dtype == "f32" else ""
        if node.op in OPERATORS:
            return f"{args[0]} {OPERATORS[node.op]} {args[1]}"
        if node.op in FUSED:
            product, addend = FUSED[node.op]
            return f"fw_fma{single}({product}{args[0]}, {args[1]}, {addend}{args[2]})"
        match node.op:
            case "neg":
                return f"-{args[0]}"
            case "select":
                return "{} ? {} : {}".format(*args)
            case "cast":
                return f"({node.dtype}){args[0]}"
            case "bitcast":
                return f"fw_bits_as_{node.dtype}({args[0]})"
        assert node.op == "math", node.op
        return f"fw_math({node.attr}{single})({', '.join(args)})"


def _literal(number: Any, dtype: str) -> str:
    if dtype not in FLOATS:
        return f"(({dtype}){int(number)})" if dtype != "i32" else f"({number})"
    if not math.isfinite(number):
        bits = np.float64(number).view(np.int64)
        return f"(({dtype})fw_bits_as_f64({bits}))"
    return f"({number!r}{'f' if dtype == 'f32' else ''})"
