"""How long labels take to come. Default labels are made to take as long, so that neither class gets ahead."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from bayesd.numeric.arrays import Floats, Floats2, sum_by

DROPPED_BITS = 46  # of a float's 52: delays are rounded up by at most 1/64
LEAST_EXPOSURE = 0.1  # of the stream's age; a delay that has only just become visible would count without bound
NEGLIGIBLE = 1e-6
GRID_POINTS = 160
SPREADS = np.geomspace(0.03, 2, 12)  # of the logarithm of a delay


class Arrivals(NamedTuple):
    """Of one tenant's labels in a batch."""

    late: list[tuple[float, float]]  # when an event arrived, and when its label did
    attached: list[tuple[float, bool]]  # when an event came with its label, and whether that isn't the default


class Delays(Struct, dict=True):
    """A histogram that merges, and that fades by half in each window so that it follows a change."""

    seconds: Floats  # in order
    counts: Floats
    since: float  # when the oldest labeled event arrived
    until: float  # when the newest label did
    window: float
    attached: Floats  # events that came with their label: with the default, and with another

    @classmethod
    def of(cls, arrivals: Arrivals, window: float) -> Self:
        events, labels = np.array(arrivals.late).reshape(-1, 2).T
        attached_times, are_others = np.array(arrivals.attached, float).reshape(-1, 2).T
        bits = np.maximum(labels - events, 0).view(np.int64)
        rounded_up = ((bits >> DROPPED_BITS) + 1) << DROPPED_BITS
        seconds, counts = np.unique(rounded_up.view(np.float64), return_counts=True)
        times = np.concatenate([events, labels, attached_times])
        by_kind = np.array([len(are_others) - are_others.sum(), are_others.sum()])
        return cls(seconds, counts.astype(np.float64), float(times.min()), float(times.max()), window, by_kind)

    def __add__(self, later: "Delays") -> "Delays":
        until = max(self.until, later.until)
        own_share = 0.5 ** ((until - self.until) / later.window)
        later_share = 0.5 ** ((until - later.until) / later.window)
        seconds, places = np.unique(np.append(self.seconds, later.seconds), return_inverse=True)
        counts = sum_by(places, np.append(self.counts * own_share, later.counts * later_share), len(seconds))
        kept = counts > NEGLIGIBLE * counts.sum()
        attached = self.attached * own_share + later.attached * later_share
        return Delays(seconds[kept], counts[kept], min(self.since, later.since), until, later.window, attached)

    @property
    def age(self) -> float:
        return self.until - self.since

    def quantiles(self, levels: Floats) -> Floats:
        """Infinite where the stream is too young to have shown them."""
        seconds, reached = self._distribution
        return seconds.take(reached.searchsorted(levels))

    @cached_property
    def _distribution(self) -> tuple[Floats, Floats]:
        """Delays in order, from zero to infinity, and the share of labels that have come by each."""
        # Where both classes come attached, they are in step already. Where only one does, it has no delay.
        defaults, others = self.attached
        seconds = np.append(0, self.seconds)
        counts = np.append(others if defaults < 1 else 0, self.counts)
        # A young stream has had less time to show its long delays than its short ones.
        exposures = self._exposure(seconds)
        reached = (counts / np.maximum(exposures, LEAST_EXPOSURE * exposures[0])).cumsum()
        shares = reached / max(reached[-1], NEGLIGIBLE) * (1 - self._unseen_share())
        return np.append(seconds, np.inf), np.append(shares, 1)

    def _exposure(self, seconds: Floats) -> Floats:
        """How much of the stream, after fading, is old enough to have shown a delay."""
        ages: Floats = np.maximum(self.age - seconds, 0) + NEGLIGIBLE
        exposure: Floats = -np.expm1(-np.log(2) * ages / self.window)
        return exposure

    def _unseen_share(self) -> float:
        """Of delays longer than the stream is old, as log-normal curves that fit the shorter ones would have it."""
        if not len(self.seconds) or not 0 < self.age < self.window:
            return 0.0
        grid = np.linspace(np.log(self.age / 1000), np.log(self.window), GRID_POINTS)
        points = np.maximum(grid.searchsorted(np.log(self.seconds)) - 1, 0)
        counts = sum_by(points, self.counts, GRID_POINTS)

        # There is a curve for each spread and each centre on the grid.
        offsets = np.arange(1 - GRID_POINTS, GRID_POINTS) * (grid[1] - grid[0])
        log_curves = -0.5 * (offsets / SPREADS[:, None]) ** 2
        curves = np.exp(log_curves)
        visible = _sums_under(curves, self._exposure(np.exp(grid)))
        log_likelihoods = _sums_under(log_curves, counts) - counts.sum() * np.log(visible)
        beliefs = np.exp(log_likelihoods - log_likelihoods.max())
        unseen = _sums_under(curves, 1.0 * (grid > np.log(self.age))) / _sums_under(curves, np.ones(GRID_POINTS))
        return float(beliefs @ unseen / beliefs.sum())


def _sums_under(curves: Floats2, values: Floats) -> Floats:
    """Σ curve × value over the grid, for each of the curves, moved to each centre in turn."""
    return np.concatenate([np.convolve(curve, values, "valid") for curve in curves])
