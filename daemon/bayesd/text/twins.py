"""Finds names that differ only in case, spacing or form, such as a label with a typo."""

import unicodedata
from collections.abc import Iterable, Iterator


def twins(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Names that may be one value typed two ways: the first spelling, and a later one."""
    first: dict[str, str] = {}
    for name in names:
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(".")
        if (twin := first.setdefault(plain, name)) != name:
            yield twin, name
