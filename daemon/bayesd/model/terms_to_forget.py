"""Finds a term in a model, with the keys that were made from it, and in events that are still to be learned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bayesd.kernels import keys as kernels
from bayesd.model.arrays import Ints
from bayesd.model.dependence import COMBINATIONS
from bayesd.model.erasure import Erasure
from bayesd.model.features.text import PHRASES
from bayesd.model.layout import Layout, Slot, digest, salt
from bayesd.model.model import Model
from bayesd.model.rows import Keys
from bayesd.model.tenants import Example, Placement, Tenant
from bayesd.model.tokens import TOKENISER, hash_names, tokenise

NO_SALTS = np.zeros(2, np.int64)  # for words and characters


class Found(NamedTuple):
    tenant: str
    feature: str
    name: str
    weight: float
    related: Ints  # the keys of its phrases and letters, or of its pairs with other features


def hash_term(term: str) -> tuple[int, list[int]]:
    """Its key as a whole, and the keys of its words as any release has read them."""
    words = (tokenise([term], NO_SALTS, 1, tokeniser).words[:, 0] for tokeniser in (1, TOKENISER))
    return int(hash_names([term])[0]), np.union1d(*words).tolist()


def find_term(model: Model, tenants: list[Tenant], erasure: Erasure) -> Iterator[Found]:
    numbers = Placement.of(tenants).tenants
    for slot in model.counts.places:
        own = erasure.keys_in(slot)
        keys = Keys(numbers, np.arange(1, len(tenants) + 1) * len(own), np.tile(own, len(tenants)))
        held = model.counts.holds(keys).nonzero()[0]
        for at, name in zip(held.tolist(), model.counts.names(keys.chosen(held))):
            tenant, key = tenants[at // len(own)], own[at % len(own)][None]
            counts = np.zeros((1, len(tenant.rows)))
            model.counts.add_counts(_of(tenant, key), counts)
            if slot[2] == PHRASES[0]:
                related = np.concatenate([*_phrases(model, tenant, slot, key), _letters(slot, name or "")])
            else:
                related = _pairs(model, tenant, key) if slot[1] == "category" else key[:0]
            yield Found(tenant.name, slot[0], name or "?", float(counts.sum()), related)


def scrub(examples: Sequence[Example], erasures: Sequence[Erasure], layout: Layout, model: Model) -> None:
    """Takes forgotten terms out of the events that came before they were forgotten."""
    whole, words = defaultdict[int | None, list[Erasure]](list), defaultdict[int | None, list[Erasure]](list)
    for erasure in erasures:
        whole[erasure.term].append(erasure)
        for word in erasure.words:
            words[word].append(erasure)

    def is_forgotten(example: Example, among: Sequence[Erasure]) -> bool:
        return any(
            each.generation > example.generation and each.tenant in (None, digest(example.tenant)) for each in among
        )

    newest = max(each.generation for each in erasures)
    older = [each for each in examples if each.generation < newest]
    for name in [spec.slot[0] for spec in layout.choices if spec.slot[1] == "category"]:
        for example, key in zip(older, hash_names([str(each.features.get(name) or "") for each in older]).tolist()):
            if is_forgotten(example, whole.get(key, ())):
                example.features[name] = None
    for spec in layout.terms:
        kind, name = str if spec.longest_phrase else dict, spec.feature
        having = [each for each in older if isinstance(each.features.get(name), kind)]
        for example in () if spec.longest_phrase else having:
            counts = example.features[name]
            keys = dict(zip(counts, hash_names(list(counts)).tolist()))
            example.features[name] = {
                term: n for term, n in counts.items() if not is_forgotten(example, whole.get(keys[term], ()))
            }
        if spec.longest_phrase and having:
            table = model.counts.table(spec.slots[0])
            tokens = tokenise(
                [each.features[name] for each in having], NO_SALTS[:1], 1, table.tokeniser if table else TOKENISER
            )
            hits, texts = np.isin(tokens.words[:, 0], np.array(list(words))).nonzero()[0], dict[int, list[str]]()
            for at, (key, start, end) in zip(
                tokens.word_ends.searchsorted(hits, "right").tolist(), tokens.words[hits].tolist()
            ):
                if is_forgotten(having[at], words[key]):
                    first = int(tokens.ends[at - 1]) if at else 0
                    letters = texts[at] = texts.get(at) or list(tokens.joined[first : tokens.ends[at]])
                    letters[start - first : end - first] = " " * (end - start)
            for at, letters in texts.items():  # it has been cleaned, and its links mustn't be read again
                having[at].features[name] = "".join(letters).replace("://", ":/ /")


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


def _letters(slot: Slot, word: str) -> Ints:
    tokens = tokenise([word], np.array([0, salt((*slot[:2], "characters"))]), 1, TOKENISER)
    return tokens.keys[tokens.starts[1] :]


def _pairs(model: Model, tenant: Tenant, key: Ints) -> Ints:
    slots = [slot for slot in model.counts.places if slot[2] in ("values", "coarse", "hour", "weekday")]
    others = np.concatenate([_vocabulary(model, tenant, slot) for slot in slots if slot != COMBINATIONS])
    keys, members = (
        np.column_stack([key.repeat(len(others)), others, others]),
        np.array([[0, -1, 0, 0, 0], [1, -1, 0, 0, 0]]),
    )
    kernels.cell_keys(members, np.array([2]), 2, keys, keys)
    return keys[model.counts.holds(_of(tenant, keys[:, 2].copy())), 2]
