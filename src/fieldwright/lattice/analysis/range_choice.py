"""Choosing the range of a fit: past the excited states, and before the noise."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace

import numpy as np

import fieldwright as fw
from fieldwright.lattice.analysis.range_fit import Model, RangeFit
from fieldwright.lattice.analysis.resampling import Resampled

Times = tuple[int | None, int | None]

#: A correlated fit needs this many more bins than it has parameters.
_SPARE_BINS = 6
#: The p-values above which a range shows no sign of another state, and below which it is poor.
_GOOD, _POOR = 0.25, 0.01
#: If chi^2 without a state is above this, its energy has errors that are nearly Gaussian.
_UNMISTAKABLE = 200
#: Where chi^2 stops seeing an excited state, it still shifts the result by about two errors. By
#: then it has decayed a hundredfold or so, and half as long again takes another factor of ten.
_MARGIN = 1.5


def fit_in_range(data: Resampled, model: Model, times: Times, correlated: bool) -> RangeFit:
    """The fit in the given range, after its open ends have been chosen."""
    if np.ndim(data.value) != 1:
        raise fw.FieldwrightError(f"a fit takes a number for each time, not {np.shape(data.value)}")
    if not all(t is None or 0 <= t < len(data) for t in times):
        raise fw.FieldwrightError(f"the range {list(times)} is not within 0 to {len(data) - 1}")
    correlated = correlated and data.bootstrap.bins >= model.parameters + _SPARE_BINS
    first, last = times
    is_defined = np.isfinite(data._spread)
    earliest = 1 + int(is_defined[1:].argmax()) if first is None else first
    last = _end_of_signal(data, model, earliest) if last is None else last
    if not is_defined[earliest : last + 1].all():
        raise fw.FieldwrightError(f"not all values from t = {earliest} to {last} are finite")
    if first is not None:
        return RangeFit(data, model, first, last, correlated)

    latest = last - model.parameters - (0 if data._spread[last] else 1)
    if latest < earliest - 1:
        raise fw.FieldwrightError(
            f"the signal ends at t = {last}, too early for {model.parameters} parameters"
        )
    if latest < earliest:
        warnings.warn(f"the signal ends at t = {last}, so nothing tests the fit", stacklevel=3)
        return RangeFit(data, model, earliest, last, correlated)
    if not correlated:
        return RangeFit(data, model, min(max(earliest, (last + 1) // 2), latest), last, False)
    return _on_the_plateau(data, model, range(earliest, latest + 1), last)


def _on_the_plateau(data: Resampled, model: Model, starts: range, last: int) -> RangeFit:
    """The correlated fit from a start that is safely past the states which the model lacks."""
    p_values: dict[int, float] = {}
    for first in starts:
        p = p_values[first] = RangeFit(data, model, first, last, True).p_value
        # Once p stops rising, what is left of chi^2 is chance, and a later start would not help.
        if p > _GOOD or p_values.get(first - 1, 0) > max(p, _POOR):
            break
    best = max(p_values, key=p_values.__getitem__)
    # The margin leaves chi^2 two degrees of freedom, unless there would then be no margin at all.
    room = min(max(starts[-1] - 1, best + 1), starts[-1])
    first = min(math.ceil(_MARGIN * best) + 1, math.ceil((best + 2 * last) / 3), room)
    if p_values[best] < _POOR:
        warnings.warn(f"no range up to t = {last} has an acceptable chi^2", stacklevel=4)
    elif first == best:
        message = f"the plateau is only from t = {first} to {last}, so excited states may remain"
        warnings.warn(message, stacklevel=4)
    if model.states > 1:
        # A state that the range no longer needs would fit the noise, perhaps as a false lowest one.
        fewer = replace(model, states=model.states - 1)
        while first > best or p_values.get(first - 1, 0) > _POOR**2:
            if RangeFit(data, fewer, first, last, True).chi2 > _UNMISTAKABLE:
                break
            first -= 1
    return RangeFit(data, model, first, last, True)


def _end_of_signal(data: Resampled, model: Model, first: int) -> int:
    """The last time before the noise takes over."""
    value, error = data.value[first:], data.error[first:]
    if model.energies:
        is_lost = ~(np.abs(value) > 3 * error)
        is_lost[:-1] &= is_lost[1:]  # One small value may be a change of sign.
    else:
        is_lost = error > 20 * np.fmin.accumulate(error)
    is_lost |= ~np.isfinite(error)
    return first + int(np.append(is_lost, True).argmax()) - 1
