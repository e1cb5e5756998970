"""Arrays of other libraries, seen as those of NumPy or CuPy. None of them is imported for that."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from fieldwright.errors import FieldwrightError

#: DLPack's numbers for the memory of a CUDA device, and for managed memory.
_CUDA_MEMORY = 2, 13
_Arguments = ParamSpec("_Arguments")


def is_array(value: Any) -> bool:
    has_dlpack = hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)
    return has_dlpack or is_jax(value)


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_jax(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].Array)


def is_cupy(value: Any) -> bool:
    return "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray)


def is_on_gpu(value: Any) -> bool:
    return value.__dlpack_device__()[0] in _CUDA_MEMORY


def view_of(value: Any) -> Any:
    """The same memory as a NumPy array or, if it is a GPU's, as a CuPy array.

    DLPack makes CuPy's current stream wait for the work that the owner has queued.
    """
    if isinstance(value, np.ndarray) or is_cupy(value):
        return value
    if not is_array(value):
        return np.asarray(value)
    if is_torch(value):
        if value.requires_grad:
            raise FieldwrightError(
                "this tensor requires a gradient, which would be lost here; detach it, or make "
                "the kernels a function for PyTorch with fw.Differentiable"
            )
        if value.dtype == sys.modules["torch"].bfloat16:  # CuPy may take it, and NumPy never does.
            raise FieldwrightError("cannot take this Tensor of bfloat16; convert it to float32")
        value = value.resolve_conj().resolve_neg()  # PyTorch puts these operations off.
    elif is_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer):
        raise FieldwrightError(
            "under jax.jit, jax.grad or jax.vmap an array has no numbers; make the kernels a "
            "function for JAX with fw.Differentiable"
        )
    try:
        if is_jax(value) and all(device.platform == "cpu" for device in value.devices()):
            return np.asarray(value)
        if is_on_gpu(value):
            import cupy

            return cupy.from_dlpack(value)
        return value.numpy() if is_torch(value) else np.from_dlpack(value)
    except (BufferError, ImportError, RuntimeError, TypeError, ValueError) as error:
        raise FieldwrightError(f"cannot take this {type(value).__name__}: {error}") from error


@contextmanager
def borrowed(value: Any) -> Iterator[Any]:
    """Its view, within a block. After that, its owner may use or free the memory on any stream."""
    view = view_of(value)
    try:
        yield view
    finally:
        if view is not value and is_cupy(view):
            sys.modules["cupy"].cuda.get_current_stream().synchronize()


def is_writable(value: Any) -> bool:
    """Whether what is written to its view changes it, and each number has memory of its own."""
    if is_jax(value) or (is_torch(value) and (value.is_conj() or value.is_neg())):
        return False
    view = view_of(value)
    repeats = any(n > 1 and not step for n, step in zip(view.shape, view.strides, strict=True))
    return not repeats and (is_cupy(view) or view.flags.writeable)


def share_memory(a: Any, b: Any) -> bool:
    """Whether two views have a number in common."""
    xp = sys.modules["cupy"] if is_cupy(a) else np
    return bool(is_cupy(a) == is_cupy(b) and xp.may_share_memory(a, b) and xp.shares_memory(a, b))


def copy_into(target: Any, numbers: Any) -> None:
    """Fill an array of any library from one of NumPy or CuPy."""
    with borrowed(target) as view:
        if is_cupy(view):
            view[...] = sys.modules["cupy"].asarray(numbers)
        else:
            view[...] = numbers.get() if is_cupy(numbers) else numbers
    if is_torch(target):  # Autograd then notices if it has kept this tensor for a backward pass.
        sys.modules["torch"].autograd.graph.increment_version(target)


def array_like(model: Any, numbers: Any) -> Any:
    """A new NumPy or CuPy array as one of the model's library, on the model's device."""
    if is_torch(model):
        # In PyTorch's own memory, since CuPy would reuse its own without regard to other streams.
        torch = sys.modules["torch"]
        tensor = model.new_empty(numbers.shape, dtype=getattr(torch, numbers.dtype.name))
        copy_into(tensor, numbers)
        return tensor
    if is_jax(model):
        jax = sys.modules["jax"]
        array = jax.numpy.from_dlpack(numbers) if is_cupy(numbers) else numbers
        return jax.device_put(array, next(iter(model.devices())))
    if is_cupy(model):
        return sys.modules["cupy"].asarray(numbers)
    return numbers.get() if is_cupy(numbers) else numbers


def any_arrays(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """Let a function of NumPy and CuPy arrays take and give those of PyTorch and JAX as well.

    The function sees their memory as arrays of NumPy or, on a GPU, of CuPy. It gets no derivative.

    Args:
        function: It returns one new array, and changes none of its arguments.

    Returns:
        The same function, whose result is of the library of the first array that it is given.
    """

    @wraps(function)
    def converting(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
        model = next(filter(is_array, [*args, *kwargs.values()]), None)
        with ExitStack() as views:

            def seen(value: Any) -> Any:
                is_foreign = is_torch(value) or is_jax(value)
                return views.enter_context(borrowed(value)) if is_foreign else value

            result = function(*map(seen, args), **{k: seen(v) for k, v in kwargs.items()})
            return array_like(model, result)

    return converting
