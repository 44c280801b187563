"""bayesd in Python: the service's engine and model files, with no broker."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec
import narwhals
from narwhals.typing import IntoDataFrame

from bayesd import storage
from bayesd.config.load import load_config, validate_config
from bayesd.config.schema import Config
from bayesd.engine.decoders import LineDecoder
from bayesd.engine.local import LocalRun
from bayesd.engine.requests import Answerer
from bayesd.errors import UserError
from bayesd.events.documents import encode_object
from bayesd.events.files import take_lines
from bayesd.events.messages import Message, Reject
from bayesd.model.model import Model

EVENTS_AT_ONCE = 4096
EVENTS_AT_ONCE_WITH_LATE_LABELS = 256

ConfigSource = Mapping[str, Any] | str | PathLike[str]
EventSource = Iterable[Mapping[str, Any]] | IntoDataFrame


class Classifier:
    """Learns and predicts events: dicts, or the rows of a pandas or polars frame. Threads may share one.

    >>> spam = Classifier({"features": {"text": {"kind": "text"}}})
    >>> spam.learn([{"text": "win cash", "label": "spam"}, {"text": "lunch today", "label": "ham"}])
    >>> spam.predict([{"text": "cash"}])[0]["label"]
    'spam'

    Whatever is wrong with a config, an event or a file raises `UserError`, with the cause.
    """

    _decoder: LineDecoder | None
    _learning: threading.Lock

    def __init__(self, config: ConfigSource) -> None:
        """`config` is what the YAML file holds, where `name` is optional, or the path of that file."""
        self._start(_config_from(config), Model())

    @classmethod
    def load(cls, path: str | PathLike[str], config: ConfigSource | None = None) -> Self:
        """Opens a file from `save`, `model export` or `evaluate --save`. `config` replaces the one in the file."""
        stored, loaded = storage.read_model(Path(path)), cls.__new__(cls)
        loaded._start(stored.config(str(path)) if config is None else _config_from(config), Model([stored.model]))
        return loaded

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file that `load` and `bayesd model import` read. Events that wait for a late label aren't in it."""
        with self._learning:
            storage.write_file(Path(path), storage.encode_model(self._run.model, self._config))

    def learn(self, events: EventSource) -> None:
        """Each needs a label, unless the config has `labels`. If any event is bad, none is learned."""
        config, lines, batches = self._config, _messages(events), []
        with self._learning:
            decoder = self._decoder = self._decoder or LineDecoder(config)
            while some := take_lines(lines, EVENTS_AT_ONCE_WITH_LATE_LABELS if config.labels else EVENTS_AT_ONCE):
                batches.append(batch := decoder.decode(some, time.time()))
                if batch.rejects:
                    _refuse(min(batch.rejects, key=lambda reject: reject.message.offset))
                if not config.labels and not batch.events.labeled.all():
                    row = int(batch.events.rows[batch.events.labeled.argmin()])
                    _refuse(Reject(batch.messages[row], "missing_field", f"it has no {config.fields.label!r} to learn"))
            labels = {
                label for each in batches for label in [*each.events.labels.counts(), *(x.label for x in each.labels)]
            }
            if len(labels.union(self._run.model.class_weights()) - {None}) > config.model.max_classes:
                raise UserError(
                    f"these labels would make more than the {config.model.max_classes} of model.max_classes"
                )
            for batch in batches:
                self._run.feed(batch)

    def predict(self, events: EventSource) -> list[dict[str, Any]]:
        """A prediction for each, as on Kafka. It learns nothing, whether or not they have labels."""
        answers = self._answerer.answer(self._run.model, list(_messages(events)), time.time())
        return [_refuse(each) if isinstance(each, Reject) else msgspec.json.decode(each) for each in answers]

    def _start(self, config: Config, model: Model) -> None:
        self._config, self._run = config, LocalRun(config, model)
        self._answerer = Answerer(config, self._run.engine.predictor)
        self._decoder = None
        self._learning = threading.Lock()


def _config_from(source: ConfigSource) -> Config:
    return validate_config({"name": "model", **source}) if isinstance(source, Mapping) else load_config(Path(source))


def _messages(events: Any) -> Iterator[Message]:
    if isinstance(events, Mapping | str | bytes):
        raise UserError("expected a list of events or a data frame. Put a single event in a list.")
    if not isinstance(events, list) and narwhals.dependencies.is_into_dataframe(events):
        events = narwhals.from_native(events, eager_only=True).iter_rows(named=True)
    for row, event in zip(count(), events):
        try:
            yield Message("events", 0, row, -1, None, encode_object(event), ())
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"event {row} can't be written as JSON: {error}") from None


def _refuse(reject: Reject) -> NoReturn:
    raise UserError(f"event {reject.message.offset}: {reject.reason}: {reject.cause}")
