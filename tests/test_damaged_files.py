"""Every parser gets files with seeded damage, and gives the right value or a clear error.

The files are read by `python test_damaged_files.py FOLDER COUNT [NAME ...]`, under a cap on memory.
It keeps those that show a fault in FOLDER.
"""

import dataclasses
import json
import os
import random
import re
import resource
import signal
import struct
import subprocess
import sys
import traceback
import warnings
from collections import Counter, namedtuple
from pathlib import Path

import numpy as np
import pytest
import toy_pdf
from amplitudes.test_event_inputs import CARD, ODE, SERIES
from helpers import DATA, write_card
from profiling.test_importers import FILES

import fieldwright as fw
from fieldwright import commands, lattice
from fieldwright.amplitudes.beams import lhapdf, running
from fieldwright.amplitudes.matrix_elements.momenta import random_momenta
from fieldwright.amplitudes.model.loading import load_model
from fieldwright.amplitudes.model.param_card import ParamCard
from fieldwright.amplitudes.model.standard_model import STANDARD_MODEL
from fieldwright.amplitudes.processes.chains import parse_process
from fieldwright.amplitudes.settings.inputs import EventInput
from fieldwright.commands.simulations import read_simulation
from fieldwright.profiling.categories import Categories
from fieldwright.runs import History, checkpoint, tunings
from fieldwright.runs.background import Background

MEMORY, CPU_SECONDS, MESSAGE_LENGTH = 2**30, 5, 700
STORED, EXAMPLES = DATA / "formats", DATA.parents[1] / "examples"
NUMBER = re.compile(rb"(?<![A-Za-z_\d])-?\d+(\.\d*)?([eE][+-]?\d+)?")
EXTREMES = "0 -1 0.5 1e-300 1e-320 1e11 1e308 1e999 -1e999 nan NaN inf Infinity".split()
EXTREMES += [str(2**31), str(2**64), "9" * 400, "9" * 5000, "null", "true", '"x"', "[]", "{}"]
WORDS = [struct.pack(f"{order}i", n) for order in "<>" for n in (0, -1, 2, 2**31 - 2)]
WORDS += [struct.pack(f"{order}d", x) for order in "<>" for x in (1e300, np.inf, np.nan)]


def place(content, rng):
    """Half are near an end, where headers and checksums are."""
    near = rng.randrange(min(len(content), rng.choice([32, 1024])))
    return rng.choice([near, len(content) - 1 - near, *rng.choices(range(len(content)), k=2)])


def cut(content, rng):
    return content[: place(content, rng)]


def flip(content, rng):
    at = place(content, rng)
    byte = content[at] ^ rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])
    return content[:at] + bytes([byte]) + content[at + 1 :]


def word(content, rng):
    at, new = place(content, rng) // 4 * 4, rng.choice(WORDS)
    return content[:at] + new + content[at + len(new) :]


def stretch(content, rng):
    """A pattern that backtracks does not get through this in time."""
    at = place(content, rng)
    run = rng.choice([content[at : at + 1], b" ", b"9"]) * 100_000
    return content[:at] + run + rng.choice([b"", b"?"]) + content[at:]


def line(content, rng):
    lines = content.splitlines(keepends=True)
    at = rng.randrange(len(lines))
    return b"".join(lines[:at] + lines[at : at + 1] * rng.choice([0, 2]) + lines[at + 1 :])


def replace_a_number(content, rng, text):
    start, end = rng.choice([match.span() for match in NUMBER.finditer(content)] or [(0, 0)])
    return content[:start] + text.encode() + content[end:]


def number(content, rng):
    return replace_a_number(content, rng, rng.choice(EXTREMES))


def nest(content, rng):
    depth = rng.choice([3, 70, 400, 20_000])
    opening, closing = rng.choice(["[]", "()", "<>", ('{"a":', "}"), ("{a=", "}")])
    return replace_a_number(content, rng, opening * depth + "1" + closing * depth)


DAMAGE = cut, flip, number, word, stretch, number, line, nest, flip, number

#: `shows` is the damage that cannot give another value, to within `tolerance`. `warns` is the one
#: warning that may stand for an error.
Case = namedtuple("Case", "path read shows warns tolerance", defaults=[(), None, 0])


