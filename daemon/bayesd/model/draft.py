"""The model as a batch sees it: with what the batch has learned so far, though none of that is committed."""

from collections import defaultdict
from itertools import groupby

from bayesd.model.delta import Delta, sum_deltas
from bayesd.model.model import Model
from bayesd.model.tenant import TenantView


class Draft:
    """A tenant's deltas are merged into an overlay, and only if it is read again."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._deltas: dict[str, list[Delta]] = defaultdict(list)
        self._unmerged: dict[str, list[Delta]] = defaultdict(list)
        self._overlays: dict[str, TenantView] = {}

    def add(self, delta: Delta) -> None:
        self._deltas[delta.tenant].append(delta)
        self._unmerged[delta.tenant].append(delta)

    def tenant(self, name: str) -> TenantView:
        """It is right until the next delta is added for it."""
        for delta in self._unmerged.pop(name, ()):
            if name not in self._overlays:
                self._overlays[name] = self._model.tenant(name).overlay()
            self._overlays[name].merge(delta)
        return self._overlays.get(name) or self._model.tenant(name)

    def release(self, name: str) -> None:
        """Frees a tenant's overlay. It would be built again if it were needed."""
        if self._overlays.pop(name, None):
            self._unmerged[name] = list(self._deltas[name])

    def deltas(self) -> list[Delta]:
        """A tenant's steps are summed, so that each key stands once."""
        summed = []
        for own in self._deltas.values():
            for _, group in groupby(own, lambda delta: delta.undo):
                steps = list(group)
                summed.append(steps[0] if len(steps) == 1 else sum_deltas(steps))
        return summed
