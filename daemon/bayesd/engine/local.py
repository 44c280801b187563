"""Drives the engine with no Kafka: the model is in memory, and the join's records come straight back."""

import math

from bayesd.calibration import Calibrator
from bayesd.config.schema import Config
from bayesd.engine.batch import Batch, Result
from bayesd.engine.engine import ALL_EVENTS, Engine
from bayesd.join.join import Join, Watermarks
from bayesd.join.records import JoinEntry, Notes
from bayesd.model.model import Model

JOIN_BUDGET = 8 << 20


class LocalRun:
    """The model's version is the number of events that it has learned."""

    def __init__(self, config: Config, model: Model | None = None, always_tested: int = ALL_EVENTS) -> None:
        self.engine = Engine(config, always_tested)
        self.model = model or Model()
        self.model.version = self.model.events
        self.engine.check_compatible(self.model)
        self._calibrator = Calibrator()
        self._join = Join(config.labels, partitions=1, owned=[0]) if config.labels else None
        self._offset = 0

    def feed(self, batch: Batch) -> list[Result]:
        if not self._join:
            return [self._commit(batch)]
        return self._run(batch, clock=float(batch.events.arrived.max(initial=-math.inf)))

    def finish(self, batch: Batch) -> list[Result]:
        """The end of the input closes every window."""
        return self._run(batch, clock=math.inf)

    def _run(self, batch: Batch, clock: float) -> list[Result]:
        results = [self._commit(batch)]
        if join := self._join:
            clock = max(clock, join.watermarks.inputs)
            join.watermarks = Watermarks(clock, clock)
            records = [record for _, record in results[0].join_records if not isinstance(record, Notes)]
            entries = [JoinEntry(0, offset, record) for offset, record in enumerate(records, self._offset)]
            self._offset += len(entries)
            results.append(self._commit(Batch(join_entries=entries)))
            while join.has_more:
                results.append(self._commit(Batch()))
        return results

    def _commit(self, batch: Batch) -> Result:
        result = self.engine.process(self.model, batch, self._calibrator, self._join, JOIN_BUDGET)
        if result.update:
            self.model.apply(result.update, self.model.version + result.update.events)
        for predictions in result.predictions:
            predictions.version = self.model.version
        if self._join:
            self._join.commit({0: self._offset})
        return result
