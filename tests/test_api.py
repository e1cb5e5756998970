"""docs/api.md is the promise to users, so the code must keep it."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
SECTIONS = dict(re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))


def entries(cell):
    return re.findall(r"`\.?(\w+)(?:\((.*?)\))?`", cell)


def check_arguments(function, written):
    """All are there in this order with these defaults, and no other is needed."""
    found = dict(inspect.signature(function).parameters)
    found.pop("self", None)
    promised = [own.partition("=") for own in re.split(r", (?=[a-zA-Z*])", written) if own]
    names = [name.lstrip("*") for name, _, _ in promised]
    assert names == list(found)[: len(names)], function
    for name, (_, has_default, default) in zip(names, promised, strict=True):
        assert not has_default or found[name].default == ast.literal_eval(default), function
    assert all(own.default is not own.empty for own in list(found.values())[len(names) :])


def has_member(owner, name):
    """Also one that is only set on instances."""
    kinds = [k for k in getattr(owner, "__mro__", ()) if k.__module__.startswith("fieldwright")]
    pattern = rf"self\.{name}\b.* = |^    {name}: "
    return hasattr(owner, name) or any(
        re.search(pattern, inspect.getsource(kind), re.MULTILINE) for kind in kinds
    )


@pytest.mark.parametrize("name", SECTIONS)
def test_the_page_and_the_code_agree(name):
    module, listed = importlib.import_module(name), []
    for first, second in re.findall(r"^\| (`.*?) \|(.*?)\|", SECTIONS[name], re.MULTILINE):
        for entry, arguments in entries(first):
            listed.append(entry)
            owner = getattr(module, entry)
            if f"`{entry}(" in first:
                check_arguments(owner, arguments)
        for member, arguments in entries(second):
            assert has_member(owner, member), (owner, member)
            if f"`.{member}(" in second:
                check_arguments(getattr(owner, member), arguments)
    assert sorted(listed) == sorted(module.__all__)
