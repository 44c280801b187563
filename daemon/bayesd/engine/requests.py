"""Predictions for events that are handed in directly, over HTTP or from Python. Nothing is learned from them."""

from collections.abc import Sequence

from bayesd.config.schema import Config
from bayesd.engine.predictor import Predictor
from bayesd.events.decode import EventDecoder
from bayesd.events.encode import Prediction
from bayesd.events.fields import HEADER
from bayesd.events.messages import Message, MessageList, Reject
from bayesd.model.model import Model


class Answerer:
    """Any thread may use it."""

    def __init__(self, config: Config, predictor: Predictor) -> None:
        self._decoder = EventDecoder(config)
        self._predictor = predictor
        self.header_names = [path.removeprefix(HEADER) for path in config.paths() if path.startswith(HEADER)]

    def answer(self, model: Model, messages: Sequence[Message], now: float) -> list[Prediction | Reject]:
        """For each message, what Kafka would get or why it would get nothing. Offsets must be consecutive."""
        events, rejects, _ = self._decoder.decode(MessageList(messages), now)
        parts = self._predictor.predict(model, events)
        if len(parts) == 1 and parts[0].events is events and len(events) == len(messages):  # all, and in order
            return list(parts[0].each())
        answers: dict[int, Prediction | Reject] = {each.message.offset - messages[0].offset: each for each in rejects}
        for predictions in parts:
            answers.update(zip(predictions.events.rows.tolist(), predictions.each()))
        return [
            answers.get(row) or Reject(each, "missing_field", "it holds no event") for row, each in enumerate(messages)
        ]
