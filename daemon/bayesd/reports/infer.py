"""A first config, from sample events."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesd.config.schema import MAX_FEATURES, UNUSABLE_IN_PATH
from bayesd.errors import Misfit, UserError
from bayesd.events.documents import dig
from bayesd.model.features.boolean import read_boolean
from bayesd.model.features.counts import read_counts
from bayesd.model.values import Misfits, read_name, read_numbers, read_time

ENVELOPES = ("payload.after", "after", "payload")
ENVELOPE_MARKS = {"schema", "op"}
ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|uuid|guid)$|[a-z]I[dD]$")
TIME_NAME = re.compile(r"(^|[\s_.-])(?i:time|timestamp|date|datetime|ts|at|ms|created|updated)$|[a-z](At|Time)$")
DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d.*)?")
NUMBER_WITH_TRIMMINGS = re.compile(r"[-+(]?[$€£¥₩]? ?-?\d[\d,.' \u00a0\u202f]*[%)]? ?[$€£]?")
ENOUGH_TO_JUDGE = 20  # values, before "every one is different" means anything
MOST = 0.95
MOST_MAP_KEYS = 30
MOST_CODES = 12


class Guess(NamedTuple):
    kind: str  # a feature's kind, or: id, time, skip
    why: str


def infer_config(name: str, documents: list[dict[str, Any]], label: str, from_csv: bool) -> str:
    root = _envelope(documents)
    bodies = [body for document in documents if isinstance(body := dig(document, root) if root else document, dict)]
    columns = dict(_columns(bodies, ""))
    label = next((path for path in (label, *columns) if path in columns and path.casefold() == label.casefold()), label)
    if not columns.get(label):
        raise UserError(
            f"no event has the field {label!r}. Name the label with --label: {', '.join(map(_quoted, columns))}"
        )
    classes = Counter(map(str, columns.pop(label)))
    guesses = {path: _guess(path, values, from_csv) for path, values in columns.items()}
    features = [path for path, guess in guesses.items() if guess.kind not in ("id", "time", "skip")]
    if not 0 < len(features) <= MAX_FEATURES:
        reasons = "; ".join(f"{_quoted(path)}: {guess.why}" for path, guess in list(guesses.items())[:10])
        raise UserError(f"{len(features)} fields can be features, and a config takes 1 to {MAX_FEATURES} ({reasons})")

    fields = {"root": root, "label": label}
    ids = sorted((path for path, guess in guesses.items() if guess.kind == "id"), key=lambda path: path.lower() != "id")
    fields["id"] = next(iter(ids), None)
    fields["time"] = next((path for path, guess in guesses.items() if guess.kind == "time"), None)
    lines = [
        f"# Inferred from {len(bodies)} events in {len(classes)} classes. `bayesd evaluate` tests it on your file.",
        f"name: {_quoted(re.sub(r'[^A-Za-z0-9_-]+', '-', name.split('.')[0]).strip('-')[:100] or 'events')}",
        "kafka:",
        "  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}",
        "fields:",
        *(f"  {role}: {_quoted(path)}" for role, path in fields.items() if path),
        "features:",
    ]
    for path, guess in guesses.items():
        entry = f"{_quoted(path)}: {{kind: {guess.kind}}}  #" if path in features else f"# {_quoted(path)} is left out:"
        lines.append(f"  {entry} {guess.why}")
    return "\n".join([*lines, "# model:", "#   half_life: 50000  # forget, if the stream changes over time", ""])


def _envelope(documents: list[dict[str, Any]]) -> str | None:
    wrapped = [document for document in documents if ENVELOPE_MARKS & document.keys()]
    return next((root for root in ENVELOPES if any(isinstance(dig(each, root), dict) for each in wrapped)), None)


def _columns(objects: list[dict[str, Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """The values present at each path. An object with many keys and only numbers is a map of counts."""
    found: dict[str, list[Any]] = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            found[key] += [] if value in (None, "") else [value]
    for key, values in found.items():
        nested = [value for value in values if isinstance(value, dict)]
        keys = {inner for value in nested for inner in value}
        sparse = len(keys) > MOST_MAP_KEYS or sum(map(len, nested)) < 0.5 * len(keys) * len(nested)
        if nested and not (sparse and _share(nested, read_counts) > MOST):
            yield from _columns(nested, f"{prefix}{key}.")
        else:
            yield prefix + key, values


def _guess(path: str, values: list[Any], from_csv: bool) -> Guess:
    if not path or UNUSABLE_IN_PATH.search(path):
        return Guess("skip", "its name can't be used")
    if not values:
        return Guess("skip", "always empty")
    if any(isinstance(value, list | dict) for value in values):
        fits = _share(values, read_counts) > MOST
        return Guess("counts", "lists of terms, or their counts") if fits else Guess("skip", "it holds mixed shapes")
    names = [read_name(value) or "" for value in values]
    distinct = len(set(names))
    if path.lower() == "id" or (ID_NAME.search(path) and distinct == len(names)):
        return Guess("id", "it identifies the event")
    if distinct == 1:
        return Guess("skip", "always the same")
    if all(map(DATE.fullmatch, names)):
        readable = _share(values, read_time) == 1
        return Guess("time", "a timestamp") if readable else Guess("skip", "a date; fields.time needs it as 2026-05-01")
    if ID_NAME.search(path):
        many = distinct > len(names) / 2
        return (
            Guess("skip", "an id that seldom repeats") if many else Guess("category", f"an id with {distinct} values")
        )
    if distinct <= 6 and _share(values, read_boolean) == 1 and {"true", "false"} <= set(map(read_boolean, values)):
        return Guess("boolean", "true or false")
    coded = any(re.fullmatch(r"0\d+", name) for name in names)  # such as a postal code
    quoted = not from_csv and isinstance(values[0], str) and distinct < ENOUGH_TO_JUDGE and "." not in "".join(names)
    if not coded and not quoted and (guess := _guess_number(path, values)):
        return guess
    if from_csv and not coded and all(map(NUMBER_WITH_TRIMMINGS.fullmatch, names)):
        return Guess("skip", "numbers with separators or units; write them like 1234.5 to use them")
    words = sum(len(name.split()) for name in names) / len(names)
    unspaced = sum(not name.isascii() and len(name) > 5 for name in names) > len(names) / 2
    if (words >= 2 or unspaced) and (distinct > 0.3 * len(names) or words >= 5):
        return Guess("text", f"{words:.0f} words on average" if words >= 2 else "free text")
    if len(names) >= ENOUGH_TO_JUDGE and distinct > MOST * len(names):
        return Guess("skip", "its values hardly ever repeat")
    return Guess("category", f"{distinct} values")


def _guess_number(path: str, values: list[Any]) -> Guess | None:
    misfits: Misfits = {}
    numbers = read_numbers(values, misfits)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) <= MOST * (len(numbers) + len(misfits)):
        return None
    if TIME_NAME.search(path) and numbers.min() > 6e8:
        return Guess("time", "a timestamp")
    if len(numbers) >= ENOUGH_TO_JUDGE and (np.diff(numbers) == 1).mean() > MOST:
        return Guess("skip", "it numbers the rows")
    why = f"from {numbers.min():g} to {numbers.max():g}"
    if misfits:
        why += "; some values aren't numbers, and their events will be rejected"
    elif len(np.unique(numbers)) <= MOST_CODES and not (numbers % 1).any():
        why += "; if these are codes, make it a category"
    return Guess("number", why)


def _share(values: list[Any], read: Callable[[Any], object]) -> float:
    fitting = 0
    for value in values:
        try:
            read(value)
        except Misfit:
            continue
        fitting += 1
    return fitting / len(values)


def _quoted(text: str) -> str:
    """Text as YAML that means only that text."""
    if re.fullmatch(r"\w[\w.-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