def input_par():
    text = """ABE::TotalTime = 5.0\nABE::AnalysisTime = 0.5\nABE::Courant = 0.25\nABE::Symmetry = 1
    ABE::small dissipation = 0.1\nABE::Max mode l = 2\nABE::detector number = 2
    ABE::farest detector position = 12.0\nABE::detector distance = 2.0\ncgh::levels = 2
    cgh::moving levels start from = 1\nBSSN::time refinement start from level = 0
    BSSN::BH_num = 1\nBSSN::Mass[0] = 1.0\n"""
    text += "".join(f"BSSN::{v}{a}[0] = 0.0\n" for v in ("Porg", "Pmom", "Spin") for a in "xyz")
    for level, r in enumerate([16.0, 4.0]):
        text += f"cgh::grids[{level}] = 1\n"
        for k, edge in enumerate([-r, -r, 0.0, r, r, r]):
            text += f"cgh::bbox[{level}][0][{k}] = {edge}\n"
        for k, cells in enumerate([32, 32, 16]):
            text += f"cgh::shape[{level}][0][{k}] = {cells >> level}\n"
    return text


def cases(folder):
    def file(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    def copy(path):
        return file(f"{path.parent.name}-{path.name}", path.read_bytes())

    def links(path):
        return lattice.read_configuration(path).to_numpy()

    U = lattice.GaugeField(fw.Lattice((2, 2, 2, 4)), "SU(3)").randomise(1)
    for format in ("nersc", "ildg", "scidac", "milc", "openqcd"):
        lattice.write_configuration(U, path := folder / f"links.{format}", format)
        # openQCD has only the plaquette, which does not feel the last bits of a link.
        yield Case(path, links, DAMAGE, "has no checksum", 1e-6 * (format == "openqcd"))
    by_time = np.roll(U.to_numpy().transpose(3, 0, 1, 2, 4, 5, 6), 1, axis=4).astype(">c16")
    header = struct.pack(">5id", 3, 4, 2, 2, 2, lattice.plaquette(U))
    yield Case(file("links.hirep", header + by_time.tobytes()), links, DAMAGE, None, 1e-6)
    lattice.write_nersc(U, path := folder / "rows.nersc", floating_point="IEEE32", two_rows=True)
    yield Case(path, links, DAMAGE, "has no checksum")

    checkpoint.save(path := folder / "checkpoint.zip", {"step": 3, "sums": [0.5]}, {"U": U})
    yield Case(path, lambda path: [checkpoint.load(path, {"U": U}), U.to_numpy()], DAMAGE)

    table = (STORED / "gauge_1/history.csv").read_text()

    def history(path):
        resumed = History(path, table.split()[0].split(","), len(table), Background())
        # A run may write NaN itself, as for a trajectory that diverged.
        return np.nan_to_num([resumed.column("dh"), *resumed.rows().T])

    yield Case(file("history.csv", table), history, [cut])

    def settings(path):
        return read_simulation(path, ())[1].model_dump()

    for path in [*sorted(STORED.glob("*_1/input.toml")), EXAMPLES / "qc0.toml"]:
        yield Case(copy(path), settings)
    yield Case(file("input.par", input_par()), settings)
    yield Case(copy(EXAMPLES / "gw150914.toml"), settings)
    yield Case(copy(DATA / "small_AMSS_NCKU_Input.py"), settings)

    card = write_card(folder / "param_card.dat")
    yield Case(card, lambda path: load_model(card=ParamCard(path))[1])

    def run_card(path):
        return EventInput.from_dict({"process": "p p > t t~", "run_card": str(path)}).model_dump()

    yield Case(file("run_card.dat", CARD), run_card)

    def densities(path):
        grid = lhapdf.read_grid(path.with_name(path.stem.removesuffix("_0000") + ".info"), 0)
        return [*grid[2:], *running.of_set(grid.metadata)]

    grid = "Format: lhagrid1\n---\n1e-3 0.1 1.0\n2.0 10.0 1e2\n-1 1 21\n" + "0.5 1.5 2.5e-1\n" * 9
    member = file("grid_0000.dat", grid + "---\n")
    file("grid.info", toy_pdf.INFO)
    yield Case(member, densities, [cut])
    for name, info in {"ipol": toy_pdf.INFO, "ode": ODE, "series": SERIES}.items():
        file(f"{name}_0000.dat", grid + "---\n")
        yield Case(file(f"{name}.info", f"{info}\nAlphaS_OrderQCD: 2\nNumFlavors: 5\n"), densities)

    np.save(folder / "momenta.npy", points := random_momenta([0] * 4, 2, 3))
    for path in folder / "momenta.npy", file("momenta.json", json.dumps(points.tolist(), indent=0)):
        yield Case(path, lambda path: commands.evaluate_file("e+ e- > mu+ mu- / z", path), [cut])

    def process(path):
        try:
            return parse_process(path.read_text("latin-1"), STANDARD_MODEL).divisor
        except fw.FieldwrightError as error:  # It has no file, so it must quote the process.
            raise fw.FieldwrightError(str(error).replace("the process", str(path))) from None

    yield Case(file("process", "u u~ > e+ e- g / z h QED<=2 QCD=1"), process)

    def choices(path):
        found = tunings.read_choices(path)
        schedules = [schedule for own in found.schedules.values() for _, schedule in own]
        for schedule in schedules:
            assert all(type(n) is int and n > 0 for n in (schedule.members, *schedule.tile))
        return [found.options, *map(dataclasses.asdict, schedules)]

    yield Case(copy(old := STORED / "profiles_1/tuning.json"), choices, [cut])
    gauge = read_simulation(STORED / "gauge_1/input.toml", ())[1]
    new = tunings.store(gauge, tunings.read_choices(old))
    yield Case(file("tuning.json", new.read_bytes()), choices, DAMAGE)
    yield Case(copy(STORED / "profiles_1/categories.toml"), lambda p: Categories(p).number_of("a"))

    def profile(path):
        return [commands.import_profile(path), len(commands.show_profile(path)) > 0]

    for name in ("profile.json", "imported_profile.json"):
        yield Case(copy(STORED / "profiles_1" / name), profile, [cut])
    for name, text in FILES.items():
        yield Case(file(name, text), profile, [cut] * (name == "llvm-profdata"), "may be cut off")


def leaves(value):
    if isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)]
    return [value]


