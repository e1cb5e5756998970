"""MadGraph's notation for processes, such as `p p > t t~ j QED=0, (t > b w+, w+ > l+ vl) @2`.

The rules are those of `extract_process` and `extract_decay_chain_process` in MadGraph 3.5.
"""

from __future__ import annotations

import difflib
import itertools
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import fieldwright as fw
from fieldwright.amplitudes.model.definition import Model, Particle
from fieldwright.amplitudes.processes.process import Condition, Selection
from fieldwright.files import one_line

#: The most particles in one step of a decay chain, and in the whole process after all decays.
MAX_LEGS, MAX_FINAL_LEGS = 8, 12
_MAX_CHARACTERS, _MAX_DEPTH = 1000, 10
_ORDER = re.compile(r"(?<=\s)([a-z_]\w*)(\^2)?\s*(<=|==|>=|!=|=|<|>)\s*(-?\d{1,3})(?!\S)", re.I)
_NUMBER = re.compile(r"@\s*(\d{1,9})(?!\S)")
_PARTONS = (21, 2, 1, 4, 3, -2, -1, -4, -3)
#: MadGraph's own labels, by the codes of their particles.
_LABELS = {
    "p": _PARTONS, "j": _PARTONS, "l+": (-11, -13), "l-": (11, 13),
    "vl": (12, 14, 16), "vl~": (-12, -14, -16),
}  # fmt: skip
_NOT_SUPPORTED = {
    "[": "NLO corrections and loops (`[...]`) are not supported",
    "{": "polarised particles (`{...}`) are not supported",
    "!": "tagged particles (`!`) belong to NLO, which is not supported",
}


class Labels:
    """The words for the particles of a model: names, codes, and labels that stand for several.

    `definitions` are further labels, as MadGraph's `define` takes them. Each may use earlier ones.
    """

    def __init__(self, model: Model, definitions: Mapping[str, str] | None = None) -> None:
        self.model = model
        self._by_code = {str(particle.pdg): particle for particle in model.by_name.values()}
        self._by_name = {name.lower(): p for name, p in model.by_name.items()} | model.by_name
        self._labels = {"all": list(dict.fromkeys(model.by_name.values()))}
        #: The labels that were defined with `|`, which stand for any one of their particles.
        self.alternatives: set[str] = set()
        is_b_massless = "5" in self._by_code and not self._by_code["5"].mass
        for name, codes in _LABELS.items():
            codes += (5, -5) if codes is _PARTONS and is_b_massless else ()
            particles = [self._by_code[str(c)] for c in codes if str(c) in self._by_code]
            if particles and name not in self._by_name:
                self._labels[name] = particles
        for name, text in (definitions or {}).items():
            self.define(name, text)

    def define(self, name: str, text: str) -> None:
        """Add or replace a label. `text` has words, and perhaps `/` and the words to leave out."""
        name, (wanted, _, unwanted) = name.lower(), text.partition("/")
        try:
            if not re.fullmatch(r"[a-z_][\w+~-]{0,30}", name, re.ASCII):
                raise ValueError("a label is a letter, and then letters, digits, `+`, `-` or `~`")
            if name in self._by_name:
                raise ValueError("that is the name of a particle")
            left_out = self.all_of(unwanted)
            particles = [p for p in self.all_of(wanted.replace("|", " ")) if p not in left_out]
            if not particles:
                raise ValueError("it has no particle")
        except ValueError as error:
            problem = one_line(f"cannot define {name!r:.40}: {error}")
            raise fw.FieldwrightError(problem) from None
        self._labels[name] = particles
        self.alternatives = self.alternatives - {name} | ({name} if "|" in wanted else set())

    def __contains__(self, word: str) -> bool:
        return any(word.lower() in known for known in (self._by_name, self._labels, self._by_code))

    def is_label(self, word: str) -> bool:
        return word.lower() in self._labels

    def choices(self, word: str) -> list[Particle]:
        """The particles that a word stands for. It raises a ValueError for an unknown word."""
        if self.is_label(word):
            return self._labels[word.lower()]
        if word in self:
            return [
                self._by_name.get(word) or self._by_name.get(word.lower()) or self._by_code[word]
            ]
        close = difflib.get_close_matches(word.lower()[:40], self._by_name, n=1)
        known = " ".join(self.model.by_name)
        hint = f"did you mean `{close[0]}`?" if close else f"there are {known:.400}"
        raise ValueError(f"there is no particle `{word:.40}`; {hint}")

    def all_of(self, words: str) -> list[Particle]:
        """The particles that any of these words stands for, each once."""
        return list(dict.fromkeys(p for word in words.split() for p in self.choices(word)))


