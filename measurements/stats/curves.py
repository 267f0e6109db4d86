"""Summaries of a curve over relative depth. Curves lie on the last axis."""

import numpy as np

from paperclaims.measurements.stats.estimate import Array


def readout_auc(curves: Array) -> Array:
    """The trapezoid area over evenly spaced depths from 0 to 1."""
    return np.asarray(np.trapezoid(curves, dx=1 / (curves.shape[-1] - 1)))


def donor_auc(betas: Array, depths: Array) -> Array:
    """Eq. 4: the area from the analytic point (0, 0) to the last depth, over that depth."""
    steps = np.diff(depths, prepend=0)
    return np.asarray(betas @ ((steps + np.append(steps[1:], 0)) / (2 * depths[-1])))


def half_depth(curves: Array) -> Array:
    """The first relative depth at which a curve has half its final value, if that is positive."""
    first = np.argmax(curves >= curves[..., -1:] / 2, axis=-1) / (curves.shape[-1] - 1)
    return np.where(curves[..., -1] > 0, first, np.nan)


def overtaking_depth(leads: Array, depths: Array) -> Array:
    """Where donor minus recipient coefficient first reaches 0, by linear interpolation.

    The lead is -1 at depth 0 and +1 at depth 1 by construction, so it always does.
    """
    x = np.concatenate([[0], depths, [1]])
    ends = np.ones((*leads.shape[:-1], 1))
    y = np.concatenate([-ends, leads, ends], axis=-1)
    after = np.argmax(y >= 0, axis=-1)
    low, high = (np.take_along_axis(y, i[..., None], -1)[..., 0] for i in (after - 1, after))
    depth = x[after - 1] + (x[after] - x[after - 1]) * low / (low - high)
    return np.where(np.isfinite(leads).all(-1), depth, np.nan)
