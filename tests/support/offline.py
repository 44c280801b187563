"""bayesd on files, through its command line, and its engine fed by hand."""

import json
import math
from statistics import fmean

import yaml
from click.testing import CliRunner

from bayesd import storage
from bayesd.calibration import Calibrator
from bayesd.commands.cli import cli
from bayesd.config.load import parse_config
from bayesd.engine.batch import Batch
from bayesd.engine.decoders import LineDecoder
from bayesd.engine.drift import DriftMonitor
from bayesd.engine.local import LocalRun
from bayesd.engine.trainer import Trainer
from bayesd.events.encode import encode_predictions, in_order
from bayesd.events.messages import Message
from bayesd.features.examples import Example
from bayesd.model.delta import Update

NOW = 1.8e9


def as_bytes(event):
    return (
        event
        if isinstance(event, bytes | None)
        else json.dumps(event, ensure_ascii=False).encode(errors="backslashreplace")
    )


def bayesd(*arguments, stdin=None, fails=False):
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


def read_model(path):
    return storage.read_model(path).open(path.name)


class Folder:
    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.path / name

    def config(self, **sections):
        return self.write("config.yaml", yaml.safe_dump({"name": "test"} | sections, sort_keys=False))

    def events(self, events, name="events.jsonl"):
        return self.write(name, b"".join(as_bytes(event) + b"\n" for event in events))

    def replay(self, events, **sections):
        result = bayesd("replay", "-c", self.config(**sections), self.events(events))
        self.rejects = [line for line in result.stderr.splitlines() if not line.startswith("Warning: ")]
        return [json.loads(line) for line in result.stdout.split("\n")[:-1]]

    def evaluate(self, events, *options, **sections):
        command = "evaluate", "-c", self.config(**sections), self.events(events), "--json", *options
        return json.loads(bayesd(*command).stdout)


class Learner:
    """For tests that choose where the batches end."""

    def __init__(self, model_so_far=None, **sections):
        self.config = parse_config(yaml.safe_dump({"name": "test"} | sections, sort_keys=False))
        self.run = LocalRun(self.config, model_so_far)
        self.model = self.run.model
        self.rejects = []
        self.tested, self.drift = [], DriftMonitor(self.config.features)
        self._decoder = LineDecoder(self.config)

    def feed(self, events, batch=None):
        predictions, batch = [], batch or len(events)
        for start in range(0, len(events), batch):
            some = enumerate(events[start : start + batch], start)
            lines = [Message("t", 0, i, -1, None, as_bytes(each), ()) for i, each in some]
            for result in self.run.feed(self._decoder.decode(lines, NOW)):
                self.drift.see(result)
                self.rejects += result.rejects
                self.tested += result.tested
                predictions += map(
                    json.loads, in_order(result.predictions, map(encode_predictions, result.predictions))[1]
                )
        return [each | {"model_version": 0} for each in predictions]

    def finish(self):
        """The rejects of closing every window."""
        return [reject for result in self.run.finish(Batch()) for reject in result.rejects]

    def undo(self, events, learned_at=None):
        examples = [Example(each["label"], each, 1.0, NOW, learned_at or self.model.events) for each in events]
        trainer = Trainer(self.layout, self.model, Calibrator())
        trainer.take_back(examples)
        self.model.apply(Update(trainer.deltas()), self.model.version)

    @property
    def layout(self):
        return self.run.engine.predictor.layout(self.model)

    def exported(self):
        return storage.decode_model(storage.encode_model(self.model, self.config), "export").open("export")

    def log_loss(self, labeled):
        predictions = self.feed([{key: each[key] for key in each if key != "label"} for each in labeled])
        return -fmean(math.log(said["probabilities"][each["label"]]) for said, each in zip(predictions, labeled))

    def accuracy(self, labeled):
        predictions = self.feed([{key: each[key] for key in each if key != "label"} for each in labeled])
        return sum(said["label"] == each["label"] for said, each in zip(predictions, labeled)) / len(labeled)
