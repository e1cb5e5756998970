"""Plots of a run's measurements, as SVG.

These simple panels are drawn directly, since importing matplotlib and drawing with it takes half a
second, which is a tenth of a short job.
"""

import html
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from fieldwright.comm import world
from fieldwright.files import atomic_write, one_line

#: The layout, in pixels.
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 680, 100, 660, 40, 52
_PANEL_HEIGHT, _GAP = 140, 22
#: A curve with fewer points than this has each of them marked.
_FEW_POINTS = 50
#: A longer curve is cut into this many stretches, and only the extremes of each are drawn.
_STRETCHES = 2 * (_RIGHT - _LEFT)
#: Larger numbers are left out like infinite ones, since their differences could overflow.
_LARGEST = 1e300
_STYLE = (
    "text{font:12px sans-serif} .title{font-size:14px} path,.frame{fill:none;stroke:#000}"
    " .data{stroke:#1f77b4;stroke-width:1.2;stroke-linejoin:round}"
    " .dots{stroke-width:5;stroke-linecap:round}"
)


def plot_curves(
    path: Path,
    x_label: str,
    x: np.ndarray,
    curves: Mapping[str, np.ndarray],
    title: str = "",
    shade_until: float = 0,
    errors: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write an SVG file with a panel for each curve.

    Values that are not finite leave a gap. In an MPI job the first rank writes the file.

    Args:
        path: The file to write.
        x_label: The name of the horizontal axis, which all panels share.
        x: The position of each point on that axis.
        curves: The values at those points, by the label of their panel.
        title: The text above the first panel.
        shade_until: The panels are shaded from the first point up to this position, for example
            to mark the thermalisation.
        errors: The error of each value, by the same labels. With them, the values are drawn as
            points with error bars.
    """
    if world.rank:
        return
    x = _drawable(x)
    shaded = [x[0], shade_until] if shade_until and len(x) else []
    across = _Axis(np.append(x, shaded), _LEFT, _RIGHT)
    parts = [_text(title, (_LEFT + _RIGHT) / 2, _TOP - 14, extra='class="title"')]
    bottom = _TOP - _GAP
    for label, y in curves.items():
        top, bottom = bottom + _GAP, bottom + _GAP + _PANEL_HEIGHT
        if shaded:
            left, right = sorted(across.pixels(np.array(shaded)))
            parts.append(_rectangle(left, right, top, 'fill="#e6e6e6"'))
        error = _drawable(errors[label]) if errors else None
        parts += _panel(label, across, top, x, _drawable(y), error)
    parts += [_text(label, pixel, bottom + 18) for pixel, label in across.ticks()]
    parts.append(_text(x_label, (_LEFT + _RIGHT) / 2, bottom + 38))
    height = bottom + _BOTTOM
    opening = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"',
        f'viewBox="0 0 {_WIDTH} {height}"><style>{_STYLE}</style>',
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    with atomic_write(path) as file:
        file.write("\n".join([*opening, *parts, "</svg>\n"]).encode())


class _Axis:
    """A linear map onto the pixels from `start` to `end`, with room for all of `values`."""

    def __init__(self, values: np.ndarray, start: float, end: float) -> None:
        known = values[np.isfinite(values)]
        low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        size = max(abs(low), abs(high))
        if size < 1 / _LARGEST:
            margin = 1.0
        elif high - low < 1e-12 * size:  # The curve is constant.
            margin = 0.05 * size
        else:
            margin = 0.05 * (high - low)
        self._low, self._span = low - margin, high - low + 2 * margin
        self._start, self._length = start, end - start

    def pixels(self, values: np.ndarray) -> np.ndarray:
        pixels: np.ndarray = self._start + (values - self._low) / self._span * self._length
        return pixels

    def ticks(self) -> Iterator[tuple[float, str]]:
        """The pixels and labels of a few multiples of 1, 2 or 5 times a power of ten."""
        least_step = self._span / max(6, abs(self._length) / 65)
        power = 10.0 ** math.floor(math.log10(least_step))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least_step)
        first, last = math.ceil(self._low / step), math.floor((self._low + self._span) / step)
        values = step * np.arange(first, last + 1)
        digits = max(6, len(str(5 * max(abs(first), abs(last)))))
        for value, pixel in zip(values, self.pixels(values), strict=True):
            yield pixel, f"{value:.{digits}g}".replace("-", "\N{MINUS SIGN}")


def _panel(
    label: str, across: _Axis, top: float, x: np.ndarray, y: np.ndarray, error: np.ndarray | None
) -> Iterator[str]:
    """The elements of one panel: its curve, frame, ticks and labels."""
    bottom, middle = top + _PANEL_HEIGHT, top + _PANEL_HEIGHT / 2
    up = _Axis(y if error is None else np.concatenate([y, y - error, y + error]), bottom, top)
    columns, rows = across.pixels(x), up.pixels(y)
    if error is None:
        yield _path(_line(columns, rows), "data")
    else:
        yield _path(_error_bars(columns, up.pixels(y - error), up.pixels(y + error)), "data")
    if error is not None or len(x) < _FEW_POINTS:
        dots = (f"M{a:.1f} {b:.1f}h0" for a, b in _finite_rows(columns, rows))
        yield _path("".join(dots), "data dots")
    yield _rectangle(_LEFT, _RIGHT, top, 'class="frame"')
    yield _path("".join(f"M{pixel:.1f} {bottom}v4" for pixel, _ in across.ticks()), "ticks")
    yield _path("".join(f"M{_LEFT} {pixel:.1f}h-4" for pixel, _ in up.ticks()), "ticks")
    for pixel, number in up.ticks():
        yield _text(number, _LEFT - 7, pixel + 4, anchor="end")
    yield _text(label, 20, middle, extra=f'transform="rotate(-90 20 {middle})"')


def _line(columns: np.ndarray, rows: np.ndarray) -> str:
    """The path through the points, with a gap wherever one is missing."""
    if len(rows) > 4 * _STRETCHES:
        kept = _extremes(rows)
        columns, rows = columns[kept], rows[kept]
    steps, is_drawing = [], False
    for column, row in zip(columns, rows, strict=True):
        is_known = math.isfinite(column + row)
        if is_known:
            steps.append(f"{'L' if is_drawing else 'M'}{column:.1f} {row:.1f}")
        is_drawing = is_known
    return "".join(steps)


def _extremes(values: np.ndarray) -> list[int]:
    """The indices of both ends of a curve, and of the least and greatest value in each stretch."""
    kept = {0, len(values) - 1}
    for stretch in np.array_split(np.arange(len(values)), _STRETCHES):
        known = stretch[np.isfinite(values[stretch])]
        if len(known):
            kept |= {known[values[known].argmin()], known[values[known].argmax()]}
        else:
            kept.add(stretch[0])  # The gap stays.
    return sorted(kept)


def _error_bars(columns: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> str:
    """The path of a vertical bar at each point, with a cap at both of its ends."""
    return "".join(
        f"M{column - 3:.1f} {low:.1f}h6m-3 0V{high:.1f}m-3 0h6"
        for column, low, high in _finite_rows(columns, lows, highs)
    )


def _drawable(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def _finite_rows(*columns: np.ndarray) -> np.ndarray:
    table = np.column_stack(columns)
    return np.compress(np.isfinite(table).all(axis=1), table, axis=0)


def _path(steps: str, classes: str) -> str:
    return f'<path class="{classes}" d="{steps}"/>'


def _rectangle(left: float, right: float, top: float, extra: str) -> str:
    size = f'width="{right - left:.1f}" height="{_PANEL_HEIGHT}"'
    return f'<rect x="{left:.1f}" y="{top}" {size} {extra}/>'


def _text(text: str, x: float, y: float, anchor: str = "middle", extra: str = "") -> str:
    content = html.escape(one_line(text))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {extra}>{content}</text>'
