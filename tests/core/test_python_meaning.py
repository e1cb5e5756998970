"""The Python around a formula: its names, variables, comparisons and assignments."""

import dataclasses
import functools
import random
import types

import numpy as np
import pytest

import fieldwright as fw

pytestmark = pytest.mark.usefixtures("uncompiled")
PLANE = fw.Lattice((4, 4))
MASS = 1.0


def ones(**options):
    return fw.Field(PLANE, **options).assign(1.0)


def test_arguments_may_have_any_names():
    @fw.kernel
    def formula(x, f, z, z1, sites, parity, batch_a):
        return f[x + x.directions[0]] * (z.imag + 10 * z1 + 100 * sites + 1000 * parity + batch_a)

    f = ones(batch={"a": 2, "a_shift": 3})
    assert formula(PLANE.odd, f, 2j, 3.0, 4, 5, 0).tolist() == [[8 * 5432] * 3] * 2


def test_a_sum_has_the_axes_in_the_order_of_its_arguments():
    values = np.arange(4.0).reshape(2, 2)
    f = fw.Field(fw.ONCE, batch={"a": 2, "b": 2}).assign(values[..., None])
    w = fw.Buffer(batch={"b": 2}).assign([1.0, 10.0])
    for formula in lambda x, w, f: w[...] * f[x], lambda x, w, f: f[x] * w[...]:
        assert np.array_equal(fw.kernel(formula)(fw.ONCE, w, f), values * [1, 10])


def test_a_copy_matches_axes_by_name_between_back_ends_too():
    values = np.arange(4.0).reshape(2, 2, 1)
    source = fw.Field(fw.ONCE, batch={"a": 2, "b": 2}).assign(values)
    for backend in "numpy", "cpu":
        with fw.use(backend):
            copy = fw.Field(fw.ONCE, batch={"b": 2, "a": 2}).assign(source)
        assert np.array_equal(np.asarray(copy), values.swapaxes(0, 1))


def global_mass():
    return MASS


@dataclasses.dataclass
class Model:
    mass: float = 1.0
    steps: int = 0

    @property
    def doubled(self):
        return 2 * self.mass

    def __call__(self):
        return self.doubled / 2


def readers_and_changes():
    """Pairs of a function that gives 1, and one after which it gives 3."""
    number, items, table, array = 1.0, [[1.0]], {"m": 1.0}, np.ones(2)
    model, space, module = Model(), types.SimpleNamespace(m=1.0), types.ModuleType("settings")
    module.m = 1.0

    def rebind():
        nonlocal number
        number = 3.0

    def set_mass():
        model.mass = 3.0

    class Constants:
        m = 1.0

    def with_default(m=1.0):
        return m

    return [
        (global_mass, lambda: globals().update(MASS=3.0)),
        (fw.function(global_mass), lambda: globals().update(MASS=3.0)),
        (lambda: number, rebind),
        (lambda: items[0][0], lambda: items[0].__setitem__(0, 3.0)),
        (lambda: table["m"], lambda: table.update(m=3.0)),
        (lambda: sum(table.values()), lambda: table.update(n=2.0)),
        (lambda: array[1], lambda: array.fill(3)),
        (model, set_mass),
        (lambda: dataclasses.asdict(model)["mass"], set_mass),
        (functools.partial(Model.__call__, model), set_mass),
        (lambda: space.m, lambda: setattr(space, "m", 3.0)),
        (lambda: module.m, lambda: setattr(module, "m", 3.0)),
        (lambda: Constants().m, lambda: setattr(Constants, "m", 3.0)),
        (with_default, lambda: setattr(with_default, "__defaults__", (3.0,))),
    ]


@pytest.mark.parametrize("k", range(len(readers_and_changes())))
def test_a_changed_variable_gives_the_new_value(k, monkeypatch):
    monkeypatch.setitem(globals(), "MASS", 1.0)
    (read, change), f = readers_and_changes()[k], ones()
    in_formula = fw.kernel(lambda x, f: read() * f[x])
    as_argument = fw.kernel(lambda x, f, read: read() * f[x])
    scaled = fw.kernel(lambda x, f, factor: factor * f[x])
    bound, function = in_formula.bind(PLANE, f), lambda: read()
    calls = [bound, lambda: in_formula(PLANE, f), lambda: as_argument(PLANE, f, function)]
    gradients = [
        fw.Gradient(lambda f: in_formula(PLANE, f), f),
        fw.Gradient(lambda f: scaled(PLANE, f, float(read())), f),
    ]
    forces = [gradient() for gradient in gradients]
    assert [call() for call in calls] == [16] * 3
    change()
    assert [call() for call in calls] == [48] * 3
    assert all(gradient() is force for gradient, force in zip(gradients, forces, strict=True))
    assert [force.to_numpy().mean() for force in forces] == [3, 3]


def test_what_a_formula_does_not_read_may_change_without_a_new_trace():
    model, table, f = Model(), {"m": 1.0, "step": 0}, ones()
    kernel = fw.kernel(lambda x, f: model() * table["m"] * f[x])
    first = kernel.bind(PLANE, f)._binding.compiled
    model.steps = table["step"] = 1
    assert kernel.bind(PLANE, f)._binding.compiled is first


