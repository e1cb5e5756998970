"""Labels of symbols, in the spellings of LLVM, GNU and NVIDIA."""

import pytest
from helpers import DATA

from fieldwright import commands
from fieldwright.profiling.names import name_of, names_of

KOKKOS = (
    "void Kokkos::Impl::cuda_parallel_launch_local_memory"
    "<Kokkos::Impl::ParallelFor<{}, Kokkos::Cuda>>(T1)"
)


@pytest.mark.parametrize(
    ("symbol", "label"),
    [
        ("_ZN3lat6CshiftIdEEvPT_", "lat::Cshift"),
        ("solver.cpp:_ZL5relaxPd", "relax"),
        (
            "Grid::Lattice<Grid::iScalar<std::complex<double> > >::operator=<A>",
            "Grid::Lattice::operator=",
        ),
        ("std::ostream& operator<< <char>(std::ostream&, A<char> const&)", "operator<<"),
        ("Grid::CG<Grid::Lattice<double> >::operator()(int) const", "Grid::CG::operator()"),
        ("(anonymous namespace)::step(int) [clone ._omp_fn.0]", "step"),
        ("void Grid::LambdaApply<a::f<3>(int)::{lambda(long)#2}>(long)", "a::f (lambda 2)"),
        ("a::f(int)::{lambda(int)#3}::operator()", "a::f (lambda 3)"),
        ("a::f(int)::$_1::operator()(int) const", "a::f (lambda 2)"),
        ("void run<main::'lambda0'(int)>(int)", "main (lambda 2) in run"),
        (KOKKOS.format("chem::Rates<double>"), "chem::Rates"),
        (
            KOKKOS.format(
                "void loop<(int)4, a::B::f(bool)::[lambda(int) (instance 2)]>(T2)"
                "::[lambda(int) (instance 1)]"
            ),
            "a::B::f (lambda 2)",
        ),
    ],
)
def test_labels(symbol, label):
    assert name_of(symbol).label == label


@pytest.mark.parametrize(
    "symbol",
    [
        "</script><b>",
        "f",
        "_Z_is_not_mangled",
        "[Loop at line 12 in a::f]",
        "step (run.py:12)",
        "cut<off",
        "Vec<u8>::push",
        "a" + "<a" * 5000 + ">" * 5000,
    ],
    ids=lambda symbol: symbol[:20],
)
def test_what_is_no_noisy_cpp_stays(symbol):
    assert name_of(symbol).label == symbol


def test_no_two_symbols_share_a_label():
    symbols = [f"void f<{a}>({b})" for a, b in [("g::Sp, 4", "int"), ("g::SU, 4", "int")]]
    symbols += ["h(int, long)", "h(long, int)"]
    assert [name.label for name in names_of(symbols)] == ["f [Sp]", "f [SU]", "h", "h #2"]


def test_the_unnamed_lambdas_of_a_sycl_program():
    path = DATA / "sycl_lambdas.perf-script.txt"
    found = [(f["name"], f["cost"]) for f in commands.import_profile(path)["functions"][:3]]
    assert found == [
        ("lat::Smear (lambda 1)", 50),
        ("lat::Staple (lambda 1.1)", 25),
        ("lat::Staple (lambda 2.1)", 18),
    ]
    second = commands.import_profile(path, group=True)["functions"][1]
    assert (second["name"], second["cost"]) == ("lat::Staple", 43)


@pytest.mark.parametrize("depth", [7990, 100_000])
def test_a_deeply_nested_symbol_does_not_overflow_the_demangler(tmp_path, depth):
    (path := tmp_path / "stacks.txt").write_text(f"main;_Z{'Z' * depth} 3\nmain;work 1\n")
    assert [f["share"] for f in commands.import_profile(path)["functions"][:2]] == [0.75, 0.25]
