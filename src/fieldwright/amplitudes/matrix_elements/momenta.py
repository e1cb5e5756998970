"""Reading and checking a user's momenta, and making random ones for set-up and benchmarks."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import fieldwright as fw
from fieldwright.files import one_line

#: The error that momenta may have, as a part of the largest energy in their event. Momenta that are
#: printed with eight digits pass.
TOLERANCE = 1e-6
#: The same as a part of a particle's own energy, since the mass shell of a soft one matters too.
_SOFT_TOLERANCE = 1e-3
MAX_JSON_BYTES = 2**28
#: So many bytes, lists or numbers cost nothing to read.
_FEW = 4096


def _from_npy(path: str | Path) -> np.ndarray:
    if not Path(path).is_file():
        raise ValueError("a .npy array must be a file, not a pipe")
    with warnings.catch_warnings(action="ignore"):  # NumPy's, on the way to an error.
        points: np.memmap = np.load(path, mmap_mode="r")
    if points.offset + points.nbytes != Path(path).stat().st_size:
        raise ValueError("it is longer than its header says")
    return points


def _from_json(start: bytes, file: BinaryIO) -> np.ndarray:
    """The array in a JSON file, whose `start` has been read already."""
    if b"[" not in start:
        raise ValueError("it is neither .npy nor a JSON list")
    # A device or a pipe has no size, so only what is read can be counted.
    content = start + file.read(MAX_JSON_BYTES + 1 - len(start))
    if len(content) > MAX_JSON_BYTES:
        raise ValueError(f"JSON has at most {MAX_JSON_BYTES:,} bytes; save it as .npy")
    if b"{" in content:
        raise ValueError("it must hold only lists of numbers")
    # Momenta have three or four commas for each list. Other shapes could fill the memory.
    lists, commas = content.count(b"["), content.count(b",")
    if max(lists, commas) > _FEW and not 2 * lists < commas < 4 * lists:
        raise ValueError("its innermost lists must have four numbers")
    return np.array(json.loads(content), float)


def read_momenta(path: str | Path) -> np.ndarray:
    """The array of momenta in a JSON file, or in a .npy file, which is not loaded whole."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(_FEW)
            if start.startswith(np.lib.format.MAGIC_PREFIX):
                return _from_npy(path)
            return _from_json(start, file)
    except OSError as error:
        raise fw.FieldwrightError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:  # NumPy raises many kinds for a damaged header.
        raise fw.FieldwrightError(
            f"{path} is not an array of points x particles x (E, px, py, pz): {one_line(error)}"
        ) from None


def check_momenta(
    p: Any, masses: Sequence[float], names: Sequence[str], incoming: int, first: int
) -> None:
    """Raise an error unless all events are on shell and conserve momentum.

    `p` is a NumPy or CuPy array of events, which the message counts from `first`.
    """

    def refuse(wrong: Any, problem: Any) -> None:
        if wrong.any():
            place: Any = np.unravel_index(int(wrong.argmax()), wrong.shape)
            who = f", particle {place[1] + 1} ({names[place[1]]})" if len(place) > 1 else ""
            raise fw.FieldwrightError(f"point {first + place[0] + 1}{who}: {problem(place)}")

    energy = p[..., 0]
    refuse(~(abs(p) < 1e30).all(axis=-1), lambda _: "the momentum holds NaN, or is above 1e30")
    refuse(energy <= 0, lambda at: f"the energy is {float(energy[at]):.9g}; all must be positive")
    allowed, squares = TOLERANCE * energy.max(axis=1), (p[..., 1:] ** 2).sum(axis=-1)
    on_shell = np.sqrt(np.stack([squares[:, k] + mass**2 for k, mass in enumerate(masses)], axis=1))
    refuse(
        abs(energy - on_shell) > np.minimum(allowed[:, None], _SOFT_TOLERANCE * energy),
        lambda at: (
            f"it is off shell, with E = {float(energy[at]):.9g} where its mass of "
            f"{masses[at[1]]:.9g} needs {float(on_shell[at]):.9g}"
        ),
    )
    excess = p[:, incoming:].sum(axis=1) - p[:, :incoming].sum(axis=1)
    refuse(
        abs(excess).max(axis=1) > allowed,
        lambda at: (
            "momentum is not conserved: out minus in is "
            + " ".join(f"{x:.3g}" for x in excess[at].tolist())
        ),
    )


def _at_rest_together(masses: Sequence[float], energy: float, events: int, rng: Any) -> np.ndarray:
    """Random momenta for these masses that add up to (energy, 0, 0, 0)."""
    if len(masses) == 1:
        return np.tile([masses[0], 0.0, 0.0, 0.0], (events, 1, 1))
    p = rng.normal(size=(events, len(masses), 3))
    p -= p.mean(axis=1, keepdims=True)
    squares, scale = (p**2).sum(axis=-1), np.full((events, 1), 1e3 * energy)
    for _ in range(30):  # Newton's method, from above.
        energies = np.sqrt(scale**2 * squares + np.square(masses))
        slope = (scale * squares / energies).sum(axis=1, keepdims=True)
        scale = scale - (energies.sum(axis=1, keepdims=True) - energy) / slope
    return np.concatenate([energies[..., None], scale[..., None] * p], axis=-1)


def random_momenta(
    masses: Sequence[float], incoming: int, events: int, seed: int = 0
) -> np.ndarray:
    """Valid events with no particular distribution. A side with one particle sets the energy."""
    sides, rng = (masses[:incoming], masses[incoming:]), np.random.default_rng(seed)
    energy = next((side[0] for side in sides if len(side) == 1), 500 + 1.5 * sum(masses))
    return np.concatenate([_at_rest_together(side, energy, events, rng) for side in sides], axis=1)