@dataclass(frozen=True)
class Request:
    """A process as it was written, or one of its decays. A word may stand for several particles."""

    #: The text of the whole process.
    text: str
    labels: Labels
    incoming: tuple[str, ...]
    outgoing: tuple[str, ...]
    selection: Selection
    decays: tuple[Request, ...] = ()
    #: The number after `@`, by which events name their process.
    number: int = 1

    @property
    def model(self) -> Model:
        return self.labels.model

    def choices(self, word: str) -> list[Particle]:
        return self.labels.choices(word)

    def steps(self) -> Iterator[Request]:
        """This request and all decays within it."""
        yield self
        for decay in self.decays:
            yield from decay.steps()

    @property
    def outgoing_words(self) -> list[str]:
        """The outgoing words of all steps. Each is followed by those of its first decay."""
        words: list[str] = []
        unused = list(self.decays)
        for word in self.outgoing:
            own = set(self.choices(word))
            fitting = [d for d in (*unused, *self.decays) if own & {*d.choices(d.incoming[0])}]
            words += [word, *fitting[0].outgoing_words] if fitting else [word]
            unused = [decay for decay in unused if not fitting or decay is not fitting[0]]
        return words

    def error(self, problem: str) -> fw.FieldwrightError:
        return _error(self.text, problem)


def _error(text: str, problem: str) -> fw.FieldwrightError:
    return fw.FieldwrightError(f"the process {text!r:.100}: {one_line(problem)}")


def _split_at_commas(text: str) -> list[str]:
    """The parts between the commas that are outside all parentheses."""
    depths = list(itertools.accumulate((c == "(") - (c == ")") for c in text))
    if depths and (min(depths) < 0 or depths[-1] or max(depths) > _MAX_DEPTH):
        raise ValueError(f"its parentheses must match, and nest at most {_MAX_DEPTH} deep")
    commas = [k for k, c in enumerate(text) if c == "," and not depths[k]]
    parts = [text[a + 1 : b].strip() for a, b in itertools.pairwise([-1, *commas, len(text)])]
    return [part for part in parts if part] or [""]


def _conditions(text: str, model: Model) -> tuple[str, tuple[Condition, ...]]:
    """The text without its coupling orders, and those."""
    names = [*model.orders, "WEIGHTED"]
    known = {name.upper(): name for name in names} | {name: name for name in names}
    found = []

    def take(match: re.Match[str]) -> str:
        name, square, relation, limit = match.groups()
        if name.upper() not in known:
            if relation == ">":  # As in `g g > 6 -6`.
                return match[0]
            raise ValueError(
                f"the coupling orders are {', '.join(sorted(names)):.300}, not `{name}`"
            )
        if relation not in ("=", "<=", "==", ">"):
            raise ValueError(f"a coupling order takes `=`, `<=`, `==` or `>`, not `{relation}`")
        if square and int(limit) < 0:
            raise ValueError(f"`{match[0]}` is not supported; give the power itself")
        name = known.get(name, known[name.upper()])
        most = model.limits.get(name)
        if most is not None and int(limit) > most and not square:
            warnings.warn(f"the model allows at most {name}={most} in a diagram", stacklevel=1)
        relation = "<=" if relation == "=" else relation
        found.append(Condition(name, relation, int(limit), bool(square)))
        return " "

    return _ORDER.sub(take, text), tuple(found)


def _words(text: str, labels: Labels) -> tuple[str, ...]:
    """The words of one side of a process, in which `2j` is `j j`."""
    words: list[str] = []
    for word in text.split():
        repeated = word not in labels and re.fullmatch(r"([1-9])(\D.*)", word)
        words += [repeated[2]] * int(repeated[1]) if repeated else [word]
    # A particle goes by its own name, whatever its code or the letter case.
    return tuple(w.lower() if labels.is_label(w) else labels.choices(w)[0].name for w in words)


def _required(text: str, labels: Labels) -> tuple[frozenset[Particle], ...]:
    """The sets of s channels between the two `>`, one of which a diagram must have."""
    found: list[frozenset[Particle]] = []
    for option in text.split("|"):
        if not option.split():
            raise ValueError("it needs a particle between the two `>`, and on both sides of a `|`")
        either = [labels.choices(w) for w in option.split() if w.lower() in labels.alternatives]
        both = [w for w in option.split() if w.lower() not in labels.alternatives]
        if len(both) != len(set(both)) or len(either) > 3:
            raise ValueError("an s channel can be required only once; use a decay chain")
        common = labels.all_of(" ".join(both))
        found += [frozenset([*common, *chosen]) for chosen in itertools.product(*either)]
    return tuple(found)


