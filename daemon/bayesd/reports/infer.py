"""A first config, from sample events."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from bayesd.config.schema import MAX_FEATURES
from bayesd.errors import UserError
from bayesd.events.documents import dig, opened
from bayesd.events.fields import read_labels
from bayesd.features.counts import read_counts
from bayesd.features.values import Misfits, is_decimal, is_wrapped, read_floats
from bayesd.reports.derived import derived_columns
from bayesd.reports.doubts import gives_away, leak_warning
from bayesd.reports.guess import MOST, Guess, share
from bayesd.reports.guess_kinds import ID_NAME, guess_kind

ENVELOPES = ("payload.after", "after", "payload")
ENVELOPE_MARKS = {"schema", "op"}
NOT_FEATURES = ("id", "time", "skip", "unread")
MOST_MAP_KEYS = 30
LEAK_SAMPLE = 5000
LEFT_OUT_NAMED = 10

Body = dict[str, Any]


def infer_config(name: str, documents: list[Body], label: str, separator: str) -> tuple[str, list[str]]:
    """The YAML, and warnings. `separator` is that of a CSV file's cells."""
    if len(documents) == 1 and label not in documents[0]:
        _refuse_wrapper(name, documents[0])
    root = _envelope(documents)
    bodies = [opened(dig(document, root)) for document in documents] if root else documents
    bodies = [body for body in bodies if isinstance(body, dict)]
    columns = dict(_columns(bodies, ""))
    label = next((path for path in (label, *columns) if path in columns and path.casefold() == label.casefold()), label)
    labels, warnings = _labels(bodies, label, list(columns))
    columns.pop(label, None)

    guesses = {path: guess_kind(path, values, separator, len(values) < len(bodies)) for path, values in columns.items()}
    for path in _beside_label(bodies, label, list(columns)):
        guesses[path] = Guess("skip", "it is part of the label")
    sources = [path for path in columns if path != label]
    for path, source in derived_columns(bodies, _features(guesses), sources).items():
        guesses[path] = Guess("skip", f"it only repeats {_quoted(source)}")
    features = _features(guesses)
    if not 0 < len(features) <= MAX_FEATURES:
        reasons = "; ".join(f"{_quoted(path)}: {guess.why}" for path, guess in list(guesses.items())[:10])
        raise UserError(f"{len(features)} fields can be features, and a config takes 1 to {MAX_FEATURES} ({reasons})")

    leaks = _leaks(bodies, labels, {path: guesses[path] for path in features})
    fields = {"root": root, "label": label, **_id_and_time(guesses)}
    warnings += [*map(leak_warning, leaks), *_left_out(guesses, list(fields.values()))]
    return _as_yaml(name, labels, fields, guesses, leaks), warnings


def _refuse_wrapper(name: str, document: Body) -> None:
    for key, value in document.items():
        if isinstance(value, list) and len(value) > 1 and isinstance(value[0], dict) and key.isidentifier():
            raise UserError(f"{name} is one object, with its events in {key!r}. Take them out with: jq -c '.{key}[]'")


def _features(guesses: dict[str, Guess]) -> list[str]:
    return [path for path, guess in guesses.items() if guess.kind not in NOT_FEATURES]


def _labels(bodies: list[Body], label: str, paths: list[str]) -> tuple[list[str | None], list[str]]:
    """Each event's, and a warning if some can't be read."""
    misfits: Misfits = {}
    labels = read_labels([dig(body, label) for body in bodies], misfits).tolist()
    cause = str(next(iter(misfits.values()), ""))
    if not any(labels):
        inside = [path for path in paths if path.startswith(f"{label}.")]
        problem = f"no event has a label that can be read at {label!r}: {cause}" if misfits else ""
        problem = problem or f"no event has the field {label!r}"
        raise UserError(f"{problem}. Name the label with --label: {', '.join(map(_quoted, inside or paths))}")
    return labels, [f"{len(misfits)} events will be rejected for their label: {cause}"] * bool(misfits)


def _beside_label(bodies: list[Body], label: str, paths: list[str]) -> list[str]:
    """Where the label is in a list of objects, all of that list describes it."""
    keys = label.split(".")
    for length in range(1, len(keys)):
        outer = ".".join(keys[:length])
        if any(isinstance(dig(body, outer), list) for body in bodies[:LEAK_SAMPLE]):
            return [path for path in paths if path == outer or path.startswith(f"{outer}.")]
    return []


