"""docs/api.md is the promise to users. It comes from the docstrings, and keeps earlier promises."""

import ast
import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest
from helpers import DATA

GENERATOR = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "generate_api.py"))
#: The table of each module, from the page of each earlier release.
PROMISES = {
    (page.stem, module): table
    for page in sorted(DATA.glob("api/*.md"))
    for module, table in re.findall(r"(?ms)^## `(.*?)`\n(.*?)(?=^## |\Z)", page.read_text())
}


def entries(cell):
    return re.findall(r"`\.?(\w+)(?:\((.*?)\))?`", cell)


def check_arguments(function, written):
    """All are there in this order with these defaults, and no other is needed."""
    found = dict(inspect.signature(function).parameters)
    found.pop("self", None)
    promised = [own.partition("=") for own in re.split(r", (?=[a-zA-Z*])", written) if own]
    takes_options = any(own.kind is own.VAR_KEYWORD for own in found.values())
    if promised and promised[-1][0].startswith("**"):  # Later arguments may come before these.
        assert takes_options, function
        promised.pop()
    found = {name: own for name, own in found.items() if own.kind is not own.VAR_KEYWORD}
    names = [name.lstrip("*") for name, _, _ in promised]
    assert names == list(found)[: len(names)], function
    for name, (_, has_default, default) in zip(names, promised, strict=True):
        assert not has_default or found[name].default == ast.literal_eval(default), function
    assert all(own.default is not own.empty for own in list(found.values())[len(names) :])


def has_member(owner, name):
    """Whether a class has this member, or sets it on its instances."""
    kinds = [k for k in getattr(owner, "__mro__", ()) if k.__module__.startswith("fieldwright")]
    pattern = rf"self\.{name}\b.* = |^    {name}: "
    return hasattr(owner, name) or any(
        re.search(pattern, inspect.getsource(kind), re.MULTILINE) for kind in kinds
    )


def promises(table):
    """For each promised name: its arguments or None, and the cell that lists its members."""
    for first, second in re.findall(r"^\| (`.*?) \|(.*?)\|", table, re.MULTILINE):
        for name, arguments in entries(first):
            yield name, arguments if f"`{name}(" in first else None, second


@pytest.mark.parametrize(("release", "module_name"), PROMISES)
def test_the_code_keeps_what_was_promised(release, module_name):
    module = importlib.import_module(module_name)
    for name, arguments, members in promises(PROMISES[release, module_name]):
        assert name in module.__all__
        owner = getattr(module, name)
        if arguments is not None:
            check_arguments(owner, arguments)
        for member, own_arguments in entries(members):
            assert has_member(owner, member), (owner, member)
            if f"`.{member}(" in members:
                check_arguments(getattr(owner, member), own_arguments)


@pytest.mark.parametrize("module_name", ["fieldwright", "fieldwright.commands", "fieldwright.runs"])
def test_a_module_lists_its_names_before_it_has_imported_them(module_name):
    module = importlib.import_module(module_name)
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "no_such_name")


def test_the_page_still_shows_what_was_promised():
    shown = {
        module_name: {entry.name: entry for entry in GENERATOR["entries_of"](module_name)}
        for module_name in GENERATOR["MODULES"]
    }
    classes = {name: e for entries in shown.values() for name, e in entries.items() if e.is_class}

    def members_shown(entry):
        own = {member.name for member in entry.members}
        own |= GENERATOR["described"](entry.docstring, "Attributes")
        return own.union(*(members_shown(classes[base]) for base in entry.bases))

    missing = set()
    for (_, module_name), table in PROMISES.items():
        for name, arguments, members in promises(table):
            entry = shown[module_name][name]
            lacking = {member for member, _ in entries(members)} - members_shown(entry)
            missing |= {f"{name}.{member}" for member in lacking}
            if arguments and entry.signature is None:
                missing.add(f"{name}({arguments})")
    assert not missing, sorted(missing)


def test_each_docstring_covers_its_arguments_and_its_result():
    assert not GENERATOR["gaps"]()


def test_the_page_is_current():
    page = GENERATOR["PAGE"].read_text(encoding="utf-8")
    assert page == GENERATOR["page"](), "run `make docs`"