def _step(whole: str, text: str, labels: Labels) -> Request:
    """The request for one step of a chain, without its decays."""
    if "(" in text:
        raise ValueError("parentheses go around a decay with its own decays, after a comma")
    text, orders = _conditions(text, labels.model)
    legs, *rest = re.split(r"(\$\$|\$|/)", text)
    named: dict[str, list[Particle]] = {"/": [], "$$": [], "$": []}
    for symbol, words in zip(rest[::2], rest[1::2], strict=True):
        if not words.split():
            raise ValueError(f"it needs a particle after `{symbol}`")
        named[symbol] += labels.all_of(words)
    sides = legs.split(">")
    if len(sides) not in (2, 3):
        raise ValueError(
            "it needs one `>` between the incoming and the outgoing particles, or two around "
            "the s channels that are required"
        )
    incoming, outgoing = _words(sides[0], labels), _words(sides[-1], labels)
    selection = Selection(
        orders=orders,
        forbidden=frozenset(q for p in named["/"] for q in (p, p.anti)),
        required=_required(sides[1], labels) if len(sides) == 3 else (),
        no_s_channel=frozenset(named["$$"]),
        off_shell=frozenset(named["$"]),
    )
    if len(incoming) not in (1, 2) or not outgoing or not 3 <= len(incoming + outgoing) <= MAX_LEGS:
        raise ValueError(f"it needs one or two incoming particles, and 3 to {MAX_LEGS} in all")
    if not any(map(labels.is_label, incoming + outgoing)):
        before, after = (
            sum(labels.choices(word)[0].charge for word in side) / 3
            for side in (incoming, outgoing)
        )
        if abs(before - after) > 1e-6:
            raise ValueError(
                f"it violates charge, which is {before:.3g} before and {after:.3g} after"
            )
    return Request(whole, labels, incoming, outgoing, selection)


def _chain(whole: str, text: str, labels: Labels) -> Request:
    """The request for a step and its decays, which apply only to that step's own particles."""
    first, *rest = _split_at_commas(text)
    step, decays = _step(whole, first, labels), []
    products = set(labels.all_of(" ".join(step.outgoing)))
    for part in rest:
        is_nested = part.startswith("(") and part.endswith(")")
        decay = _chain(whole, part[1:-1], labels) if is_nested else _step(whole, part, labels)
        if len(decay.incoming) != 1:
            raise ValueError(f"the decay `{part}` needs one incoming particle")
        if any(condition.is_squared for condition in decay.selection.orders):
            raise ValueError(f"the decay `{part}` cannot have squared orders")
        if products.isdisjoint(decay.choices(decay.incoming[0])):
            warnings.warn(
                f"the decay `{one_line(part)}` is left out, as in MadGraph, since `{first}` has no "
                f"`{decay.incoming[0]}`; for the decay of a decay product, put both in parentheses",
                stacklevel=1,
            )
        else:
            decays.append(decay)
    return replace(step, decays=tuple(decays))


def parse_request(text: str, labels: Labels, number: int = 1) -> Request:
    """Read a process that may have labels and decays. It has this `number` unless it has an `@`."""
    whole = text = " ".join(text.split())
    try:
        if len(text) > _MAX_CHARACTERS:
            raise ValueError(f"it has over {_MAX_CHARACTERS} characters")
        for symbol, problem in _NOT_SUPPORTED.items():
            if symbol in text:
                raise ValueError(problem)
        if tag := _NUMBER.search(text):
            if "," in text and text[tag.end() :]:
                raise ValueError(
                    "orders for a whole decay chain, after its `@`, are not supported; give "
                    "those of each step, and end with the `@`"
                )
            text, number = f"{text[: tag.start()]} {text[tag.end() :]}", int(tag[1])
        return replace(_chain(whole, text, labels), number=number)
    except ValueError as error:
        raise _error(whole, str(error)) from None


def parse_requests(texts: Sequence[str], labels: Labels) -> list[Request]:
    """Read the processes of one sample, which are numbered from 1 where they have no `@`."""
    return [parse_request(text, labels, number) for number, text in enumerate(texts, 1)]
