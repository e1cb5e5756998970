"""Labels for C++ symbols: without template noise, and a lambda named after its function."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

#: A name of this length is readable as it is.
_SHORT = 48
_MAX_DEPTH = 200
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
#: Operators keep their brackets in disguise while a name is taken apart.
_BRACKETS, _DISGUISES = "<>()[],", "".join(map(chr, range(0xE000, 0xE007)))
_HIDE, _SHOW = str.maketrans(_BRACKETS, _DISGUISES), str.maketrans(_DISGUISES, _BRACKETS)
_OPERATOR = re.compile(r"\boperator ?(?:\(\)|\[\]|<=>|<<|>>|->|[<>,])|->")
_NOISE = re.compile(r"\(anonymous namespace\)::|<unnamed>::")
_CLONE = re.compile(r"\.(?:_omp_fn|constprop|isra|part|cold|llvm)\b.*")
#: py-spy tells apart the lines of a function, as in `sweep (hmc.py:12)`.
_PYTHON_FRAME = re.compile(r"([\w.<>]+ \(.*(?:\.py|>)):\d+\)")
#: What only passes a lambda or a functor on.
_LAUNCHERS = re.compile(
    r"(?:\w+::)*(?:Lambda\d*Apply|Lambda6Apply)\w*"
    r"|Kokkos::Impl::(?:\w*parallel_launch\w*|Parallel\w+|CombinedFunctorReducer)\b.*"
    r"|(?:sycl|cl::sycl|hipsycl|RAJA)::.*|std::_Function_handler::.*|std::__invoke\w*"
)


class Name(NamedTuple):
    """Three spellings of a symbol. Tables show the label."""

    label: str
    #: The name without any template, parameter or lambda. Categories and groups go by this.
    folded: str
    demangled: str


@dataclass
class _Term:
    """A type or function. Its text has "()" for parameters, and "#2" for a second lambda."""

    text: str = ""
    arguments: list[_Term] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The text up to its parameters or first lambda, without a return type."""
        head = re.split(r"\(\)|::#", self.text.replace("decltype()", ""), maxsplit=1)[0]
        before, operator, rest = head.rstrip().partition("operator ")
        last = before.rpartition(" ")[2].lstrip("*&") + operator + rest
        return last.translate(_SHOW)

    def innermost_lambda(self) -> _Term | None:
        """The user's lambda, which a helper such as a parallel loop wraps in one of its own."""
        inner = next(filter(None, (term.innermost_lambda() for term in self.arguments)), None)
        return inner or (self if "::#" in self.text else None)

    def functor(self) -> _Term:
        """The functor that this term launches, or else the term itself."""
        if _LAUNCHERS.fullmatch(self.name):
            for term in self.arguments:
                if term.name[:1].isalpha() and not term.name.startswith("sycl::"):
                    return term.functor()
        return self


def _as_gnu(name: str) -> str:
    """Rewrite LLVM's two spellings of a lambda as GNU's."""
    name = re.sub(r"'lambda(\d{0,6})'", lambda m: f"{{lambda#{int(m[1] or -1) + 2}}}", name)
    return re.sub(r"\$_(\d{1,6})", lambda m: f"{{lambda#{int(m[1]) + 1}}}", name)


def _parse(name: str) -> _Term | None:
    """Take a demangled name apart. The result is None unless its brackets match."""
    name = _OPERATOR.sub(lambda m: m[0].translate(_HIDE), _NOISE.sub("", _as_gnu(name)))
    levels = [("", 0, [_Term()])]
    for token in re.finditer(r"[<>()\[\]{},]|[^<>()\[\]{},]+", name):
        opener, start, terms = levels[-1]
        if token[0] in _CLOSERS:
            levels.append((token[0], token.start(), [_Term()]))
        elif token[0] == ",":
            terms.append(_Term())
        elif token[0] not in _CLOSERS.values():
            terms[-1].text += token[0]
        elif token[0] != _CLOSERS.get(opener):
            return None
        else:
            levels.pop()
            outer, whole = levels[-1][2][-1], name[start : token.end()]
            if opener == "<":
                outer.arguments += terms
            elif opener == "(":
                outer.text += "()"
            elif whole.startswith("lambda", 1):
                number = re.search(r"(?:#|instance )(\d+)\)?.$", whole)
                outer.text += f"#{number[1] if number else 1}"
            elif not whole.startswith(("[abi:", "[clone")):
                outer.text += whole
        if len(levels) > _MAX_DEPTH:
            return None
    return levels[0][2][0] if len(levels) == len(levels[0][2]) == 1 else None


#: The demangler recurses, and overflows its stack on a symbol that is nested twice as deep.
_MAX_DEMANGLED = 8000


def _demangled(symbol: str) -> str:
    import pycxxfilt

    # LLVM's profiles put the file before the name of a static function.
    if not (mangled := re.fullmatch(r"(?:\S+[:;])?(_[ZR]\S+)|(\?\S+)", symbol)):
        return symbol  # The demangler would take `f` for float.
    if len(symbol) > _MAX_DEMANGLED:
        return symbol
    try:
        return pycxxfilt.demangle(mangled[1] or mangled[2]) or symbol
    except ValueError:
        return symbol


def name_of(symbol: str) -> Name:
    """The name of one symbol, without regard to the others in its profile."""
    if python := _PYTHON_FRAME.fullmatch(symbol):
        return Name(symbol, f"{python[1]})", symbol)
    full = _demangled(symbol)
    term = _parse(full) if re.search(r"::|[\w>]\(|\w<", full) else None
    if not term or not re.fullmatch(r"[A-Za-z_][\w:~$.{}@]*|.*operator.*", term.name):
        return Name(full, _CLONE.sub("", full), full)
    if inner := term.innermost_lambda():
        numbers = ".".join(re.findall(r"::#(\d+)", inner.text))
        label = f"{inner.name} (lambda {numbers})"
        if inner is not term and not _LAUNCHERS.fullmatch(term.name):
            label += f" in {term.name}"
        return Name(label, inner.name, full)
    folded = _CLONE.sub("", term.functor().name)
    is_plain = len(full) <= _SHORT and "(" not in full and term.functor() is term
    return Name(full if is_plain else folded, folded, full)


def names_of(symbols: Sequence[str]) -> list[Name]:
    """The names of all symbols. Equal labels gain the first words by which the symbols differ."""
    names, namesakes = list(map(name_of, symbols)), defaultdict(list)
    for number, name in enumerate(names):
        namesakes[name.label].append(number)
    for label, numbers in namesakes.items():
        if len(numbers) == 1:
            continue
        words = [dict.fromkeys(re.findall(r"\w+\b(?!::)", names[n].demangled)) for n in numbers]
        common, seen = set.intersection(*map(set, words)), Counter[str]()
        for number, own in zip(numbers, words, strict=True):
            marks = [word for word in own if word not in common][:3]
            marked = f"{label} [{', '.join(marks)}]" if marks else label
            seen[marked] += 1
            repeat = f" #{seen[marked]}" if seen[marked] > 1 else ""
            names[number] = names[number]._replace(label=marked + repeat)
    return names
