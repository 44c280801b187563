"""A first config, from sample events."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bayesd.config.schema import MAX_FEATURES, UNUSABLE_IN_PATH
from bayesd.errors import Misfit, UserError
from bayesd.events.documents import dig
from bayesd.events.fields import read_labels
from bayesd.features.boolean import read_boolean
from bayesd.features.counts import read_counts
from bayesd.features.times import MAIL_DATE, read_time
from bayesd.features.values import Misfits, read_floats, read_name, read_text
from bayesd.reports.doubts import gives_away, leak_warning

ENVELOPES = ("payload.after", "after", "payload")
ENVELOPE_MARKS = {"schema", "op"}
ID_NAME = re.compile(r"(^|[\s_.-])(?i:id|uuid|guid)$|[a-z]I[dD]$")
TIME_NAME = re.compile(r"(^|[\s_.-])(?i:time|timestamp|date|datetime|ts|at|ms|created|updated)$|[a-z](At|Time)$")
DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d.*)?")
SERIAL_NAME = re.compile(r"(^|[\s_.-])(?i:no|nr|num|number|key|ref|index|row|serial|seq)\.?$|^#$|^Unnamed: \d+$")
URL = re.compile(r"(?i:[a-z]+://|www\.)\S+")
PADDED = re.compile(r"0\d+(\.\d+)?")
NUMBER_WITH_TRIMMINGS = re.compile(r"[-+(]?[$€£¥₩]? ?-?\d[\d,.' \u00a0\u202f]*[%)]? ?[$€£]?")
ENOUGH_TO_JUDGE = 20  # values, before "every one is different" means anything
MOST = 0.95
MOST_MAP_KEYS = 30
MOST_CODES = 12
EXPECTED_REPEATS = 10  # among random numbers of the same range; ids have none
LEAK_SAMPLE = 5000


class Guess(NamedTuple):
    kind: str  # a feature's kind, or: id, time, skip
    why: str


def infer_config(name: str, documents: list[dict[str, Any]], label: str, from_csv: bool) -> tuple[str, list[str]]:
    """The YAML, and warnings."""
    root = _envelope(documents)
    bodies = [body for document in documents if isinstance(body := dig(document, root) if root else document, dict)]
    columns = dict(_columns(bodies, ""))
    label = next((path for path in (label, *columns) if path in columns and path.casefold() == label.casefold()), label)
    if not columns.get(label):
        raise UserError(
            f"no event has the field {label!r}. Name the label with --label: {', '.join(map(_quoted, columns))}"
        )
    classes = read_labels(columns.pop(label), {}).counts()
    guesses = {path: _guess(path, values, from_csv, len(values) < len(bodies)) for path, values in columns.items()}
    features = [path for path, guess in guesses.items() if guess.kind not in ("id", "time", "skip")]
    if not 0 < len(features) <= MAX_FEATURES:
        reasons = "; ".join(f"{_quoted(path)}: {guess.why}" for path, guess in list(guesses.items())[:10])
        raise UserError(f"{len(features)} fields can be features, and a config takes 1 to {MAX_FEATURES} ({reasons})")

    sample = bodies[:: len(bodies) // LEAK_SAMPLE + 1]
    labeled = [pair for pair in zip(sample, read_labels([dig(body, label) for body in sample], {}).tolist()) if pair[1]]
    labels = [each for _, each in labeled]
    leaks = [
        path
        for path in features
        if gives_away([dig(body, path) for body, _ in labeled], labels, guesses[path].kind == "number")
    ]
    fields = {"root": root, "label": label}
    ids = sorted((path for path, guess in guesses.items() if guess.kind == "id"), key=lambda path: path.lower() != "id")
    fields["id"] = next(iter(ids), None)
    fields["time"] = next((path for path, guess in guesses.items() if guess.kind == "time"), None)
    stem = name.split(".")[0]
    service_name = re.sub(r"[^A-Za-z0-9_-]+", "-", stem).strip("-")[:100]
    lines = [
        f"# Inferred from {len(bodies)} events in {len(classes)} classes. `bayesd evaluate` tests it on your file.",
        f"name: {_quoted(service_name or 'events')}",
        "kafka:",
        "  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}",
        "fields:",
        *(f"  {role}: {_quoted(path)}" for role, path in fields.items() if path),
        "features:",
    ]
    for path, guess in guesses.items():
        entry = f"{_quoted(path)}: {{kind: {guess.kind}}}  #" if path in features else f"# {_quoted(path)} is left out:"
        lines.append(f"  {entry} {guess.why}" + ". WARNING: it alone gives the label away" * (path in leaks))
        if guess.kind == "time" and path not in features and path == fields["time"]:
            lines.append(f"  # To learn from its hour and weekday, add {_quoted(path)}: {{kind: time}}")
    if len(classes) == 1 and sum(classes.values()) < len(bodies):
        lines += [
            "# Only one class is labeled. To learn the other events as `ok`:",
            "# labels: {window: 30d, default: ok}",
        ]
    lines += ["# model:", "#   half_life: 50000  # forget, if the stream changes over time", ""]
    return "\n".join(lines), list(map(leak_warning, leaks))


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
        elif any(isinstance(item, dict) for value in values if isinstance(value, list) for item in value):
            yield from _list_columns([value for value in values if isinstance(value, list)], f"{prefix}{key}.")
        else:
            yield prefix + key, values


def _list_columns(lists: list[list[Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """In lists of objects, each key's strings make a list of terms. Of a number, the first item's is taken."""
    for path, values in _columns([item for items in lists for item in items if isinstance(item, dict)], ""):
        if all(isinstance(value, int | float) for value in values) and not ID_NAME.search(path):
            yield f"{prefix}0.{path}", [first for items in lists if (first := dig(items, f"0.{path}")) is not None]
        else:
            yield prefix + path, [dig(items, path) for items in lists]


def _guess(path: str, values: list[Any], from_csv: bool, gaps: bool) -> Guess:
    if not path or UNUSABLE_IN_PATH.search(path):
        return Guess("skip", "its name can't be used")
    if not values:
        return Guess("skip", "always empty")
    if any(isinstance(value, list | dict) for value in values):
        items = [item for value in values if isinstance(value, list) for item in value if isinstance(item, str)]
        if items and _is_text(items) and _share(values, read_text) > MOST:
            return Guess("text", "lists of texts")
        fits = _share(values, read_counts) > MOST
        return Guess("counts", "lists of terms, or their counts") if fits else Guess("skip", "it holds mixed shapes")
    names = [read_name(value) or "" for value in values]
    distinct = len(set(names))
    if path.lower() == "id" or (ID_NAME.search(path) and distinct == len(names)):
        return Guess("id", "it identifies the event")
    if distinct == 1:
        return Guess("skip", "one value or none. If none means something, fill it in" if gaps else "always the same")
    if all(DATE.fullmatch(name) or MAIL_DATE.fullmatch(name) for name in names):
        readable = _share(values, read_time) == 1
        return Guess("time", "a timestamp") if readable else Guess("skip", "a date; fields.time needs it as 2026-05-01")
    if ID_NAME.search(path):
        many = distinct > len(names) / 2
        return (
            Guess("skip", "an id that seldom repeats") if many else Guess("category", f"an id with {distinct} values")
        )
    if distinct <= 6 and _share(values, read_boolean) == 1 and {"true", "false"} <= set(map(read_boolean, values)):
        return Guess("boolean", "true or false")
    coded = any(map(PADDED.fullmatch, names))  # such as a postal code
    quoted = not from_csv and isinstance(values[0], str) and distinct < ENOUGH_TO_JUDGE and "." not in "".join(names)
    if not coded and not quoted and (guess := _guess_number(path, values)):
        return guess
    if from_csv and not coded and all(map(NUMBER_WITH_TRIMMINGS.fullmatch, names)):
        return Guess("skip", "numbers with separators or units; write them like 1234.5 to use them")
    if _is_text(names):
        words = sum(len(name.split()) for name in names) / len(names)
        return Guess("text", f"{words:.0f} words on average" if words >= 2 else "free text, or URLs")
    if len(names) >= ENOUGH_TO_JUDGE and distinct > MOST * len(names):
        return Guess("skip", "its values hardly ever repeat")
    return Guess("category", f"{distinct} values")


def _is_text(names: list[str]) -> bool:
    words = sum(len(name.split()) for name in names) / len(names)
    unspaced = sum(not name.isascii() and len(name) > 5 for name in names) > len(names) / 2
    urls = sum(bool(URL.fullmatch(name)) for name in names) > len(names) / 2
    return urls or words >= 5 or ((words >= 2 or unspaced) and len(set(names)) > 0.3 * len(names))


def _guess_number(path: str, values: list[Any]) -> Guess | None:
    misfits: Misfits = {}
    numbers = read_floats(values, misfits)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) <= MOST * (len(numbers) + len(misfits)):
        return None
    if TIME_NAME.search(path) and numbers.min() > 6e8:
        return Guess("time", "a timestamp")
    if len(numbers) >= ENOUGH_TO_JUDGE and not (numbers % 1).any():
        steps = np.diff(numbers)
        unique = len(np.unique(numbers)) == len(numbers)
        if (steps == 1).mean() > MOST or max((steps > 0).mean(), (steps < 0).mean()) > MOST:
            return Guess("skip", "it numbers the rows")
        if unique and (SERIAL_NAME.search(path) or len(numbers) ** 2 > 2 * EXPECTED_REPEATS * np.ptp(numbers)):
            return Guess("skip", "it never repeats, so it is an id")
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
