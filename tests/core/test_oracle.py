"""A formula means what its Python means: random formulas against plain Python, site by site.

Where Python gives numbers, the kernel must give them, unless an integer passes 64 bits. Where
Python raises an error, the kernel must too, unless the failed operation has no effect.
"""

import collections
import os

import numpy as np
import pytest
from plain_python import Fault, Run
from random_formulas import random_case

import fieldwright as fw

ELEMENTS = {"i": fw.INTEGER, "f": fw.REAL, "c": fw.COMPLEX}
TOLERANCES = {"double": 1e-13, "single": 1e-4}
OUTPUTS = "out", "count", "wave", "slots", "bins"
LONG_RUN, BLOCK = int(os.environ.get("FIELDWRIGHT_TEST_FORMULAS", 10_000)), 50


def on_the_device(case):
    """The domain of a case and its arrays."""
    space = (fw.Grid if case.is_grid else fw.Lattice)(case.shape)
    if isinstance(case.part, str):
        domain = space if case.part == "all" else getattr(space, case.part)
    else:
        domain = space.box(*case.part)
    if case.points:
        domain = domain.links if case.points == "links" else domain.times(case.points)
    arrays = {}
    for name, array in case.arrays.items():
        element = ELEMENTS[array.values.dtype.kind]
        if array.has_sites:
            options = {"precision": case.precision, "layout": array.layout}
            made = fw.Field(space, element, indices=array.indices, batch=array.batch, **options)
        else:
            made = fw.Buffer(array.indices, element, batch=array.batch)
        arrays[name] = made.assign(array.values)
    return space, domain, arrays


def assert_as_in_python(case, run, totals, found_totals, found):
    rounding = TOLERANCES[case.precision] * run.scale
    terms = run.values["out"].size
    assert np.array_equal(found["count"], run.values["count"])
    for name in "out", "wave", "slots", "bins":
        allowed = rounding * terms if name == "bins" else rounding
        assert np.abs(found[name] - run.values[name]).max() <= allowed, name
    assert np.shape(found_totals) == totals.shape
    assert np.abs(found_totals - totals).max() <= rounding * terms


def check_launch(case, launch, arrays, numbers, coupling):
    """Gives the kind of outcome."""
    before = {name: array.to_numpy() for name, array in arrays.items()}
    before = {name: x.astype(np.result_type(x, np.int64)) for name, x in before.items()}
    run = Run(case, before)
    try:
        totals = run.launch(numbers, coupling)
    except Fault:
        totals = None
    try:
        found_totals = launch()
    except fw.KernelError:
        if totals is not None and run.largest_integer < 2**62:
            raise
        return "errors" if totals is None else "integers beyond 64 bits"
    found = {name: arrays[name].to_numpy() for name in OUTPUTS}
    if totals is not None:
        assert_as_in_python(case, run, totals, found_totals, found)
        return "values"
    for stand_in in 1, -7, 30:
        run = Run(case, before, stand_in)
        assert_as_in_python(case, run, run.launch(numbers, coupling), found_totals, found)
    return "faults without effect"


def check_formula(seed):
    """Two launches, with other numbers. Gives the kinds of outcome."""
    case, scope = random_case(seed), {"fw": fw, "__name__": "formulas"}
    text = case.text.replace("AND", "&").replace("OR", "|").replace("NOT", "~")
    exec(compile(text, "<formula>", "exec"), scope)
    kernel, (space, domain, arrays) = fw.kernel(scope["formula"]), on_the_device(case)
    outcomes = []
    for numbers, scope["coupling"] in case.calls:
        given = (
            arrays | numbers | {"nu": space.directions[numbers["nu"]], "zero": 0, "space": space}
        )
        try:
            launch = lambda: kernel(domain, **given)  # noqa: B023, E731
            outcomes.append(check_launch(case, launch, arrays, numbers, scope["coupling"]))
        except Exception as error:
            error.add_note(f"seed {seed}, {case.precision}, over {domain}, with {numbers}:\n{text}")
            raise
    return outcomes


@pytest.mark.parametrize("first", range(0, 200, BLOCK))
def test_formulas_in_the_interpreter(uncompiled, first):
    outcomes = collections.Counter(o for s in range(first, first + BLOCK) for o in check_formula(s))
    assert outcomes["values"] > BLOCK and outcomes["errors"]


@pytest.mark.parametrize("seed", range(200, 220))
def test_formulas_on_each_back_end(backend, seed):
    assert len(check_formula(seed)) == 2


@pytest.mark.validation
@pytest.mark.parametrize("first", range(1000, 1000 + LONG_RUN, BLOCK))
def test_many_formulas(backend, first):
    outcomes = collections.Counter(o for s in range(first, first + BLOCK) for o in check_formula(s))
    print(dict(outcomes))
    assert outcomes["values"] > BLOCK