def is_numeric(leaf):
    return isinstance(leaf, float | np.ndarray)


def is_same(a, b, tolerance):
    if is_numeric(a) and is_numeric(b):
        return np.shape(a) == np.shape(b) and np.allclose(a, b, 0, tolerance)
    return a == b


def outcome(case, expected):
    """Raises for a fault. `expected` is None if the damage may give another value."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            found = leaves(case.read(case.path))
        except fw.FieldwrightError as error:
            found = error
    for warning in caught:
        text = str(warning.message)
        assert case.warns and text.startswith(f"{case.path} {case.warns}"), f"it warns: {text}"
    if isinstance(found, Exception):
        text = str(found).replace(str(case.path.parent), "")
        assert not isinstance(found.__context__, MemoryError), "it runs out of memory"
        # The two files of a PDF set have the same stem.
        assert f"/{case.path.stem.removesuffix('_0000')}" in text, f"no file is named: {text}"
        assert text.isprintable() and len(text) < MESSAGE_LENGTH, f"not one paragraph: {text!r}"
        return "refused"
    assert all(np.isfinite(leaf).all() for leaf in found if is_numeric(leaf)), "NaN or infinity"
    if expected is not None:
        pairs = zip(found, expected, strict=True)
        assert all(is_same(a, b, case.tolerance) for a, b in pairs), "another value"
    return "warned" if caught else "read"


def hang(*_):
    raise SystemExit("it hangs")  # No parser's `except Exception` takes this.


def main(folder, count, *names):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, hang)
    os.environ |= {"FIELDWRIGHT_BACKEND": "numpy", "FIELDWRIGHT_CACHE": folder}
    faults = 0
    for case in cases(Path(folder)):
        if names and case.path.name not in names:
            continue
        sample, whole, tally = case.path.read_bytes(), leaves(case.read(case.path)), Counter()
        for seed in range(int(count)):
            rng, damage = random.Random(f"{case.path.name} {seed}"), DAMAGE[seed % len(DAMAGE)]
            case.path.write_bytes(content := damage(sample, rng))
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
            try:
                tally[outcome(case, whole if damage in case.shows else None)] += 1
            except (Exception, SystemExit) as error:
                faults += 1
                (kept := case.path.with_name(f"{seed}-{case.path.name}")).write_bytes(content)
                frame = traceback.extract_tb(error.__traceback__)[-1]
                where = f"{Path(frame.filename).name}:{frame.lineno}"
                print(f"FAULT {kept}, {damage.__name__}, at {where}: {error!r:.300}")
            signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"{case.path.name}: {dict(tally)}", flush=True)
        assert tally["refused"], "the damage does not reach the reader"
    return faults


@pytest.mark.parametrize("count", [30, pytest.param(2000, marks=pytest.mark.validation)])
def test_damaged_files_give_the_right_value_or_a_clear_error(tmp_path, count):
    # Each thread's stack and heap would count against the cap.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, __file__, tmp_path, str(count)], env=env)
    assert done.returncode == 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) > 0)
