"""The Python variables that a formula can read while it is traced, and whether they have changed.

They are found by following the names in its code: through globals, closures and defaults into the
user's other functions, and through attributes into modules, classes and objects. Fieldwright's own
code and that of the libraries below it read nothing that changes, and are not followed. Other
installed packages are followed only a short way, since their code may be endless.
"""

from __future__ import annotations

import dataclasses
import dis
import functools
import itertools
import os
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"fieldwright", "numpy", "scipy"}
_STANDARD_FOLDER = os.path.dirname(random.__file__)
#: Code with one of these names may read any attribute.
_REFLECTIVE = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
#: Special methods that an object's use in a formula does not call.
_UNCALLED = frozenset({"__repr__", "__str__", "__eq__", "__hash__", "__setattr__", "__delattr__"})
_CONSTRUCTORS = frozenset({"__new__", "__init__", "__post_init__"})
_ATOMS = (bool, int, float, complex, str, bytes, type(None), np.generic)
_MISSING = object()
_MAX_INSTALLED_FUNCTIONS = 100


def _package_of(owner: Any) -> str:
    """The top package of a function, class or module."""
    if isinstance(owner, types.FunctionType):
        name = owner.__globals__.get("__name__")  # A wrapper has the module of what it wraps.
    else:
        name = owner.__name__ if isinstance(owner, types.ModuleType) else owner.__module__
    return str(name).partition(".")[0]


def _file_of(package: str) -> str:
    return getattr(sys.modules.get(package), "__file__", None) or ""


def is_users(owner: Any) -> bool:
    """Whether a function, class or module belongs neither to Fieldwright nor to what it uses."""
    if (package := _package_of(owner)) in sys.stdlib_module_names and (file := _file_of(package)):
        return not file.startswith(_STANDARD_FOLDER)  # A user's file may hide a standard module.
    return package not in _LIBRARIES


def is_same(a: Any, b: Any) -> bool:
    """Whether a formula cannot tell them apart. Equality is not enough, since 1 == 1.0 == True."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(is_same, a, b))
    if isinstance(a, _ATOMS):
        return bool(a == b) and (a != 0 or repr(a) == repr(b))
    if type(a).__hash__ is None or hash(a) != hash(b) or a != b:
        return False
    return not is_users(type(a)) or is_same(_state(a), _state(b))


def _state(thing: Any) -> tuple[Any, ...]:
    if dataclasses.is_dataclass(thing):
        return tuple(getattr(thing, field.name) for field in dataclasses.fields(thing))
    return _items(getattr(thing, "__dict__", {}))


class _Names(NamedTuple):
    """What a piece of code reads."""

    #: For each global or closure variable: the keys of all its uses as in `table["mass"]`, with
    #: None for any other use.
    variables: dict[str, set[str | None]]
    attributes: set[str]
    modules: set[str]


@functools.lru_cache(1024)
def _names_in(code: types.CodeType) -> _Names:
    names = _Names({}, set(), set())
    steps = list(dis.get_instructions(code))
    for step, key, use in zip(
        steps, [*steps[1:], steps[0]], [*steps[2:], *steps[:2]], strict=False
    ):
        if step.opname.endswith(("_GLOBAL", "_DEREF", "LOAD_NAME")):
            is_item = key.opname == "LOAD_CONST" and isinstance(key.argval, str)
            is_item = is_item and (use.opname == "BINARY_SUBSCR" or use.argrepr == "[]")
            names.variables.setdefault(step.argval, set()).add(key.argval if is_item else None)
        elif step.opname.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
            names.attributes.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            names.modules.add(step.argval)
    for inner in (_names_in(c) for c in code.co_consts if isinstance(c, types.CodeType)):
        for name, keys in inner.variables.items():
            names.variables.setdefault(name, set()).update(keys)
        names.attributes.update(inner.attributes)
        names.modules.update(inner.modules)
    return names


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _generator_state(thing: Any) -> Callable[[], Any] | None:
    """How to read the state of a host's generator of random numbers, if `thing` is one."""
    if thing is random or type(thing) is random.Random:
        return thing.getstate
    if numpy_random := sys.modules.get("numpy.random"):
        if thing is numpy_random or isinstance(thing, numpy_random.RandomState):
            return lambda: repr(thing.get_state())
        if isinstance(thing, numpy_random.Generator):
            return lambda: repr(thing.bit_generator.state)
    return None


