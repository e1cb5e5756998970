"""Write the formula for one site once; run it as a named, measured kernel on CPUs and GPUs.

The names in `__all__` are the public core. docs/kernels.md explains them.
"""

from fieldwright.version import __version__  # isort: skip

from typing import TYPE_CHECKING

from fieldwright.lazy import lazy_imports

if TYPE_CHECKING:
    from fieldwright.algebra.complex import Complex, norm2
    from fieldwright.algebra.element import COMPLEX, INTEGER, REAL, Element
    from fieldwright.algebra.matrix import Matrix, Vector
    from fieldwright.backends.base import Backend
    from fieldwright.backends.registry import current_backend, use
    from fieldwright.comm import world
    from fieldwright.compiler.arguments import Bundle
    from fieldwright.errors import FieldwrightError, KernelError
    from fieldwright.fields.buffer import Buffer
    from fieldwright.fields.compaction import Compaction
    from fieldwright.fields.decorator import kernel
    from fieldwright.fields.differentiable import Differentiable
    from fieldwright.fields.field import Field
    from fieldwright.fields.fourier import fft, ifft
    from fieldwright.fields.ghosts import reflect, wrap
    from fieldwright.fields.gradient import Gradient
    from fieldwright.fields.random import Random
    from fieldwright.files import atomic_write
    from fieldwright.geometry.blocking import Blocking
    from fieldwright.geometry.directions import Direction
    from fieldwright.geometry.domains import ONCE, Domain, Grid, Lattice
    from fieldwright.geometry.site import Site
    from fieldwright.ir.control import fold, for_each, pick, sum_over, when, where, while_loop
    from fieldwright.ir.functions import (
        acos,
        asin,
        atan,
        atan2,
        cos,
        cosh,
        exp,
        expm1,
        floor,
        integer,
        log,
        log1p,
        maximum,
        minimum,
        sin,
        sinh,
        sqrt,
        tan,
        tanh,
    )
    from fieldwright.ir.memory import Local
    from fieldwright.ir.outline import function
    from fieldwright.ir.values import Scalar
    from fieldwright.launch.kernel import BoundKernel, Kernel
    from fieldwright.launch.recording import Recording, host_step, record
    from fieldwright.launch.timing import region, unrecorded
    from fieldwright.profiling.profile import Profile, profile
    from fieldwright.storage.foreign import any_arrays
    from fieldwright.tuning.choices import choice, fastest
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "COMPLEX",
    "INTEGER",
    "ONCE",
    "REAL",
    "Backend",
    "Blocking",
    "BoundKernel",
    "Buffer",
    "Bundle",
    "Compaction",
    "Complex",
    "Differentiable",
    "Direction",
    "Domain",
    "Element",
    "Field",
    "FieldwrightError",
    "Gradient",
    "Grid",
    "Kernel",
    "KernelError",
    "Lattice",
    "Local",
    "Matrix",
    "Profile",
    "Random",
    "Recording",
    "Scalar",
    "Site",
    "Vector",
    "__version__",
    "acos",
    "any_arrays",
    "asin",
    "atan",
    "atan2",
    "atomic_write",
    "choice",
    "cos",
    "cosh",
    "current_backend",
    "exp",
    "expm1",
    "fastest",
    "fft",
    "floor",
    "fold",
    "for_each",
    "function",
    "host_step",
    "ifft",
    "integer",
    "kernel",
    "log",
    "log1p",
    "maximum",
    "minimum",
    "norm2",
    "pick",
    "profile",
    "record",
    "reflect",
    "region",
    "sin",
    "sinh",
    "sqrt",
    "sum_over",
    "tan",
    "tanh",
    "unrecorded",
    "use",
    "when",
    "where",
    "while_loop",
    "world",
    "wrap",
]
