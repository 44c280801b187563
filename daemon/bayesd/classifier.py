"""bayesd in Python: the service's engine and model files, with no broker."""

import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec
import narwhals
from narwhals.exceptions import NarwhalsError
from narwhals.typing import IntoFrame

from bayesd import storage
from bayesd.config.load import load_config, validate_config
from bayesd.config.schema import Config
from bayesd.engine.admission import Admission
from bayesd.engine.batch import Batch
from bayesd.engine.decoders import LineDecoder
from bayesd.engine.local import LocalRun
from bayesd.engine.requests import Answerer
from bayesd.errors import UserError
from bayesd.events.events import Absences
from bayesd.events.messages import Message, Reject
from bayesd.events.objects import encode_object, rows_of
from bayesd.model.model import Model

ConfigSource = Mapping[str, Any] | str | PathLike[str]
EventSource = Iterable[Mapping[str, Any]] | IntoFrame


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
    _run: LocalRun

    def __init__(self, config: ConfigSource) -> None:
        """`config` is what the YAML file holds, where `name` is optional, or the path of that file."""
        self._start(_config_from(config), Model())

    @classmethod
    def load(cls, path: str | PathLike[str], config: ConfigSource | None = None) -> Self:
        """Opens a file from `save`, `model export` or `evaluate --save`. `config` replaces the one in the file."""
        stored = storage.read_model(Path(path))
        loaded = cls.__new__(cls)
        loaded._start(stored.config(str(path)) if config is None else _config_from(config), stored.open(str(path)))
        return loaded

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file that `load` and `bayesd model import` read. Events that wait for a late label aren't in it."""
        with self._learning:
            storage.write_file(Path(path), storage.encode_model(self._run.model, self._config))

    def learn(self, events: EventSource) -> None:
        """Each needs a label, unless the config has `labels`. If any event is bad, none is learned."""
        config = self._config
        lines = _messages(events, next(self._calls))
        batches = []
        with self._learning:
            # The decoder keeps a clock and early labels, which a refused call must leave as they were.
            decoder = self._decoder.copy() if self._decoder else LineDecoder(config)
            for batch in decoder.batches(lines, time.time):
                batches.append(batch)
                if batch.rejects:
                    _refuse(min(batch.rejects, key=lambda reject: reject.message.offset))
                if not config.labels and not all(batch.events.labels.distinct):
                    row = int(batch.events.rows[batch.events.labeled.argmin()])
                    _refuse(Reject(batch.messages[row], "missing_field", f"it has no {config.fields.label!r} to learn"))
            self._check_learnable([*batches, decoder.copy().finish()] if config.labels else batches)
            self._decoder = decoder
            for batch in batches:
                self._run.feed(batch)
            if config.labels:
                self._run.feed(Batch())  # the defaults that the last labels have made due

    def close_windows(self) -> None:
        """With `labels`, does what the end of a file does: each event that still has no label gets the default."""
        with self._learning:
            results = self._run.finish(self._decoder.finish() if self._decoder else Batch())
            self._run = LocalRun(self._config, self._run.model, always_tested=0)
        if self._config.labels and self._run.model.classes < 2:
            warnings.warn(f"under two classes were learned. Is the label {self._config.fields.label!r}?", stacklevel=2)
        if unmatched := sum(len(result.rejects) for result in results):
            warnings.warn(f"{unmatched} late labels found no event", stacklevel=2)

    def predict(self, events: EventSource) -> list[dict[str, Any]]:
        """A prediction for each, as on Kafka. It learns nothing, whether or not they have labels."""
        answers = self._answerer.answer(self._run.model, list(_messages(events, 0)), time.time())
        for answer in answers:
            if isinstance(answer, Reject):
                _refuse(answer)
        return msgspec.to_builtins(answers)  # type: ignore[no-any-return]

    def _check_learnable(self, batches: list[Batch]) -> None:
        model = self._run.model
        admission = Admission(self._config, self._run.engine.predictor.layout(model), model)
        absences = Absences()
        for batch in batches:
            absences.see(batch.events)
            _, refused = admission.admit(batch.events, batch.messages)
            if refused:
                _refuse(refused[0])
            for late in batch.labels:
                if late.label and not admission.has_room(late.tenant, late.label):
                    _refuse(admission.refusal(late.message, late.tenant))
        if not model.events:
            for path in sorted(absences.paths.intersection(self._config.feature_paths().values())):
                warnings.warn(f"no event has the feature {path!r}", stacklevel=3)

    def _start(self, config: Config, model: Model) -> None:
        self._config = config
        self._run = LocalRun(config, model, always_tested=0)
        self._answerer = Answerer(config, self._run.engine.predictor)
        self._decoder = None
        self._calls = count(1)
        self._learning = threading.Lock()


def _config_from(source: ConfigSource) -> Config:
    return validate_config({"name": "model", **source}) if isinstance(source, Mapping) else load_config(Path(source))


def _messages(events: Any, call: int) -> Iterator[Message]:
    """An event with no id gets one from its call and its row."""
    if not isinstance(events, list):
        if isinstance(events, Mapping | str | bytes | None):
            raise UserError("expected a list of events or a data frame. Put a single event in a list.")
        try:
            frame = narwhals.from_native(events, pass_through=True)
            if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
                events = rows_of(frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame)
        except NarwhalsError as error:
            raise UserError(f"the frame can't be read: {error}") from None
    for row, event in enumerate(events):
        try:
            yield Message("events", call, row, -1, None, encode_object(event), ())
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"event {row} can't be written as JSON: {error}") from None


def _refuse(reject: Reject) -> NoReturn:
    raise UserError(f"event {reject.message.offset}: {reject.reason}: {reject.cause}")