class Environment:
    """All that the `roots`, which are functions and constants, can read at this moment."""

    def __init__(self, roots: Iterable[Any]) -> None:
        roots, self._attributes, known = list(roots), set[str](), -1
        #: The packages that are followed to their end although they may be installed.
        self._own = {_package_of(root) for root in roots if hasattr(root, "__module__")}
        while known < len(self._attributes):  # Code found later may read objects found earlier.
            known = len(self._attributes)
            #: A name, how to read it, and what it was.
            self._variables: list[tuple[str, Callable[[], Any], Any]] = []
            #: The same for the contents of containers and the states of generators.
            self._contents: list[tuple[str, Callable[[], Any], Any]] = []
            self._generators: list[tuple[str, Callable[[], Any], Any]] = []
            self._installed_functions = 0
            seen, pending = {}, deque(("an argument", root) for root in roots)
            while pending:
                name, thing = pending.popleft()
                if not isinstance(thing, _ATOMS) and id(thing) not in seen:
                    seen[id(thing)] = thing  # Kept alive, so that no other object gets its id.
                    pending += self._reached_from(name, thing)

    def has_changed(self) -> bool:
        for _, read, value in self._variables:
            if (now := read()) is not value and not _is_same_value(now, value):
                return True
        for _, read, content in self._contents:  # noqa: SIM110  Each launch asks, so no generator.
            if not _are_same_values(read(), content):
                return True
        return False

    def overwritten(self) -> str | None:
        """The name of a variable that has lost its value. Filling a cache does not count."""
        for name, read, value in self._variables:
            if value is not _MISSING and value is not None and not _is_same_value(read(), value):
                return name
        for name, read, content in self._contents:
            now = read()
            is_mapping = isinstance(read, functools.partial) and read.func is _items
            if not _are_same_values(now[: len(content)] if is_mapping else now, content):
                return name
        return None

    def drawn_from(self) -> str | None:
        """The name of a generator of random numbers that has been used since."""
        return next((name for name, read, state in self._generators if read() != state), None)

    def _is_installed(self, owner: Any) -> bool:
        package = _package_of(owner)
        return package not in self._own and "-packages" in _file_of(package)

    def _watch(self, name: str, read: Callable[[], Any]) -> tuple[str, Any]:
        self._variables.append((name, read, value := read()))
        return name, value

    def _entry(self, table: Mapping[str, Any], name: str) -> tuple[str, Any]:
        return self._watch(name, functools.partial(table.get, name, _MISSING))

    def _reached_from(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        is_module = isinstance(thing, types.ModuleType)
        if state := _generator_state(thing):
            self._generators.append((name, state, state()))
        elif thing is np and "random" in self._attributes:
            yield "numpy.random", np.random
        elif isinstance(thing, types.FunctionType):
            yield from self._in_function(thing)
        elif isinstance(thing, types.MethodType | types.BuiltinMethodType):
            yield name, thing.__self__
            yield from self._in_method(name, getattr(thing, "__func__", None), type(thing.__self__))
        elif isinstance(thing, functools.partial):
            yield from ((name, x) for x in (thing.func, *thing.args, *thing.keywords.values()))
        elif isinstance(thing, type):
            yield from self._in_class(thing, _UNCALLED)
        elif is_module and is_users(thing):
            yield from (self._entry(vars(thing), key) for key in self._read_of(vars(thing)))
        elif not is_module:
            yield from self._in_container(name, thing)
            yield from self._in_object(name, thing)

    def _in_function(self, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        if not is_users(function):  # It may be a wrapper, such as one from `fw.function`.
            yield from ((function.__name__, value) for value in vars(function).values())
            return
        code, names = function.__code__, _names_in(function.__code__)
        if self._is_installed(function):
            self._installed_functions += 1
            if self._installed_functions > _MAX_INSTALLED_FUNCTIONS:
                return
            self._attributes |= names.attributes - _REFLECTIVE
        else:
            self._attributes |= names.attributes | (names.variables.keys() & _REFLECTIVE)
        self._watch(function.__name__, lambda: function.__code__)
        for kind in "__defaults__", "__kwdefaults__":
            if getattr(function, kind):
                yield self._watch(function.__name__, functools.partial(getattr, function, kind))
        yield from (self._entry(vars(function), key) for key in self._read_of(vars(function)))
        yield from ((module, sys.modules.get(module)) for module in names.modules)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name, keys in names.variables.items():
            if name in cells:
                _, value = self._watch(name, functools.partial(_content, cells[name]))
            elif name in function.__globals__ and name not in code.co_cellvars:
                _, value = self._entry(function.__globals__, name)
            else:
                continue
            if type(value) is dict and None not in keys:  # Its other entries may change freely.
                yield from (self._entry(value, key) for key in keys if key is not None)
            else:
                yield name, value

    def _in_method(self, name: str, method: Any, owner: type) -> Iterator[tuple[str, Any]]:
        """One that a user's class inherits from a library may call the user's own."""
        if isinstance(method, types.FunctionType) and is_users(owner):
            self._attributes |= _names_in(method.__code__).attributes - _REFLECTIVE
        yield name, method

    def _in_class(self, kind: type, uncalled: frozenset[str]) -> Iterator[tuple[str, Any]]:
        for base in filter(is_users, kind.__mro__):
            members = vars(base)
            special = {key for key in members if key.startswith("__") and callable(members[key])}
            if self._is_installed(base):
                special &= {"__call__"}
            for key in {*self._read_of(members), *(special - uncalled)}:
                _, member = self._entry(members, key)
                for part in "fget", "func", "__func__":  # Properties and class methods.
                    member = getattr(member, part, member) if hasattr(member, "__get__") else member
                yield key, member

    def _in_container(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        read: Callable[[], Any]
        if isinstance(thing, np.ndarray) and thing.dtype != object:
            read = lambda: (*thing.shape, thing.tobytes())  # noqa: E731
        elif isinstance(thing, np.ndarray):
            read = lambda: tuple(thing.flat)  # noqa: E731
        elif isinstance(thing, dict | types.MappingProxyType):
            read = functools.partial(_items, thing)
        elif isinstance(thing, list | set | deque | bytearray):
            read = functools.partial(tuple, thing)
        else:
            yield from ((name, x) for x in (thing if isinstance(thing, tuple | frozenset) else ()))
            return
        self._contents.append((name, read, content := read()))
        yield name, content

    def _in_object(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        kind, members = type(thing), getattr(thing, "__dict__", {})
        yield name, members.get("__wrapped__")
        if not is_users(kind):
            public = (key for key in self._read_of(members) if not key.startswith("_"))
            yield from (self._entry(members, key) for key in public)
            return
        yield from self._in_class(kind, _UNCALLED | _CONSTRUCTORS)
        for base in kind.__mro__:
            for key in self._read_of(vars(base)):
                member = vars(base)[key]
                if isinstance(member, types.MemberDescriptorType):  # A slot.
                    yield self._watch(key, functools.partial(getattr, thing, key, _MISSING))
                elif key not in members:  # The object may come to hide its class's value.
                    self._entry(members, key)
                    yield from self._in_method(key, getattr(member, "fget", member), kind)
        yield from (self._entry(members, key) for key in self._read_of(members))

    def _read_of(self, members: Mapping[str, Any]) -> list[str]:
        """The keys of a namespace that the code found so far may read."""
        if self._attributes & _REFLECTIVE:
            return [key for key in members if not key.startswith("__")]
        return [key for key in self._attributes if key in members]


def _items(table: Mapping[Any, Any]) -> tuple[Any, ...]:
    """Each key and then its value."""
    return tuple(itertools.chain.from_iterable(table.items()))


def _are_same_values(now: tuple[Any, ...], before: tuple[Any, ...]) -> bool:
    return len(now) == len(before) and all(map(_is_same_value, now, before))


def _is_same_value(now: Any, before: Any) -> bool:
    """An equal object in the place of a watched one is a change, since it is not watched."""
    return now is before or (isinstance(before, _ATOMS) and is_same(now, before))