def _leaks(bodies: list[Body], labels: list[str | None], features: dict[str, Guess]) -> list[str]:
    sample = [(body, label) for body, label in list(zip(bodies, labels))[:: len(bodies) // LEAK_SAMPLE + 1] if label]
    leaks = []
    for path, guess in features.items():
        values = [dig(body, path) for body, _ in sample]
        if guess.kind == "number":
            values = read_floats(values, {}, guess.settings.get("decimal")).tolist()  # type: ignore[arg-type]
        if gives_away(values, [label for _, label in sample], guess.kind == "number"):
            leaks.append(path)
    return leaks


def _id_and_time(guesses: dict[str, Guess]) -> dict[str, str | None]:
    """Those at the top come before those of an object inside the event."""
    by_depth = sorted(guesses, key=lambda path: (path.count("."), path.lower() != "id"))
    event_id = next((path for path in by_depth if guesses[path].kind == "id"), None)
    time = next((path for path in by_depth if guesses[path].kind == "time"), None)
    return {"id": event_id, "time": time, "time_format": guesses[time].settings.get("format") if time else None}


def _left_out(guesses: dict[str, Guess], fields: list[str | None]) -> Iterator[str]:
    for path, guess in guesses.items():
        if guess.kind == "unread":
            yield f"{path!r} is left out: {guess.why}"
    others = [path for path, guess in guesses.items() if guess.kind in ("id", "time", "skip") and path not in fields]
    if others:
        more = f" and {len(others) - LEFT_OUT_NAMED} more" * (len(others) > LEFT_OUT_NAMED)
        yield f"left out {', '.join(map(repr, others[:LEFT_OUT_NAMED]))}{more}. The config's comments say why."


def _as_yaml(
    name: str, labels: list[str | None], fields: dict[str, str | None], guesses: dict[str, Guess], leaks: list[str]
) -> str:
    classes = Counter(filter(None, labels))
    service_name = re.sub(r"[^A-Za-z0-9_-]+", "-", name.split(".")[0]).strip("-")[:100]
    lines = [
        f"# Inferred from {len(labels)} events in {len(classes)} classes. `bayesd evaluate` tests it on your file.",
        f"name: {_quoted(service_name or 'events')}",
        "kafka:",
        "  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:localhost:9092}",
        "fields:",
        *(f"  {role}: {_quoted(path)}" for role, path in fields.items() if path),
        "features:",
    ]
    for path, guess in guesses.items():
        settings = {"kind": "time" if guess.kind == "clock" else guess.kind, **guess.settings}
        entry = f"{_quoted(path)}: {{{', '.join(f'{key}: {_quoted(value)}' for key, value in settings.items())}}}"
        if guess.kind not in NOT_FEATURES:
            lines.append(f"  {entry}  # {guess.why}" + ". WARNING: it alone gives the label away" * (path in leaks))
            continue
        lines.append(f"  # {_quoted(path)} is left out: {guess.why}")
        if path == fields["time"]:
            lines.append(f"  # To learn from its hour and weekday, add {entry}")
    if len(classes) == 1 and not all(labels):
        lines += [
            "# Only one class is labeled. To learn the other events as `ok`:",
            "# labels: {window: 30d, default: ok}",
        ]
    lines += ["# model:", "#   half_life: 50000  # forget, if the stream changes over time", ""]
    return "\n".join(lines)


def _envelope(documents: list[Body]) -> str | None:
    wrapped = [document for document in documents if ENVELOPE_MARKS & document.keys()]
    for root in ENVELOPES:
        if any(isinstance(opened(dig(each, root)), dict) for each in wrapped):
            return root
    return None


def _columns(objects: list[Body], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """The values present at each path. An object with many keys and only numbers is a map of counts."""
    found: dict[str, list[Any]] = defaultdict(list)
    for each in objects:
        for key, value in each.items():
            found[key] += [] if value in (None, "") else [value]
    for key, values in found.items():
        if values and isinstance(values[0], str) and isinstance(opened(values[0]), dict):
            inside = list(map(opened, values))
            values = inside if all(isinstance(value, dict) for value in inside) else values
        nested = list(filter(_is_object, values))
        keys = {inner for value in nested for inner in value}
        is_sparse = len(keys) > MOST_MAP_KEYS or sum(map(len, nested)) < 0.5 * len(keys) * len(nested)
        if nested and not (is_sparse and share(nested, read_counts) > MOST):
            yield from _columns(nested, f"{prefix}{key}.")
        elif any(_is_object(item) for value in values if isinstance(value, list) for item in value):
            yield from _list_columns([value for value in values if isinstance(value, list)], f"{prefix}{key}.")
        else:
            yield prefix + key, values


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and not is_wrapped(value) and not is_decimal(value)


def _list_columns(lists: list[list[Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    """In lists of objects, each key's strings make a list of terms. Of a number, the first item's is taken."""
    for path, values in _columns([item for items in lists for item in items if isinstance(item, dict)], ""):
        if all(isinstance(value, int | float) for value in values) and not ID_NAME.search(path):
            yield f"{prefix}0.{path}", [first for items in lists if (first := dig(items, f"0.{path}")) is not None]
        else:
            yield prefix + path, [dig(items, path) for items in lists]


def _quoted(text: str) -> str:
    """Text as YAML that means only that text."""
    if re.fullmatch(r"\w[\w.-]*", text) and text.lower() != "null":
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