def test_constants_that_are_equal_but_not_alike():
    @fw.kernel(static="pair")
    def kinds(x, pair):
        return 1.0 * isinstance(pair[0], int)

    assert [kinds(fw.ONCE, pair) for pair in [(1, 2), (1.0, 2), (1, 2)]] == [1, 0, 1]
    with pytest.raises(fw.FieldwrightError, match="hashable"):
        kinds(fw.ONCE, [1, 2])


@fw.kernel
def add_to(x, out, f):
    out[x] += f[x]


@fw.kernel
def count_up(x, counter):
    counter[...] += 1


def test_scratch_starts_each_replay_at_zero_and_state_does_not(backend):
    f = ones()
    with fw.record() as step:
        scratch, by_host, state, counter = f.like(), f.like(), f.like(), fw.Buffer()
        add_to(PLANE, scratch, f)
        add_to(PLANE, state, f)
        count_up(fw.ONCE, counter)
        fw.host_step(lambda: add_to(PLANE, by_host, f))
    state.assign(10.0)
    for _ in range(3):
        step()
    found = [np.asarray(array).max() for array in (scratch, by_host, counter, state)]
    assert found == [1, 1, 1, 13]


def test_a_sum_that_is_read_before_it_is_made_starts_each_replay_at_zero():
    f, seen = ones(), fw.Buffer()
    with fw.record() as step:
        total = fw.Buffer()
        fw.kernel(lambda x, seen, total: seen.add(total[...] + 1))(fw.ONCE, seen, total)
        fw.kernel(lambda x, total, f: total.add(f[x]))(PLANE, total, f)
    step()
    step()
    assert (seen.to_numpy(), total.to_numpy()) == (1, 16)


def test_scratch_of_a_gradient_is_cleared_only_if_it_is_read_first():
    squares = fw.kernel(lambda x, f: f[x] ** 2)

    def action(phi):
        add_to(PLANE, total := phi.like().assign(phi), phi)
        add_to(PLANE, scratch := phi.like(), total)
        return squares(PLANE, scratch)

    force = fw.Gradient(action, ones())
    with fw.profile() as profile:
        assert [force().to_numpy().mean() for _ in range(3)] == [8] * 3
    assert {k["name"]: k["calls"] for k in profile.to_dict()["kernels"]}["clear_scratch"] == 3


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        (lambda x, mu: x == PLANE.site(1, 5), 2),
        (lambda x, mu: x != PLANE.site(1, 1), 30),
        (lambda x, mu: x + 4 * mu == x, 32),
        (lambda x, mu: x + mu == x + x.directions[0], 16),
        (lambda x, mu: -mu == -x.directions[1], 16),
        (lambda x, mu: mu >= x.directions[1], 16),
        (lambda x, mu: fw.Vector(x.coordinates) == fw.Vector([1, 2]), 2),
        (lambda x, mu: fw.Vector(x.coordinates) != 0, 30),
        (lambda x, mu: fw.Matrix([[1, 0], [0, x.coordinates[0] + 0j]]) == 1, 8),
    ],
)
def test_things_compare_by_value(condition, count):
    assert fw.kernel(lambda x, mu: fw.where(condition(x, mu), 1.0, 0.0))(PLANE.links) == count


def part_of_a_number(x, v, n):
    v[x][0].imag = 1.0


def entry_of_a_vector(x, v, n):
    v[x][0] = 1.0


def variable_under_a_condition(x, v, n):
    value = 0.0

    def assign():
        nonlocal value
        value = 1.0

    fw.when(n > 0, assign)
    return value


def list_in_a_loop(x, v, n):
    terms = []
    fw.fold(n, lambda i, state: terms.append(1.0) or state, ())
    return sum(terms)


def list_in_a_loop_without_state(x, v, n):
    terms = []
    fw.for_each(n, lambda i: terms.append(1.0))
    return sum(terms)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (part_of_a_number, "cannot be assigned"),
        (entry_of_a_vector, "cannot be assigned"),
        (variable_under_a_condition, "changes `value` in Python"),
        (list_in_a_loop, "changes `terms` in Python"),
        (list_in_a_loop_without_state, "changes `terms` in Python"),
        (lambda x, v, n: 1.0 * (n in {1, 2}), "a set or a dictionary"),
        (lambda x, v, n: {2: 1.0}.get(x.coordinates[0], 0.0), "a set or a dictionary"),
        (lambda x, v, n: fw.where(x == (0, 0), 1.0, 0.0), "compared only with another"),
        (lambda x, v, n: fw.where(v == 0, 1.0, 0.0), "index it"),
        (lambda x, v, n: random.random(), "fw.Random"),
        (lambda x, v, n: np.random.normal(), "fw.Random"),
    ],
)
def test_python_that_a_kernel_cannot_follow_is_refused(formula, message):
    with pytest.raises(fw.KernelError, match=rf"test_python_meaning.py:\d+: .*{message}"):
        fw.kernel(formula)(PLANE, fw.Field(PLANE, fw.Element((2,))), 2)
