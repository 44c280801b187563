import numpy as np

from bayesd.config.schema import Config
from bayesd.events.events import Events
from bayesd.events.messages import Message, Messages, Reject
from bayesd.model.model import Model


class ClassLimit:
    """Holds one batch, its late labels included, to `model.max_classes`."""

    def __init__(self, config: Config, model: Model) -> None:
        self._limit = config.model.max_classes
        self._classes = set(model.class_weights())
        if config.labels and config.labels.default:
            self._classes.add(config.labels.default)

    def has_room(self, label: str) -> bool:
        """Keeps the label's place if so."""
        if len(self._classes) < self._limit:
            self._classes.add(label)
        return label in self._classes

    def admit(self, events: Events, messages: Messages) -> tuple[Events, list[Reject]]:
        labels = events.labels.counts()
        if len(self._classes.union(labels)) <= self._limit:
            self._classes.update(labels)
            return events, []
        kept = np.array([label is None or self.has_room(label) for label in events.labels.tolist()], bool)
        return events.take(kept.nonzero()[0]), [self.refusal(messages[row]) for row in events.rows[~kept].tolist()]

    def refusal(self, message: Message) -> Reject:
        return Reject(message, "too_many_classes", f"a new label, past the {self._limit} of model.max_classes")
