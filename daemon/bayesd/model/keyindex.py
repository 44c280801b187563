import numpy as np

from bayesd.model.arrays import Ints

RECENT_KEYS = 1 << 15


class KeyIndex:
    """Maps 64-bit keys to rows, a batch at a time. Row 0 means unknown.

    Keys sit in two sorted runs. New ones join the short run, so an insert doesn't move the vocabulary.
    """

    def __init__(self) -> None:
        self._settled = self._recent = np.zeros((2, 0), np.int64)

    def find(self, wanted: Ints) -> Ints:
        found = np.zeros(len(wanted), np.int64)
        for run in (self._settled, self._recent):
            if run.shape[1]:
                at = run[0].searchsorted(wanted)
                found += run[1].take(at, mode="clip") * (run[0].take(at, mode="clip") == wanted)
        return found

    def add(self, keys: Ints, rows: Ints) -> None:
        self._recent = _interleave(self._recent, np.stack([keys, rows]).take(keys.argsort(), axis=1))
        if self._recent.shape[1] > max(RECENT_KEYS, self._settled.shape[1] // 16):
            self._settled = _interleave(self._settled, self._recent)
            self._recent = np.zeros((2, 0), np.int64)


def _interleave(run: Ints, extra: Ints) -> Ints:
    merged = np.empty((2, run.shape[1] + extra.shape[1]), np.int64)
    at = run[0].searchsorted(extra[0]) + np.arange(extra.shape[1])
    old = np.ones(merged.shape[1], bool)
    old[at] = False
    for plane in (0, 1):
        merged[plane][at] = extra[plane]
        merged[plane][old] = run[plane]
    return merged
