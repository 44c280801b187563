"""bayesd on files, through its command line, and its engine fed by hand."""

import json

import yaml
from click.testing import CliRunner

from bayesd.commands.cli import cli
from bayesd.config.load import parse_config
from bayesd.engine.offline import FileDecoder, OfflineRun
from bayesd.events.encode import encode_predictions
from bayesd.events.messages import Message

NOW = 1.8e9


def as_bytes(event):
    return event if isinstance(event, bytes | None) else json.dumps(event, ensure_ascii=False).encode()


def bayesd(*arguments, stdin=None, fails=False):
    result = CliRunner().invoke(cli, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result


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
        self.rejects = result.stderr.splitlines()
        return [json.loads(line) for line in result.stdout.split("\n")[:-1]]

    def evaluate(self, events, *options, **sections):
        command = "evaluate", "-c", self.config(**sections), self.events(events), "--json", *options
        return json.loads(bayesd(*command).stdout)


class Learner:
    """For tests that choose where the batches end."""

    def __init__(self, model_so_far=None, **sections):
        self.config = parse_config(yaml.safe_dump({"name": "test"} | sections, sort_keys=False))
        self.run = OfflineRun(self.config, model_so_far)
        self.model = self.run.model
        self.rejects = []
        self._decoder = FileDecoder(self.config, NOW)

    def feed(self, events, batch=None):
        predictions, batch = [], batch or len(events)
        for start in range(0, len(events), batch):
            some = enumerate(events[start : start + batch], start)
            stretch = self._decoder.decode([Message("t", 0, i, -1, None, as_bytes(each), ()) for i, each in some])
            result = self.run.feed(stretch.events, stretch.messages, stretch.labels)
            self.rejects += stretch.rejects + result.rejects
            predictions += [json.loads(line) for part in result.predictions for line in encode_predictions(part, 0)]
        return predictions

    def accuracy(self, labeled):
        predictions = self.feed([{key: each[key] for key in each if key != "label"} for each in labeled])
        return sum(said["label"] == each["label"] for said, each in zip(predictions, labeled)) / len(labeled)
