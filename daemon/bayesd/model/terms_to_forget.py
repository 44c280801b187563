"""Finds a term in a model, with the keys that were made from it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesd.kernels import keys as kernels
from bayesd.model.arrays import Floats, Ints
from bayesd.model.dependence import COMBINATIONS
from bayesd.model.erasure import Erasure, has_whole_values
from bayesd.model.features.text import PHRASES
from bayesd.model.layout import Slot, digest, salt
from bayesd.model.model import Model
from bayesd.model.rows import Keys
from bayesd.model.tenants import Placement, Tenant
from bayesd.model.tokens import TOKENISER, hash_names, tokenise

NO_SALTS = np.zeros(2, np.int64)  # for words and characters
TELLING_SHARE = 0.1


class Found(NamedTuple):
    tenant: Tenant
    slot: Slot
    key: Ints  # of one
    name: str
    weight: float


def hash_term(term: str) -> tuple[int, list[int]]:
    """Its key as a whole, and the keys of its words as any release has read them, in a text or in a link."""
    words = (tokenise([term, f"://{term}"], NO_SALTS, 1, tokeniser).words[:, 0] for tokeniser in (1, TOKENISER))
    return int(hash_names([term])[0]), np.union1d(*words).tolist()


def values_containing(model: Model, tenants: list[Tenant], term: str) -> list[int]:
    """The keys of the other categories and counted terms that have it as whole words, as `Name <address>` does."""
    pattern, found = re.compile(rf"(?<!\w){re.escape(term)}(?!\w)", re.IGNORECASE), set[int]()
    for slot in filter(has_whole_values, model.counts.places if tenants else ()):
        keys = model.counts.vocabulary(Placement.of(tenants).tenants, slot)
        named = zip((keys.values - salt(slot)).tolist(), model.counts.names(keys))
        found.update(key for key, name in named if name and name != term and pattern.search(name))
    return sorted(found)


def find_term(model: Model, tenants: list[Tenant], erasure: Erasure) -> Iterator[Found]:
    numbers = Placement.of(tenants).tenants
    for slot in model.counts.places if erasure.term is not None else ():
        own = erasure.keys_in(slot)
        keys = Keys(numbers, np.arange(1, len(tenants) + 1) * len(own), np.tile(own, len(tenants)))
        held = model.counts.holds(keys).nonzero()[0]
        for at, name in zip(held.tolist(), model.counts.names(keys.chosen(held))):
            tenant, key = tenants[at // len(own)], own[at % len(own)][None]
            yield Found(tenant, slot, key, name or "?", float(_weights(model, tenant, key)[0]))


def related_keys(model: Model, tenants: list[Tenant], erasure: Erasure) -> dict[int, Ints]:
    """By the tenant's digest, the keys of a word's phrases and letters, and of a category's pairs."""
    related = defaultdict[int, list[Ints]](list)
    for found in find_term(model, tenants, erasure):
        if found.slot[2] == PHRASES[0]:
            related[digest(found.tenant.name)] += [*_phrases(model, *found[:3]), _letters(model, found)]
        elif found.slot[1] == "category":
            related[digest(found.tenant.name)].append(_pairs(model, found.tenant, found.key))
    return {tenant: np.concatenate(keys) for tenant, keys in related.items()}


def _weights(model: Model, tenant: Tenant, keys: Ints) -> Floats:
    counts = np.zeros((len(keys), len(tenant.rows)))
    model.counts.add_counts(_of(tenant, keys), counts)
    return np.asarray(counts.sum(axis=1))


def _of(tenant: Tenant, keys: Ints) -> Keys:
    return Keys(np.array([tenant.number]), np.array([len(keys)]), keys)


def _vocabulary(model: Model, tenant: Tenant, slot: Slot) -> Ints:
    return model.counts.vocabulary(np.array([tenant.number]), slot).values


def _phrases(model: Model, tenant: Tenant, slot: Slot, key: Ints) -> Iterator[Ints]:
    """A phrase's key is made from that of the phrase one word shorter, and that of its last word."""
    every_word = shorter = _vocabulary(model, tenant, slot) - salt(slot)
    word = with_word = key - salt(slot)
    for longer in [each for table in PHRASES[1:] if (each := (*slot[:2], table)) in model.counts.places]:
        found = []
        for starts, last_words in [(shorter, word), *((start[None], every_word) for start in with_word)]:
            keys = np.empty(len(starts) * len(last_words), np.int64)
            kernels.extend_phrases(starts, last_words, salt(longer), keys)
            found.append(keys[model.counts.holds(_of(tenant, keys))])
        yield (keys := np.unique(np.concatenate(found)))
        shorter, with_word = _vocabulary(model, tenant, longer) - salt(longer), keys - salt(longer)


def _letters(model: Model, word: Found) -> Ints:
    """Those of its runs of characters that it has had a say in. The others owe nearly all to other words."""
    tokens = tokenise([word.name], np.array([0, salt((*word.slot[:2], "characters"))]), 1, TOKENISER)
    keys = tokens.keys[tokens.starts[1] :]
    return keys[word.weight >= TELLING_SHARE * _weights(model, word.tenant, keys)]


def _pairs(model: Model, tenant: Tenant, key: Ints) -> Ints:
    slots = [slot for slot in model.counts.places if slot[2] in ("values", "coarse", "hour", "weekday")]
    others = np.concatenate([_vocabulary(model, tenant, slot) for slot in slots if slot != COMBINATIONS])
    keys = np.column_stack([key.repeat(len(others)), others, others])
    members = np.array([[0, -1, 0, 0, 0], [1, -1, 0, 0, 0]])
    kernels.cell_keys(members, np.array([2]), 2, keys, keys)
    return keys[model.counts.holds(_of(tenant, keys[:, 2].copy())), 2]
