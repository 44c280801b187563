"""Finds the columns of an API's payload that only repeat an id, as its links do."""

from collections import Counter
from typing import Any

from bayesd.events.documents import dig
from bayesd.reports.guess_kinds import ID_NAME, URL

EVENTS_COMPARED = 300
FEWEST_VALUES = 5
MOST_PATTERNS = 2  # as an issue's link and a pull request's


def derived_columns(bodies: list[dict[str, Any]], candidates: list[str], paths: list[str]) -> dict[str, str]:
    """For each of the candidates that is derived, the path that it is derived from."""
    sample = bodies[:: len(bodies) // EVENTS_COMPARED + 1]
    columns = {path: [_as_text(dig(body, path)) for body in sample] for path in paths}
    links = {path for path, column in columns.items() if any(column) and all(map(URL.fullmatch, filter(None, column)))}
    found: dict[str, str] = {}
    for path in candidates:
        if path not in links and not ID_NAME.search(path):
            continue
        for source in paths:
            is_sibling = source.rpartition(".")[0].removesuffix(".0") == path.rpartition(".")[0].removesuffix(".0")
            if source == path or source in links or source in found:
                continue
            is_copy = is_sibling and source in candidates and _are_one_to_one(columns[path], columns[source])
            if is_copy or (path in links and _is_filled_in(columns[path], columns[source])):
                found[path] = source
                break
    return found


def _as_text(value: Any) -> str:
    first = value[0] if isinstance(value, list) and value else value
    return "" if first is None or first == [] else str(first)


def _are_one_to_one(column: list[str], other: list[str]) -> bool:
    """It means something only where values repeat."""
    distinct = len(set(column))
    return distinct <= len(column) / 2 and distinct == len(set(other)) == len(set(zip(column, other)))


def _is_filled_in(links: list[str], source: list[str]) -> bool:
    """Whether the links are a few patterns, with the source's value put in."""
    pairs = {(link, value) for link, value in zip(links, source) if link}
    if len(pairs) < FEWEST_VALUES or not all(value and value in link for link, value in pairs):
        return False
    patterns = Counter("\0".join(link.rsplit(value, 1)) for link, value in pairs)
    return sum(count for _, count in patterns.most_common(MOST_PATTERNS)) >= 0.8 * len(pairs)
